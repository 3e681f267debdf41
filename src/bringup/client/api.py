"""Call a server's API, and turn all that can go wrong into messages."""

from __future__ import annotations

import json
import os
import socket
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import BadStatusLine, HTTPConnection, HTTPException, HTTPResponse
from typing import IO, Any, TypeVar
from urllib.parse import quote, urlencode

from bringup import __version__
from bringup.client.errors import ServerRefused, ServerUnavailable, TokenRefused, decode_error, not_bringup, retry
from bringup.client.proxy import Connector
from bringup.errors import BringupError
from bringup.system.stop_token import StopToken

T = TypeVar("T")

_RETRY_MINUTES = 10
_CONNECT_SECONDS = 15
_READ_SECONDS = 60
_IDLE_SECONDS = 2  # a server may close a connection that is idle for longer just as it is used again
_PAGE = 1000
_MAX_ERROR_BYTES = 1 << 20


def path(*parts: object) -> str:
    """Join the parts of a route, each of them quoted."""
    return "/".join(quote(os.fsencode(str(part)), safe="") for part in parts)


class ApiClient:
    """This is a client of one server. It keeps its connection open, so it is for one thread. It follows no redirect."""

    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self.connect_seconds: float = _CONNECT_SECONDS
        self._token = token
        self._connector = Connector(url)
        self._connection: HTTPConnection | None = None
        self._socket: socket.socket
        self._last_use = 0.0

    def clone(self) -> ApiClient:
        """Return a client with a connection of its own, for another thread."""
        return ApiClient(self.url, self._token)

    def get(self, path: str, **query: object) -> Any:
        """Send a GET, and return the JSON of the response."""
        return self.call("GET", path, None, **query)

    def call(self, method: str, path: str, body: Any = None, /, **query: object) -> Any:
        """Send a request, and return the JSON of the response, if it has any."""
        with self.exchange(method, path, body, **query) as response:
            data = response.read()
        try:
            return None if response.status == 204 else json.loads(data)
        except ValueError:
            raise not_bringup(self.url, "its answer is not JSON") from None

    def log_out(self) -> None:
        """Have the server revoke this client's token, unless an admin made it."""
        self.call("POST", "logout", {"token": self._token})

    def pages(self, path: str, limit: int, **query: object) -> Iterator[Any]:
        """Yield up to `limit` items of a paged list, or all if `limit` is negative."""
        remaining, before = sys.maxsize if limit < 0 else limit, None
        while remaining:
            page = self.get(path, **query, before=before, limit=min(remaining, _PAGE))
            yield from page
            if len(page) < _PAGE:
                return
            remaining, before = remaining - len(page), page[-1]["id"]

    def download(self, response: HTTPResponse, file: IO[bytes]) -> None:
        """Copy the body of a response into a file."""
        while chunk := response.read(1 << 18):
            try:
                file.write(chunk)
                file.flush()
            except OSError as error:  # which must not be taken for the network's
                raise BringupError(f"cannot store a download: {error.strerror}", "make room in TMPDIR") from None
        if response.length:
            raise ConnectionResetError

    def with_retries(self, request: Callable[[], T]) -> T:
        """Make a request that is safe to repeat, and retry it through a restart of the server."""
        deadline: StopToken | None = None

        def warn_or_give_up(error: ServerUnavailable) -> None:
            nonlocal deadline
            if not deadline:
                deadline = StopToken(_RETRY_MINUTES * 60)
                print(f"{error.cause}; trying for {_RETRY_MINUTES} minutes", file=sys.stderr)
            elif deadline.stopped:
                raise error

        return retry(request, (ServerUnavailable,), StopToken(), warn_or_give_up)

    @contextmanager
    def exchange(self, method: str, path: str, body: Any = None, /, **query: object) -> Iterator[HTTPResponse]:
        """Send a request, and give its response.

        `body` is bytes, a file or a JSON value. An OSError in the block counts as a loss of the connection.
        """
        try:
            response = self._send(method, path, body, query)
            if response.status >= 300:
                raise self._error_of(response)
            yield response
            self._last_use = time.monotonic()
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | HTTPException):
                raise self._explained(error) from None
            raise

    def set_read_timeout(self, seconds: float | None) -> None:
        """Set the timeout for the rest of the response that is being read."""
        self._socket.settimeout(seconds)

    def abort(self) -> None:
        """Break the connection. Another thread may call this."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Close the connection. The next request opens another."""
        if self._connection:
            self._connection.close()
        self._connection = None

    def _send(self, method: str, path: str, body: Any, query: dict[str, object]) -> HTTPResponse:
        headers = {"Authorization": f"Bearer {self._token}", "User-Agent": f"bringup/{__version__}"}
        if isinstance(body, dict):
            body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
        elif hasattr(body, "fileno"):
            headers["Content-Length"] = str(os.fstat(body.fileno()).st_size)
        if not (self._connection and self._connection.sock) or time.monotonic() > self._last_use + _IDLE_SECONDS:
            self.close()
            self._connection = self._connector.connection(self.connect_seconds)
            self._connection.connect()
        self._socket = self._connection.sock
        self.set_read_timeout(_READ_SECONDS if method == "GET" else None)  # a change may fetch for hours
        given = urlencode({name: os.fsencode(str(value)) for name, value in query.items() if value not in (None, "")})
        target = f"{self._connector.prefix}/api/{path}"
        if given:
            target += f"?{given}"
        with suppress(BrokenPipeError, ConnectionResetError):  # a refusal can come before the body has gone
            self._connection.request(method, target, body, headers | self._connector.headers)
        return self._connection.getresponse()

    def _error_of(self, response: HTTPResponse) -> BringupError:
        if response.status < 400:
            cause = f"{self.url} redirects to {response.headers.get('Location', '').partition('/api/')[0][:200]}"
            return BringupError(cause, "a token is not sent on, so put the server's own address in BRINGUP_URL")
        match error := decode_error(self.url, response.status, response.reason, response.read(_MAX_ERROR_BYTES)):
            case ServerRefused(status=401):
                remedy = f"run 'bringup login', or {error.remedy}"
                return TokenRefused(f"{self.url} refuses the token: {error.cause}", remedy)
            case ServerRefused(status=403):
                return BringupError(error.cause, error.remedy or "ask an admin")
            case ServerRefused(status=404, cause="not found"):
                cause = f"{self.url} does not know this request"
                return ServerRefused(404, cause, "check BRINGUP_URL, and the server's version")
        return error

    def _explained(self, error: OSError | HTTPException) -> BringupError:
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = f"the certificate of {self.url} is not trusted: {error.verify_message.rstrip('.')}"
            return BringupError(cause, "if your lab has its own authority, name its certificate in SSL_CERT_FILE")
        if isinstance(error, ssl.SSLError) and error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return BringupError(f"{self.url} does not speak TLS", "try http:// in BRINGUP_URL")
        if isinstance(error, BadStatusLine) and not isinstance(error, OSError):
            return not_bringup(self.url, "it does not speak HTTP")
        is_cut = isinstance(error, HTTPException | ConnectionResetError)
        reason = "the connection was closed" if is_cut else (getattr(error, "strerror", "") or str(error)).lower()
        cause = f"cannot reach {self.url}{self._connector.through}: {reason}"
        return ServerUnavailable(cause, "check the address, and that the server runs")
