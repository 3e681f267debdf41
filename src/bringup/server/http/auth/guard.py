"""Authenticate every request before its route, so that a route that forgets to ask for credentials is still closed."""

import hmac
import math
from functools import partial
from urllib.parse import parse_qs

from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from bringup.errors import BringupError, Forbidden, out_of_resources
from bringup.server.http import context
from bringup.server.http.auth.errors import TooManyRequests, Unauthenticated, unknown_token
from bringup.server.http.auth.limits import LimitedRequest, RateLimiter, Revoked
from bringup.server.http.auth.login import cookie_name
from bringup.server.http.connections import connection_of
from bringup.server.people.people import People
from bringup.store.audit import REFUSED
from bringup.store.database import busy_timeout
from bringup.store.tokens import AccessToken

_READ_METHODS = ("GET", "HEAD")
_REFUSALS_A_MINUTE = 20
_BURST_SECONDS = 10
_BUSY_SECONDS = 10  # for which a locked database holds up a request, but for a webhook, which may never come again
_PUBLIC_GETS = ("/healthz", "/login/forge", "/login/callback")
_PUBLIC_POSTS = ("/login", "/api/login", "/api/login/token", "/api/logout")
_HOW = "log in, or send one as 'Authorization: Bearer TOKEN'"


class Guard:
    """This middleware checks credentials, roles, rate limits and CSRF tokens, and audits changes."""

    def __init__(self, app: ASGIApp, requests_per_second: float) -> None:
        self._app = app
        self._requests = RateLimiter(requests_per_second, requests_per_second * _BURST_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Check a request, and pass it on to the application."""
        is_hook = scope["path"].startswith(context.HOOKS)
        scope.setdefault("state", {})["guard"] = context.RequestState((25 if is_hook else 1) * context.MIB)
        request = Request(scope) if scope["type"] == "http" else HTTPConnection(scope)
        limited = LimitedRequest(request, receive, send)
        try:
            with busy_timeout(math.inf if is_hook else _BUSY_SECONDS):
                await self._serve(request, limited)
        except* Revoked:
            pass  # the connection is closed with its response unfinished
        finally:
            if connection := connection_of(scope):
                connection.end_request()

    async def _serve(self, request: HTTPConnection, limited: LimitedRequest) -> None:
        scope, state = request.scope, context.request_state_of(request)
        try:
            if not _is_public(scope):
                await self._authenticate(request, limited)
            respond = self._app
        except BringupError as error:
            respond = await handle_error(request, error)
        await respond(scope, limited.receive, limited.send)
        is_change = scope.get("method", "GET") not in _READ_METHODS and 0 < limited.status < 400
        if is_change and state.token and not state.is_audited and not scope["path"].startswith(context.AGENTS):
            await run_in_threadpool(context.audit, request, "request", _request_line(scope))

    async def _authenticate(self, request: HTTPConnection, limited: LimitedRequest) -> None:
        state, tokens = context.request_state_of(request), context.tokens_of(request)
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if has_bearer := scheme.lower() == "bearer":
            state.find_token = partial(tokens.find, secret.strip())
        else:
            state.cookie = request.cookies.get(cookie_name(request), "") if isinstance(request, Request) else ""
            state.find_token = partial(tokens.find_session, state.cookie)
        state.token = state.find_token()
        if state.token and not await _is_signed_in(request, state.token):
            state.token = None
        if not state.token:
            state.is_audited = not has_bearer  # whoever follows a link comes this way before the login
            raise unknown_token() if has_bearer else Unauthenticated("this needs a token", _HOW)
        if connection := connection_of(request.scope):
            connection.begin_authenticated_request()
        is_for_agents = request.scope["path"].startswith(context.AGENTS)
        if is_for_agents:
            context.require_role(request, "agent")
        else:
            context.require_role_anywhere(request, "viewer")
        if not is_for_agents and not self._requests.allows(state.token.id):
            raise TooManyRequests("this token makes too many requests", "ask less often")
        if state.cookie and request.scope["method"] not in _READ_METHODS:
            await _check_csrf(request, limited)


async def handle_error(request: HTTPConnection, error: BringupError) -> Response:
    """Return the response for an error, and audit it if it is a refusal.

    A valid token is never locked out, or anyone behind the same address could lock everybody out.
    """
    if not request.scope["path"].startswith(context.AGENTS):  # whose routes choose between waiting and a refusal
        error = out_of_resources(error) or error
    if isinstance(error, Unauthenticated | Forbidden) and not context.request_state_of(request).is_audited:
        if request.app.state.refusals.allows(context.address_of(request)):
            await run_in_threadpool(context.audit, request, REFUSED, f"{_request_line(request.scope)}: {error.cause}")
        elif not context.token_of(request):
            error = TooManyRequests("too many requests from this address had wrong credentials", "check them, and wait")
    return await run_in_threadpool(context.error_response, request, error)


def refusal_limiter() -> RateLimiter:
    """Return a rate limiter for the refused requests of each address."""
    return RateLimiter(_REFUSALS_A_MINUTE / 60, _REFUSALS_A_MINUTE * 3)


def _is_public(scope: Scope) -> bool:
    if scope.get("method") == "POST":
        return bool(scope["path"] in _PUBLIC_POSTS or scope["path"].startswith(context.HOOKS))
    return scope.get("method") in _READ_METHODS and (
        scope["path"] in _PUBLIC_GETS or scope["path"].startswith(context.BADGES)
    )


async def _is_signed_in(request: HTTPConnection, token: AccessToken) -> bool:
    """Tell whether a token's person, if it has one, is still signed in. It waits until their roles are known."""
    if token.person is None:
        return True
    people: People | None = request.app.state.people
    return people is not None and await people.wait_for_roles(token.person, token.name)


async def _check_csrf(request: HTTPConnection, limited: LimitedRequest) -> None:
    given = request.headers.get("x-csrf-token", "")
    if not given and request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
        given = parse_qs((await limited.peek_at_body()).decode("latin-1")).get("csrf", [""])[0]
    if not hmac.compare_digest(given.encode(), context.csrf_token(request).encode()):
        raise Forbidden("the request lacks this session's CSRF token", "reload the page, and try again")


def _request_line(scope: Scope) -> str:
    return f"{scope.get('method', 'GET')} {scope['path'][:300]}"
