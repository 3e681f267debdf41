"""Serve as much of Azure's block blobs as the clients use. A signed URL is all that a request needs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from http import HTTPStatus
from typing import IO

from bringup.actions.toolkit.credentials import RuntimeToken
from bringup.actions.toolkit.messages import CHUNK_BYTES, HttpError, HttpRequest, HttpResponse, Routes, integer
from bringup.actions.toolkit.uploads import PendingUpload, PendingUploads
from bringup.errors import BringupError
from bringup.store.blobs import Corrupt
from bringup.tuples import NamedTuple

PREFIX = "/blobs/"  # Azure's client reads a path at an IP address as /account/container/blob
_MAX_BLOCK_LIST_BYTES = 8 << 20  # enough for Azure's 50,000 blocks


class BlobDownload(NamedTuple):
    """A blob that can be downloaded."""

    size: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    headers: Mapping[str, str] = {}


class BlobService:
    """This serves the routes that upload and download blobs at signed URLs."""

    def __init__(self, url: str, credentials: RuntimeToken, uploads: PendingUploads) -> None:
        self._url = url
        self._credentials = credentials
        self._uploads = uploads
        self._downloads: dict[str, BlobDownload] = {}
        self.routes: Routes = {
            f"PUT {PREFIX}uploads/*": self._put,
            f"GET {PREFIX}downloads/*": self._get,
            f"HEAD {PREFIX}downloads/*": self._get,
        }

    def upload_url(self, upload: PendingUpload) -> str:
        """Return the signed URL that takes an upload's bytes."""
        return self._signed(f"{PREFIX}uploads/{upload.number}")

    def download_url(self, name: str, download: BlobDownload) -> str:
        """Register a download, and return its signed URL."""
        path = f"{PREFIX}downloads/{name}"
        self._downloads[path] = download
        return self._signed(path)

    def _signed(self, path: str) -> str:
        return f"{self._url}{path}?sig={self._credentials.sign(path)}"

    def _put(self, request: HttpRequest) -> HttpResponse:
        _, upload = self._uploads.numbered(request.path)
        match request.query.get("comp"):
            case None:
                upload.put(None, request.body())
                upload.order = [None]
            case "block":
                upload.put(request.query.get("blockid", ""), request.body())
            case "blocklist":
                listing = b"".join(request.body(_MAX_BLOCK_LIST_BYTES)).decode(errors="replace")
                upload.order = re.findall(r"<(?:Latest|Uncommitted|Committed)>([^<]*)<", listing)
            case other:
                raise BringupError(f"the blob operation {other!r} is not served")
        return HttpResponse(HTTPStatus.CREATED)

    def _get(self, request: HttpRequest) -> HttpResponse:
        return download_response(request, self._downloads[request.path])


def download_response(request: HttpRequest, download: BlobDownload) -> HttpResponse:
    """Build the response that sends a blob, or the range of it that was asked for."""
    headers = {
        "Content-Type": "application/octet-stream",
        "Accept-Ranges": "bytes",
        "ETag": '"1"',  # Azure's client insists on one, and a blob never changes
        **download.headers,
    }
    status, start, end = HTTPStatus.OK, 0, download.size
    if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers["x-ms-range"] or request.headers["Range"] or ""):
        start = integer(wanted[1])
        if wanted[2]:
            end = min(integer(wanted[2]) + 1, end)
        if start >= end:
            raise HttpError(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, f"the blob has {download.size} bytes")
        status, headers["Content-Range"] = HTTPStatus.PARTIAL_CONTENT, f"bytes {start}-{end - 1}/{download.size}"
    return HttpResponse(status, headers, end - start, _read(download, start, end))


def _read(download: BlobDownload, start: int, end: int) -> Iterator[bytes]:
    with download.open() as content:
        content.seek(start)
        while start < end:
            if not (chunk := content.read(min(end - start, CHUNK_BYTES))):
                raise Corrupt("it is cut short")
            start += len(chunk)
            yield chunk
