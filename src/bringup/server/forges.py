"""The server's standing with the forge of each repository."""

from __future__ import annotations

from bringup.engine.rest import Upstream
from bringup.job.spec import JobSpec
from bringup.server.repos import Repo
from bringup.server.vault import Place, Vault


class Forges:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    def git_token(self, repo: Repo) -> str:
        return self._vault.values(Place(repo.id), "credential").get("TOKEN", "")

    def upstream(self, repo: Repo, spec: JobSpec) -> Upstream:
        """Where a job's calls to the REST API go on to. The job never sees the server's token."""
        return Upstream(repo.api_url, lambda: self.git_token(repo))
