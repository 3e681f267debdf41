"""Start processes, and find all of their descendants again: by a mark on Linux, elsewhere by their process groups."""

from __future__ import annotations

import atexit
import itertools
import os
import resource
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import Any, BinaryIO

from bringup.system import process_marks
from bringup.system.process_marks import RLIMIT_LOCKS, TREE_BITS, LeaseFds
from bringup.system.usage import ProcessUsage

_OWN_MARK = 1 << 62 | int.from_bytes(os.urandom(4)) << TREE_BITS
_LASTING = 1 << 61  # in a mark, which the watchdog then does not take for one of its own
_CAN_MARK = sys.platform == "linux" and resource.getrlimit(RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY
_UNMARKED = resource.RLIM_INFINITY
_IS_IN_TREE = _CAN_MARK and resource.getrlimit(RLIMIT_LOCKS)[0] != _UNMARKED

_marks = itertools.count(_OWN_MARK + 1)
_starting = threading.RLock()  # a limit belongs to all threads, so only one may start a process at a time
_watchdog: subprocess.Popen[bytes] | None = None
_CLOSE_ON_EXEC = 1
_NO_PID_WRAP_SECONDS = 0.1  # no machine uses up all its pids so quickly
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def start(command: Sequence[str], *, mark: int | None = None, **options: Any) -> subprocess.Popen[bytes]:
    """Start a process as Popen does.

    Every process is started here, so that none gets the mark that another thread has just set.
    """
    with _starting:
        if mark is None or not _CAN_MARK:
            return subprocess.Popen(command, **options)
        usual = resource.getrlimit(RLIMIT_LOCKS)
        resource.setrlimit(RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))
        try:
            return subprocess.Popen(command, **options)
        finally:
            resource.setrlimit(RLIMIT_LOCKS, usual)


def program_output(command: Sequence[str]) -> str:
    """Run a program of the host, and return its stdout even if it fails. Raises OSError if it cannot start."""
    return os.fsdecode(start(command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL).communicate()[0])


def is_readable(descriptor: int, seconds: float) -> bool:
    """Wait for at most this long until a descriptor can be read, and return whether it can."""
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(seconds * 1000))


def open_output_pipes() -> tuple[tuple[int, int], tuple[int, int]]:
    """Return the ends to read and the ends to write of pipes for stdout and stderr. If it fails, none stays open."""
    out, out_end = os.pipe()
    try:
        err, err_end = os.pipe()
    except OSError:
        os.close(out)
        os.close(out_end)
        raise
    return (out, err), (out_end, err_end)


def session_options(streams: Sequence[int]) -> dict[str, Any]:
    """Return the options of `start` for a new session with this stdin, stdout and stderr."""
    return {"stdin": streams[0], "stdout": streams[1], "stderr": streams[2], "start_new_session": True}


def terminal_wrapper(stdin: int) -> list[str]:
    """Return the words before a session's command that make its stdin its controlling terminal, if that is one."""
    return ["/bin/sh", "-c", 'exec "$@" <>"$0"', os.ttyname(stdin)] if os.isatty(stdin) else []


class ChildProcess:
    """This is a process that bringup has started."""

    def __init__(self, popen: subprocess.Popen[bytes], outputs: tuple[int, int] = (-1, -1)) -> None:
        self.pid = popen.pid
        self.outputs = outputs
        self.usage = ProcessUsage()  # once it has ended
        self._popen = popen
        self._reaping = threading.Lock()

    def wait(self, seconds: float) -> int | None:
        """Return its exit code (128 + N after signal N), or None if it still runs after `seconds`."""
        if (code := self._poll()) is None and seconds > 0:
            try:
                descriptor = os.pidfd_open(self.pid)  # wakes at once, where Popen.wait sleeps and looks again
            except (AttributeError, OSError):
                with self._reaping, suppress(subprocess.TimeoutExpired):
                    self._popen.wait(seconds)
            else:
                is_readable(descriptor, seconds)
                os.close(descriptor)
            code = self._poll()
        return 128 - code if code is not None and code < 0 else code

    def finish(self) -> int:
        """Wait for its end, and return its exit code."""
        while (code := self.wait(3600)) is None:
            pass
        return code

    def signal(self, number: int) -> None:
        """Send a signal to its process group."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def _poll(self) -> int | None:
        """Do what Popen.poll does, and keep the process's usage."""
        with self._reaping, suppress(ChildProcessError):
            if self._popen.returncode is None:
                pid, status, used = os.wait4(self.pid, os.WNOHANG)
                if not pid:
                    return None
                self._popen.returncode = os.waitstatus_to_exitcode(status)
                # A child's peak starts at its parent's.
                is_own_peak = used.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
                self.usage = ProcessUsage(
                    used.ru_utime + used.ru_stime, used.ru_maxrss * _RSS_UNIT if is_own_peak else None
                )
        return self._popen.poll()


def start_script(script: str, *arguments: str) -> ChildProcess:
    """Start a script of the system's own tools, with no input or output. It may outlive bringup."""
    env = {"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"}
    streams = {"stdin": DEVNULL, "stdout": DEVNULL, "stderr": DEVNULL}
    return ChildProcess(start(["/bin/sh", "-c", script, "sh", *arguments], env=env, start_new_session=True, **streams))


