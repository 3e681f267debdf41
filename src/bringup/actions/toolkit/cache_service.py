"""Serve the cache.

@actions/cache 4 and later use Twirp. Older versions use REST, as all do with other servers than GitHub.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Sequence
from http import HTTPStatus
from typing import BinaryIO

from bringup.actions.services import Cache
from bringup.actions.toolkit.blob_service import BlobDownload, BlobService
from bringup.actions.toolkit.messages import (
    CHUNK_BYTES,
    HttpError,
    HttpRequest,
    HttpResponse,
    Routes,
    json_response,
    timestamp,
)
from bringup.actions.toolkit.uploads import PendingUpload, PendingUploads
from bringup.errors import BringupError
from bringup.store.blobs import AlreadyExists, Corrupt
from bringup.store.cache import CacheEntry, check_can_save, check_keys

_TWIRP = "/twirp/github.actions.results.api.v1.CacheService"
_REST = "/_apis/artifactcache"
_CHECKSUM_BYTES = 4  # stored after the client's archive, so that tar never meets a corrupt one


class CacheService:
    """This serves the Twirp and REST routes for the cache."""

    def __init__(self, cache: Cache, blobs: BlobService, uploads: PendingUploads) -> None:
        self._cache = cache
        self._blobs = blobs
        self._uploads = uploads
        self._verified: set[int] = set()
        self.routes: Routes = {
            f"POST {_TWIRP}/GetCacheEntryDownloadURL": self._twirp_find,
            f"POST {_TWIRP}/CreateCacheEntry": self._twirp_begin,
            f"POST {_TWIRP}/FinalizeCacheEntryUpload": self._twirp_finish,
            f"GET {_REST}/cache": self._rest_find,
            f"POST {_REST}/caches": self._rest_begin,
            f"PATCH {_REST}/caches/*": self._rest_put,
            f"POST {_REST}/caches/*": self._rest_finish,
        }

    def _twirp_find(self, request: HttpRequest) -> HttpResponse:
        fields = request.fields()
        keys = [fields.get("key", ""), *map(str, fields.get("restore_keys", list[object]()))]
        if not (entry := self._find(keys, fields.get("version", ""))):
            return json_response({"ok": False})
        return json_response({"ok": True, "matched_key": entry.key, "signed_download_url": self._download_url(entry)})

    def _twirp_begin(self, request: HttpRequest) -> HttpResponse:
        try:
            check_can_save(self._cache.mode)
        except BringupError as error:  # as GitHub answers; the client then warns, and does not try again
            return json_response({"ok": False, "message": str(error)})
        return json_response({"ok": True, "signed_upload_url": self._blobs.upload_url(self._begin(request))})

    def _twirp_finish(self, request: HttpRequest) -> HttpResponse:
        fields = request.fields()
        key, version = fields.get("key", ""), fields.get("version", "")
        with self._uploads.finishing(("cache", key, version)) as upload:
            entry = self._save(key, version, upload, fields.get("size_bytes", 0))
        return json_response({"ok": True, "entry_id": str(entry.id)})

    def _rest_find(self, request: HttpRequest) -> HttpResponse:
        if not (entry := self._find(request.query.get("keys", "").split(","), request.query.get("version", ""))):
            return HttpResponse(HTTPStatus.NO_CONTENT)
        found = {"cacheKey": entry.key, "scope": entry.scope, "creationTime": timestamp(entry.created)}
        return json_response({**found, "archiveLocation": self._download_url(entry)})

    def _rest_begin(self, request: HttpRequest) -> HttpResponse:
        try:
            check_can_save(self._cache.mode)
        except BringupError as error:
            raise HttpError(HTTPStatus.FORBIDDEN, str(error)) from None
        return json_response({"cacheId": self._begin(request).number}, HTTPStatus.CREATED)

    def _rest_put(self, request: HttpRequest) -> HttpResponse:
        _, upload = self._uploads.numbered(request.path, "cache")
        upload.put(request.first_byte(), request.body())
        return HttpResponse(HTTPStatus.NO_CONTENT)

    def _rest_finish(self, request: HttpRequest) -> HttpResponse:
        (kind, key, version), _ = self._uploads.numbered(request.path, "cache")
        with self._uploads.finishing((kind, key, version)) as upload:
            offsets = sorted(label for label in upload.labels if isinstance(label, int))
            upload.check_no_gaps(zip(offsets, offsets, strict=True))
            upload.order = offsets
            self._save(key, version, upload, request.fields().get("size", 0))
        return HttpResponse(HTTPStatus.NO_CONTENT)

    def _find(self, keys: Sequence[str], version: str) -> CacheEntry | None:
        check_keys(keys := [key for key in keys if key])
        return self._cache.find(keys, _stored_version(version))

    def _begin(self, request: HttpRequest) -> PendingUpload:
        fields = request.fields()
        key, version = fields.get("key", ""), fields.get("version", "")
        check_keys([key])
        if self._cache.is_taken(key, _stored_version(version)):
            raise AlreadyExists(f"the cache already has an entry with the key {key}")
        return self._uploads.begin(("cache", key, version))

    def _save(self, key: str, version: str, upload: PendingUpload, size: int) -> CacheEntry:
        upload.check_size(size)
        return self._cache.save(key, _stored_version(version), _with_checksum(upload.read(upload.order)))

    def _download_url(self, entry: CacheEntry) -> str:
        download = BlobDownload(entry.size - _CHECKSUM_BYTES, lambda: self._open(entry))
        return self._blobs.download_url(f"cache-{entry.id}", download)

    def _open(self, entry: CacheEntry) -> BinaryIO:
        try:
            if entry.id not in self._verified:
                with self._cache.open(entry) as content:
                    _verify(content, entry.size - _CHECKSUM_BYTES)
                self._verified.add(entry.id)
            return self._cache.open(entry)
        except Corrupt:
            self._cache.drop(entry)
            raise


def _stored_version(version: str) -> str:
    """Keep the clients' archives apart from those of the built-ins, which have another format."""
    if not 0 < len(version) <= 128:
        raise BringupError("the version must have 1 to 128 characters")
    return f"toolkit-{version}"


def _with_checksum(chunks: Iterable[bytes]) -> Iterator[bytes]:
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
        yield chunk
    yield checksum.to_bytes(_CHECKSUM_BYTES)


def _verify(content: BinaryIO, size: int) -> None:
    checksum = 0
    for offset in range(0, size, CHUNK_BYTES):
        checksum = zlib.crc32(content.read(min(CHUNK_BYTES, size - offset)), checksum)
    if content.read() != checksum.to_bytes(_CHECKSUM_BYTES):
        raise Corrupt("its checksum is wrong")
