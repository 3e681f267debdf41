"""Serve HTTP on one connection."""

from __future__ import annotations

import socket
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from bringup.actions.toolkit.messages import HttpRequest, HttpResponse
from bringup.errors import BringupError
from bringup.system.listener import HOST
from bringup.system.stop_token import Stopped

_IDLE_SECONDS = 120


def handle_connection(connection: socket.socket, handler: Callable[[str, HttpRequest], HttpResponse]) -> None:
    """Pass each request on a connection to `handler`, until the connection closes."""
    # Once a response has begun, a broken connection is the only way to tell the client of a failure.
    with suppress(OSError, BringupError, Stopped):
        _Connection(connection, handler)


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = _IDLE_SECONDS

    def __init__(self, connection: socket.socket, handler: Callable[[str, HttpRequest], HttpResponse]) -> None:
        self._handler = handler
        if connection.family == socket.AF_INET:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        super().__init__(connection, (HOST, 0), None)  # type: ignore[arg-type]

    def _respond(self) -> None:
        request = HttpRequest(self.path, self.headers, self.rfile)
        response = self._handler(self.command, request)
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(response.length))
        # Some clients never read an empty answer, and then cannot exit while its connection is open.
        if request.has_unread_body or response.status == HTTPStatus.NO_CONTENT:
            self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.writelines(response.chunks)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _respond  # noqa: N815

    def log_message(self, format: str, *args: object) -> None:
        """Say nothing: a URL may hold a signature."""
