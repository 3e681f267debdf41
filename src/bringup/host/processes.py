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
from functools import cache

_RLIMIT_LOCKS = 10
_FAMILY_BITS = 24
_OWN_MARK = 1 << 62 | int.from_bytes(os.urandom(4)) << _FAMILY_BITS
_CAN_MARK = sys.platform == "linux" and resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY

_marks = itertools.count(_OWN_MARK + 1)
_marking = threading.Lock()


class Child:
    def __init__(self, popen: subprocess.Popen[bytes], outputs: tuple[int, int]) -> None:
        self.outputs = outputs
        self._popen = popen

    def wait(self, seconds: float) -> int | None:
        if self._popen.poll() is None and seconds > 0:
            try:
                descriptor = os.pidfd_open(self._popen.pid)  # wakes at once, where Popen.wait sleeps and looks again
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

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._popen.pid, number)


class Family:
    def __init__(self) -> None:
        self._mark = next(_marks)
        self._children: list[Child] = []

    def spawn(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> Child:
        (out, out_end), (err, err_end) = os.pipe(), os.pipe()
        try:
            with _marking:
                if _CAN_MARK:
                    _start_watchdog()
                popen = _start(
                    self._mark, command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=out_end, stderr=err_end
                )
        except BaseException:
            os.close(out)
            os.close(err)
            raise
        finally:
            os.close(out_end)
            os.close(err_end)
        self._children.append(Child(popen, (out, err)))
        return self._children[-1]

    def kill(self) -> None:
        if _CAN_MARK and self._children:
            # Another thread's own helper, such as git, may have been started while this family's mark was set.
            _kill_marked(lambda pid, mark: mark == self._mark and os.getsid(pid) != os.getsid(0))
        for child in self._children:
            if not _CAN_MARK:
                child.signal(signal.SIGKILL)
            child.wait(1)


def _start(mark: int, command: Sequence[str], **options: object) -> subprocess.Popen[bytes]:
    usual = resource.getrlimit(_RLIMIT_LOCKS) if _CAN_MARK else None
    if usual:
        resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))
    try:
        popen: subprocess.Popen[bytes] = subprocess.Popen(command, start_new_session=True, **options)  # type: ignore[call-overload]
        return popen
    finally:
        if usual:
            resource.setrlimit(_RLIMIT_LOCKS, usual)


def _kill_marked(is_doomed: Callable[[int, int], bool]) -> None:
    killed: set[int] = set()
    count = None
    while count != len(killed):  # one of them may have forked since the last look
        count = len(killed)
        for pid in {int(name) for name in os.listdir("/proc") if name.isdigit()} - killed:
            with suppress(ProcessLookupError, PermissionError):
                if is_doomed(pid, resource.prlimit(pid, _RLIMIT_LOCKS)[0]):
                    os.kill(pid, signal.SIGKILL)
                    killed.add(pid)


@cache
def _start_watchdog() -> None:
    """A shell that waits for a line from this process. If that dies first, even by SIGKILL, it ends every family."""
    command = [
        "/bin/sh",
        "-c",
        'read -r _ || exec "$@"',
        "bringup-watchdog",
        sys.executable,
        "-I",
        __file__,
        str(_OWN_MARK),
    ]
    silent = subprocess.DEVNULL
    watchdog = _start(resource.RLIM_INFINITY, command, cwd="/", stdin=subprocess.PIPE, stdout=silent, stderr=silent)
    atexit.register(watchdog.communicate, b"\n")


if __name__ == "__main__":
    _kill_marked(lambda _, mark: mark >> _FAMILY_BITS == int(sys.argv[1]) >> _FAMILY_BITS)
