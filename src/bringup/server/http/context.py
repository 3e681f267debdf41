"""Give routes what they use: the server, the caller, the audit log, and error responses.

    @router.post("/api/repos/{repo}/things")
    def add_thing(by: RepoDeveloper, repo: TheRepo, server: TheServer, request: Request) -> None:   # in a thread
        ...                                                                             # raise any BringupError
        audit(request, "thing.add", repo.name)

    @router.get("/api/things")
    def list_things(caller: TheCaller, server: TheServer) -> list[Thing]:
        return [thing for thing in ... if caller.sees(thing.repository)]

A route asks for a role with one of these parameters. Those that are named after a role give a `User`.
- `TheRepo`, `RepoDeveloper`, `RepoAdmin`: a viewer, a developer or an admin of the path's `{repo}`.
- `TheRunId`, `RunDeveloper`, `RunAdmin`: the same in the repository of the path's `{run}`.
- `Admin`: an admin of the server as a whole. `AnyDeveloper`: a developer of at least one repository.
- `TheCaller`: anyone. The route itself leaves out what they may not see, and calls `require_role` for a repository
  that it finds in a query or a body, with `server.repos.named(name, caller.visible)`.
A repository or a run that the caller may not see is 404, like one that does not exist. A route that has none of these
parameters is closed to all who do not see every repository. A stream ends once a role that it asked for is lost;
whatever outlives its request asks `is_still_allowed`.

Before any route, mount or websocket, `auth/guard.py` has done this:
- It requires credentials, except for /healthz, the routes of a login, and POST /hooks/… and GET /badges/…,
  which check their own.
- /api/agent/… takes an agent's or an admin's token. All else takes at least a viewer's of one repository,
  and never an agent's.
- With a cookie, any method but GET and HEAD needs `csrf_token` in the header X-CSRF-Token, or in the field `csrf`
  of a URL-encoded form. A websocket takes no cookie.
- A body may have 1 MiB, or 25 MiB under /hooks/, or what the route's `body_limit` says.
"""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Path, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.requests import HTTPConnection
from fastapi.responses import JSONResponse

from bringup.errors import BringupError, Conflict, Forbidden, OutOfResources, well_formed
from bringup.server.access import Caller, Callers
from bringup.server.background import log
from bringup.server.core import Server
from bringup.server.http.auth.errors import status_of
from bringup.server.people.people import People
from bringup.server.runs.operations import User
from bringup.server.triggers.supervisor import RepoSupervisor
from bringup.store.audit import AuditLog
from bringup.store.database import busy_timeout
from bringup.store.repos import RepoRecord
from bringup.store.run_search import repository_of
from bringup.store.tokens import AccessToken, Role, Tokens, digest, without_tokens

API = "/api/"
AGENTS = "/api/agent/"
HOOKS = "/hooks/"
BADGES = "/badges/"
MIB = 1024 * 1024
MAX_ID = 2**53 - 1  # the last that every reader of JSON holds exactly

Id = Annotated[int, Path(ge=0, le=MAX_ID)]

_AUDIT_BUSY_SECONDS = 5
_COMMAND_OR_FLAG = re.compile(r"'bringup \w|(^| )--\w")


@dataclass
class RequestState:
    """This holds what the guard knows of a request."""

    max_body_bytes: int
    token: AccessToken | None = None
    find_token: Callable[[], AccessToken | None] = lambda: None  # looks the request's credentials up again
    role_checks: list[Callable[[Caller], bool]] = field(default_factory=list)  # those that the request has passed
    cookie: str = ""  # if that is what the caller is known by
    is_audited: bool = False
    has_changed: bool = False  # what it asked for is done, whatever becomes of the response
    nonce: str = field(default_factory=secrets.token_urlsafe)


def request_state_of(request: HTTPConnection) -> RequestState:
    """Return what the guard knows of a request."""
    state: RequestState = request.state.guard
    return state


def server_of(request: HTTPConnection) -> Server:
    """Return the server that a request was sent to."""
    server: Server = request.app.state.server
    return server


def tokens_of(request: HTTPConnection) -> Tokens:
    """Return the server's tokens and sessions."""
    tokens: Tokens = request.app.state.tokens
    return tokens


