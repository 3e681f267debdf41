"""Every route is found from the application itself, so one that is added later is held to the same rules."""

import asyncio
import re
from fnmatch import fnmatchcase

import pytest
from fastapi import APIRouter, WebSocket
from fastapi.routing import iter_route_contexts
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, WebSocketRoute

from bringup.server.core import Server
from bringup.server.http.app import create_app
from bringup.server.triggers.supervisor import RepoSupervisor
from bringup.store.tokens import digest

# The first that matches counts. A route that changes anything, or a websocket, fails until it is entered here.
LEAST_ROLES = {
    "GET /healthz": None,
    "HEAD /healthz": None,
    "POST /login": None,
    "GET /login/forge": None,
    "GET /login/callback": None,
    "POST /api/login*": None,
    "POST /api/logout": None,
    "POST /login/code": "viewer",
    "* /api/people*": "admin",
    "POST /hooks/*": None,
    "GET /badges/*": None,
    "* /api/agent/*": "agent",
    "POST /logout": "viewer",
    "POST /api/repos/{repo}/dispatch": "developer",
    "PUT /api/repos/{repo}/workflows/*": "developer",
    "POST /api/runs/{run}/cancel": "developer",
    "POST /api/runs/{run}/rerun": "developer",
    "POST /api/runs/{run}/resume": "developer",
    "POST /api/runs/{run}/review": "developer",
    "POST /api/runs/{run}/shell": "developer",
    "POST /api/runs/{run}/move-up": "developer",
    "POST /api/borrowings*": "developer",
    "DELETE /api/borrowings/*": "developer",
    "POST /api/shells/{shell}": "developer",
    "* /api/repos/{repo}/uploads*": "developer",
    "POST /api/perf/import": "developer",
    "GET /repos/{repo}/dispatch": "developer",
    "* /api/tokens*": "admin",
    "* /api/audit": "admin",
    "* /api/groups*": "admin",
    "GET *": "viewer",
    "HEAD *": "viewer",
    "POST /api/repos": "admin",
    "* /api/repos/{repo}": "admin",
    "* /api/repos/{repo}/webhook": "admin",
    "* /api/repos/{repo}/secrets/*": "admin",
    "* /api/repos/{repo}/variables/*": "admin",
    "* /api/repos/{repo}/environments/*": "admin",
    "* /api/devices/*": "admin",
    "* /api/machines/*": "admin",
    "DELETE /api/device-labels/*": "admin",
    "* /api/cache": "admin",
    "* /api/cache/warm": "admin",
    "* /api/drain": "admin",
    "POST /api/alerts/test": "admin",
    "* /api/secrets/*": "admin",
    "* /api/variables/*": "admin",
}
ADMITTED = {
    "viewer": {"viewer", "developer", "admin"},
    "developer": {"developer", "admin"},
    "admin": {"admin"},
    "agent": {"agent", "admin"},
}


def routes_of(app):
    for route in iter_route_contexts(app.routes):
        if isinstance(route.original_route, Mount):
            yield "GET", f"{route.path}/{{path}}"
        elif isinstance(route.original_route, WebSocketRoute):
            yield "WEBSOCKET", route.path
        else:
            yield from ((method, route.path) for method in sorted(route.methods))


def least_role(method, path):
    roles = [role for pattern, role in LEAST_ROLES.items() if fnmatchcase(f"{method} {path}", pattern)]
    assert roles, f"enter {method} {path} in LEAST_ROLES"
    return roles[0]


