"""Limit the size and the rate of requests, add security headers, and end a stream whose right has ended."""

import time
from collections.abc import Callable, Hashable

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import Message, Receive, Send

from bringup.server.http import context
from bringup.server.http.auth.errors import TooLarge
from bringup.server.http.connections import connection_of

_POLICY = (
    "default-src 'none'; script-src 'self' 'nonce-{0}'; style-src 'self' 'nonce-{0}'; img-src 'self' data:;"
    " font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_MAX_KEYS = 10_000


class Revoked(Exception):
    """This ends a stream or a websocket whose caller has lost the right to it."""


class LimitedRequest:
    """This wraps the ASGI `receive` and `send` of one request, to apply its limits."""

    def __init__(self, request: HTTPConnection, receive: Receive, send: Send) -> None:
        self.status = 0
        self._request = request
        self._receive = receive
        self._send = send
        self._state = context.request_state_of(request)
        self._announced = int(request.headers.get("content-length", 0))
        self._received = 0
        self._peeked: list[Message] = []

    async def receive(self) -> Message:
        """Return the next message, or raise TooLarge if the body is over its limit."""
        if self._peeked:
            return self._peeked.pop(0)
        return await self._receive_within_limit()

    async def peek_at_body(self) -> bytes:
        """Read the whole body, and keep it for the route to read again."""
        while not self._peeked or self._peeked[-1].get("more_body"):
            self._peeked.append(await self._receive_within_limit())
        return b"".join(message.get("body", b"") for message in self._peeked)

    async def send(self, message: Message) -> None:
        """Send a message, and add to a response the security headers that the route has not set itself."""
        if message["type"] == "http.response.start":
            self.status = message["status"]
            headers = MutableHeaders(scope=message)
            for name, value in {**_HEADERS, "Content-Security-Policy": _POLICY.format(self._state.nonce)}.items():
                headers.setdefault(name, value)
            # Browsers apply this to every port, and a lab's machine often serves plain HTTP on others.
            if self._request.scope["scheme"] == "https" and ":" not in self._request.headers.get("host", ""):
                headers["Strict-Transport-Security"] = "max-age=31536000"
        self._check_right(message)
        await self._send(message)

    async def _receive_within_limit(self) -> Message:
        self._check_size(self._announced)
        message = await self._receive()
        self._received += (size := len(message.get("body", b"")))
        if connection := connection_of(self._request.scope):
            connection.count_body(size)
        self._check_size(self._received)
        self._check_right(message)
        return message

    def _check_right(self, message: Message) -> None:
        goes_on = message.get("more_body") or message["type"] in ("websocket.send", "websocket.receive")
        if goes_on and not context.is_still_allowed(self._request):
            raise Revoked

    def _check_size(self, size: int) -> None:
        if size > self._state.max_body_bytes and not self.status:
            limit = self._state.max_body_bytes / context.MIB
            raise TooLarge(f"the request's body is over {limit:,g} MiB, the limit here")


class RateLimiter:
    """This limits the rate of each key with a leaky bucket. Use it only on the event loop's thread."""

    def __init__(self, per_second: float, burst: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._interval = 1 / per_second
        self._burst = burst
        self._clock = clock
        self._empty_at: dict[Hashable, float] = {}  # the one that was used longest ago comes first

    def allows(self, key: Hashable) -> bool:
        """Tell whether a key is within its rate, and if so count the request."""
        now = self._clock()
        empty_at = max(self._empty_at.pop(key, now), now)
        has_room = empty_at - now < (self._burst - 0.5) * self._interval
        self._empty_at[key] = empty_at + self._interval if has_room else empty_at
        if len(self._empty_at) > _MAX_KEYS:
            del self._empty_at[next(iter(self._empty_at))]
        return has_room
