"""Define what every kind of isolation is built from, and what it offers to a job."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Protocol

from bringup.config.home import Home
from bringup.config.reader import Section
from bringup.config.warm import WarmSettings
from bringup.isolation.images.image import Image
from bringup.isolation.tool_cache import ToolCache
from bringup.secrets.trust import Trust
from bringup.system.limits import Limits
from bringup.system.usage import ProcessUsage
from bringup.tuples import NamedTuple

IsolationKind = Literal["none", "sandbox", "container"]


class Folders(NamedTuple):
    """These are the folders that GitHub's runner gives a job."""

    workspace: str
    temp: str
    tool_cache: str
    actions: str  # the job's own copies of the remote actions that it uses


class Volume(NamedTuple):
    """A file or folder of the host that a job on an image sees."""

    source: str
    target: str
    writable: bool = False


class MachineSpec(NamedTuple):
    """This holds all that is needed to build a job's machine."""

    kind: IsolationKind
    home: Home
    settings: Section
    repository: str
    labels: Sequence[str]
    work: str  # holds all of the job's files, and outlives the machine; one built on it again finds them as they were
    folders: Folders  # on the host
    environment: Mapping[str, str]  # inherited from the host
    settle_tools: Callable[[bool], None]  # whether the tools installed since the last call are whole, or to be dropped
    granted: Mapping[str, str | None] = {}  # the variables of the leased devices where only those show; None unsets
    devices: Sequence[str] = ()  # the nodes that the job has leased
    device_mounts: Sequence[str] = ()  # the host's files that those devices need, if the job is on an image
    withheld: Sequence[str] = ()  # the nodes of the other devices
    leases: Sequence[int] = ()  # descriptors that must stay open until the job's last process is gone
    limits: Limits = Limits()
    trust: Trust = Trust()  # unless it is full, what the job writes must not reach other jobs
    machine_name: str = ""
    tools: ToolCache | None = None  # fills `folders.tool_cache`
    image: Image | None = None  # the root file system of its sandbox, in place of the host's
    volumes: Sequence[Volume] = ()
    awaits_job: bool = False  # its sandbox is built before the job is known; see `SandboxMachine.assign`
    warm: WarmSettings = WarmSettings()

    def with_granted(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return `env` with the variables of the leased devices, for a job that sees no other device."""
        return {name: value for name, value in {**env, **self.granted}.items() if value is not None}


class Process(Protocol):
    """This is a process that a job's machine has started."""

    outputs: tuple[int, int]  # the descriptors of its stdout and stderr, which the caller reads and closes
    usage: ProcessUsage  # once it has ended: its own, and that of the descendants that it has waited for

    def wait(self, seconds: float) -> int | None:
        """Return its exit code (128 + N after signal N), or None if it still runs after `seconds`."""

    def signal(self, number: int) -> None:
        """Send a signal to it and to the processes of its group."""


class JobMachine(Protocol):
    """This is one job's view of the machine. Steps and actions start processes and find files only through it."""

    @property
    def folders(self) -> Folders:
        """Return the job's folders as it sees them."""

    @property
    def environment(self) -> Mapping[str, str]:
        """Return the variables that the job's processes start from."""

    def spawn(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> Process:
        """Start a program from the PATH of `env`, with nothing on its stdin. Raises OSError. Any thread may call it."""

    def attach(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> int:
        """Run a program on bringup's own terminal, or its stdin, stdout and stderr, and return its exit code."""

    def open_terminal(self) -> tuple[int, int]:
        """Open a terminal for `spawn_on`, and return bringup's end and the program's end."""

    def spawn_on(self, command: Sequence[str], env: Mapping[str, str], cwd: str, streams: Sequence[int]) -> Process:
        """Start a program with this stdin, stdout and stderr, which the caller closes. Raises OSError."""

    def reach(self, path: str) -> str:
        """Return the path by which bringup itself opens what the job knows as the absolute `path`."""

    def process_folders(self) -> list[str]:
        """Return the folders in a /proc of the job's processes, as bringup opens them. Raises OSError."""

    def close(self) -> None:
        """End every process that the job started. Its files stay."""
