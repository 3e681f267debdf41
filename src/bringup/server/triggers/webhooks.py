"""Receive signed webhooks from GitHub and Gitea."""

import binascii
import hashlib
import hmac
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from bringup.errors import BringupError, quoted
from bringup.expressions.json_limits import JsonOverLimit, parse_json
from bringup.expressions.values import text_at
from bringup.forge import gitea
from bringup.git.origin import HEADS, TAGS
from bringup.server.background import log
from bringup.server.core import Server
from bringup.server.http.auth.errors import TooLarge, Unauthenticated
from bringup.server.http.context import HOOKS, TheServer, TheSupervisor
from bringup.server.repos.app_webhooks import app_webhook_secrets
from bringup.server.triggers.pull_requests import PULL_EVENTS
from bringup.server.triggers.refs import is_well_formed, ref_update_in
from bringup.server.triggers.rerequests import CHECK_EVENTS
from bringup.server.triggers.supervisor import RepoSupervisor
from bringup.store.deliveries import Inbox, InboxDelivery
from bringup.store.repos import RepoRecord

APP_HOOKS = f"{HOOKS}apps/"
WEBHOOK_SECRET = "WEBHOOK_SECRET"
# These run the default branch's code. The forge's own `workflow_run` is about runs that are not ours.
_ON_DEFAULT_BRANCH = (
    "branch_protection_rule discussion discussion_comment fork gollum issue_comment issues label milestone page_build"
    " public repository_dispatch status watch"
)
WEBHOOK_EVENTS = ("push", *PULL_EVENTS, "merge_group", "release", *_ON_DEFAULT_BRANCH.split())

router = APIRouter(tags=["webhooks"])


@router.post(HOOKS + "{name}", status_code=202)
async def take_webhook(name: str, server: TheServer, supervisor: TheSupervisor, request: Request) -> dict[str, str]:
    """Receive an event from GitHub or Gitea, signed with the repository's secret.

    It is on disk when this responds.
    """
    body = await request.body()
    return {"status": await run_in_threadpool(receive, server, supervisor, name, request.headers, body)}


@router.post(APP_HOOKS + "{app_id}", status_code=202)
async def take_app_webhook(
    app_id: str, server: TheServer, supervisor: TheSupervisor, request: Request
) -> dict[str, str]:
    """Receive an event about any repository of a GitHub App, signed with the secret of the App's webhook.

    It is on disk when this responds.
    """
    body = await request.body()
    return {"status": await run_in_threadpool(receive_for_app, server, supervisor, app_id, request.headers, body)}


def receive(server: Server, supervisor: RepoSupervisor, name: str, headers: Mapping[str, str], body: bytes) -> str:
    """Verify a repository's webhook and queue it, and return "accepted" or "ignored".

    A repository that does not exist takes the same steps, and gets the same response as a wrong signature.
    """
    repo = next((repo for repo in server.repos.all() if repo.name.lower() == name.lower()), None)
    if not (_is_signed(server.vault.credential(repo.id if repo else 0, WEBHOOK_SECRET), headers, body) and repo):
        log.debug("%s: a webhook is refused: %s", name, "its signature is wrong" if repo else "no such repository")
        raise _wrong_signature()
    return _queue(server, supervisor, repo, headers, body)


def receive_for_app(
    server: Server, supervisor: RepoSupervisor, app_id: str, headers: Mapping[str, str], body: bytes
) -> str:
    """Verify an App's webhook and queue it. An event about none of the server's repositories is "ignored"."""
    secrets = app_webhook_secrets(server.repos, server.vault, app_id)
    if not (valid := [secret for secret in set(secrets.values()) if _is_signed(secret, headers, body)]):
        log.debug("App %s: a webhook is refused: %s", app_id, "its signature is wrong" if secrets else "no such App")
        raise _wrong_signature()
    with _checking_body():
        about = text_at(_parsed(body), "repository", "full_name").lower()
    for repo, secret in secrets.items():
        if secret in valid and repo.full_name.lower() == about:
            return _queue(server, supervisor, repo, headers, body)
    log.debug("App %s: a webhook is ignored, since %s is not a repository of this server", app_id, quoted(about))
    return "ignored"


