"""No isolation: a job has folders of its own, and otherwise all that its user has."""

from collections.abc import Mapping, Sequence

from bringup.host.processes import Family
from bringup.isolation.protocol import Blueprint, Process


class BareMachine:
    def __init__(self, blueprint: Blueprint) -> None:
        self.folders = blueprint.folders
        self.environment = {**blueprint.environment, **blueprint.granted}
        self._limits = blueprint.limits
        self._family = Family(blueprint.leases)

    def spawn(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> Process:
        child = self._family.spawn(self._limits.applied_to(command), env, cwd)
        self._limits.admit(child.pid)
        return child

    def attach(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> int:
        child = self._family.attach(self._limits.applied_to(command), env, cwd)
        self._limits.admit(child.pid)
        return child.finish()

    def reach(self, path: str) -> str:
        return path

    def close(self) -> None:
        self._family.kill()
