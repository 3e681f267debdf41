"""The HTTP server of one job's toolkit services."""

from __future__ import annotations

import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from itertools import chain
from urllib.parse import parse_qsl

from bringup.actions.storage import Artifacts, Cache
from bringup.actions.toolkit import blob_service
from bringup.actions.toolkit.artifact_service import ArtifactService
from bringup.actions.toolkit.cache_service import CacheService
from bringup.actions.toolkit.container_service import ContainerService
from bringup.actions.toolkit.credentials import Credentials
from bringup.actions.toolkit.messages import Refused, Request, Response, json_response
from bringup.actions.toolkit.uploads import Uploads
from bringup.errors import BringupError
from bringup.host.stop import Stop, Stopped
from bringup.store.blobs import Damaged, Taken

_HOST = "127.0.0.1"
_IDLE_SECONDS = 120
_TWIRP_CODES = {401: "unauthenticated", 404: "not_found", 409: "already_exists", 507: "resource_exhausted"}


class ToolkitServer:
    def __init__(self, cache: Cache, artifacts: Artifacts, *, run_id: str, spool: str | None = None) -> None:
        """Starts serving. Uploads wait in nameless files in the folder `spool`, by default the system's."""
        self._listener = socket.create_server((_HOST, 0), backlog=128)
        url = f"http://{_HOST}:{self._listener.getsockname()[1]}"
        self._stop = Stop()
        self._credentials = Credentials()
        self._uploads = Uploads(spool)
        blobs = blob_service.BlobService(url, self._credentials, self._uploads)
        self._containers = ContainerService(artifacts, self._uploads, url, run_id, self._stop)
        self._routes = {
            **blobs.routes,
            **CacheService(cache, blobs, self._uploads).routes,
            **ArtifactService(artifacts, blobs, self._uploads, self._credentials).routes,
            **self._containers.routes,
        }
        self.token = self._credentials.token
        self.env = {
            "ACTIONS_RUNTIME_TOKEN": self.token,
            "ACTIONS_RUNTIME_URL": f"{url}/",
            "ACTIONS_RESULTS_URL": f"{url}/",
            "ACTIONS_CACHE_URL": f"{url}/",
            "ACTIONS_CACHE_SERVICE_V2": "True",
        }
        self._connections: dict[socket.socket, threading.Thread] = {}
        self._accepting = threading.Thread(target=self._accept, name="toolkit", daemon=True)
        self._accepting.start()

    def env_for(self, step_env: Mapping[str, str]) -> dict[str, str]:
        """`env`, and what keeps this server's requests from the step's proxy: Azure's client would send them there."""
        env = dict(self.env)
        if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in step_env):
            for name in ("no_proxy", "NO_PROXY"):
                hosts = step_env.get(name) or step_env.get(name.swapcase())
                env[name] = f"{hosts},{_HOST}" if hosts else _HOST
        return env

    def close(self) -> None:
        if self._stop.due:
            return
        self._stop.request()
        with self._listener, socket.create_connection(self._listener.getsockname()):  # which wakes `accept`
            self._accepting.join()
        for connection, thread in self._connections.copy().items():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()
        self._uploads.close()
        self._containers.close()

    def _accept(self) -> None:
        while not self._stop.due:
            with suppress(OSError):
                connection, _ = self._listener.accept()
                thread = threading.Thread(target=self._serve, args=[connection], name="toolkit", daemon=True)
                self._connections[connection] = thread
                thread.start()

    def _serve(self, connection: socket.socket) -> None:
        # Once a response has begun, a broken connection is the only way to tell the client of a failure.
        with connection, suppress(OSError, BringupError, Stopped):
            _Connection(connection, self._answer)
        del self._connections[connection]

    def _answer(self, method: str, request: Request) -> Response:
        try:
            response = self._route(method, request)(request)
            chunks = iter(response.chunks)
            return response._replace(
                chunks=chain([next(chunks, b"")], chunks)
            )  # a blob that cannot be opened fails here
        except Refused as error:
            return _failure(error.status, str(error))
        except Taken as error:
            return _failure(HTTPStatus.CONFLICT, str(error))
        except Damaged as error:
            return _failure(HTTPStatus.GONE, f"the data is damaged: {error}")
        except BringupError as error:
            return _failure(HTTPStatus.BAD_REQUEST, str(error))
        except OSError as error:
            return _failure(HTTPStatus.INSUFFICIENT_STORAGE, str(error))

    def _route(self, method: str, request: Request) -> Callable[[Request], Response]:
        if request.path.startswith(blob_service.PREFIX):
            allowed = self._credentials.accepts_signature(request.path, request.query.get("sig", ""))
        else:
            allowed = self._credentials.accepts_header(request.headers.get("Authorization", ""))
        if not allowed:
            raise Refused(HTTPStatus.UNAUTHORIZED, "the token or the signature is not this job's")
        for path in (request.path, f"{request.path.rpartition('/')[0]}/*"):
            if handler := self._routes.get(f"{method} {path}"):
                return handler
        raise Refused(HTTPStatus.NOT_FOUND, f"{method} {request.path} is not served")


def _failure(status: HTTPStatus, text: str) -> Response:
    """An error that both kinds of client can read: Twirp's looks for `msg`, and REST's for `message`."""
    return json_response({"code": _TWIRP_CODES.get(status, "invalid_argument"), "msg": text, "message": text}, status)


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = _IDLE_SECONDS
    disable_nagle_algorithm = True

    def __init__(self, connection: socket.socket, answer: Callable[[str, Request], Response]) -> None:
        self._answer = answer
        super().__init__(connection, (_HOST, 0), None)  # type: ignore[arg-type]

    def _respond(self) -> None:
        path, _, query = self.path.partition("?")
        request = Request(path, dict(parse_qsl(query)), self.headers, self.rfile)
        response = self._answer(self.command, request)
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

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = _respond  # noqa: N815

    def log_message(self, format: str, *args: object) -> None:
        """Say nothing: a URL may hold a signature."""
