"""What a run is given: sources, variables, and as many of the secrets as its origin allows."""

from __future__ import annotations

from functools import partial

from bringup.engine.config import Config
from bringup.engine.services import Resources, SharedSources, Values
from bringup.forge.repository import Repository
from bringup.host.stop import Stop
from bringup.server.copies import Copy
from bringup.server.forges import Forges
from bringup.server.repos import Repo
from bringup.server.served import Served
from bringup.server.vault import Place, Vault
from bringup.store.database import Database


class Supplies:
    def __init__(self, database: Database, config: Config, vault: Vault, forges: Forges, stop: Stop) -> None:
        self._database = database
        self._config = config
        self._vault = vault
        self._forges = forges
        self._stop = stop

    def copy(self, repo: Repo) -> Copy:
        return Copy(self._database.home, repo, partial(self._forges.git_token, repo), self._stop)

    def sources(self, repository: Repository) -> SharedSources:
        return SharedSources(self._database.home, repository, self._config, uncommitted=False, offline=False)

    def variables(self, repo: Repo) -> dict[str, str]:
        return self._vault.values(Place(repo.id), "variable")

    def resources(self, repo: Repo, repository: Repository, served: Served) -> Resources:
        def environment(name: str) -> Values:
            place = Place(repo.id, name)
            secrets = self._vault.values(place, "secret") if served.is_trusted else {}
            return Values(self._vault.values(place, "variable"), secrets)

        is_fork = served.provenance.origin == "fork"
        secrets = {} if is_fork else self._vault.values(Place(repo.id), "secret", protected_too=served.is_trusted)
        return Resources(
            self._database,
            self._config,
            self.sources(repository),
            secrets,
            environment,
            cache_scope="" if served.is_genuine else f"refs/private/{served.provenance.cause}",
            upstream=partial(self._forges.upstream, repo),
        )

    def had_protected_secrets(self, served: Served, environment: str) -> bool:
        """Whether a job may have had any. Its files may then hold what was made from them."""
        repo = served.provenance.repo
        of_environment = self._vault.entries(Place(repo, environment), "secret") if environment else []
        protected = [entry for entry in self._vault.entries(Place(repo), "secret") if entry.protected]
        return served.is_trusted and bool(of_environment or protected)
