"""Accept connections within limits, so that strangers can neither use up the server's files nor keep others out.

A connection is anonymous until a request on it shows a valid token. It is then active during each such request, and
idle between them. Only active ones are never closed. At a limit the longest-waiting connection makes room for the new
one, since refusing new ones would let whoever holds the old ones lock everybody out.
"""

from __future__ import annotations

import asyncio
import resource
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress

from starlette.types import Scope

from bringup.errors import OUT_OF_RESOURCES
from bringup.tuples import NamedTuple

STATE_KEY = "connection"  # in the `state` of each request's scope
KEEP_ALIVE_SECONDS = 75  # longer than proxies keep a connection, so that none is closed just as it is used
_PAUSE_SECONDS = 0.05


class ConnectionLimits(NamedTuple):
    """These are the limits on a server's connections."""

    total: int
    anonymous: int
    anonymous_bytes: int = 256 * 2**20  # of all unfinished requests' bodies
    request_seconds: float = 30  # to send the headers, and without a token the whole request
    grace_seconds: float = 0.5  # before a connection may be closed to make room

    @classmethod
    def for_this_process(cls) -> ConnectionLimits:
        """Return limits that leave half of the process's files to jobs and the database."""
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return cls(total=files // 2, anonymous=min(files // 4, 2048))


class PooledConnection(socket.socket):
    """This accepted socket tells its pool what it is used for and when it is closed."""

    def __init__(self, pool: ConnectionPool, accepted: socket.socket) -> None:
        super().__init__(accepted.family, accepted.type, accepted.proto, accepted.detach())
        self.waiting_since = time.monotonic()
        self.has_had_request = self.is_authenticated = False
        self.body_bytes = 0  # of its current request, if that is anonymous
        self._pool = pool

    def begin_authenticated_request(self) -> None:
        """Note that its request has a valid token."""
        self.is_authenticated = True
        self._pool.stop_waiting(self)

    def count_body(self, size: int) -> None:
        """Note that more of its request's body is held in memory."""
        self._pool.count_body(self, size)

    def end_request(self) -> None:
        """Note that it waits for its next request."""
        self.has_had_request = True
        self._pool.start_waiting(self)

    def close(self) -> None:
        """Close the socket."""
        self._pool.remove(self)
        super().close()


def connection_of(scope: Scope) -> PooledConnection | None:
    """Return the connection of a request, unless the application is called without one."""
    connection: PooledConnection | None = scope["state"].get(STATE_KEY)
    return connection


class ConnectionPool:
    """This accepts connections, and closes those that wait too long or are in the way. It runs on the event loop."""

    def __init__(self, limits: ConnectionLimits) -> None:
        self._limits = limits
        self._open: set[PooledConnection] = set()
        self._anonymous: dict[PooledConnection, None] = {}  # like the next, the one that has waited longest comes first
        self._idle: dict[PooledConnection, None] = {}
        self._body_bytes = 0

    async def serve(
        self,
        listening: socket.socket,
        tls: ssl.SSLContext | None,
        protocol: Callable[[PooledConnection], asyncio.Protocol],
    ) -> None:
        """Accept connections until this is cancelled. Those that it has no room for wait in the kernel's queue."""
        listening.setblocking(False)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._drop_slow())
            while True:
                connection = await self._accept(listening)
                tasks.create_task(self._connect(connection, tls, protocol))
                await self._make_room()

    def start_waiting(self, connection: PooledConnection) -> None:
        """Count a connection as one that may be closed."""
        self.stop_waiting(connection)
        if connection in self._open:
            connection.waiting_since = time.monotonic()
            (self._idle if connection.is_authenticated else self._anonymous)[connection] = None

    def stop_waiting(self, connection: PooledConnection) -> None:
        """Count a connection as one that is not to be closed."""
        self._anonymous.pop(connection, None)
        self._idle.pop(connection, None)
        self._body_bytes -= connection.body_bytes
        connection.body_bytes = 0

    def count_body(self, connection: PooledConnection, size: int) -> None:
        """Count the bytes of a request with no valid token, and drop the largest if all of them take too much."""
        if connection in self._anonymous or connection in self._idle:
            connection.body_bytes += size
            self._body_bytes += size
            while self._body_bytes > self._limits.anonymous_bytes:
                self._drop(max([*self._anonymous, *self._idle], key=lambda one: one.body_bytes))

    def remove(self, connection: PooledConnection) -> None:
        """Forget a connection."""
        self.stop_waiting(connection)
        self._open.discard(connection)

    async def _accept(self, listening: socket.socket) -> PooledConnection:
        while True:
            try:
                accepted, _ = await asyncio.get_running_loop().sock_accept(listening)
            except OSError as error:
                if error.errno in OUT_OF_RESOURCES:
                    self._drop_longest_waiting(self._anonymous or self._idle)
                await asyncio.sleep(_PAUSE_SECONDS)
            else:
                self._open.add(connection := PooledConnection(self, accepted))
                self.start_waiting(connection)
                return connection

    async def _connect(
        self,
        connection: PooledConnection,
        tls: ssl.SSLContext | None,
        protocol: Callable[[PooledConnection], asyncio.Protocol],
    ) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol(connection), connection, ssl=tls)
        except Exception:  # its handshake has failed, which must not end the accepting; its transport closes it
            self.remove(connection)

    async def _make_room(self) -> None:
        await asyncio.sleep(0)  # in which a connection that was dropped is closed
        while len(self._anonymous) > self._limits.anonymous or len(self._open) > self._limits.total:
            is_anonymous_in_the_way = len(self._anonymous) > self._limits.anonymous
            if not (
                self._drop_longest_waiting(self._anonymous)
                or (not is_anonymous_in_the_way and self._drop_longest_waiting(self._idle))
            ):
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _drop_slow(self) -> None:
        while True:
            await asyncio.sleep(self._limits.request_seconds / 10)
            for connection in [*self._anonymous, *self._idle]:
                seconds = self._limits.request_seconds + (KEEP_ALIVE_SECONDS if connection.has_had_request else 0)
                if time.monotonic() > connection.waiting_since + seconds:
                    self._drop(connection)

    def _drop_longest_waiting(self, waiting: dict[PooledConnection, None]) -> bool:
        connection = next(iter(waiting), None)
        if not connection or time.monotonic() < connection.waiting_since + self._limits.grace_seconds:
            return False
        self._drop(connection)
        return True

    def _drop(self, connection: PooledConnection) -> None:
        """End a connection in a way that its transport notices, even in the middle of a TLS handshake."""
        self.remove(connection)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
