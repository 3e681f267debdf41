"""Serve the socket to which `gh` sends all its requests, whatever host they are for."""

from __future__ import annotations

import re
import shutil
import tempfile
from http import HTTPStatus
from http.client import HTTPException
from urllib.parse import urlsplit
from urllib.request import Request

from bringup.actions.api import OWN_ROUTES, error_response, is_minted
from bringup.actions.toolkit.api_service import ApiService, token_in
from bringup.actions.toolkit.messages import HttpRequest, HttpResponse, file_body
from bringup.actions.toolkit.opener import open_without_redirects
from bringup.tuples import NamedTuple

_GITHUB_API = "api.github.com"
_GITHUB_HOSTS = re.compile(r"([\w-]+\.)*(github|githubusercontent)\.com")
_OF_ONE_CONNECTION = ("connection", "keep-alive", "transfer-encoding", "host", "date", "server")
_SECONDS = 120


class GhService(NamedTuple):
    """This passes requests for the forge's API to the job's, and relays the others, such as a release's files."""

    api: ApiService
    server_url: str
    repository: str
    is_trusted: bool  # an untrusted job must not use bringup's proxy or its place in the network for other hosts

    def respond(self, method: str, request: HttpRequest) -> HttpResponse:
        """Answer a request of `gh`."""
        host, forge = request.headers.get("Host", "").lower(), urlsplit(self.server_url.lower())
        token = token_in(request.headers.get("Authorization", ""))
        # Only the job can reach this socket, so a token of any kind is the job's.
        api = self.api._replace(accepts_any_token=True)
        if host == forge.netloc and re.match("/api/(v3/|graphql$)", request.path):
            return api._replace(url=f"{self.server_url}/api/v3").respond(method, request)
        if host == f"api.{forge.netloc}" or (host == _GITHUB_API and self._means_own_forge(request, token)):
            return api._replace(url=f"https://{host}").respond(method, request)
        if not (self.is_trusted or host == forge.netloc or _GITHUB_HOSTS.fullmatch(host)):
            for _ in request.body():  # or gh would report a broken pipe, and not the reason
                pass
            return _failure(HTTPStatus.FORBIDDEN, f"in an untrusted run, gh reaches only the forge, and not {host}")
        scheme = forge.scheme if host == forge.netloc else "https"
        if token in self.api.tokens[:-1]:  # an App's, which may have expired since the step began
            request.headers.replace_header("Authorization", f"token {self.api.tokens[-1]}")
        try:
            return _relay(method, f"{scheme}://{host}", request, with_token=not is_minted(token))
        except ValueError:  # whose message may quote a token
            return _failure(HTTPStatus.BAD_REQUEST, "the request holds a character that HTTP cannot carry")
        except (OSError, HTTPException) as error:
            return _failure(HTTPStatus.BAD_GATEWAY, f"bringup cannot reach {host}: {getattr(error, 'reason', error)}")

    def _means_own_forge(self, request: HttpRequest, token: str) -> bool:
        """Say whether a request for github.com, which is gh's default, is meant for a job whose forge is another.

        Another token than the job's is for github.com, and must not go to that forge.
        """
        own_routes = rf"(?i)/repos/{re.escape(self.repository)}/{OWN_ROUTES}"
        return token in self.api.tokens or is_minted(token) or bool(re.fullmatch(own_routes, request.path))


def _relay(method: str, origin: str, request: HttpRequest, *, with_token: bool) -> HttpResponse:
    """Stream a request to its host, and the response back. A redirect is for `gh` to follow."""
    left_out = _OF_ONE_CONNECTION if with_token else (*_OF_ONE_CONNECTION, "authorization")
    headers = {name: value for name, value in request.headers.items() if name.lower() not in left_out}
    url = f"{origin}{request.path}?{request.raw_query}".removesuffix("?")
    if not request.path.startswith("/"):
        raise ValueError
    body = request.body() if request.has_unread_body else None
    response = open_without_redirects(Request(url, body, headers, method=method), _SECONDS)
    passed = {name: value for name, value in response.headers.items() if name.lower() not in _OF_ONE_CONNECTION}
    passed = {name: value for name, value in passed.items() if name.lower() != "content-length"}
    if response.length is not None:
        return HttpResponse(response.status, passed, response.length, file_body(response))
    with response:  # our own response must state its length
        shutil.copyfileobj(response, spool := tempfile.TemporaryFile())  # noqa: SIM115
    length = spool.tell()
    spool.seek(0)
    return HttpResponse(response.status, passed, length, file_body(spool))


def _failure(status: HTTPStatus, message: str) -> HttpResponse:
    _, headers, body = error_response(status.value, message)
    return HttpResponse(status, headers, len(body), [body])
