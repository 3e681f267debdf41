"""Start and signal a job's processes as the sandbox's PID 1, and reap them and all orphans."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import errno
import os
import resource  # noqa: F401  # os.wait4 imports it, which it cannot once the root has changed
import select

from bringup.isolation.sandbox.inside.ipc import Channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_SIGNALS = set(range(1, 32)) - {_signal.SIGKILL, _signal.SIGSTOP}


class Spawner:
    """This carries out bringup's requests inside the sandbox."""

    def __init__(self, channel: Channel, ask_supervisor: Callable[[str, int], None] = lambda *_: None) -> None:
        """`ask_supervisor` is given a request that needs more rights, and the descriptor of its channel."""
        self._channel = channel
        self._ask_supervisor = ask_supervisor
        self._reports: dict[int, Channel] = {}  # by pid, where its exit code is awaited

    def serve(self) -> None:
        """Serve requests until the channel closes, which raises ConnectionError."""
        wakeup_reader, wakeup_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        _signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        poll = select.poll()
        for source in wakeup_reader, self._channel:
            poll.register(source, select.POLLIN)
        while True:
            for descriptor, _ in poll.poll():
                if descriptor == wakeup_reader:
                    os.read(wakeup_reader, 1 << 16)
                    self._reap()
                else:
                    self._handle_request()

    def _handle_request(self) -> None:
        (request, *arguments), descriptors = self._channel.receive()
        if request == "spawn":
            self._spawn(*arguments, *descriptors)
        elif request in ("start_helper", "extend"):
            self._ask_supervisor(request, descriptors[0])
            os.close(descriptors[0])
        else:
            _signal_group(*arguments)

    def _spawn(
        self, command: list[bytes], env: dict[bytes, bytes], cwd: bytes, terminal: str, answer: int, *streams: int
    ) -> None:
        """Start a process, and report its pid, or minus an error's number."""
        report = Channel.around(answer)
        if not terminal and len(streams) == 2:  # a step's stdin is an empty pipe, as on GitHub
            stdin, writer = os.pipe()
            os.close(writer)
            streams = (stdin, *streams)
        # The first terminal that a session's leader opens becomes its controlling one.
        actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_OPEN, 0, terminal or os.devnull, os.O_RDWR, 0)]
        actions += [(os.POSIX_SPAWN_DUP2, stream, number) for number, stream in enumerate(streams, 3 - len(streams))]
        # A step keeps ignoring SIGPIPE, as Python does here and as the children of GitHub's runner do.
        defaults = _SIGNALS if terminal else _SIGNALS - {_signal.SIGPIPE}
        try:
            os.chdir(cwd)
            program = _find(command[0], env.get(b"PATH", os.defpath.encode()))
            pid = os.posix_spawn(
                program, command, env, file_actions=actions, setsid=True, setsigdef=defaults, setsigmask=()
            )
            self._reports[pid] = report
        except OSError as error:
            pid = -(error.errno or errno.EINVAL)
        for stream in streams:
            os.close(stream)
        _send_report(report, pid)

    def _reap(self) -> None:
        try:
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, used = ended
                if report := self._reports.pop(pid, None):
                    code = os.waitstatus_to_exitcode(status)
                    usage = used.ru_utime + used.ru_stime, used.ru_maxrss * 1024
                    _send_report(report, (128 - code if code < 0 else code, *usage))
        except ChildProcessError:
            return


def _find(program: bytes, search_path: bytes) -> bytes:
    if b"/" in program:
        return program
    refused = None
    for folder in search_path.split(b":"):
        if os.path.isfile(path := os.path.join(folder, program)):
            if os.access(path, os.X_OK):
                return path
            refused = errno.EACCES
    raise OSError(refused or errno.ENOENT, "")


def _signal_group(pid: int, number: int) -> None:
    try:
        os.killpg(pid, number)
    except OSError:
        return


def _send_report(report: Channel, message: object) -> None:
    try:
        report.send(message)
    except ConnectionError:  # nobody waits for it any more
        return