class ProcessTree:
    """These processes end together: by `kill`, or soon after bringup dies."""

    def __init__(self, leases: Sequence[int] = (), *, inherited: Sequence[int] = (), lasting: bool = False) -> None:
        """Each process inherits both kinds of descriptor. A `lasting` tree outlives bringup."""
        self._inherited = (*leases, *inherited)
        self._kept = leases if _CAN_MARK and isinstance(leases, LeaseFds) else ()
        self._lease_holder: subprocess.Popen[bytes] | None = None
        self._is_lasting = lasting and not _IS_IN_TREE  # or it would escape the end of the job that started it
        self._mark = next(_marks) | (_LASTING if self._is_lasting else 0)
        self._children: list[ChildProcess] = []
        self._first_pid, self._first_start = 0, 0.0

    def spawn(
        self, command: Sequence[str], env: Mapping[str, str], cwd: str, *, like_a_step: bool = False
    ) -> ChildProcess:
        """Start a process with pipes for its output, and nothing on its stdin.

        As under GitHub's runner, a step ignores SIGPIPE, and its stdin is an empty pipe.
        """
        (out, err), (out_end, err_end) = open_output_pipes()
        try:
            streams = {"stdin": PIPE if like_a_step else DEVNULL, "stdout": out_end, "stderr": err_end}
            signals = {"restore_signals": not like_a_step}  # Python itself ignores it
            popen = self._start(command, env=env, cwd=cwd, start_new_session=True, bufsize=0, **streams, **signals)
            if popen.stdin:
                popen.stdin.close()
        except BaseException:
            os.close(out)
            os.close(err)
            raise
        finally:
            os.close(out_end)
            os.close(err_end)
        self._children.append(child := ChildProcess(popen, (out, err)))
        return child

    def attach(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> ChildProcess:
        """Start a process that shares bringup's terminal and streams."""
        return ChildProcess(self._start(command, env=env, cwd=cwd))

    def spawn_on(
        self, command: Sequence[str], env: Mapping[str, str], cwd: str, streams: Sequence[int]
    ) -> ChildProcess:
        """Start a process in a session of its own, with this stdin, stdout and stderr."""
        command = [*terminal_wrapper(streams[0]), *command]
        popen = self._start(command, env=env, cwd=cwd, **session_options(streams))
        self._children.append(child := ChildProcess(popen))
        return child

    def process_folders(self) -> list[str]:
        """Return the folders in /proc of the tree's live processes."""
        return [f"/proc/{pid}" for pid in process_marks.list_marked(self._mark)] if _CAN_MARK else []

    def kill(self) -> None:
        """Kill all processes of the tree."""
        if _CAN_MARK and time.monotonic() - self._first_start < _NO_PID_WRAP_SECONDS:
            with _starting:  # those pids include bringup's own threads, which have the mark while one starts a process
                process_marks.kill_marked(lambda mark: mark == self._mark, self._first_pid)
        elif _CAN_MARK:
            process_marks.kill_marked(lambda mark: mark == self._mark)
        for child in self._children:
            if not _CAN_MARK:
                child.signal(signal.SIGKILL)
            child.wait(1)
        self.detach(wait_seconds=1)

    def detach(self, wait_seconds: float = 0) -> None:
        """Start no more processes. If some still live, a helper holds their leases until the last is gone."""
        lease_holder, self._lease_holder = self._lease_holder, None
        if not (lease_holder and lease_holder.stdin):
            return
        if process_marks.find_marked(self._mark):
            lease_holder.stdin.close()
            ChildProcess(lease_holder).wait(wait_seconds)
        else:
            lease_holder.communicate(b"\n")

    def _start(self, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        with _starting:
            if not self._is_lasting:
                _ensure_watchdog()
            # Python and Node close what they inherit when they start a process.
            if self._kept and not self._lease_holder:
                self._lease_holder = _start_on_hangup("lease-holder", self._mark, self._kept)
            started = time.monotonic()
            popen = start(command, mark=self._mark, pass_fds=self._inherited, **options)
            if not self._first_pid:
                self._first_pid, self._first_start = popen.pid, started
            return popen


def _ensure_watchdog() -> None:
    """Start the process that ends every tree but the lasting ones if bringup dies, even by SIGKILL."""
    global _watchdog
    if _CAN_MARK and not _watchdog:
        _watchdog = _start_on_hangup("watchdog", _OWN_MARK)
        atexit.register(_watchdog.communicate, b"\n")


def _start_on_hangup(task: str, mark: int, held: Sequence[int] = ()) -> subprocess.Popen[bytes]:
    """Start a shell that waits for a line from this process, and does its task if the pipe closes without one."""
    script = "trap '' HUP INT TERM; read -r _ || exec \"$@\""
    task_command = [sys.executable, "-IS", process_marks.__file__, task, str(mark)]
    command = ["/bin/sh", "-c", script, f"bringup-{task}", *task_command]
    streams = {"stdin": PIPE, "stdout": DEVNULL, "stderr": DEVNULL}
    return start(command, mark=_UNMARKED, cwd="/", start_new_session=True, pass_fds=held, **streams)


def open_memory_file() -> BinaryIO:
    """Return an empty file with no name, open for reading and writing."""
    import ctypes  # conda's Pythons have no os.memfd_create

    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"bringup", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return open(descriptor, "w+b")
