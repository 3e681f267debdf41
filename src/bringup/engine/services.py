"""The services of jobs that run on this machine. Each is made when a job first asks for it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from bringup.engine.config import Config
from bringup.engine.occasion import Occasion
from bringup.expressions.values import overlaid
from bringup.forge.repository import Repository
from bringup.job.spec import JobSpec
from bringup.store.database import Database
from bringup.store.home import Home
from bringup.tuples import NamedTuple

if TYPE_CHECKING:
    from bringup.actions.storage import Cache
    from bringup.forge.sources import Sources
    from bringup.store.artifacts import ArtifactStore


class SharedSources:
    """One Sources for all the runs of a command."""

    def __init__(self, home: Home, repository: Repository, config: Config, *, uncommitted: bool, offline: bool) -> None:
        self._arguments = home, repository, config, uncommitted, offline
        self._sources: Sources | None = None
        self._lock = threading.Lock()

    def __call__(self) -> Sources:
        from bringup.forge.sources import Sources

        home, repository, config, uncommitted, offline = self._arguments
        with self._lock:
            self._sources = self._sources or Sources(
                home, repository, uncommitted=uncommitted, replacements=config.repositories, offline=offline
            )
            return self._sources

    def close(self) -> None:
        if self._sources:
            self._sources.close()


class Values(NamedTuple):
    """What an environment gives to the jobs that name it."""

    variables: Mapping[str, str] = {}
    secrets: Mapping[str, str] = {}


class Resources(NamedTuple):
    """What the jobs of a run share."""

    database: Database
    config: Config
    sources: SharedSources
    secrets: Mapping[str, str]
    environments: Callable[[str], Values] = lambda name: Values()  # may raise BringupError
    cache_scope: str = ""  # where it saves, if it must not write to that of its ref


class LocalServices:
    def __init__(self, resources: Resources, spec: JobSpec, occasion: Occasion, environment: Values) -> None:
        self._job = spec.key
        self.secrets = overlaid(resources.secrets, environment.secrets)
        self.environment_secrets = environment.secrets
        self.substitutions = resources.config.actions
        self._resources = resources
        self._run = int(spec.github["run_id"])
        self._occasion = occasion

    @property
    def sources(self) -> Sources:
        return self._resources.sources()

    @cached_property
    def cache(self) -> Cache:
        """A run writes only to its own ref's scope, so a pull request cannot change what its base reads."""
        from bringup.store.cache import CacheStore

        occasion = self._occasion
        branches = [f"refs/heads/{name}" for name in (occasion.base_branch, occasion.default_branch) if name]
        return CacheStore(
            self._resources.database,
            repository=occasion.repository.name,
            scopes=[self._resources.cache_scope or occasion.ref, occasion.ref, *branches],
            quota_bytes=self._resources.config.cache_quota_bytes,
        )

    @cached_property
    def artifacts(self) -> ArtifactStore:
        from bringup.store.artifacts import ArtifactStore

        days = self._resources.config.retention.artifacts_days
        return ArtifactStore(self._resources.database, run=self._run, retention_days=days, job=self._job)

    def forget_artifacts(self, since: float) -> None:
        self.artifacts.forget_own(since)
