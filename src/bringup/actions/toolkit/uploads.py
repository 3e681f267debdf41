"""Hold unfinished uploads.

Their parts arrive in any order, and reach a store only when the client says that all are in.
"""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from http import HTTPStatus
from itertools import count
from typing import Any

from bringup.actions.toolkit.messages import HttpError
from bringup.errors import BringupError

_MAX_OPEN_UPLOADS = 200


class PendingUpload:
    """This keeps the labelled parts of an unfinished upload in a temporary file."""

    def __init__(self, number: int, spool: str | None, retention_days: int, zipped: bool) -> None:
        self.number = number
        self.retention_days = retention_days
        self.zipped = zipped
        self.order: Sequence[Hashable] = ()  # the labels of the parts that make up the whole
        self._parts: dict[Any, list[tuple[int, int]]] = {}  # the offsets and lengths in the file, by label
        self._file = tempfile.TemporaryFile(dir=spool)  # noqa: SIM115
        self._lock = threading.Lock()

    @property
    def labels(self) -> list[Any]:
        """Return the labels of the parts that have arrived."""
        return list(self._parts)

    def put(self, label: Hashable, chunks: Iterable[bytes]) -> None:
        """Store a part, in place of an earlier one with that label."""
        extents = []
        for chunk in chunks:
            with self._lock:
                if self._file.closed:
                    raise BringupError("the upload has ended")
                extents.append((self._file.seek(0, os.SEEK_END), self._file.write(chunk)))
        self._parts[label] = extents

    def size(self, labels: Iterable[Hashable]) -> int:
        """Return the total size of these parts."""
        try:
            return sum(length for label in labels for _, length in self._parts[label])
        except KeyError as error:
            raise BringupError(f"the part {error} was not uploaded") from None

    def read(self, labels: Iterable[Hashable]) -> Iterator[bytes]:
        """Yield the bytes of these parts, in order."""
        for label in labels:
            for offset, length in self._parts[label]:
                with self._lock:
                    self._file.seek(offset)
                    chunk = self._file.read(length)
                yield chunk

    def check_size(self, stated: int) -> None:
        """Raise BringupError unless the whole has the size that the client stated."""
        if (size := self.size(self.order)) != stated:
            raise BringupError(f"{size} bytes were uploaded, not {stated}")

    def check_no_gaps(self, parts: Iterable[tuple[int, Hashable]]) -> None:
        """Raise BringupError if the parts leave a gap or overlap.

        `parts` are labels in order, each after the offset at which the client said that it belongs.
        """
        expected = 0
        for offset, label in parts:
            if offset != expected:
                raise BringupError(f"the upload has a gap or an overlap at byte {expected}")
            expected += self.size([label])

    def close(self) -> None:
        """Discard the upload."""
        with self._lock:
            self._file.close()


class PendingUploads:
    """This finds a job's unfinished uploads by number, or by a name that starts with their kind."""

    def __init__(self, spool: str | None) -> None:
        self.spool = spool
        self._open: dict[tuple[str, ...], PendingUpload] = {}
        self._numbers = count(1)
        self._lock = threading.Lock()

    def begin(self, name: tuple[str, ...], *, retention_days: int = 0, zipped: bool = True) -> PendingUpload:
        """Start an upload, in place of one of that name that was given up."""
        with self._lock:
            if older := self._open.pop(name, None):
                older.close()
            if len(self._open) >= _MAX_OPEN_UPLOADS:
                raise BringupError(f"{_MAX_OPEN_UPLOADS} uploads are unfinished", "finish some first")
            upload = self._open[name] = PendingUpload(next(self._numbers), self.spool, retention_days, zipped)
        return upload

    def numbered(self, path: str, kind: str | None = None) -> tuple[tuple[str, ...], PendingUpload]:
        """Return the upload whose number ends `path`, with its name."""
        for name, upload in self._open.copy().items():
            if path.endswith(f"/{upload.number}") and kind in (None, name[0]):
                return name, upload
        raise HttpError(HTTPStatus.NOT_FOUND, "there is no such upload")

    @contextmanager
    def finishing(self, name: tuple[str, ...]) -> Iterator[PendingUpload]:
        """Yield an upload for the last time, and then discard it."""
        with self._lock:
            upload = self._open.pop(name, None)
        if upload is None:
            raise HttpError(HTTPStatus.NOT_FOUND, "there is no such upload")
        with closing(upload):
            yield upload

    def close(self) -> None:
        """Discard all uploads."""
        with self._lock:
            while self._open:
                self._open.popitem()[1].close()