def people_of(request: HTTPConnection) -> People:
    """Return the people who sign in, or raise Conflict if the server has no sign-in."""
    people: People | None = request.app.state.people
    if not people:
        remedy = "use a token, as with 'bringup login --with-token', or have an admin add [server.sign_in]"
        raise Conflict("nobody can sign in to this server with GitHub or Gitea", remedy)
    return people


def token_of(request: HTTPConnection) -> AccessToken | None:
    """Return the caller's token, if any. What it may do is for `caller_of` to say."""
    return request_state_of(request).token


def caller_of(request: HTTPConnection) -> Caller:
    """Return the caller, with the roles that they have now."""
    callers: Callers = request.app.state.callers
    return callers.of(token_of(request))


def is_still_allowed(request: HTTPConnection) -> bool:
    """Tell whether the caller's credentials are still valid, and have every role that the request has asked for."""
    state = request_state_of(request)
    if not state.role_checks:
        return True
    caller = request.app.state.callers.of(state.find_token())
    return all(check(caller) for check in state.role_checks)


def csrf_token(request: HTTPConnection) -> str:
    """Return the session's CSRF token, or "" unless the caller is known by a cookie."""
    state = request_state_of(request)
    return digest(f"csrf {state.cookie}") if state.token and state.cookie else ""


def audit(request: HTTPConnection, action: str, subject: str = "") -> None:
    """Log a change, as in ("run.cancel", "run 12"). It writes to the database, so keep it off the event loop.

    If the entry cannot be stored it goes to the server's log, since the change has been made all the same.
    """
    state = request_state_of(request)
    state.is_audited = state.has_changed = True
    token, address = token_of(request), address_of(request)
    try:
        with busy_timeout(_AUDIT_BUSY_SECONDS):
            AuditLog(server_of(request).database).write(token, address, action, subject)
    except OutOfResources:
        who = f"{token.name if token else 'someone unknown'} at {address}"
        log.warning("the audit log cannot be written, and lacks this: %s: %s %r", who, action, without_tokens(subject))


def address_of(request: HTTPConnection) -> str:
    """Return the caller's IP address, or ""."""
    return request.client.host if request.client else ""


def body_limit(size: int) -> Any:
    """Set the body limit of a route that reads `request.stream()`: `dependencies=[body_limit(500 * MIB)]`."""

    async def allow(request: HTTPConnection) -> None:
        request_state_of(request).max_body_bytes = size

    return Depends(allow)


def require_role(request: HTTPConnection, role: Role, repository: str | None = None) -> User:
    """Return the caller, or raise Forbidden unless they have a role in a repository (owner/name) or on the server."""
    caller = caller_of(request)
    if not caller.has(role, repository):
        raise _lacks_role(caller, role, f"in {repository}" if repository else "on the server as a whole")
    request_state_of(request).role_checks.append(lambda now: now.has(role, repository))
    return User(caller.name, caller.has("admin", repository))


def require_role_anywhere(request: HTTPConnection, role: Role) -> User:
    """Return the caller, or raise Forbidden unless they have a role in at least one repository."""
    caller = caller_of(request)
    if not caller.has_anywhere(role):
        raise _lacks_role(caller, role, "in a repository")
    request_state_of(request).role_checks.append(lambda now: now.has_anywhere(role))
    return User(caller.name, caller.has("admin"))


def _lacks_role(caller: Caller, role: Role, where: str) -> Forbidden:
    if caller.server_role and not caller.repo_roles:
        return Forbidden(f"this takes the role {role}, and your token's is {caller.server_role}")
    return Forbidden(f"this takes the role {role} {where}, which you do not have")


async def close_unless_route_asks(request: HTTPConnection) -> None:
    """Refuse someone who does not see every repository, unless the route says which role it takes."""
    is_public = not request_state_of(request).role_checks
    if not (is_public or caller_of(request).server_role or _asks_for_role(request.scope["route"].dependant)):
        require_role(request, "viewer")


def _asks_for_role(dependant: Dependant) -> bool:
    asks = isinstance(dependant.call, _RoleDependency) or dependant.call in (_caller, _repo, _visible_run)
    return asks or any(map(_asks_for_role, dependant.dependencies))


