"""Control a running sandbox from bringup's process."""

from __future__ import annotations

import errno
import os
import resource
import signal
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress

from bringup.errors import BringupError
from bringup.isolation.sandbox.forkserver import FORK_SERVER
from bringup.isolation.sandbox.inside.ipc import Channel
from bringup.isolation.sandbox.layers import MountStep
from bringup.system.limits import Limits
from bringup.system.processes import is_readable
from bringup.system.usage import ProcessUsage
from bringup.system.user_namespace import IdMap, apply_id_map, is_privileged

_BUILD_SECONDS = 60
_END_SECONDS = 5  # a process that hangs in a driver outlasts this, and keeps its leases
_KILLED = 128 + signal.SIGKILL


class SandboxError(Exception):
    """The kernel would not make the sandbox. `step` is empty if it failed outside the plan."""

    def __init__(self, number: int, step: MountStep = ()) -> None:
        super().__init__(f"{step[1]}: {os.strerror(number)}" if step else os.strerror(number))
        self.number = number
        self.step = step


class SandboxProcess:
    """This is a process in a sandbox."""

    def __init__(self, channel: Channel, report: Channel, outputs: tuple[int, int]) -> None:
        self.outputs = outputs
        self.usage = ProcessUsage()
        self._channel = channel
        self._report = report
        self._code: int | None = None
        self._pid: int = report.receive()[0]
        if self._pid < 0:
            raise OSError(-self._pid, os.strerror(-self._pid))

    def wait(self, seconds: float) -> int | None:
        """Return its exit code, or None if it still runs after `seconds`."""
        if self._code is None and is_readable(self._report.fileno(), seconds):
            self._code = _KILLED
            with closing(self._report), suppress(ConnectionError):
                (self._code, *used), _ = self._report.receive()
                self.usage = ProcessUsage(*used)
        return self._code

    def signal(self, number: int) -> None:
        """Send a signal to its process group."""
        with suppress(OSError):
            self._channel.send(("signal", self._pid, int(number)))


class Namespaces:
    """This is the connection to one sandbox's supervisor and PID 1."""

    def __init__(self) -> None:
        """Ask for a supervisor, which takes a moment in which the caller can make the plan."""
        self._channel = FORK_SERVER.fork()
        self._root: int | None = None
        self._has_leases = False
        self._supervisor = 0

    def build(self, plan: Sequence[MountStep], limits: Limits, leases: Sequence[int], id_map: IdMap | None) -> None:
        """Have the sandbox built by the plan. Raises SandboxError."""
        try:
            supervisor, _ = self._channel.receive()
            self._supervisor = supervisor
            _restrict(supervisor, limits)
            users = "mapped" if id_map else "host" if is_privileged() else "own"
            self._channel.send((list(plan), users), *leases)
            self._has_leases = True
            if id_map:
                self._map_ids(supervisor, id_map)
            if not is_readable(self._channel.fileno(), _BUILD_SECONDS):
                os.kill(supervisor, signal.SIGKILL)
                raise SandboxError(errno.ETIMEDOUT)
            failure, descriptors = self._channel.receive()
        except ConnectionError:
            raise SandboxError(errno.ESRCH) from None
        if failure:
            raise SandboxError(*failure)
        (self._root,) = descriptors

    def extend(self, plan: Sequence[MountStep], limits: Limits, leases: Sequence[int]) -> None:
        """Give the running sandbox more mounts, leases, cores and memory. Raises SandboxError."""
        channel, far_end = Channel.pair()
        with closing(channel):
            try:
                with closing(far_end):
                    self._channel.send(("extend",), far_end.fileno())
                channel.send(list(plan), *leases)
                if not is_readable(channel.fileno(), _BUILD_SECONDS):
                    raise SandboxError(errno.ETIMEDOUT)
                failure, _ = channel.receive()
            except ConnectionError:
                raise SandboxError(errno.ESRCH) from None
        if failure:
            raise SandboxError(*failure)
        if limits.cores or limits.cgroup:
            _restrict_tree(self._supervisor, limits._replace(resources={}))

    def _map_ids(self, supervisor: int, id_map: IdMap) -> None:
        failure, _ = self._channel.receive()
        if failure:
            raise SandboxError(*failure)
        apply_id_map(supervisor, id_map)
        self._channel.send(None)

    @property
    def root(self) -> str:
        """Return a path to the sandbox's root that works in this process and in its children."""
        return os.devnull if self._root is None else f"/proc/{os.getpid()}/fd/{self._root}"

    def spawn(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        cwd: str,
        streams: Sequence[int],
        terminal: str = "",
        outputs: tuple[int, int] = (-1, -1),
        spawner: Channel | None = None,
    ) -> SandboxProcess:
        """Have PID 1 or another spawner start a process. `streams` are its stdin if it has one, stdout and stderr."""
        spawner = spawner or self._channel
        if any("\0" in word for word in (*command, *env, *env.values(), cwd)) or any("=" in name for name in env):
            raise ValueError("a NUL, or '=' in a variable's name")
        variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items() if name}
        request = "spawn", list(map(os.fsencode, command)), variables, os.fsencode(cwd), terminal
        report, far_end = Channel.pair()
        try:
            with closing(far_end):
                spawner.send(request, far_end.fileno(), *streams)
            return SandboxProcess(spawner, report, outputs)
        except ConnectionError:
            raise OSError(errno.ESRCH, "the job's sandbox was killed") from None

    def start_helper(self) -> Channel:
        """Return the channel to a new snapshot helper. If none could be started, the channel is closed."""
        channel, far_end = Channel.pair()
        with closing(far_end), suppress(OSError):
            self._channel.send(("start_helper",), far_end.fileno())
        return channel

    def close(self) -> None:
        """End the sandbox, and wait a while for its last process."""
        root, has_leases, self._root, self._has_leases = self._root, self._has_leases, None, False
        if root is not None:
            os.close(root)
        if has_leases:
            self._channel.stop_sending()
            is_readable(self._channel.fileno(), _END_SECONDS)
        self._channel.close()


def _restrict_tree(pid: int, limits: Limits) -> None:
    """Apply the limits to a running process, with its threads and descendants."""
    with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(FileNotFoundError, ProcessLookupError), open(f"/proc/{pid}/task/{thread}/children") as file:
                _restrict(int(thread), limits)
                for child in file.read().split():
                    _restrict_tree(int(child), limits)


def _restrict(pid: int, limits: Limits) -> None:
    """Apply the limits to the process from which all of the job's descend."""
    limits.add_to_cgroup(pid)
    if limits.cores:
        os.sched_setaffinity(pid, limits.cores)
    for name, value in limits.resources.items():
        try:
            resource.prlimit(pid, getattr(resource, f"RLIMIT_{name.upper()}"), (value, value))
        except PermissionError:
            raise BringupError(f"cannot raise the job's {name} limit", "start bringup with a higher one") from None
