"""Serve the server's clone to a job's `git fetch`, where the forge lacks the run's commit or would refuse the job."""

from __future__ import annotations

import hmac
import os
import re
import zlib
from contextlib import suppress
from functools import partial
from http import HTTPStatus

from bringup.actions.builtin.checkout.workspace import config_section
from bringup.actions.services import Services
from bringup.actions.toolkit.connection import handle_connection
from bringup.actions.toolkit.messages import HttpRequest, HttpResponse, file_body
from bringup.errors import BringupError
from bringup.git.upload_pack import upload_pack
from bringup.system.listener import Listener
from bringup.system.removal import remove_tree
from bringup.system.stop_token import StopToken

_PREFIX = "/git/"  # with it, `gh` does not take the address for a forge's, and looks at the one for pushes
_TOKEN_HEADER = "Bringup-Fetch-Token"  # a forge would refuse a redirected request with an unknown Authorization
_MAX_REQUEST_BYTES = 64 << 20
_OTHER_REFS = rb"ref-prefix (refs/pull/[0-9]{1,15}/(?=head)|refs/notes/)"  # which the clone has only on request


class CloneServer:
    """This answers fetches of the job's own repository on the loopback, and redirects all else to the forge."""

    def __init__(self, services: Services) -> None:
        self.token = os.urandom(20).hex()
        self._services = services
        self._repository = services.sources.repository
        self._stop = StopToken()
        self._listener = Listener(partial(handle_connection, handler=self._respond))
        self.port = self._listener.port

    def git_config(self) -> str:
        """Return the settings that send fetches here, and leave pushes with the forge."""
        name, own_url = self._repository.name, f"{self._listener.url}{_PREFIX}"
        forge_url = f"{self._repository.server_url}/{name}"
        return (
            config_section("url", own_url + name, insteadOf=forge_url)
            + config_section("url", forge_url, pushInsteadOf=forge_url)
            + config_section("http", own_url, extraheader=f"{_TOKEN_HEADER}: {self.token}", proxy="")
        )

    def close(self) -> None:
        """Stop listening, and end the requests that are under way."""
        self._stop.request()
        self._listener.close()
        self._listener.join()

    def _respond(self, method: str, request: HttpRequest) -> HttpResponse:
        path = request.path.removeprefix(_PREFIX) + (f"?{request.raw_query}" if request.raw_query else "")
        routes = r"(?:\.git)?/(?:info/refs\?service=)?git-upload-pack"
        if not re.fullmatch(re.escape(self._repository.name) + routes, path):  # LFS, or a repository with a longer name
            return HttpResponse(HTTPStatus.TEMPORARY_REDIRECT, {"Location": f"{self._repository.server_url}/{path}"})
        if not hmac.compare_digest(ascii(request.headers.get(_TOKEN_HEADER)), ascii(self.token)):
            return _refusal(HTTPStatus.FORBIDDEN, "only the job's own checkout can fetch from here")
        try:
            return self._fetch(_body(request) if method == "POST" else None, request.headers.get("Git-Protocol", ""))
        except (BringupError, OSError) as error:
            return _refusal(HTTPStatus.BAD_GATEWAY, str(error))

    def _fetch(self, body: bytes | None, protocol: str) -> HttpResponse:
        prefixes = sorted({prefix.decode() for prefix in re.findall(_OTHER_REFS, body or b"")})
        if body is None or prefixes:
            self._services.update_clone(prefixes, self._stop)
        scratch = self._services.sources.source_cache.scratch(self._stop)
        try:
            file = upload_pack(self._repository, body, re.sub(r"[^\w=:]", "", protocol), scratch, self._stop)
        finally:
            remove_tree(scratch)
        headers = {"Content-Type": f"application/x-git-upload-pack-{'advertisement' if body is None else 'result'}"}
        return HttpResponse(HTTPStatus.OK, headers, os.fstat(file.fileno()).st_size, file_body(file))


def _body(request: HttpRequest) -> bytes:
    body = b"".join(request.body(_MAX_REQUEST_BYTES))
    if request.headers.get("Content-Encoding") != "gzip":
        return body
    with suppress(zlib.error):
        return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(body, _MAX_REQUEST_BYTES)
    raise BringupError("the request is not valid gzip")


def _refusal(status: HTTPStatus, reason: str) -> HttpResponse:
    body = f"bringup: {reason}\n".encode(errors="replace")  # which git shows, since it is plain text
    return HttpResponse(status, {"Content-Type": "text/plain"}, len(body), [body])