@dataclass(frozen=True)
class _RoleDependency:
    """This dependency asks for a role with `require_role` or `require_role_anywhere`."""

    require: Callable[[HTTPConnection, Role], User]
    role: Role

    async def __call__(self, request: HTTPConnection) -> User:
        return self.require(request, self.role)


async def _caller(request: HTTPConnection) -> Caller:
    caller = caller_of(request)
    if caller.visible is None:
        require_role(request, "viewer")
    else:
        request_state_of(request).role_checks.append(lambda now: all(map(now.sees, caller.repo_roles)))
    return caller


def _repo(repo: Annotated[str, Path(description="its name on this server")], request: HTTPConnection) -> RepoRecord:
    found = server_of(request).repos.named(repo, caller_of(request).visible)
    require_role(request, "viewer", found.full_name)
    return found


@dataclass(frozen=True)
class _Run:
    id: int
    repository: str


def _visible_run(run: Id, request: HTTPConnection) -> _Run:
    repository = repository_of(server_of(request).database, run, caller_of(request).visible)
    require_role(request, "viewer", repository)
    return _Run(run, repository)


async def _run_id(run: Annotated[_Run, Depends(_visible_run)]) -> int:
    return run.id


def _role_in_repo(role: Role) -> Any:
    anywhere = Depends(_RoleDependency(require_role_anywhere, role))

    async def user(request: HTTPConnection, _: Annotated[User, anywhere], repo: TheRepo) -> User:
        return require_role(request, role, repo.full_name)

    return Depends(user)


def _role_in_run(role: Role) -> Any:
    anywhere, of_run = Depends(_RoleDependency(require_role_anywhere, role)), Depends(_visible_run)

    async def user(request: HTTPConnection, _: Annotated[User, anywhere], run: Annotated[_Run, of_run]) -> User:
        return require_role(request, role, run.repository)

    return Depends(user)


async def _server(request: HTTPConnection) -> Server:
    return server_of(request)  # a dependency that is not async would cost a trip to a thread


async def _supervisor(request: HTTPConnection) -> RepoSupervisor:
    supervisor: RepoSupervisor = request.app.state.supervisor
    return supervisor


TheServer = Annotated[Server, Depends(_server)]
TheSupervisor = Annotated[RepoSupervisor, Depends(_supervisor)]
TheCaller = Annotated[Caller, Depends(_caller)]
TheRepo = Annotated[RepoRecord, Depends(_repo)]
TheRunId = Annotated[int, Depends(_run_id)]
RepoDeveloper = Annotated[User, _role_in_repo("developer")]
RepoAdmin = Annotated[User, _role_in_repo("admin")]
RunDeveloper = Annotated[User, _role_in_run("developer")]
RunAdmin = Annotated[User, _role_in_run("admin")]
AnyDeveloper = Annotated[User, Depends(_RoleDependency(require_role_anywhere, "developer"))]
Admin = Annotated[User, Depends(_RoleDependency(require_role, "admin"))]


def is_page(request: HTTPConnection) -> bool:
    """Tell whether a request is answered with a page, and not with JSON."""
    return isinstance(request, Request) and not request.scope["path"].startswith((API, HOOKS))


def error_response(request: HTTPConnection, error: BringupError, status: int = 0) -> Response:
    """Build the response for an error: JSON for the API and the webhooks, and otherwise a page."""
    status = status or status_of(error)
    if (is_page(request) or request_state_of(request).cookie) and _COMMAND_OR_FLAG.search(error.remedy):
        error = BringupError(error.cause)  # advice for the command line does not help in a browser
    if isinstance(error, OutOfResources) and request_state_of(request).has_changed:  # so that nobody does it twice
        error = OutOfResources(f"it was done, but the server cannot show the result: {error.cause}", error.remedy)
    if is_page(request):
        response: Response = request.app.state.error_page(request, status, error)
    else:
        parts = {"error": str(error), "cause": error.cause, "remedy": error.remedy}
        response = JSONResponse({key: well_formed(text) for key, text in parts.items()}, status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif status == 429 or isinstance(error, OutOfResources):
        response.headers["Retry-After"] = "5"
    return response
