"""Provide the credentials and the API client for each repository's forge."""

import re
import threading
from collections.abc import Mapping

from bringup.errors import BringupError, one_of, quoted
from bringup.forge.api import ForgeApi, ForgeError
from bringup.forge.client import ForgeClient
from bringup.forge.github_app import GitHubApp, InstallationToken
from bringup.github_api.permissions import permissions_of
from bringup.github_api.upstream import Upstream
from bringup.job.spec import JobSpec
from bringup.server.background import log
from bringup.store.attempts import has_job_ended
from bringup.store.database import Database
from bringup.store.repos import RepoRecord
from bringup.store.vault import SecretScope, Vault
from bringup.tuples import NamedTuple

CREDENTIALS = ("TOKEN", "APP_ID", "APP_KEY")


class JobToken(NamedTuple):
    """A GitHub App's token that was created for one job, and is revoked when the job ends."""

    run: int
    attempt: int
    job: str
    installation_token: InstallationToken


class ForgeCredentials:
    """This caches a client for each repository's forge, and revokes the tokens that jobs were given."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._job_tokens: list[JobToken] = []
        self._clients: dict[tuple[int, str], tuple[object, ForgeClient]] = {}
        self._lock = threading.Lock()

    def forge_client(self, repo: RepoRecord) -> ForgeClient:
        """Return the client for a repository's forge. It can call an API only if `repo.api_url` is set."""
        credentials = self._vault.values(SecretScope(repo.id), "credential")
        settings = repo.forge, repo.api_url, *map(credentials.get, CREDENTIALS)
        with self._lock:
            key = repo.id, repo.full_name.lower()
            if key not in self._clients or self._clients[key][0] != settings:
                self._clients[key] = settings, forge_client_of(repo, credentials)
            return self._clients[key][1]

    def client_for_other(self, repo: RepoRecord, name: str) -> ForgeClient:
        """Return a client for another repository of the same forge, with this repository's credentials."""
        return self.forge_client(repo._replace(full_name=name))

    def git_token(self, repo: RepoRecord) -> str:
        """Return the token with which git fetches a repository, or ""."""
        return self.forge_client(repo).token()

    def upstream(self, repo: RepoRecord, spec: JobSpec) -> Upstream:
        """Return where a job's REST calls are proxied to. The job sees only a token that was made for it alone."""
        if not (app := self.forge_client(repo).app):
            return Upstream(repo.api_url, lambda: self.git_token(repo))
        app_token = InstallationToken(app, permissions_of(spec))
        self._job_tokens.append(
            JobToken(int(spec.github["run_id"]), int(spec.github["run_attempt"]), spec.key, app_token)
        )
        try:
            return Upstream(
                repo.api_url, app_token.token, spec.trust.is_full and bool(app_token.token()), app_token.renew
            )
        except ForgeError as error:  # most jobs do not need it, and should not wait for GitHub
            log.warning("%s: %s", repo.name, error)
            return Upstream(repo.api_url, app_token.token)

    def revoke_tokens_of_ended_jobs(self, database: Database) -> None:
        """Revoke the GitHub App tokens of jobs that have ended. One that cannot be revoked stays for the next call."""
        for token in self._job_tokens.copy():
            if has_job_ended(database, token.run, token.attempt, token.job) and token.installation_token.revoke():
                self._job_tokens.remove(token)


def forge_client_of(repo: RepoRecord, credentials: Mapping[str, str]) -> ForgeClient:
    """Build a client for a repository's forge from credentials."""
    token, app_id, key = (credentials.get(name, "") for name in CREDENTIALS)
    api = ForgeApi(repo.api_url)
    app = GitHubApp(api, repo.full_name, app_id, key) if app_id and key else None
    return ForgeClient(api, repo.full_name, token, app, is_gitea=repo.forge == "gitea")


def checked_credentials(repo: RepoRecord, given: Mapping[str, str]) -> dict[str, str]:
    """Validate credentials, and return those that are not empty by their names in the vault."""
    credentials = {name.upper(): value.strip() for name, value in given.items() if value and value.strip()}
    if unknown := [name for name in credentials if name not in CREDENTIALS]:
        raise BringupError(f"there is no credential {quoted(unknown[0])}", one_of(unknown[0], CREDENTIALS))
    if credentials.keys() not in (set(), {"TOKEN"}, {"APP_ID", "APP_KEY"}):
        raise BringupError("these credentials do not go together", "give a token, or an App's id and its key")
    if "APP_ID" in credentials and repo.forge != "github":
        raise BringupError("only GitHub has Apps", "give a token, or name github as the forge")
    if not re.fullmatch(r"[!-~]{0,4096}", credentials.get("TOKEN", "")):
        raise BringupError("the token holds a character that HTTP cannot carry", "copy it again")
    return credentials
