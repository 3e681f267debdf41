"""Serve the application on a socket until a signal comes."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

import uvicorn
from fastapi import FastAPI

from bringup.server.access.tokens import Tokens
from bringup.server.core import Server
from bringup.server.private_files import write_private

TOKEN_FILE = "token"
ADDRESS_FILE = "server.json"
_GRACE_SECONDS = 1  # for requests that are under way; a stream is then cut


class Listener(uvicorn.Server):
    def __init__(self, app: FastAPI, certificate: str | None, key: str | None) -> None:
        self._server: Server = app.state.server
        config = uvicorn.Config(
            app,
            ssl_certfile=certificate,
            ssl_keyfile=key,
            forwarded_allow_ips=list(self._server.settings.proxies),
            lifespan="off",
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=2 * _GRACE_SECONDS,
        )
        config.load()
        super().__init__(config)

    def serve_on(self, listening: socket.socket, start: Callable[[], None]) -> None:
        """A signal that comes during `start` is not lost."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        start()
        self.run([listening])

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.should_exit = True
        self._server.stop.request()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(_GRACE_SECONDS, self._cut_connections)
        await super().shutdown(sockets)

    def _cut_connections(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def leave_directions(server: Server, tokens: Tokens, url: str) -> None:
    """For the commands on this machine."""
    path, token = os.path.join(server.home.path, TOKEN_FILE), None
    with suppress(FileNotFoundError), open(path, errors="replace") as file:
        token = tokens.find(file.read(1000).strip())
    if not (token and token.has("admin")):
        write_private(path, tokens.create("admin", "admin")[1] + "\n")
    os.chmod(path, 0o600)
    write_private(os.path.join(server.home.path, ADDRESS_FILE), json.dumps({"url": url}) + "\n")
