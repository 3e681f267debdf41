"""Route HTTP requests to the methods that answer them."""

import json
import re
import select
import socket
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple
from urllib.parse import parse_qsl

from mock_github import Refusal


class Response(NamedTuple):
    status: int
    body: object = b""  # anything but bytes is sent as JSON
    headers: dict = {}


class Call(NamedTuple):
    method: str
    path: str
    status: int
    authorization: str


def route(method, pattern):
    """Mark a method as the answer to a path. It is called with the request and the pattern's groups."""

    def mark(function):
        function.route = method, re.compile(pattern)
        return function

    return mark


def dispatch(parts, request):
    for part in parts:
        for function in vars(type(part)).values():
            method, pattern = getattr(function, "route", ("", None))
            if method == request.command and (found := pattern.fullmatch(request.route)):
                answer = function(part, request, *found.groups())
                return answer if isinstance(answer, Response) else Response(200, answer)
    raise Refusal(404, "Not Found", {})


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    @property
    def json(self):
        return json.loads(self.body or "{}")

    @property
    def token(self):
        return self.headers.get("Authorization", "").partition(" ")[2]

    def is_connected(self):
        try:
            readable, _, _ = select.select([self.connection], [], [], 0)
            return not readable or bool(self.connection.recv(1, socket.MSG_PEEK))
        except OSError:
            return False

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def _respond(self):
        self.body = self._read_body()
        self.route, _, self.query_text = self.path.partition("?")
        self.query = dict(parse_qsl(self.query_text))
        try:
            status, body, headers = self.server.answer(self)
        except Refusal as refusal:
            status, message, headers = refusal.args
            body = {"message": message, "status": str(status)}
        self.server.calls.append(Call(self.command, self.route, status, self.headers.get("Authorization", "")))
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return body

    do_GET = do_POST = do_PUT = do_DELETE = _respond  # noqa: N815

    def log_message(self, *_):
        pass
