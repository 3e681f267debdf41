"""Run the HTTP server of one job's toolkit services."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from http import HTTPStatus
from itertools import chain

from bringup.actions.services import Artifacts, Cache
from bringup.actions.toolkit import blob_service
from bringup.actions.toolkit.artifact_service import ArtifactService
from bringup.actions.toolkit.cache_service import CacheService
from bringup.actions.toolkit.connection import handle_connection
from bringup.actions.toolkit.container_service import ContainerService
from bringup.actions.toolkit.credentials import RuntimeToken
from bringup.actions.toolkit.messages import HttpError, HttpRequest, HttpResponse, json_response
from bringup.actions.toolkit.uploads import PendingUploads
from bringup.errors import BringupError
from bringup.store.blobs import AlreadyExists, Corrupt
from bringup.system.listener import Listener, no_proxy_env
from bringup.system.stop_token import StopToken

_TWIRP_CODES = {401: "unauthenticated", 404: "not_found", 409: "already_exists", 507: "resource_exhausted"}


class ToolkitServer:
    """This server answers the calls of @actions/cache and @actions/artifact."""

    def __init__(self, cache: Cache, artifacts: Artifacts, *, run_id: str, spool: str | None = None) -> None:
        """Start serving. Uploads wait in nameless files in the folder `spool`, by default the system's."""
        self._listener = Listener(lambda connection: handle_connection(connection, self._respond_to))
        self.port, url = self._listener.port, self._listener.url
        self._stop = StopToken()
        self._credentials = RuntimeToken(cache.mode)
        self._uploads = PendingUploads(spool)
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
            "ACTIONS_CACHE_MODE": cache.mode,
        }

    def env_for(self, step_env: Mapping[str, str]) -> dict[str, str]:
        """Return `env`, with the variables that keep this server's requests from the step's proxy.

        Azure's client would send them there.
        """
        return self.env | no_proxy_env(step_env)

    def close(self) -> None:
        """Stop serving, and discard unfinished uploads."""
        if self._stop.stopped:
            return
        self._stop.request()
        self._listener.close()
        self._listener.join()
        self._uploads.close()
        self._containers.close()

    def _respond_to(self, method: str, request: HttpRequest) -> HttpResponse:
        try:
            response = self._route(method, request)(request)
            chunks = iter(response.chunks)
            first = next(chunks, b"")  # a blob that cannot be opened fails here
            return response._replace(chunks=chain([first], chunks))
        except HttpError as error:
            return _failure(error.status, str(error))
        except AlreadyExists as error:
            return _failure(HTTPStatus.CONFLICT, str(error))
        except Corrupt as error:
            return _failure(HTTPStatus.GONE, f"the data is damaged: {error}")
        except BringupError as error:
            return _failure(HTTPStatus.BAD_REQUEST, str(error))
        except OSError as error:
            return _failure(HTTPStatus.INSUFFICIENT_STORAGE, str(error))

    def _route(self, method: str, request: HttpRequest) -> Callable[[HttpRequest], HttpResponse]:
        if request.path.startswith(blob_service.PREFIX):
            allowed = self._credentials.accepts_signature(request.path, request.query.get("sig", ""))
        else:
            allowed = self._credentials.accepts_header(request.headers.get("Authorization", ""))
        if not allowed:
            raise HttpError(HTTPStatus.UNAUTHORIZED, "the token or the signature is not this job's")
        for path in (request.path, f"{request.path.rpartition('/')[0]}/*"):
            if handler := self._routes.get(f"{method} {path}"):
                return handler
        raise HttpError(HTTPStatus.NOT_FOUND, f"{method} {request.path} is not served")


def _failure(status: HTTPStatus, text: str) -> HttpResponse:
    """Build an error that both kinds of client can read: Twirp's looks for `msg`, and REST's for `message`."""
    return json_response({"code": _TWIRP_CODES.get(status, "invalid_argument"), "msg": text, "message": text}, status)
