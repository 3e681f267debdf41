"""Provide the services of jobs that run on this machine. Each is made when a job first asks for it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from bringup.config.home import Home
from bringup.config.model import Config
from bringup.errors import BringupError, quoted
from bringup.expressions.values import look_up, overlaid
from bringup.git.repository import Repository
from bringup.github_api import JobApi
from bringup.github_api.upstream import Upstream
from bringup.job.spec import JobSpec
from bringup.runs.event import EventContext
from bringup.runs.request import VarsAndSecrets
from bringup.store.database import Database
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple

if TYPE_CHECKING:
    from bringup.git.action_hosts import ForgeAccess
    from bringup.git.sources import FetchLfs, Sources
    from bringup.github_api.run_control import RunControl
    from bringup.store.artifacts import ArtifactStore
    from bringup.store.cache import CacheStore


class SharedSources:
    """This class makes one Sources, on first use, for all the runs of a command."""

    def __init__(
        self,
        home: Home,
        repository: Repository,
        config: Config,
        *,
        uncommitted: bool,
        offline: bool,
        fetch_own_lfs: FetchLfs | None = None,
        forge_access: ForgeAccess | None = None,
    ) -> None:
        self.offline = offline
        self._fetch_own_lfs = fetch_own_lfs
        self._forge_access = forge_access
        self._arguments = home, repository, config, uncommitted
        self._sources: Sources | None = None
        self._lock = threading.Lock()

    def __call__(self) -> Sources:
        """Return the Sources, which the first call makes."""
        from bringup.git.sources import Sources

        home, repository, config, uncommitted = self._arguments
        with self._lock:
            self._sources = self._sources or Sources(
                home,
                repository,
                uncommitted=uncommitted,
                replacements=config.repositories,
                offline=self.offline,
                fetch_own_lfs=self._fetch_own_lfs,
                settings=config.sources,
                forge_access=self._forge_access,
            )
            return self._sources

    def close(self) -> None:
        """Close the Sources, if it was made."""
        if self._sources:
            self._sources.close()


class RunResources(NamedTuple):
    """This is what the jobs of a run share."""

    database: Database
    config: Config
    sources: SharedSources
    secrets: Mapping[str, str]
    environments: Callable[[str], VarsAndSecrets] = lambda name: VarsAndSecrets()  # may raise BringupError
    upstream: Callable[[JobSpec], Upstream] | None = None  # by default the user's forge and GITHUB_TOKEN
    is_late: bool = False  # it is of an older commit than the runs before it, so its first attempt displaces none
    run_control: RunControl | None = None  # only a server starts runs for a job
    update_clone: Callable[[Sequence[str], StopToken], None] = lambda prefixes, stop: None  # only a server has one
    may_read_artifacts_of: Callable[[str], bool] = lambda repository: True  # only a server keeps repositories apart


class LocalServices:
    """These are a job's services where the database is at hand: sources, cache, artifacts and the API."""

    def __init__(
        self, resources: RunResources, spec: JobSpec, event_context: EventContext, environment: VarsAndSecrets
    ) -> None:
        self._spec = spec
        self.secrets = overlaid(resources.secrets, environment.secrets)
        self.environment_secrets = environment.secrets
        self.enterprise_owners = resources.config.sources.enterprise_owners
        self.substitutions = resources.config.actions
        self.skip_steps = spec.skip_steps
        self.compiler_cache = None  # this machine's own is the shared one
        self._resources = resources
        self._run = int(spec.github["run_id"])
        self._event_context = event_context

    @property
    def sources(self) -> Sources:
        """Return the run's repositories and actions."""
        return self._resources.sources()

    @cached_property
    def cache(self) -> CacheStore:
        """Open the cache. A run writes only to its ref's scope, so a pull request cannot change what its base reads."""
        from bringup.store.cache import CacheStore
        from bringup.store.cache_locks import CacheLocks

        database, patience = self._resources.database, self._resources.config.cache_wait_seconds
        event_context, job = self._event_context, f"job {self._spec.key} of run {self._run}"
        branches = [f"refs/heads/{name}" for name in (event_context.base_branch, event_context.default_branch) if name]
        return CacheStore(
            database,
            repository=event_context.repository.name,
            scopes=[
                event_context.ref if self._spec.trust.writes_cache_of(event_context.ref) else f"run {self._run}",
                event_context.ref,
                *branches,
            ],
            quota_bytes=self._resources.config.cache_quota_bytes,
            mode=self._spec.cache_mode,
            locks=CacheLocks(database.home, job, patience) if patience else None,
        )

    @cached_property
    def artifacts(self) -> ArtifactStore:
        """Open the run's artifacts."""
        from bringup.store.artifacts import ArtifactStore

        return ArtifactStore(
            self._resources.database,
            run=self._run,
            retention_days=self._resources.config.retention.artifacts_days,
            job=self._spec.key,
            repository=self._event_context.repository.name,
            check_other_repository=self._check_other_repository,
            reads_uploads=self._spec.trust.reads_uploads,
        )

    @cached_property
    def api(self) -> JobApi:
        """Create the job's GitHub API."""
        upstream = (self._resources.upstream or self._default_upstream)(self._spec)
        return JobApi(self._resources.database, self._spec, upstream, self._resources.run_control)

    def update_clone(self, prefixes: Sequence[str], stop: StopToken) -> None:
        """Bring the server's clone up to date with the forge."""
        self._resources.update_clone(prefixes, stop)

    def forget_artifacts(self, since: float) -> None:
        """Delete the artifacts that this leg has uploaded since a moment."""
        self.artifacts.delete_own(since)

    def _check_other_repository(self, repository: str) -> None:
        """Raise BringupError unless the job may read the artifacts of another repository."""
        if not self._spec.trust.is_repository_code:
            raise BringupError("a run of a fork, an upload or a resumed job cannot read another repository's artifacts")
        if not self._resources.may_read_artifacts_of(repository):
            own = self._event_context.repository.name
            cause = f"the server has no repository {quoted(repository)} that shares its artifacts with {own}"
            raise BringupError(cause, f"an admin can allow it with 'bringup repo set NAME --share-with {own}'")

    def _default_upstream(self, spec: JobSpec) -> Upstream:
        token = look_up(self.secrets, "GITHUB_TOKEN")
        api_url = "" if self._resources.sources.offline else spec.github["api_url"]
        return Upstream(api_url, token or "", is_shown=token is not None)
