"""No isolation: a job has folders of its own, and otherwise all that its user has."""

import os
from collections.abc import Mapping, Sequence

from bringup.host.processes import Family
from bringup.isolation.protocol import Folders, Process
from bringup.isolation.tool_cache import ToolCache
from bringup.isolation.work_folder import WorkFolder


class BareMachine:
    def __init__(self, work: WorkFolder, tools: ToolCache, project: str, environment: Mapping[str, str]) -> None:
        self._work = work
        self._tools = tools
        self._family = Family()
        self.environment = environment
        self.folders = Folders(
            workspace=os.path.join(work.path, project, project),
            temp=os.path.join(work.path, "_temp"),
            tool_cache=tools.path,
            actions=os.path.join(work.path, "_actions"),
        )
        os.makedirs(self.folders.workspace)
        os.makedirs(self.folders.temp, exist_ok=True)

    def spawn(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> Process:
        return self._family.spawn(command, env, cwd)

    def reach(self, path: str) -> str:
        return path

    def settle_tools(self, *, keep: bool) -> None:
        self._tools.settle(keep=keep)

    def close(self) -> None:
        self._family.kill()
        self._tools.release()
        self._work.remove()
