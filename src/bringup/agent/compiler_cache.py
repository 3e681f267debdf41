"""Reach the server's compiler cache from a job on an agent."""

import time

from bringup.agent.transfers import Transfers
from bringup.errors import BringupError
from bringup.system.stop_token import Stopped, StopToken

_TIMEOUT_SECONDS = 5
_PAUSE_SECONDS = 60


class RemoteCompilerCache:
    """This is the server's compiler cache. A build does not wait out an outage: it goes on without the server."""

    def __init__(self, server: Transfers) -> None:
        self._server = server
        self._paused_until = 0.0

    def get(self, scope: str, key: str) -> bytes | None:
        """Download an entry. The answer is empty for a miss, and has one byte before the entry for a hit."""
        answer = self._send("GET", scope, key, b"")
        return answer[1:] if answer else None

    def put(self, scope: str, key: str, content: bytes) -> None:
        """Upload an entry."""
        self._send("PUT", scope, key, content)

    def _send(self, method: str, scope: str, key: str, content: bytes) -> bytes:
        if time.monotonic() < self._paused_until:
            return b""
        try:
            with self._server.until(StopToken(_TIMEOUT_SECONDS)) as server:
                return server.send(method, f"compiler-cache/{scope}/{key}", content)
        except (BringupError, Stopped):
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            return b""
