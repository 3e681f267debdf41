"""Add, change and remove repositories."""

import time
from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Request
from pydantic import AfterValidator, Field

from bringup.errors import BringupError, Conflict
from bringup.server.core import Server
from bringup.server.http.api.models import Line, RequestModel, ResponseModel
from bringup.server.http.context import (
    Admin,
    TheCaller,
    TheRepo,
    TheServer,
    TheSupervisor,
    audit,
    caller_of,
)
from bringup.server.http.pages.badges import renew_badge_key
from bringup.server.triggers import registration
from bringup.server.triggers.registration import new_repo_record
from bringup.server.triggers.rerequests import CHECK_EVENTS
from bringup.server.triggers.supervisor import Health
from bringup.server.triggers.webhooks import WEBHOOK_EVENTS
from bringup.store.attempts import unfinished_runs
from bringup.store.repo_sharing import RepoSharing, SharedWith
from bringup.store.repos import RepoRecord
from bringup.store.run_json import Time
from bringup.system.stop_token import POLL_SECONDS, StopToken
from bringup.units import DAY

router = APIRouter(prefix="/repos", tags=["repositories"])

_CANCEL_SECONDS = 30
_NO_BUSY_LOOP = AfterValidator(lambda seconds: seconds and max(seconds, 0.1))


class Credentials(RequestModel):
    """This has a token, or a GitHub App's id and key, or nothing."""

    token: str = ""
    app_id: Line = ""
    app_key: str = ""
    """In PEM."""


class RepoChange(RequestModel):
    """These are the settings of a repository that can be changed."""

    forge: Literal["github", "gitea", "git"] | None = None
    """What hosts it, for statuses and pull requests. By default github for github.com, and else git."""
    api_url: Annotated[Line, Field(pattern=r"^https?://[A-Za-z0-9.:\[\]_-]+(/[A-Za-z0-9._~%/-]*)?$")] | None = None
    """Of the forge, if that is not the usual one."""
    poll_seconds: Annotated[float, Field(ge=0, le=DAY), _NO_BUSY_LOOP] | None = None
    """How often its remote is asked for news. With 0 it never is."""
    credentials: Credentials | None = None


class NewRepo(RepoChange):
    """This is a repository to add."""

    name: Line
    url: Line
    """For git, with no credentials in it."""


class Amendment(RepoChange):
    """This has changes to a repository, and the keys to replace."""

    rotate: list[Literal["webhook", "badges"]] = []
    """Replace the secret of its webhook, or the key of its badges. The old one stops working at once."""
    rotate_app_webhook: bool = False
    """Replace the secret of its App's webhook, for all the App's repositories."""
    shared_with: Literal["all"] | Annotated[list[Line], Field(max_length=10_000)] | None = None
    """The repositories whose jobs may read its artifacts, and use it as a private action. It replaces the last list."""


class Repo(ResponseModel):
    """This is a repository of the server."""

    name: str
    url: str
    full_name: str
    """As its runs have it."""
    forge: str
    api_url: str
    default_branch: str
    poll_seconds: float
    created: Time
    health: Health
    shared_with: Literal["all"] | list[str]
    """The repositories whose jobs may read its artifacts, and use it as a private action."""


class AppWebhook(ResponseModel):
    """This is the one webhook of a GitHub App, which serves all its repositories."""

    url: str
    secret: str | None
    """If it is new. It cannot be had again."""
    events: list[str]
    """Those that the server acts on."""


class ChangedRepo(Repo):
    """This is a repository after a change."""

    webhook_secret: str | None
    """If it was rotated. It cannot be had again."""
    app_webhook: AppWebhook | None
    """If it was given an App, or that secret was rotated."""


class AddedRepo(Repo):
    """This is a new repository, with what its webhook needs."""

    webhook_url: str
    webhook_secret: str
    """It cannot be had again."""
    notes: list[str]
    """What does not work yet, and why."""
    app_webhook: AppWebhook | None
    """With an App, which then needs no webhook of the repository's own."""


@router.get("")
def list_repos(caller: TheCaller, server: TheServer, supervisor: TheSupervisor) -> list[Repo]:
    """List the repositories."""
    return [get_repo(repo, caller, server, supervisor) for repo in server.repos.all(caller.visible)]


@router.get("/{repo}")
def get_repo(repo: TheRepo, caller: TheCaller, server: TheServer, supervisor: TheSupervisor) -> Repo:
    """Describe a repository."""
    others = RepoSharing(server.database).shared_with(repo)
    shared_with = others if others == "all" else [other.name for other in others if caller.sees(other.full_name)]
    return Repo(**repo._asdict(), health=supervisor.health(repo), shared_with=shared_with)