class Caller:
    """It leaves as soon as an answer begins, since some never end."""

    def __init__(self, app):
        self.app = app
        self.tokens = app.state.tokens
        self.guarded = [route for route in routes_of(app) if least_role(*route)]

    def bearer(self, role, seconds=None):
        return {"authorization": f"Bearer {self.tokens.create(role, role, seconds)[1]}"}

    def session(self, role):
        cookie = self.tokens.open_session(self.tokens.create(role, role)[0])
        return {"cookie": f"bringup={cookie}", "x-csrf-token": digest(f"csrf {cookie}")}

    def statuses(self, headers, routes=None):
        async def all_of_them():
            return {route: await self._status(*route, headers) for route in routes or self.guarded}

        return asyncio.run(all_of_them())

    async def _status(self, method, path, headers):
        kind = {"type": "websocket", "scheme": "ws"} if method == "WEBSOCKET" else {"method": method}
        scope = {"type": "http", "scheme": "http", "query_string": b"", "client": (path, 1), **kind}
        scope["path"] = re.sub(r"\{.*?\}", "0", path)
        scope["raw_path"] = scope["path"].encode()
        scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]
        incoming, status = asyncio.Queue(), asyncio.Future()
        incoming.put_nowait({"type": "websocket.connect" if method == "WEBSOCKET" else "http.request"})

        async def send(message):
            if not status.done():
                status.set_result(message.get("status", 101))
                incoming.put_nowait({"type": f"{scope['type']}.disconnect", "code": 1000})

        await self.app(scope, incoming.get, send)
        return status.result()


@pytest.fixture
def caller(home):
    server = Server(home, None)
    yield Caller(create_app(server, RepoSupervisor(server)))
    server.close()


def others_than(wanted, statuses):
    return {route: status for route, status in statuses.items() if status != wanted}


def test_no_route_is_open_without_good_credentials(caller):
    revoked = [caller.bearer("admin"), caller.session("admin")]
    for token in caller.tokens.all():
        caller.tokens.revoke(token.id)
    token_as_cookie = {"cookie": caller.bearer("admin")["authorization"].replace("Bearer ", "bringup=")}
    assert len(caller.guarded) > 35
    for headers in [{}, {"authorization": "Bearer "}, caller.bearer("admin", -1), token_as_cookie, *revoked]:
        assert others_than(401, caller.statuses(headers)) == {}


@pytest.mark.parametrize("role", ADMITTED)
def test_a_role_opens_exactly_what_the_table_says(caller, role):
    statuses = caller.statuses(caller.bearer(role))
    refused = {route for route, status in statuses.items() if status == 403}
    assert refused == {route for route in statuses if role not in ADMITTED[least_role(*route)]}
    assert 401 not in statuses.values()
    assert max(statuses.values()) < 500


@pytest.mark.parametrize("role", ["viewer", "developer", "admin"])
def test_a_login_opens_what_its_token_does(caller, role):
    routes = [route for route in caller.guarded if route[0] != "WEBSOCKET" and route[1] != "/logout"]
    assert caller.statuses(caller.session(role), routes) == caller.statuses(caller.bearer(role), routes)


def test_a_cookie_changes_nothing_without_its_own_csrf_token(caller):
    cookie, foreign = {"cookie": caller.session("admin")["cookie"]}, caller.session("admin")
    changing = [route for route in caller.guarded if route[0] not in ("GET", "HEAD", "WEBSOCKET")]
    for headers in [cookie, foreign | cookie, cookie | {"content-type": "application/x-www-form-urlencoded"}]:
        assert others_than(403, caller.statuses(headers, changing)) == {}


def test_a_webhook_takes_no_token_in_place_of_a_signature(caller):
    hooks = [route for route in routes_of(caller.app) if route[1].startswith("/hooks/")]
    assert all(status >= 400 for route, status in caller.statuses(caller.bearer("admin"), hooks).items() if hooks)


def test_routes_that_forget_to_ask_are_found_and_are_closed_all_the_same(caller):
    async def talk(websocket: WebSocket):
        await websocket.accept()

    known, careless = set(routes_of(caller.app)), APIRouter(prefix="/careless")
    careless.add_api_route("/page", lambda: "open")
    careless.add_api_websocket_route("/socket", talk)
    caller.app.include_router(careless)
    caller.app.mount("/files", PlainTextResponse("open"))
    found = sorted(set(routes_of(caller.app)) - known)

    assert found == [("GET", "/careless/page"), ("GET", "/files/{path}"), ("WEBSOCKET", "/careless/socket")]
    assert list(caller.statuses({}, found).values()) == [401, 401, 401]
    assert list(caller.statuses(caller.bearer("agent"), found).values()) == [403, 403, 403]
    assert list(caller.statuses(caller.session("admin"), found).values()) == [200, 200, 401]
    assert list(caller.statuses(caller.bearer("viewer"), found).values()) == [200, 200, 101]
