"""What this machine lends to a job: folders, a tool cache and an environment."""

import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing

from bringup.engine.config import Config
from bringup.forge.git import REPOSITORY_VARIABLES
from bringup.isolation.protocol import Blueprint, Kind
from bringup.isolation.tool_cache import ToolCache
from bringup.isolation.work_folder import WorkFolder
from bringup.store.home import Home

# What a CI system or a git hook that started bringup has set, which would mislead a job about where it is.
_FOREIGN_PREFIXES = ("GITHUB_", "RUNNER_", "ACTIONS_", "INPUT_", "STATE_")
_FOREIGN = {"BRINGUP_TOKEN", "OLDPWD", "PWD", *REPOSITORY_VARIABLES}


class Site:
    def __init__(self, home: Home, config: Config, kind: Kind, hidden: Collection[str]) -> None:
        """Jobs inherit the environment, but for the `hidden` variables, which hold secrets."""
        self.home = home
        self.config = config
        self.kind = kind
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not (name.startswith(_FOREIGN_PREFIXES) or name in _FOREIGN or name in hidden)
        }

    def blueprint(self, held: ExitStack, repository: str, job: str, identity: str, labels: Sequence[str]) -> Blueprint:
        """All that it names is the job's until `held` closes."""
        work = held.enter_context(closing(WorkFolder(self.home, job, f"{repository}\n{identity}")))
        tools = ToolCache(self.home)
        held.callback(tools.release)
        return Blueprint(
            kind=self.kind,
            home=self.home,
            settings=self.config.settings,
            repository=repository,
            labels=labels,
            work=work.path,
            folders=work.lay_out(repository, tools.path),
            environment=self._environment,
            settle_tools=lambda keep: tools.settle(keep=keep),
        )
