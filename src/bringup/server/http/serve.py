"""Serve the application on a socket until a signal comes."""

import asyncio
import json
import logging
import os
import signal
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import anyio.to_thread
import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from bringup.errors import out_of_resources
from bringup.server.core import Server
from bringup.server.http.connections import (
    KEEP_ALIVE_SECONDS,
    STATE_KEY,
    ConnectionLimits,
    ConnectionPool,
    PooledConnection,
)
from bringup.store.tokens import Tokens
from bringup.system.files import read_or_empty, write_private

TOKEN_FILE = "token"
ADDRESS_FILE = "server.json"
_GRACE_SECONDS = 1  # for requests that are under way; a stream is then cut
_REWRITE_SECONDS = 3600
_THREADS = 200  # for routes that block, so that many which wait for a slow remote hold up no others


class HttpServer(uvicorn.Server):
    """This uvicorn server limits its connections, and stops bringup's server with it."""

    def __init__(self, app: FastAPI, tls: ssl.SSLContext | None) -> None:
        """Configure uvicorn. From here on a signal does not kill the process, but ends `run`."""
        self._server: Server = app.state.server
        config = uvicorn.Config(
            app,
            forwarded_allow_ips=list(self._server.settings.proxies),
            lifespan="off",
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=3 * _GRACE_SECONDS,
            loop="asyncio",  # uvloop would not close a socket through its `close`
            ws="none",
        )
        config.load()
        super().__init__(config)
        self._tls = tls
        self._accepting: list[asyncio.Task[None]] = []
        # That is how the guard cuts a stream whose token has been revoked.
        logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing" not in str(record.msg))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Begin to stop, on SIGINT or SIGTERM."""
        self.should_exit = True
        self._server.stop.request()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Enlarge the thread pool, and start serving. uvicorn itself would accept any number of connections."""
        anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
        await super().startup([])
        pool = ConnectionPool(ConnectionLimits.for_this_process())
        for listening in sockets or []:
            self._accepting.append(asyncio.create_task(pool.serve(listening, self._tls, self._protocol)))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stop serving, and abort the connections that are still open after the grace period."""
        for task in self._accepting:
            task.cancel()
        await asyncio.gather(*self._accepting, return_exceptions=True)
        asyncio.get_running_loop().call_later(_GRACE_SECONDS, self._cut_connections)
        await super().shutdown(sockets)

    def _protocol(self, connection: PooledConnection) -> asyncio.Protocol:
        return H11Protocol(self.config, self.server_state, app_state={STATE_KEY: connection})

    def _cut_connections(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def ensure_admin_token(server: Server, tokens: Tokens) -> str:
    """Write a new admin token to the home unless a valid one is there, and return the file's path."""
    path, token = os.path.join(server.home.path, TOKEN_FILE), None
    with suppress(FileNotFoundError), open(path, errors="replace") as file:
        token = tokens.find(file.read(1000).strip())
    if not (token and token.role == "admin" and token.repos is None):
        write_private(path, tokens.create("admin", "admin")[1] + "\n")
    os.chmod(path, 0o600)
    return path


@contextmanager
def address_file(server: Server, url: str) -> Iterator[None]:
    """Keep the server's URL in the home while it runs, for the commands on this machine. Call it before `start`."""
    path = os.path.join(server.home.path, ADDRESS_FILE)
    text = json.dumps({"url": url}) + "\n"

    def write() -> float:
        if not server.stop.stopped and read_or_empty(path) != text:
            write_private(path, text)
        return _REWRITE_SECONDS

    try:
        write()
    except OSError as error:
        if not out_of_resources(error):
            raise
        server.add_periodic_task(ADDRESS_FILE, write)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            os.unlink(path)
