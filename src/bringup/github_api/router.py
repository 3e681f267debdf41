"""Decide who answers a call, and whether the job may make it."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import parse_qsl, unquote

from bringup.actions.api import OWN_ROUTES, ApiCall, ApiResponse, error_response
from bringup.errors import BringupError
from bringup.expressions.json_limits import parse_json
from bringup.github_api import artifacts, caches, dispatches, logs, runs, workflows
from bringup.github_api.permissions import ADMINISTRATION, allows, permissions_of, scopes_for, writes_all
from bringup.github_api.proxy import forward
from bringup.github_api.request import FORBIDDEN, ApiError, ApiRequest
from bringup.github_api.run_control import RunControl
from bringup.github_api.upstream import Upstream
from bringup.job.spec import JobSpec
from bringup.store.database import Database
from bringup.store.runs import RunStore
from bringup.system.stop_token import POLL_SECONDS, StopToken

_ROUTES = {**runs.ROUTES, **logs.ROUTES, **workflows.ROUTES, **dispatches.ROUTES, **artifacts.ROUTES, **caches.ROUTES}
_NO_TOKEN = "bringup has no token for it; give one, such as with --secret GITHUB_TOKEN"


class Router:
    """This answers the calls of one job, or forwards them to the forge."""

    def __init__(self, database: Database, spec: JobSpec, upstream: Upstream, run_control: RunControl | None) -> None:
        self._database = database
        self._spec = spec
        self._upstream = upstream
        self._run_control = run_control
        self._is_trusted = spec.trust.is_full
        self._granted = permissions_of(spec)
        self._start_is_stored = False

    def answer(self, call: ApiCall) -> ApiResponse:
        """Return the response to a call. An error becomes a response too."""
        method = "GET" if call.method == "HEAD" else call.method
        try:
            route = self._within_repository(call.path)
            if own := re.fullmatch(OWN_ROUTES, route or "", re.IGNORECASE | re.DOTALL):
                return self._answer_own(call, method, own[1])
            if method == "POST" and (route or "").lower() == "dispatches":
                return self._dispatch_event(call)
            if method != "GET" and re.fullmatch(rf"/repositories/[0-9]+/{OWN_ROUTES}", call.path, re.IGNORECASE):
                raise ApiError(404, "bringup cannot tell whose id that is; name the repository as /repos/OWNER/NAME")
            if not self._upstream.api_url:
                raise ApiError(403, f"only the forge can answer {call.method} {call.path}, and bringup is offline")
            if not call.from_job or "authorization" in call.headers:
                return forward(call, self._upstream.api_url, "")
            answer = forward(call, self._upstream.api_url, self._lend_token(call, method, route))
            if answer.status in (401, 403, 404) and not self._upstream.current_token():
                raise ApiError(answer.status, f"{HTTPStatus(answer.status).phrase}, says the forge, and {_NO_TOKEN}")
            return answer
        except ApiError as error:
            return error_response(error.status, str(error))
        except (BringupError, OSError) as error:
            return error_response(500, str(error))

    def _within_repository(self, path: str) -> str | None:
        """Return what follows the job's repository in the path, or None if the path leads elsewhere."""
        names = [name for name in re.split(r"[/\\]", unquote(path)) if name]
        if not re.fullmatch(r'/[!"$->@-~]*', path) or {".", ".."} & {*names}:
            raise ApiError(400, "the path is not a plain one")
        if names[:2] == ["repositories", self._spec.github.get("repository_id")]:
            # The id may be made up, and then the forge takes it for another repository's. So it gets no token.
            route = "/".join(names[2:])
            return route if re.fullmatch(OWN_ROUTES, route, re.IGNORECASE | re.DOTALL) else None
        is_own = "/".join(names[:3]).lower() == f"repos/{self._spec.github['repository']}".lower()
        return "/".join(names[3:]) if is_own else None

    def _answer_own(self, call: ApiCall, method: str, route: str) -> ApiResponse:
        _require_job(call)
        self._require(["actions"], method)
        for pattern, handler in _ROUTES.items():
            if found := re.fullmatch(pattern, f"{method} {route}"):
                self._await_current_records()
                return handler(self._request(call), *found.groups())
        raise ApiError(404, f"bringup does not serve {call.method} {call.path}")

    def _dispatch_event(self, call: ApiCall) -> ApiResponse:
        """Answer a `repository_dispatch`. The forge judges other credentials than the job's token."""
        request = self._request(call)
        if not (is_forwarded := bool(self._upstream.api_url) and "authorization" in call.headers):
            _require_job(call)
            self._require(["contents"], call.method)
        request.server_control()  # which refuses before the forge is told
        if is_forwarded and (answer := forward(call, self._upstream.api_url, "")).status != 204:
            return answer
        return dispatches.dispatch_event(request, was_forwarded=is_forwarded)

    def _request(self, call: ApiCall) -> ApiRequest:
        return ApiRequest(self._database, self._spec, call, dict(parse_qsl(call.query)), self._run_control)

    def _lend_token(self, call: ApiCall, method: str, route: str | None) -> str:
        """Return the token to forward a call with. One that jobs never see is only for their own repository."""
        is_graphql = call.path == "/graphql"
        writes = _writes(call, method)
        if route is not None and (scopes := scopes_for(method, route)):
            if not (writes or self._has(scopes, method)) and self._is_public():
                return ""
            self._require(scopes, method)
        elif writes and not self._may_write_unknown_scope():
            raise ApiError(403, f"{FORBIDDEN}: bringup knows no scope for this call, so it needs 'write-all'")
        if not (token := self._upstream.current_token()) and (writes or is_graphql):
            raise ApiError(403, f"only the forge can answer {call.method} {call.path}, and {_NO_TOKEN}")
        if self._upstream.is_shown or route is not None or (is_graphql and self._is_trusted):
            return token
        if writes or is_graphql:
            raise ApiError(403, f"{FORBIDDEN}: the job's token is for {self._spec.github['repository']} only")
        return ""

    def _may_write_unknown_scope(self) -> bool:
        """Say whether a write whose scope cannot be told, such as the GraphQL of `gh pr comment`, may go on.

        A job that has the token could send it to the forge itself, so any permission to write is enough.
        """
        return "write" in self._granted.values() if self._upstream.is_shown else writes_all(self._granted)

    def _has(self, scopes: Sequence[str], method: str) -> bool:
        return any(allows(self._granted, scope, _level(method)) for scope in scopes)

    def _require(self, scopes: Sequence[str], method: str) -> None:
        if not self._has(scopes, method):
            wanted = " or ".join(f"'{scope}: {_level(method)}'" for scope in scopes)
            cause = (
                "no job's token can do this" if ADMINISTRATION in scopes else f"the job lacks the permission {wanted}"
            )
            raise ApiError(403, f"{FORBIDDEN}: {cause}")

    def _is_public(self) -> bool:
        described = self._spec.github["event"].get("repository")
        return isinstance(described, dict) and described.get("private") is False

    def _await_current_records(self) -> None:
        """Wait until the job's start is stored.

        Events are stored in batches, and a job that calls at once must find itself and the jobs that it needs.
        """
        store = RunStore(self._database)
        github, timeout = self._spec.github, StopToken(1)
        while not (self._start_is_stored or timeout.stopped):
            if store.has_started(int(github["run_id"]), int(github["run_attempt"]), self._spec.key):
                break
            time.sleep(POLL_SECONDS)
        self._start_is_stored = True
        store.close_abandoned()


def _require_job(call: ApiCall) -> None:
    if not call.from_job:
        raise ApiError(401, "Bad credentials" if "authorization" in call.headers else "Requires authentication")


def _level(method: str) -> str:
    return "read" if method == "GET" else "write"


def _writes(call: ApiCall, method: str) -> bool:
    if call.path == "/graphql":
        return bool(call.query) or _mutates(call.body)
    return method != "GET" and call.path != "/markdown"


def _mutates(body: bytes) -> bool:
    """Tell whether a GraphQL request may write. The word "mutation" counts even in a string or a comment."""
    try:
        (query,) = [value for name, value in parse_json(body, object_pairs_hook=list) if name.lower() == "query"]
        return bool(re.search(r"\bmutation\b", query, re.ASCII))
    except (ValueError, TypeError, AttributeError):
        return True
