"""Register a repository with the server, manage its webhook and credentials, and remove it."""

import re
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

from bringup.errors import BringupError, Conflict, one_of, quoted
from bringup.forge.api import ForgeError
from bringup.forge.client import ForgeClient
from bringup.git.origin import RefListing
from bringup.git.urls import GITHUB, RepoUrl, identity, is_repository_name, parse_url, without_credentials
from bringup.server.core import Server
from bringup.server.http.context import HOOKS
from bringup.server.repos.app_webhooks import APP_WEBHOOK_SECRET, share_app_webhook_secret
from bringup.server.repos.bare_repo import BareRepo
from bringup.server.repos.credentials import CREDENTIALS, checked_credentials, forge_client_of
from bringup.server.triggers.polling import branches_and_tags, default_branch, heads_of, open_pulls
from bringup.server.triggers.supervisor import RepoSupervisor
from bringup.server.triggers.webhooks import APP_HOOKS, WEBHOOK_EVENTS, WEBHOOK_SECRET
from bringup.store.attempts import unfinished_runs
from bringup.store.cache import list_entries, remove_entries
from bringup.store.refs import PULLS, REFS, KnownRefs
from bringup.store.repos import RepoRecord
from bringup.store.vault import SecretScope
from bringup.tuples import NamedTuple
from bringup.worker.repository_files import remove_repository_files

FORGES = ("github", "gitea", "git")
DEFAULT_POLL_SECONDS = 30
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"
_LOCAL_POLL_SECONDS = 1
_ONLY_FOR_APPS = ("merge_group", "repository_dispatch")


class AppWebhookRegistration(NamedTuple):
    """What to enter in the settings of a GitHub App, once for all its repositories."""

    url: str
    secret: str | None  # if it is new


class RepoRegistration(NamedTuple):
    """A newly registered repository, with what the admin needs to finish setting it up."""

    repo: RepoRecord
    webhook_url: str  # for the forge, with the content type application/json
    webhook_secret: str  # shown this once
    notes: list[str]  # for the admin: what does not work yet, and why
    app_webhook: AppWebhookRegistration | None  # which serves in place of the repository's own


def new_repo_record(
    name: str, url: str, *, forge: str = "", api_url: str = "", poll_seconds: float | None = None
) -> RepoRecord:
    """Validate a repository that is not stored yet, and fill in what follows from its URL."""
    if not re.fullmatch(_NAME, name):
        raise BringupError(f"a repository cannot be called {quoted(name)}", "use up to 100 letters, digits, - _ and .")
    if without_credentials(url) != url:
        raise BringupError("the URL holds credentials", "leave them out, and give a token with --token")
    address = parse_url(url)
    if re.search(r"^-|[\x00-\x1f]|^\w+::", url) or not (address or url.startswith(("/", "file://")) or ":" in url):
        raise BringupError(f"{quoted(url)} is no address of a git repository", "give a URL, or an absolute path")
    if not (address and is_repository_name(address.name)):
        address = RepoUrl(GITHUB, f"local/{name}")
    is_on_github = address.server_url == GITHUB and not address.name.startswith("local/")
    forge = forge or ("github" if is_on_github else "git")
    if forge not in FORGES:
        raise BringupError(f"there is no forge {quoted(forge)}", one_of(forge, FORGES))
    usual = {"github": f"{address.server_url}/api/v3", "gitea": f"{address.server_url}/api/v1", "git": ""}[forge]
    if address.server_url == GITHUB and forge != "git" and not (api_url or (is_on_github and forge == "github")):
        raise BringupError(f"the address of {forge}'s API does not follow from the repository's", "give its api_url")
    api_url = api_url.rstrip("/") or ("https://api.github.com" if is_on_github and forge == "github" else usual)
    every = DEFAULT_POLL_SECONDS if poll_seconds is None else poll_seconds
    return RepoRecord(0, name, url, address.name, address.server_url, forge, api_url, "main", every, time.time())