def _is_signed(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    expected = hmac.new(secret.encode() or os.urandom(32), body, hashlib.sha256).hexdigest()
    given = headers.get("x-hub-signature-256") or f"sha256={headers.get('x-gitea-signature', '')}"
    return hmac.compare_digest(given.encode(), f"sha256={expected}".encode())


def _wrong_signature() -> Unauthenticated:
    return Unauthenticated("the signature is wrong", "check the webhook's URL and secret")


def _queue(
    server: Server, supervisor: RepoSupervisor, repo: RepoRecord, headers: Mapping[str, str], body: bytes
) -> str:
    try:
        delivery = _delivery(repo, headers, body)
    except BringupError as error:
        log.debug("%s: a webhook is refused: %s", repo.name, error)
        raise
    if not delivery or _is_own_status(server, delivery):
        log.debug("%s: a %s webhook is ignored, since it can start no workflow", repo.name, _event_name(headers))
        return "ignored"
    Inbox(server.database, repo.id).add(delivery)
    supervisor.wake(repo.id)
    return "accepted"


@contextmanager
def _checking_body() -> Iterator[None]:
    try:
        yield
    except JsonOverLimit as error:
        raise TooLarge(f"the body {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise BringupError("the body is not the JSON of such an event") from None


def _event_name(headers: Mapping[str, str]) -> str:
    return headers.get("x-gitea-event") or headers.get("x-github-event", "")


def _delivery(repo: RepoRecord, headers: Mapping[str, str], body: bytes) -> InboxDelivery | None:
    event = _event_name(headers)
    with _checking_body():
        payload = _parsed(body)
        if "x-gitea-event" in headers:
            event, payload = gitea.as_github(event, payload)
    about = text_at(payload, "repository", "full_name")
    if repo.forge != "git" and about.lower() not in ("", repo.full_name.lower()):
        raise BringupError(f"the event is of {quoted(about)}, not {repo.full_name}", "if it was renamed, add it again")
    key = headers.get("x-gitea-delivery") or headers.get("x-github-delivery", "")
    key = key if re.fullmatch(r"[\w-]{1,100}", key, re.ASCII) else hashlib.sha256(body).hexdigest()
    delivery = InboxDelivery(f"hook-{key}", "webhook", event, payload)
    if (update := ref_update_in(delivery)) and not is_well_formed(update):
        raise BringupError("the event names no valid ref or commit")
    if event == "push" and not text_at(payload, "ref").startswith((HEADS, TAGS)):
        return None
    if event in CHECK_EVENTS:
        return delivery if payload.get("action") == "rerequested" else None
    return delivery if event in ("ping", *WEBHOOK_EVENTS) else None


def _is_own_status(server: Server, delivery: InboxDelivery) -> bool:
    """Tell whether a webhook only repeats a status that this server sent. It is not worth a write or a fetch."""
    own_links = f"{server.url}/runs/", f"{server.url}/repos/"
    return delivery.event == "status" and text_at(delivery.payload, "target_url").startswith(own_links)


def _parsed(body: bytes) -> dict[str, Any]:
    text = _form_value(body.removeprefix(b"payload=")) if body.startswith(b"payload=") else body
    if not isinstance(payload := parse_json(text), dict):
        raise TypeError
    return payload


def _form_value(encoded: bytes) -> bytes:
    """Decode a form's value as quoted-printable, which has = for %. urllib would make an object of each escape."""
    value = encoded.partition(b"&")[0]
    return binascii.a2b_qp(value.replace(b"+", b" ").replace(b"=", b"=3D").replace(b"%", b"="))
