"""Serve the routes for tokens and the audit log."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import Field

from bringup.agent.protocol import NAME_PATTERN
from bringup.config.model import check_group_name
from bringup.errors import BringupError, Conflict
from bringup.server.core import Server
from bringup.server.http.api.models import Before, Limit, Line, RequestModel, ResponseModel
from bringup.server.http.context import Admin, Id, TheCaller, TheServer, audit, people_of, token_of, tokens_of
from bringup.store.agent_limits import AgentLimits, AgentLimitStore
from bringup.store.audit import AuditEntry, AuditLog
from bringup.store.run_json import Time
from bringup.store.tokens import AccessToken, Role
from bringup.units import DAY

router = APIRouter(tags=["access"])

_HIGHER_ROLES: tuple[Role, ...] = "admin", "developer"


class NewToken(RequestModel):
    """This is a token to create."""

    role: Role
    name: Line = ""
    """The name of its holder, as runs, reviews and the audit log show it. By default its machine or its role."""
    days: Annotated[float, Field(gt=0, le=36_500)] | None = None
    """The days until it expires. By default it never does."""
    repos: Annotated[list[Line], Field(min_length=1, max_length=10_000)] | None = None
    """The names of the repositories that it is held to. By default it holds for the whole server."""
    machine: Annotated[str, Field(pattern=NAME_PATTERN)] | None = None
    """The one name that an agent may have with it. By default any."""
    labels: Annotated[list[Line], Field(min_length=1, max_length=1000)] | None = None
    """The labels whose jobs an agent may get with it, those of devices and images too. By default any."""
    group: Line | None = None
    """The group that it puts an agent in. By default the agent chooses one that is not reserved."""


class Token(ResponseModel):
    """This describes a token, without its secret."""

    id: int
    name: str
    role: Role
    created: Time
    expires: Time | None
    repos: list[str] | None
    """The names of the repositories that it is held to, less those that were removed. Null if it is not held."""
    machine: str | None
    """The name that an agent's token is held to. Null allows any, as in the next two."""
    labels: list[str] | None
    group: str | None


class CreatedToken(Token):
    """This is a new token with its secret, which is shown only once."""

    token: str
    """It is not stored, and cannot be had again."""


@router.get("/me")
def who_am_i(caller: TheCaller, server: TheServer, request: Request) -> Token:
    """Describe the caller's token. A person's has their highest role, and the repositories that they see."""
    token = token_of(request)
    assert token
    if token.person is not None:
        role: Role = next((role for role in _HIGHER_ROLES if caller.has_anywhere(role)), "viewer")
        repos = None if caller.server_role else tuple(people_of(request).roles(token.person).repos)
        token = token._replace(role=role, repos=repos)
    return _described(token, _repo_names(server), AgentLimits())  # no agent may ask


@router.get("/tokens")
def list_tokens(_: Admin, server: TheServer, request: Request) -> list[Token]:
    """List the tokens that admins made."""
    names, limits = _repo_names(server), AgentLimitStore(server.database).all()
    tokens = [token for token in tokens_of(request).all() if token.person is None]
    return [_described(token, names, limits.get(token.id, AgentLimits())) for token in tokens]


@router.post("/tokens", status_code=201)
def create_token(_: Admin, body: NewToken, server: TheServer, request: Request) -> CreatedToken:
    """Create a token. It cannot have the name of a person who has signed in."""
    name = body.name or body.machine or body.role
    if server.settings.sign_in and (person := people_of(request).store.named(name)):
        raise Conflict(f"{person.name} is the name of a person who has signed in", "choose another with --name")
    repos = None if body.repos is None else [server.repos.named(name).id for name in set(body.repos)]
    seconds = body.days and body.days * DAY
    limits = _agent_limits(body)
    token, secret = tokens_of(request).create(name, body.role, seconds, repos=repos)
    if any(limits):
        AgentLimitStore(server.database).add(token.id, limits)
    described = _described(token, _repo_names(server), limits)
    held_to = f" of {', '.join(described.repos)}" if described.repos else ""
    audit(request, "token.create", f"token {token.id}: {token.name}, {token.role}{held_to}")
    return CreatedToken(**dict(described), token=secret)


@router.delete("/tokens/{token}", status_code=204)
def revoke_token(_: Admin, token: Id, request: Request) -> None:
    """Revoke a token. Its sessions end, and so does whatever is being streamed with it."""
    revoked = tokens_of(request).revoke(token)
    audit(request, "token.revoke", f"token {revoked.id}: {revoked.name}, {revoked.role}")


@router.get("/audit")
def read_audit_log(
    _: Admin,
    server: TheServer,
    actor: str = "",
    action: Annotated[str, Query(description="such as secret.set, or secret for all of that kind")] = "",
    before: Before = None,
    limit: Limit = 50,
) -> list[AuditEntry]:
    """List the entries of the audit log, the newest first."""
    return AuditLog(server.database).read(actor=actor, action=action, before=before, limit=limit)


def _agent_limits(body: NewToken) -> AgentLimits:
    limits = AgentLimits(body.machine, body.labels, body.group)
    if body.group is not None:
        check_group_name(body.group)
    if any(limits) and body.role != "agent":
        raise BringupError("only an agent's token has a machine, labels or a group", "give it the role agent")
    return limits


def _repo_names(server: Server) -> dict[int, str]:
    return {repo.id: repo.name for repo in server.repos.all()}


def _described(token: AccessToken, repo_names: dict[int, str], limits: AgentLimits) -> Token:
    repos = None if token.repos is None else sorted(repo_names[one] for one in token.repos if one in repo_names)
    return Token(**{**token._asdict(), **limits._asdict(), "repos": repos})