def register_repo(
    server: Server, supervisor: RepoSupervisor, repo: RepoRecord, credentials: Mapping[str, str]
) -> RepoRegistration:
    """Store a repository and its current refs, and start its workers. This starts no run.

    `repo` is from `new_repo_record`. `credentials` has nothing, or TOKEN, or APP_ID and APP_KEY.
    """
    credentials = checked_credentials(repo, credentials)
    forge_client = forge_client_of(repo, credentials)
    listing = _listing(server, repo, forge_client)
    if repo.url.startswith(("/", "file://")) and repo.poll_seconds == DEFAULT_POLL_SECONDS:
        repo = repo._replace(poll_seconds=_LOCAL_POLL_SECONDS)
    known, notes = {REFS: branches_and_tags(listing)}, []
    if repo.api_url:
        try:
            known[PULLS] = heads_of(open_pulls(forge_client))
        except ForgeError as error:
            notes.append(f"pull requests cannot be polled: {error}")
        if not forge_client.has_credentials:
            notes.append("no commit statuses are sent without a token")
    elif credentials:
        notes.append("no commit statuses are sent, and no pull requests are polled, unless its forge is named")
    if (sign_in := server.settings.sign_in) and not sign_in.hosts(repo):
        notes.append(f"only tokens and the server's admins see it, since it is not known to be on {sign_in.url}")
    if server.repos.removed(repo.full_name):  # its removal may have been cut short
        _remove_caches(server, repo.full_name)
    with server.database.transaction():
        if server.repos.is_taken(repo):
            cause = f"there is already a repository called {repo.name} or {repo.full_name}"
            raise Conflict(cause, "'bringup repo list' shows it")
        removed = server.repos.removed(repo.full_name)
        if removed and removed.url and identity(removed.url) != identity(repo.url):
            server.repos.rename_history(removed)
        repo = server.repos.add(repo._replace(default_branch=default_branch(repo, listing)))
        server.resource_provider.bare_repo(repo).remove()  # an earlier database may have given the same id
        secret = renew_webhook_secret(server, repo)
        for name, value in credentials.items():
            server.vault.put(SecretScope(repo.id), "credential", name, value)
        app_webhook = set_up_app_webhook(server, repo)
        for kind, listed in known.items():
            KnownRefs(server.database, repo.id).initialize(kind, listed)
    supervisor.sync_workers()
    return RepoRegistration(repo, _webhook_url(server, repo), secret, notes, app_webhook)


def create_webhook(server: Server, repo: RepoRecord) -> None:
    """Create or replace the webhook at the forge. The credentials must be allowed to manage webhooks."""
    forge_client = server.forges.forge_client(repo)
    if not (repo.api_url and forge_client.has_credentials):
        raise BringupError(f"bringup cannot make a webhook for {repo.name}", "name its forge, and give a token")
    secret = server.vault.credential(repo.id, WEBHOOK_SECRET) or renew_webhook_secret(server, repo)
    events = [event for event in WEBHOOK_EVENTS if event not in _ONLY_FOR_APPS]
    forge_client.add_webhook(_webhook_url(server, repo), secret, events)


def renew_webhook_secret(server: Server, repo: RepoRecord) -> str:
    """Replace the webhook's secret, and return the new one. The old one is refused from now on."""
    secret = secrets.token_hex(32)
    server.vault.put(SecretScope(repo.id), "credential", WEBHOOK_SECRET, secret)
    return secret


def set_up_app_webhook(server: Server, repo: RepoRecord, *, renew: bool = False) -> AppWebhookRegistration | None:
    """Return the webhook of a repository's App, if it has an App. The App gets a secret if it has none yet."""
    with server.database.transaction():
        if not (app_id := server.vault.credential(repo.id, "APP_ID")):
            return None
        secret = share_app_webhook_secret(server.repos, server.vault, repo, renew=renew)
    return AppWebhookRegistration(f"{server.url}{APP_HOOKS}{quote(app_id, safe='')}", secret)


def change_credentials(server: Server, repo: RepoRecord, credentials: Mapping[str, str]) -> None:
    """Replace a repository's credentials, if the remote accepts the new ones."""
    credentials, scope = checked_credentials(repo, credentials), SecretScope(repo.id)
    _listing(server, repo, forge_client_of(repo, credentials))
    with server.database.transaction():
        stored = server.vault.values(scope, "credential")
        is_same_app = stored.get("APP_ID") == credentials.get("APP_ID")
        for name in stored.keys() & {*CREDENTIALS, *([] if is_same_app else [APP_WEBHOOK_SECRET])}:
            server.vault.remove(scope, "credential", name)
        for name, value in credentials.items():
            server.vault.put(scope, "credential", name, value)


def unregister_repo(server: Server, supervisor: RepoSupervisor, repo: RepoRecord) -> None:
    """Remove a repository with its secrets, caches and clone, and its webhook if the forge allows. Its runs stay."""
    forge_client = server.forges.forge_client(repo)
    with server.launcher.lock:
        if runs := unfinished_runs(server.database, repo.id):
            raise Conflict(f"run {runs[0]} of {repo.name} is still in progress", "wait for it, or cancel it")
        server.repos.remove(repo)
    server.load_reserved_groups()
    supervisor.sync_workers()
    server.resource_provider.bare_repo(repo).remove()
    _remove_caches(server, repo.full_name)
    if repo.api_url and forge_client.has_credentials:
        with suppress(ForgeError):
            forge_client.remove_webhook(_webhook_url(server, repo))


def _remove_caches(server: Server, full_name: str) -> None:
    remove_entries(server.database, list_entries(server.database, repository=full_name))
    remove_repository_files(server.home, full_name)


def _listing(server: Server, repo: RepoRecord, forge_client: ForgeClient) -> RefListing:
    return BareRepo(server.home, repo, forge_client.token, server.stop).remote_refs()


def _webhook_url(server: Server, repo: RepoRecord) -> str:
    return f"{server.url}{HOOKS}{repo.name}"
