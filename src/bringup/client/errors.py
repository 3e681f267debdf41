"""Decode a server's error responses and retry failed requests, for the command line and for agents."""

from __future__ import annotations

import json
import random
import time
from collections.abc import Callable
from typing import TypeVar

from bringup.errors import BringupError
from bringup.system.stop_token import POLL_SECONDS, StopToken

T = TypeVar("T")
E = TypeVar("E", bound=Exception)
_MAX_PAUSE_SECONDS = 1  # far below the grace that an agent's job has once the server is back


class ServerRefused(BringupError):
    """The server, or a proxy before it, refuses the request."""

    def __init__(self, status: int, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.status = status


class TokenRefused(BringupError):
    """The server does not take the request's token."""


class ServerUnavailable(BringupError):
    """The server, or a proxy before it, cannot answer now. A retry may succeed."""


class Throttled(ServerUnavailable):
    """A rate limit refused the request, so it was not acted on."""


def decode_error(url: str, status: int, reason: str, body: bytes) -> BringupError:
    """Return the error that a response stands for. `url` is the server's, and `reason` is the text of the status."""
    try:
        fields = json.loads(body)
        cause, remedy = str(fields["cause"]), str(fields["remedy"])
    except (ValueError, KeyError, TypeError):
        status_line = f"{status} {reason}".strip()
        if status == 429:
            return Throttled(f"a proxy before {url} limits the rate of requests", "try again later")
        if status >= 500:
            return ServerUnavailable(f"{url} answered {status_line}", "see the log of the server, or of its proxy")
        if status == 413:
            return ServerRefused(status, f"a proxy before {url} takes no request of this size", "raise its limit")
        return not_bringup(url, f"it answered {status_line}")
    if status == 429:
        return Throttled(cause, remedy)
    return ServerUnavailable(cause, remedy) if status == 503 else ServerRefused(status, cause, remedy)


def not_bringup(url: str, why: str) -> BringupError:
    """Return the error for an address at which something else answers."""
    return BringupError(f"{url} is not a bringup server: {why}", "check BRINGUP_URL")


def retry(
    attempt: Callable[[], T],
    errors: tuple[type[E], ...],
    stop: StopToken,
    on_error: Callable[[E], None] = lambda _: None,
) -> T:
    """Call `attempt` until it raises none of `errors`, with exponential backoff.

    `on_error` sees each failure, and may raise to give up. Raises Stopped if `stop` comes during an outage.
    """
    pause = POLL_SECONDS
    while True:
        try:
            return attempt()
        except errors as error:
            on_error(error)
        wait = StopToken(pause * random.uniform(0.5, 1), stop)
        while not wait.stopped:
            time.sleep(POLL_SECONDS / 2)
        stop.check()
        pause = min(2 * pause, _MAX_PAUSE_SECONDS)
