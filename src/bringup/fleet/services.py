"""The Services of one job on an agent. What is not in its Brief comes from the server, under jobs/PLACEMENT/."""

from __future__ import annotations

from functools import cached_property

from bringup.actions.api import Answer, Call, refusal
from bringup.actions.storage import Artifacts, Cache
from bringup.engine.site import Site
from bringup.errors import BringupError
from bringup.fleet.link import Link
from bringup.fleet.protocol import Brief
from bringup.forge.repository import Repository
from bringup.forge.sources import Sources
from bringup.host.stop import Stop


class RemoteServices:
    def __init__(self, site: Site, link: Link, placement: str, brief: Brief, stop: Stop) -> None:
        """`stop` comes when the job is killed or is no longer this agent's, and not when it is merely cancelled."""
        self.secrets = brief.secrets
        self.environment_secrets = brief.environment_secrets
        self.substitutions = {**brief.substitutions, **site.config.actions}
        self.api = _Api(brief.shown_token)
        self.stop = stop
        self._site = site
        self._link = link
        self._path = f"jobs/{placement}"
        self._brief = brief

    @cached_property
    def sources(self) -> Sources:
        repository, replacements = Repository(**self._brief.repository), self._site.config.repositories
        return Sources(self._site.home, repository, uncommitted=False, replacements=replacements)

    @property
    def cache(self) -> Cache:
        raise BringupError("a job on an agent has no cache")

    @property
    def artifacts(self) -> Artifacts:
        raise BringupError("a job on an agent has no artifacts")

    def forget_artifacts(self, since: float) -> None:
        """Those that an earlier try of this leg has uploaded."""

    def close(self) -> None:
        """The job's processes are gone, and its end is not yet reported."""
        if "sources" in vars(self):
            self.sources.close()


class _Api:
    def __init__(self, shown_token: str | None) -> None:
        self.shown_token = shown_token

    def answer(self, call: Call) -> Answer:
        return refusal(501, "A job on an agent has no API.")
