"""Call the REST API of GitHub or Gitea, and turn its failures into errors."""

from __future__ import annotations

import logging
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx

from bringup import __version__
from bringup.errors import BringupError

log = logging.getLogger("bringup")
_TIMEOUT_SECONDS = 20
_MAX_REDIRECTS = 3
_DEFAULT_PAUSE_SECONDS = 60  # what GitHub asks for when it names no time
_MAX_PAUSE_SECONDS = 3700
_HEADERS = {
    "accept": "application/vnd.github+json",
    "user-agent": f"bringup/{__version__}",
    "x-github-api-version": "2022-11-28",
}


class ForgeError(BringupError):
    """A call to a forge's API failed."""

    def __init__(self, cause: str, remedy: str = "", status: int = 0) -> None:
        super().__init__(cause, remedy)
        self.status = status  # 0 if there was no response


class RateLimited(ForgeError):
    """The forge accepts no more calls until a time."""

    def __init__(self, url: str, until: float) -> None:
        super().__init__(f"{url} takes no more calls until {time.strftime('%H:%M:%S UTC', time.gmtime(until))}")
        self.until = until


class ForgeApi:
    """A connection to a forge's API. Each credential has its own, since each has its own rate limit.

    A rate limit pauses only the route that met it, so that too many statuses do not keep jobs from getting tokens.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self._paused_until: dict[str, float] = {}  # by route
        self._cached: dict[str, httpx.Response] = {}

    def call(self, method: str, path: str, token: str, body: object = None) -> Any:
        """Send a request and return the JSON of the response, or raise ForgeError."""
        return _json(self._request(method, path, token, body, {}))

    def get_cached(self, path: str, token: str) -> Any:
        """Send a GET with the last ETag, for polling. GitHub's rate limit does not count a 304."""
        condition = {"if-none-match": self._cached[path].headers["etag"]} if path in self._cached else {}
        response = self._request("GET", path, token, None, condition)
        if response.status_code == 304:
            response = self._cached.get(path, response)
        elif "etag" in response.headers:
            self._cached[path] = response
        return _json(response)

    def _request(self, method: str, path: str, token: str, body: object, headers: Mapping[str, str]) -> httpx.Response:
        route = _route(method, path)
        if time.time() < self._paused_until.get(route, 0):
            raise RateLimited(self.url, self._paused_until[route])
        authorization = {"authorization": f"Bearer {token}"} if token else {}
        response = self._send(method, path, body, {**headers, **authorization})
        log.debug("%s answers %s %s with %d", self.url, method, path.partition("?")[0], response.status_code)
        if (status := response.status_code) < 300 or status == 304:
            return response
        message = _message(response).replace(token, "***") if token else _message(response)
        if (pause := _pause(response, message)) is not None:
            self._paused_until[route] = time.time() + min(max(pause, 1), _MAX_PAUSE_SECONDS)
            raise RateLimited(self.url, self._paused_until[route])
        remedy = "check the repository's credentials and what they allow" if status in (401, 403, 404) else ""
        raise ForgeError(f"{self.url} answers {method} {path} with {status} ({message[:200]})", remedy, status)

    def _send(self, method: str, path: str, body: object, headers: Mapping[str, str]) -> httpx.Response:
        """Send a request, and follow a renamed repository with the same method, but never to another host."""
        try:
            url = first = httpx.URL(self.url + path)
            for _ in range(_MAX_REDIRECTS + 1):
                response = http_client().request(method, url, json=body, headers=headers)
                if not response.has_redirect_location:
                    break
                url = url.join(response.headers["location"])
                if (url.scheme, url.netloc) != (first.scheme, first.netloc):
                    cause = f"{self.url} sends calls on to {url.scheme}://{url.netloc.decode()}"
                    raise ForgeError(cause, "if that is the forge, give it as the address of the API")
            return response
        except (httpx.LocalProtocolError, UnicodeError):  # whose message would quote the token
            raise ForgeError("the token or the call holds a character that HTTP cannot carry") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ForgeError(f"cannot reach {self.url} ({str(error) or 'it did not answer in time'})") from None


@contextmanager
def checking_responses() -> Iterator[None]:
    """Turn the errors from reading a response of an unexpected shape into ForgeError."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError):
        raise ForgeError("the API does not answer as this kind of forge does", "check its address") from None


@cache
def http_client() -> httpx.Client:
    """Return the HTTP client for all calls to forges."""
    cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))  # a session would outlast the token that began it
    return httpx.Client(
        headers=_HEADERS, cookies=cookies, timeout=_TIMEOUT_SECONDS, verify=ssl.create_default_context()
    )


def _route(method: str, path: str) -> str:
    """Return a call without its query, and without the numbers and commit ids in its path."""
    return f"{method} {re.sub(r'/([0-9]+|[0-9a-f]{40,})(?=/|$)', '/*', path.partition('?')[0])}"


def _json(response: httpx.Response) -> Any:
    try:
        return response.json() if response.content else None
    except ValueError:
        raise ForgeError(f"{response.url} does not answer in JSON", "check the address of the API") from None


def _message(response: httpx.Response) -> str:
    try:
        return " ".join(response.json()["message"].split()) or response.reason_phrase
    except (ValueError, TypeError, KeyError, AttributeError):
        return response.reason_phrase


def _pause(response: httpx.Response, message: str) -> float | None:
    """Return the seconds to wait, if the response reports a rate limit."""
    headers, status = response.headers, response.status_code
    if status in (403, 429, 503) and re.fullmatch(r"[0-9]{1,9}", headers.get("retry-after", "")):
        return int(headers["retry-after"])
    if status not in (403, 429):
        return None
    if headers.get("x-ratelimit-remaining") == "0" and re.fullmatch(r"[0-9]+", headers.get("x-ratelimit-reset", "")):
        return float(headers["x-ratelimit-reset"]) - time.time()
    return _DEFAULT_PAUSE_SECONDS if status == 429 or "rate limit" in message.lower() else None
