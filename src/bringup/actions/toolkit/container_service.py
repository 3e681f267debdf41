"""Serve artifacts by REST, for @actions/artifact 1, which sends and fetches them file by file, in "containers"."""

from __future__ import annotations

import threading
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from http import HTTPStatus
from itertools import groupby
from typing import IO
from urllib.parse import urlencode

from bringup.actions.archive.staging import check_member
from bringup.actions.archive.zips import ZipOptions, ZipSource, add_to_zip, files_in, reading_zip
from bringup.actions.services import Artifacts
from bringup.actions.toolkit.artifact_service import existing
from bringup.actions.toolkit.blob_service import BlobDownload, download_response
from bringup.actions.toolkit.messages import (
    CHUNK_BYTES,
    HttpError,
    HttpRequest,
    HttpResponse,
    Routes,
    integer,
    json_response,
)
from bringup.actions.toolkit.uploads import PendingUpload, PendingUploads
from bringup.errors import BringupError
from bringup.store.artifacts import Artifact, check_name, check_path
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple

_CONTAINERS = "/_apis/resources/Containers"


class _Part(NamedTuple):
    path: str
    offset: int
    gzipped: bool  # the file was compressed whole, and then cut into parts
    file_size: int


class ContainerService:
    """This serves the REST routes for artifacts."""

    def __init__(self, artifacts: Artifacts, uploads: PendingUploads, url: str, run_id: str, stop: StopToken) -> None:
        self._artifacts = artifacts
        self._uploads = uploads
        self._url = url + _CONTAINERS
        self._stop = stop
        self._files: dict[int, dict[str, BlobDownload]] = {}  # by artifact, so that each zip's directory is read once
        self._open_zips = ExitStack()
        self._lock = threading.Lock()
        of_run = f"/_apis/pipelines/workflows/{run_id}/artifacts"
        self.routes: Routes = {
            f"POST {of_run}": self._begin,
            f"PUT {_CONTAINERS}/*": self._put,
            f"PATCH {of_run}": self._finish,
            f"GET {of_run}": self._list,
            f"GET {_CONTAINERS}/items": self._list_files,
            f"GET {_CONTAINERS}/content": self._get,
        }

    def close(self) -> None:
        """Close the zips that were opened for downloads."""
        self._open_zips.close()

    def _begin(self, request: HttpRequest) -> HttpResponse:
        fields = request.fields()
        check_name(name := fields.get("name", ""))
        upload = self._uploads.begin(("container", name), retention_days=max(0, fields.get("retention_days", 0)))
        container = {"name": name, "fileContainerResourceUrl": f"{self._url}/{upload.number}"}
        return json_response(container, HTTPStatus.CREATED)

    def _put(self, request: HttpRequest) -> HttpResponse:
        _, upload = self._uploads.numbered(request.path, "container")
        _, _, path = request.query.get("itemPath", "").partition("/")
        check_path(path)
        check_member(path)
        gzipped = request.headers["Content-Encoding"] == "gzip"
        size = request.headers["x-tfs-filelength"] if gzipped else "0"
        upload.put(_Part(path, request.first_byte(), gzipped, integer(size or "")), request.body())
        return json_response({}, HTTPStatus.CREATED)

    def _finish(self, request: HttpRequest) -> HttpResponse:
        request.fields()
        name = request.query.get("artifactName", "")
        with self._uploads.finishing(("container", name)) as upload:
            sources = [_source(upload, list(parts)) for _, parts in groupby(sorted(upload.labels), lambda p: p.path)]
            options = ZipOptions(self._uploads.spool, self._stop, upload.retention_days)
            add_to_zip(self._artifacts, name, sources, options)
        return json_response({"name": name})

    def _list(self, request: HttpRequest) -> HttpResponse:
        artifacts = [
            {"name": artifact.name, "size": artifact.size, "fileContainerResourceUrl": f"{self._url}/items"}
            for artifact in self._artifacts.of_this_run()
        ]
        return json_response({"count": len(artifacts), "value": artifacts})

    def _list_files(self, request: HttpRequest) -> HttpResponse:
        artifact = existing(self._artifacts, request.query.get("itemPath", ""))
        files = [
            {
                "path": f"{artifact.name}/{path}",
                "itemType": "file",
                "fileLength": file.size,
                "contentLocation": f"{self._url}/content?{urlencode({'itemPath': f'{artifact.name}/{path}'})}",
            }
            for path, file in self._files_of(artifact).items()
        ]
        return json_response({"count": len(files), "value": files})

    def _get(self, request: HttpRequest) -> HttpResponse:
        name, _, path = request.query.get("itemPath", "").partition("/")
        if not (file := self._files_of(existing(self._artifacts, name)).get(path)):
            raise HttpError(HTTPStatus.NOT_FOUND, f"the artifact {name} has no file {path}")
        return download_response(request, file)

    def _files_of(self, artifact: Artifact) -> dict[str, BlobDownload]:
        if not artifact.zipped:
            return {artifact.name: BlobDownload(artifact.size, partial(self._artifacts.open, artifact))}
        with self._lock, reading_zip():
            if artifact.id not in self._files:
                archive = zipfile.ZipFile(self._open_zips.enter_context(self._artifacts.open(artifact)))
                self._files[artifact.id] = {
                    path: BlobDownload(member.file_size, partial(_open_member, archive, member))
                    for path, member in files_in(archive).items()
                    if not member.is_dir()
                }
            return self._files[artifact.id]


@contextmanager
def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with reading_zip(), archive.open(member) as content:
        yield content


def _source(upload: PendingUpload, parts: Sequence[_Part]) -> ZipSource:
    upload.check_no_gaps((part.offset, part) for part in parts)
    first = parts[0]
    if first.gzipped:
        return ZipSource(first.path, first.file_size, lambda: _gunzip(upload.read(parts), first.file_size))
    return ZipSource(first.path, upload.size(parts), lambda: upload.read(parts))


def _gunzip(chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    decoder = zlib.decompressobj(wbits=31)
    for chunk in chunks:
        try:
            while size >= 0 and (plain := decoder.decompress(chunk, CHUNK_BYTES)):
                size -= len(plain)
                chunk = decoder.unconsumed_tail
                yield plain
        except zlib.error:
            break
    if size or not decoder.eof:
        raise BringupError("a file's gzip is corrupt, or not of the size that was stated")
