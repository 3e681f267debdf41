"""Stand-ins for web sites: an https proxy on loopback that answers for the declared URLs, and for nothing else."""

import mimetypes
import os
import shutil
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from testbed.harness.authority import TRUST_VARIABLES, Authority
from testbed.harness.package_sources import direct_hosts, proxied_hosts, relay_to_proxy


class Request(NamedTuple):
    method: str
    url: str  # with its query
    headers: dict
    body: bytes


class Reply(NamedTuple):
    body: bytes | Path = b""
    status: int = HTTPStatus.OK
    headers: dict = {}


class Web(ThreadingHTTPServer):
    def __init__(self, folder: Path):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.authority = Authority(folder)
        self.contexts = {}
        self.requests = []
        self.refused = []
        self._contents = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def env(self):
        proxy = f"http://127.0.0.1:{self.server_port}"
        direct = ",".join(["localhost", "127.0.0.1", *direct_hosts()])
        routes = {"https_proxy": proxy, "HTTPS_PROXY": proxy, "no_proxy": direct, "NO_PROXY": direct}
        return routes | dict.fromkeys(TRUST_VARIABLES, str(self.authority.bundle))

    def serve(self, url, content):
        """Answer at `url` and below, with bytes, a file, a folder, a `Reply`, or a function from `Request` to one."""
        host = urlsplit(url).hostname
        if host not in self.contexts:
            self.contexts[host] = self.authority.context_for(host)
        self._contents[url.rstrip("/")] = content

    def answer(self, request):
        self.requests.append(request)
        url = unquote(request.url.partition("?")[0])
        base = max((base for base in self._contents if f"{url}/".startswith(f"{base}/")), key=len, default=None)
        content = self._contents.get(base)
        if callable(content):
            content = content(request)
        if isinstance(content, Path) and content.is_dir():
            file = Path(os.path.normpath(f"{content}/{url.removeprefix(base)}"))
            content = file if file.is_file() and file.is_relative_to(content) else None
        if content is None:
            return Reply(status=HTTPStatus.NOT_FOUND)
        return content if isinstance(content, Reply) else Reply(content)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # a job that is cancelled hangs up
            super().handle_error(request, client_address)

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    host = None  # once the client has asked for a tunnel

    def do_CONNECT(self):
        self.host = self.path.rpartition(":")[0]
        if self.host in proxied_hosts():
            self.close_connection = True
            relay_to_proxy(self.request, self.path)
            return
        if self.host not in self.server.contexts:
            self.server.refused.append(self.host)
            self.send_error(HTTPStatus.FORBIDDEN, "The test bed has no stand-in for this host")
            return
        self.send_response(HTTPStatus.OK)
        self.end_headers()
        self.request = self.server.contexts[self.host].wrap_socket(self.request, server_side=True)
        self.setup()
        self.close_connection = False

    def do_GET(self):
        url = f"https://{self.host}{self.path}" if self.host else self.path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.answer(Request(self.command, url, dict(self.headers), body))
        is_file = isinstance(reply.body, Path)
        kind = mimetypes.guess_type(reply.body if is_file else url)[0] or "application/octet-stream"
        length = reply.body.stat().st_size if is_file else len(reply.body)
        self.send_response(reply.status)
        for name, value in ({"Content-Type": kind, "Content-Length": length} | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        if is_file:
            with reply.body.open("rb") as file:
                shutil.copyfileobj(file, self.wfile)
        else:
            self.wfile.write(reply.body)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET  # noqa: N815

    def finish(self):
        super().finish()
        self.request.close()

    def log_message(self, *_):
        pass