@router.post("", status_code=201)
def add_repo(_: Admin, body: NewRepo, server: TheServer, supervisor: TheSupervisor, request: Request) -> AddedRepo:
    """Add a repository.

    The remote must answer, and is then fetched in the background. What it has now starts no run.
    """
    credentials = body.credentials.model_dump() if body.credentials else {}
    described = _described(body.name, body.url, body)
    repo, url, secret, notes, app_webhook = registration.register_repo(server, supervisor, described, credentials)
    audit(request, "repo.add", f"{repo.name}: {repo.url}")
    return AddedRepo(
        **dict(get_repo(repo, caller_of(request), server, supervisor)),
        webhook_url=url,
        webhook_secret=secret,
        notes=notes,
        app_webhook=_app_webhook(app_webhook),
    )


@router.patch("/{repo}")
def change_repo(
    _: Admin, repo: TheRepo, body: Amendment, server: TheServer, supervisor: TheSupervisor, request: Request
) -> ChangedRepo:
    """Change a repository.

    What is left out stays as it is. New credentials replace all the old ones, if the remote takes them.
    """
    has_app = body.credentials.app_id if body.credentials else server.vault.credential(repo.id, "APP_ID")
    if body.rotate_app_webhook and not has_app:
        raise BringupError(f"{repo.name} has no GitHub App", "rotate 'webhook' instead")
    shared_with = None if body.shared_with is None else _shared_with(server, body.shared_with)
    if body.forge not in (None, repo.forge) or body.api_url:
        usual = _described(repo.name, repo.url, body.model_copy(update={"forge": body.forge or repo.forge}))
        repo = repo._replace(forge=usual.forge, api_url=usual.api_url)
    if body.poll_seconds is not None:
        repo = repo._replace(poll_seconds=body.poll_seconds)
    if body.credentials:
        registration.change_credentials(server, repo, body.credentials.model_dump())
    server.repos.update(repo)
    if shared_with is not None:
        RepoSharing(server.database).share(repo, shared_with)
    if "badges" in body.rotate:
        renew_badge_key(server, repo)
    secret = registration.renew_webhook_secret(server, repo) if "webhook" in body.rotate else None
    app_webhook = None
    if body.credentials or body.rotate_app_webhook:
        app_webhook = registration.set_up_app_webhook(server, repo, renew=body.rotate_app_webhook)
    supervisor.try_again(repo.id)
    changes = body.model_dump_json(exclude={"credentials"}, exclude_defaults=True)
    if body.credentials:
        changes += ", and its credentials"
    audit(request, "repo.change", f"{repo.name}: {changes}")
    described = get_repo(repo, caller_of(request), server, supervisor)
    return ChangedRepo(**dict(described), webhook_secret=secret, app_webhook=_app_webhook(app_webhook))


@router.put("/{repo}/webhook", status_code=204)
def connect_repo(_: Admin, repo: TheRepo, server: TheServer, request: Request) -> None:
    """Make a repository's webhook at the forge, which takes credentials that may manage webhooks."""
    registration.create_webhook(server, repo)
    audit(request, "repo.connect", repo.name)


@router.delete("/{repo}", status_code=204)
def remove_repo(by: Admin, repo: TheRepo, server: TheServer, supervisor: TheSupervisor, request: Request) -> None:
    """Remove a repository with its secrets, environments and caches.

    Its runs are cancelled by force, and stay in the history.
    """
    deadline = StopToken(_CANCEL_SECONDS, server.stop)
    while not deadline.stopped:
        for run in unfinished_runs(server.database, repo.id):
            server.operations.cancel(run, by, force=True)
        with suppress(Conflict):
            registration.unregister_repo(server, supervisor, repo)
            return audit(request, "repo.remove", repo.name)
        time.sleep(4 * POLL_SECONDS)
    audit(request, "run.cancel", f"every run of {repo.name}, by force")
    raise Conflict(f"the runs of {repo.name} have been cancelled, but have not ended yet", "try again")


def _shared_with(server: Server, names: Literal["all"] | list[str]) -> SharedWith:
    return "all" if names == "all" else [server.repos.named(name) for name in set(names)]


def _app_webhook(webhook: registration.AppWebhookRegistration | None) -> AppWebhook | None:
    return AppWebhook(**webhook._asdict(), events=sorted([*WEBHOOK_EVENTS, *CHECK_EVENTS])) if webhook else None


def _described(name: str, url: str, body: RepoChange) -> RepoRecord:
    forge, api_url = body.forge or "", body.api_url or ""
    return new_repo_record(name, url, forge=forge, api_url=api_url, poll_seconds=body.poll_seconds)
