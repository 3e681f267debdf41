"""Start processes, and find all of their descendants again.

A daemon can leave its group and session and clear its environment, but it keeps its resource limits. So each family is
marked with its own value of RLIMIT_LOCKS, a limit that Linux inherits and no longer enforces. Elsewhere a family is its
process groups.
"""

import atexit
import itertools
import os
import resource
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import Any

_RLIMIT_LOCKS = 10
_FAMILY_BITS = 24
_OWN_MARK = 1 << 62 | int.from_bytes(os.urandom(4)) << _FAMILY_BITS
_CAN_MARK = sys.platform == "linux" and resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY
_UNMARKED = resource.RLIM_INFINITY

_marks = itertools.count(_OWN_MARK + 1)
_starting = threading.RLock()  # a limit belongs to all threads, so only one may start a process at a time
_watchdog: subprocess.Popen[bytes] | None = None


def start(command: Sequence[str], *, mark: int | None = None, **options: Any) -> subprocess.Popen[bytes]:
    """Popen. Every process is started here, so that none gets the mark that another thread has just set."""
    with _starting:
        if mark is None or not _CAN_MARK:
            return subprocess.Popen(command, **options)
        usual = resource.getrlimit(_RLIMIT_LOCKS)
        resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))
        try:
            return subprocess.Popen(command, **options)
        finally:
            resource.setrlimit(_RLIMIT_LOCKS, usual)


class Child:
    def __init__(self, popen: subprocess.Popen[bytes], outputs: tuple[int, int] = (-1, -1)) -> None:
        self.pid = popen.pid
        self.outputs = outputs
        self._popen = popen

    def wait(self, seconds: float) -> int | None:
        if self._popen.poll() is None and seconds > 0:
            try:
                descriptor = os.pidfd_open(self.pid)  # wakes at once, where Popen.wait sleeps and looks again
            except (AttributeError, OSError):
                with suppress(subprocess.TimeoutExpired):
                    self._popen.wait(seconds)
            else:
                poll = select.poll()
                poll.register(descriptor, select.POLLIN)
                poll.poll(seconds * 1000)
                os.close(descriptor)
        code = self._popen.poll()
        return 128 - code if code is not None and code < 0 else code

    def finish(self) -> int:
        while (code := self.wait(3600)) is None:
            pass
        return code

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)


class Family:
    """Processes that end together: by `kill`, or soon after bringup dies."""

    def __init__(self, inherited: Sequence[int] = ()) -> None:
        """Each of them inherits these descriptors."""
        self._mark = next(_marks)
        self._inherited = inherited
        self._children: list[Child] = []

    def spawn(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> Child:
        (out, out_end), (err, err_end) = os.pipe(), os.pipe()
        try:
            streams = {"stdin": DEVNULL, "stdout": out_end, "stderr": err_end}
            popen = self._start(command, env=env, cwd=cwd, start_new_session=True, **streams)
        except BaseException:
            os.close(out)
            os.close(err)
            raise
        finally:
            os.close(out_end)
            os.close(err_end)
        self._children.append(child := Child(popen, (out, err)))
        return child

    def attach(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> Child:
        """One that shares bringup's terminal and streams."""
        return Child(self._start(command, env=env, cwd=cwd))

    def kill(self) -> None:
        if _CAN_MARK:
            _kill_marked(lambda mark: mark == self._mark)
        for child in self._children:
            if not _CAN_MARK:
                child.signal(signal.SIGKILL)
            child.wait(1)

    def _start(self, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        _ensure_watchdog()
        return start(command, mark=self._mark, pass_fds=self._inherited, **options)


def _kill_marked(is_doomed: Callable[[int], bool]) -> None:
    killed: set[int] = set()
    count = None
    while count != len(killed):  # one of them may have forked since the last look
        count = len(killed)
        for pid in {int(name) for name in os.listdir("/proc") if name.isdigit()} - killed - {os.getpid()}:
            with suppress(ProcessLookupError, PermissionError):
                if is_doomed(resource.prlimit(pid, _RLIMIT_LOCKS)[0]):
                    os.kill(pid, signal.SIGKILL)
                    killed.add(pid)


def _ensure_watchdog() -> None:
    """A shell that waits for a line from this process. If that dies first, even by SIGKILL, it ends every family."""
    global _watchdog
    with _starting:
        if _CAN_MARK and not _watchdog:
            sweep = [sys.executable, "-I", __file__, str(_OWN_MARK)]
            command = ["/bin/sh", "-c", 'read -r _ || exec "$@"', "bringup-watchdog", *sweep]
            streams = {"stdin": PIPE, "stdout": DEVNULL, "stderr": DEVNULL}
            _watchdog = start(command, mark=_UNMARKED, cwd="/", start_new_session=True, **streams)
            atexit.register(_watchdog.communicate, b"\n")


if __name__ == "__main__":
    _kill_marked(lambda mark: mark >> _FAMILY_BITS == int(sys.argv[1]) >> _FAMILY_BITS)
