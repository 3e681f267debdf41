"""Stand before every route, so that one that forgets to ask for credentials is closed all the same."""

from __future__ import annotations

import hmac
from urllib.parse import parse_qs

from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from bringup.errors import BringupError
from bringup.server import web
from bringup.server.access.audit import REFUSED
from bringup.server.access.exchange import Exchange
from bringup.server.access.login import cookie_name
from bringup.server.access.rates import Rate
from bringup.server.access.refusals import TooOften, Unauthenticated
from bringup.server.errors import Forbidden

_READING = ("GET", "HEAD")
_REFUSALS_A_MINUTE = 20
_BURST_SECONDS = 10


class Guard:
    def __init__(self, app: ASGIApp, requests_per_second: float) -> None:
        self._app = app
        self._requests = Rate(requests_per_second, requests_per_second * _BURST_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_hook = scope["path"].startswith(web.HOOKS)
        visit = scope.setdefault("state", {})["visit"] = web.Visit((25 if is_hook else 1) * web.MIB)
        request = Request(scope) if scope["type"] == "http" else HTTPConnection(scope)
        exchange = Exchange(request, receive, send)
        try:
            if not _is_open(scope):
                await self._admit(request, exchange)
        except BringupError as error:
            response = await answer_refusal(request, error)
            return await response(scope, exchange.receive, exchange.send)
        await self._app(scope, exchange.receive, exchange.send)
        is_change = scope.get("method", "GET") not in _READING and exchange.status < 400
        if is_change and visit.token and not visit.is_audited and not scope["path"].startswith(web.AGENTS):
            await run_in_threadpool(web.audit, request, "request", _named(scope))
        return None

    async def _admit(self, request: HTTPConnection, exchange: Exchange) -> None:
        visit, tokens = web.visit_of(request), web.tokens_of(request)
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            visit.token = tokens.find(secret.strip())
            if not visit.token:
                raise Unauthenticated("the token is unknown, revoked or expired", "ask an admin for a new one")
        elif isinstance(request, Request) and (cookie := request.cookies.get(cookie_name(request))):
            visit.token = tokens.find_session(cookie)
            visit.cookie = cookie if visit.token else ""
        if not visit.token:
            web.visit_of(request).is_audited = True  # whoever follows a link comes this way first
            raise Unauthenticated("this needs a token", "log in, or send one as 'Authorization: Bearer TOKEN'")
        is_for_agents = request.scope["path"].startswith(web.AGENTS)
        web.demand(request, "agent" if is_for_agents else "viewer")
        if not is_for_agents and not self._requests.admits(visit.token.id):
            raise TooOften("this token makes too many requests", "ask less often")
        if visit.cookie and request.scope["method"] not in _READING:
            await _check_csrf(request, exchange)


async def answer_refusal(request: HTTPConnection, error: BringupError) -> web.Response:
    """A valid token is never locked out, or anyone behind the same address could lock everybody out."""
    if isinstance(error, Unauthenticated | Forbidden) and not web.visit_of(request).is_audited:
        if request.app.state.refusals.admits(web.address_of(request)):
            await run_in_threadpool(web.audit, request, REFUSED, f"{_named(request.scope)}: {error.cause}")
        elif not web.token_of(request):
            error = TooOften("too many requests from this address had wrong credentials", "check them, and wait")
    return await run_in_threadpool(web.error_response, request, error)


def refusal_rate() -> Rate:
    return Rate(_REFUSALS_A_MINUTE / 60, _REFUSALS_A_MINUTE * 3)


def _is_open(scope: Scope) -> bool:
    if scope.get("method") == "POST":
        return bool(scope["path"] == "/login" or scope["path"].startswith(web.HOOKS))
    return scope.get("method") in _READING and scope["path"] == "/healthz"


async def _check_csrf(request: HTTPConnection, exchange: Exchange) -> None:
    given = request.headers.get("x-csrf-token", "")
    if not given and request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
        given = parse_qs((await exchange.peek_at_body()).decode("latin-1")).get("csrf", [""])[0]
    if not hmac.compare_digest(given.encode(), web.csrf_token(request).encode()):
        raise Forbidden("the request lacks this session's CSRF token", "reload the page, and try again")


def _named(scope: Scope) -> str:
    return f"{scope.get('method', 'GET')} {scope['path'][:300]}"
