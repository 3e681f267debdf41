"""Run a job with no isolation: it has folders of its own, and otherwise all that its user has."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from bringup.isolation.protocol import MachineSpec, Process
from bringup.system.memory import in_memory_group
from bringup.system.processes import ProcessTree


class HostMachine:
    """This is the JobMachine of a job that runs directly on the host."""

    def __init__(self, machine_spec: MachineSpec) -> None:
        self.folders = machine_spec.folders
        self.environment = machine_spec.environment
        self._limits = machine_spec.limits
        self._process_tree = ProcessTree(machine_spec.leases)

    def spawn(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> Process:
        """Start a program within the job's limits."""
        return self._process_tree.spawn(self._limited(command), env, cwd, like_a_step=True)

    def attach(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> int:
        """Run a program on bringup's own streams, and return its exit code."""
        return self._process_tree.attach(self._limited(command), env, cwd).finish()

    def open_terminal(self) -> tuple[int, int]:
        """Open a terminal of the host."""
        return os.openpty()

    def spawn_on(self, command: Sequence[str], env: Mapping[str, str], cwd: str, streams: Sequence[int]) -> Process:
        """Start a program on these streams, within the job's limits."""
        return self._process_tree.spawn_on(self._limited(command), env, cwd, streams)

    def reach(self, path: str) -> str:
        """Return the path as it is, since the job sees the host's files."""
        return path

    def process_folders(self) -> list[str]:
        """Return the folders in /proc of the job's processes."""
        return self._process_tree.process_folders()

    def close(self) -> None:
        """Kill the job's processes."""
        self._process_tree.kill()

    def _limited(self, command: Sequence[str]) -> list[str]:
        return in_memory_group(self._limits.cgroup, self._limits.applied_to(command))
