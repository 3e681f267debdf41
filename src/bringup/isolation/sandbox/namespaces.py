"""bringup's end of a running sandbox."""

import errno
import os
import select
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from subprocess import DEVNULL

import bringup
from bringup.host.limits import Limits
from bringup.host.processes import Child, start
from bringup.isolation.sandbox.inside.wire import Wire
from bringup.isolation.sandbox.layers import Step, is_privileged

_PROGRAM = "import sys; sys.path.append(sys.argv[1]); from {}.inside.init import main; main(int(sys.argv[2]))"
_PYTHON_NEEDS = "LD_LIBRARY_PATH", "LC_ALL", "LC_CTYPE", "LANG"
_BUILD_SECONDS = 60
_END_SECONDS = 5  # a process that hangs in a driver outlasts this, and keeps its leases
_KILLED = 128 + signal.SIGKILL


class Refused(Exception):
    """The kernel would not make the sandbox. `step` is empty if it failed outside the plan."""

    def __init__(self, number: int, step: Step = ()) -> None:
        super().__init__(f"{step[1]}: {os.strerror(number)}" if step else os.strerror(number))
        self.number = number
        self.step = step


class Process:
    def __init__(self, wire: Wire, report: Wire, outputs: tuple[int, int]) -> None:
        self.outputs = outputs
        self._wire = wire
        self._report = report
        self._code: int | None = None
        self._pid: int = report.receive()[0]
        if self._pid < 0:
            raise OSError(-self._pid, os.strerror(-self._pid))

    def wait(self, seconds: float) -> int | None:
        if self._code is None and _is_readable(self._report, seconds):
            self._code = _KILLED
            with closing(self._report), suppress(ConnectionError):
                self._code = self._report.receive()[0]
        return self._code

    def signal(self, number: int) -> None:
        with suppress(OSError):
            self._wire.send(("signal", self._pid, int(number)))


class Namespaces:
    def __init__(self, limits: Limits, leases: Sequence[int]) -> None:
        """Python takes a moment to start, in which the caller can make the plan."""
        self._leases = list(leases)
        self._root: int | None = None
        self._wire, far_end = Wire.pair()
        with closing(far_end):
            source = os.path.dirname(os.path.dirname(bringup.__file__))
            python = [sys.executable, "-I", "-S", "-c", _PROGRAM.format(__package__), source, str(far_end.fileno())]
            # It is in no Family, whose watchdog would kill it, and so free the leases, before the job's last process.
            keeper = start(
                limits.applied_to(python),
                env={name: os.environ[name] for name in _PYTHON_NEEDS if name in os.environ},
                cwd="/",
                pass_fds=[far_end.fileno(), *leases],
                start_new_session=True,
                **dict.fromkeys(("stdin", "stdout", "stderr"), DEVNULL),
            )
        self._keeper = Child(keeper)
        limits.admit(keeper.pid)

    def build(self, plan: Sequence[Step]) -> None:
        """Raises Refused."""
        try:
            self._wire.send((list(plan), is_privileged(), self._leases))
            if not _is_readable(self._wire, _BUILD_SECONDS):
                self._keeper.signal(signal.SIGKILL)
                raise Refused(errno.ETIMEDOUT)
            failure, descriptors = self._wire.receive()
        except ConnectionError:
            raise Refused(errno.ESRCH) from None
        if failure:
            raise Refused(*failure)
        self._root = descriptors[0]

    @property
    def root(self) -> str:
        """A path to the sandbox's root that works in this process and in its children."""
        return os.devnull if self._root is None else f"/proc/{os.getpid()}/fd/{self._root}"

    def spawn(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        cwd: str,
        streams: Sequence[int],
        terminal: str = "",
        outputs: tuple[int, int] = (-1, -1),
    ) -> Process:
        """`streams` are its stdout and stderr, after its stdin if it has one."""
        if any("\0" in word for word in (*command, *env, *env.values(), cwd)) or any("=" in name for name in env):
            raise ValueError("a NUL, or '=' in a variable's name")
        variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items() if name}
        request = "spawn", list(map(os.fsencode, command)), variables, os.fsencode(cwd), terminal
        report, far_end = Wire.pair()
        try:
            with closing(far_end):
                self._wire.send(request, far_end.fileno(), *streams)
            return Process(self._wire, report, outputs)
        except ConnectionError:
            raise OSError(errno.ESRCH, "the job's sandbox was killed") from None

    def close(self) -> None:
        root, self._root = self._root, None
        if root is not None:
            os.close(root)
        self._wire.close()
        self._keeper.wait(_END_SECONDS)


def _is_readable(wire: Wire, seconds: float) -> bool:
    poll = select.poll()
    poll.register(wire, select.POLLIN)
    return bool(poll.poll(seconds * 1000))
