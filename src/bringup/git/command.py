"""Run git so that it never prompts, can be stopped, and fails with a readable message."""

from __future__ import annotations

import errno
import os
import select
import selectors
import signal
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress

from bringup.errors import OUT_OF_RESOURCES, BringupError
from bringup.system.processes import start
from bringup.system.stop_token import POLL_SECONDS, StopToken
from bringup.tuples import NamedTuple

# Git sets these for its hooks. Inherited, they would aim every command at the repository of the hook.
REPOSITORY_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
_UNATTENDED = {
    "GCM_INTERACTIVE": "never",
    "GIT_ASKPASS": "",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LANGUAGE": "en",  # some of git's messages are matched
    "SSH_ASKPASS_REQUIRE": "never",
}
# Without it, glibc returns zlib's buffers to the kernel after every object, which doubles the time of packing.
_TUNING = {"MALLOC_TOP_PAD_": str(4 << 20)}
_CLEAN_UP_SECONDS = 1


class GitError(BringupError):
    """A git command exited with an error."""

    def __init__(self, command: str, stderr: str) -> None:
        lines = [line for line in stderr.splitlines() if line.strip() and not line.startswith("hint:")]
        errors = [line.partition(": ")[2] for line in lines if line.startswith(("fatal: ", "error: ", "ssh: "))]
        self.stderr = stderr
        self.reason = "; ".join(line.strip().rstrip(".") for line in (errors or lines)[:3]) or "it gave no reason"
        super().__init__(f"git {command} failed: {self.reason}")


class Git(NamedTuple):
    """This runs git in one folder. A call returns the output; bytes that are not UTF-8 survive both ways."""

    folder: str
    stop: StopToken | None = None
    env: Mapping[str, str] = {}
    settings: tuple[str, ...] = ()  # as for `git -c`, but kept out of the command line, so they may hold secrets
    umask: int = -1  # by default this process's

    def __call__(self, *arguments: str, stdin: str = "") -> str:
        """Run a command and return its output, or raise GitError."""
        return self.start(*arguments, stdin=stdin).output()

    def ask(self, *arguments: str) -> str:
        """Return the one-line output of a command, or "" if it fails."""
        return self.start(*arguments).output(check=False).removesuffix("\n")

    def commit_at(self, name: str) -> str:
        """Return the commit that a ref or an id names, or "" if the repository has none."""
        return self.ask("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    def using(self, *settings: str, **env: str) -> Git:
        """Return a copy with more `-c` settings and environment variables."""
        return self._replace(settings=self.settings + settings, env={**self.env, **env})

    def start(self, *arguments: str, stdin: str = "") -> GitProcess:
        """Start a command without waiting for it."""
        try:
            process = start(
                ["git", "-C", self.folder, *arguments],
                stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self._environment(),
                umask=self.umask,
                start_new_session=True,  # with no terminal, ssh cannot prompt either
            )
        except FileNotFoundError:
            raise BringupError("git is not installed", "install git and put it on the PATH") from None
        return GitProcess(process, arguments[0], os.fsencode(stdin), self.stop)

    def _environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
        env = {**_TUNING, **inherited, **_UNATTENDED, **self.env}
        if self.settings:
            quoted = " ".join("'" + setting.replace("'", r"'\''") + "'" for setting in self.settings)
            env["GIT_CONFIG_PARAMETERS"] = f"{env.get('GIT_CONFIG_PARAMETERS', '')} {quoted}".lstrip()
        return env


class GitProcess(NamedTuple):
    """A git command that has been started."""

    process: subprocess.Popen[bytes]
    command: str
    stdin: bytes
    stop: StopToken | None

    def output(self, *, check: bool = True) -> str:
        """Wait for the command's output. If it fails, raise GitError, or without `check` give ""."""
        with self.process:
            try:
                stdout, stderr = self._communicate()
            except BaseException:
                self._end()
                raise
        if self.process.returncode == 0:
            return os.fsdecode(stdout)
        if check:
            message = stderr.decode(errors="replace")
            raise GitError(self.command, message) from _resource_error(message)
        return ""

    def _communicate(self) -> tuple[bytes, bytes]:
        # Popen.communicate with a timeout polls for the exit with sleeps, and stops feeding stdin when it is retried.
        process, unsent = self.process, memoryview(self.stdin)
        assert process.stdout and process.stderr
        received = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
        with selectors.PollSelector() as selector:
            for descriptor in received:
                selector.register(descriptor, selectors.EVENT_READ)
            if process.stdin:
                selector.register(process.stdin, selectors.EVENT_WRITE)
            while selector.get_map():
                if self.stop:
                    self.stop.check()
                exited = process.poll() is not None
                ready = selector.select(POLL_SECONDS)
                if exited and not ready:
                    break  # a daemon that git started (ssh's, a credential helper's) holds its pipes
                for key, _ in ready:
                    if process.stdin and key.fileobj is process.stdin:
                        unsent = _send(key.fd, unsent)
                        if not unsent:
                            selector.unregister(process.stdin)
                            process.stdin.close()
                    elif chunk := os.read(key.fd, 1 << 16):
                        received[key.fd] += chunk
                    else:
                        selector.unregister(key.fd)
        stdout, stderr = received.values()
        return bytes(stdout), bytes(stderr)

    def _end(self) -> None:
        for number in signal.SIGTERM, signal.SIGKILL:  # the first lets git remove its lock files
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.process.pid, number)
                self.process.wait(_CLEAN_UP_SECONDS)


def lines(items: Iterable[str], end: str = "\n") -> str:
    """Join items as input for a command's --stdin."""
    return "".join(item + end for item in items)


def _resource_error(stderr: str) -> OSError | None:
    """Return the error that git got from the system, if it says that this machine has run out of something."""
    endings = {f": {os.strerror(number)}": number for number in OUT_OF_RESOURCES} | {"Out of diskspace": errno.ENOSPC}
    for line in stderr.splitlines():
        for ending, number in endings.items():
            if line.endswith(ending) and not line.startswith("remote:"):
                return OSError(number, os.strerror(number))
    return None


def _send(descriptor: int, data: memoryview) -> memoryview:
    """Write as much as cannot block, and give back the rest."""
    try:
        return data[os.write(descriptor, data[: select.PIPE_BUF]) :]
    except BrokenPipeError:
        return data[:0]
