"""What every kind of isolation offers to a job."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol


class Folders(NamedTuple):
    """Paths as the job sees them."""

    workspace: str
    temp: str
    tool_cache: str
    actions: str  # the job's own copies of the remote actions that it uses


class Process(Protocol):
    @property
    def outputs(self) -> tuple[int, int]:
        """The descriptors of its stdout and stderr, which the caller reads and closes."""

    def wait(self, seconds: float) -> int | None:
        """Its exit code (128 + N after signal N), or None if it still runs after `seconds`."""

    def signal(self, number: int) -> None:
        """Send a signal to it and to the processes of its group."""


class Machine(Protocol):
    """One job's view of the machine. Steps and actions start processes and find files only through it."""

    @property
    def folders(self) -> Folders: ...

    @property
    def environment(self) -> Mapping[str, str]:
        """The variables that the job's processes start from."""

    def spawn(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> Process:
        """Start a program from the PATH of `env`, with nothing on its stdin. Raises OSError."""

    def reach(self, path: str) -> str:
        """The path by which bringup itself opens what the job knows as the absolute `path`."""

    def settle_tools(self, *, keep: bool) -> None:
        """Called between steps: the tools installed since the last call are whole, or are not to be trusted."""

    def close(self) -> None:
        """End every process that the job started, and remove its files."""
