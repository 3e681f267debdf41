"""Resource limits for the processes of a job or of a health check."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

UNLIMITED = -1


class Limits(NamedTuple):
    resources: Mapping[str, int] = {}  # by prlimit's names, such as memlock and nofile; sizes are in bytes
    cores: Sequence[int] = ()  # the only ones to run on
    memory_bytes: int = 0
    cgroup: str = ""  # the folder of a control group that enforces `memory_bytes`, where one could be made

    def applied_to(self, command: Sequence[str]) -> list[str]:
        """A command that becomes `command`, as the same process, once it is within the limits."""
        words = list(command)
        if self.resources:
            values = {name: "unlimited" if value == UNLIMITED else value for name, value in self.resources.items()}
            words = ["prlimit", *(f"--{name}={value}" for name, value in values.items()), "--", *words]
        if self.cores:
            words = ["taskset", "--cpu-list", ",".join(map(str, self.cores)), *words]
        return words

    def admit(self, pid: int) -> None:
        """Move a process that has just started into the control group."""
        if self.cgroup:
            with suppress(ProcessLookupError), open(f"{self.cgroup}/cgroup.procs", "w") as members:
                members.write(str(pid))
