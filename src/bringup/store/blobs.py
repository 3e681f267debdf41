"""Store files that never change, each named by one row of a table. No row ever names a file that is not whole.

In place of a blob that is in a bucket, the home has a stub that says where. The stub is made before the object and
removed after it, so the bucket is never listed, and nothing is deleted there that this home did not write.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, BinaryIO, Literal

from bringup.config.blobs import BucketConfig, read_bucket
from bringup.config.reader import load_settings
from bringup.errors import BringupError
from bringup.store.database import Database
from bringup.system.files import unlink_if_present
from bringup.system.locks import locked, try_lock
from bringup.tuples import NamedTuple

if TYPE_CHECKING:
    from bringup.store.bucket import StoredObject

_LOCK, _STUB = ".lock", ".s3"
_CHUNK_BYTES = 1 << 20


class AlreadyExists(BringupError):
    """The key or the name is in use."""


class Corrupt(BringupError):
    """What was stored cannot be read back as it was written."""


class AgentUpload(NamedTuple):
    """This identifies an upload from another machine. Saving the same one again gives the row that it has made."""

    id: str | None = None
    digest: str | None = None
    guard: Callable[[], AbstractContextManager[None]] = nullcontext  # held while the row is added, and may refuse


NO_UPLOAD = AgentUpload()


class Blobs:
    """This writes, opens and deletes the files of one table."""

    def __init__(self, database: Database, table: Literal["caches", "artifacts"]) -> None:
        self._database = database
        self._table = table

    @contextmanager
    def writing(self, chunks: Iterable[bytes]) -> Iterator[tuple[str, int]]:
        """Write a blob and give its name and size, for the block to add the row. If either fails, the blob goes."""
        blob = os.urandom(16).hex()
        path = self._path(blob)
        with locked(path + _LOCK):  # by which `sweep` tells a live save from a killed one
            try:
                yield blob, self._write(blob, chunks)
            except BaseException:
                self.discard(blob)
                raise
            finally:
                unlink_if_present(path + _LOCK)

    def open(self, row: int) -> BinaryIO:
        """Open the file of a row, or raise Corrupt."""
        for found in self._database.query(f"SELECT blob, size FROM {self._table} WHERE id = ?", row):
            return open_blob(self._path(found["blob"]), found["size"])
        raise Corrupt("its file is gone")

    def remove(self, rows: Iterable[int]) -> None:
        """Delete rows, and then their files: a kill between the two leaves only work for `sweep`."""
        with self._database.transaction() as connection:
            blobs = []
            for row in rows:
                blobs += connection.execute(f"SELECT blob FROM {self._table} WHERE id = ?", (row,)).fetchall()
                connection.execute(f"DELETE FROM {self._table} WHERE id = ?", (row,))
        self.discard(*(found["blob"] for found in blobs))

    def discard(self, *blobs: str) -> None:
        """Delete files whose rows are gone. What cannot be deleted now is left for `sweep`."""
        with suppress(BringupError):
            for blob in blobs:
                with suppress(OSError):
                    _delete(self._path(blob))

    def sweep(self, *, dry_run: bool) -> list[tuple[str, int]]:
        """Remove the files that no row names and nobody is writing. Returns what they were, and their sizes."""
        # NFS keeps a deleted file that is still open under a name that starts with a dot.
        names = {name.removesuffix(_STUB) for name in os.listdir(self._path("")) if not name.startswith(".")}
        names -= {row["blob"] for row in self._database.query(f"SELECT blob FROM {self._table}")}
        swept, failure = [], None
        for blob in sorted({name.removesuffix(_LOCK) for name in names}):
            path = self._path(blob)
            if (lock := try_lock(path + _LOCK)) is None:
                continue
            try:
                # Its writer may have finished since the rows were read.
                if not self._database.query(f"SELECT 1 FROM {self._table} WHERE blob = ?", blob):
                    if (size := _size(path, _object_at(path))) is not None:
                        swept.append((f"stray file {self._table}/{blob}", size))
                    if not dry_run:
                        _delete(path)
            except OSError as error:  # one file must not keep all that come after it
                failure = failure or error
            finally:
                unlink_if_present(path + _LOCK)
                lock.release()
        if failure:
            raise failure
        return swept

    def _write(self, blob: str, chunks: Iterable[bytes]) -> int:
        if not (bucket := read_bucket(load_settings(self._database.home))):
            with open(self._path(blob), "xb") as file:
                return sum(map(file.write, chunks))
        from bringup.store.bucket import StoredObject

        stored = StoredObject(place := bucket._replace(key=f"{bucket.key}{self._table}/{blob}"))
        with open(self._path(blob) + _STUB, "x") as stub:
            json.dump(place, stub)
            stub.flush()
            os.fsync(stub.fileno())
        return stored.write(chunks)

    def _path(self, name: str) -> str:
        return os.path.join(self._database.home.folder(self._table), name)


def open_blob(path: str, size: int) -> BinaryIO:
    """Open the blob that is at `path`, or has its stub there. An unreachable bucket does not make it Corrupt."""
    if (found := _size(path, stored := _object_at(path))) is not None:
        if found != size:
            raise Corrupt(f"its file has {found} bytes of {size}")
        with suppress(FileNotFoundError):
            return stored.open(size) if stored else open(path, "rb")
    raise Corrupt("its file is gone")


def digest_of(file: BinaryIO) -> str:
    """Return the SHA-256 of a whole file, and leave the file at its start."""
    from hashlib import sha256

    digest = sha256()
    file.seek(0)
    while chunk := file.read(_CHUNK_BYTES):
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()


def _object_at(path: str) -> StoredObject | None:
    try:
        with open(path + _STUB) as stub:
            place = BucketConfig(*json.load(stub))
    except (FileNotFoundError, ValueError):  # one that is cut short never led to an upload
        return None
    from bringup.store.bucket import StoredObject

    return StoredObject(place)


def _size(path: str, stored: StoredObject | None) -> int | None:
    with suppress(FileNotFoundError):
        return stored.size() if stored else os.stat(path).st_size
    return None


def _delete(path: str) -> None:
    if stored := _object_at(path):
        stored.delete()
    unlink_if_present(path + _STUB)
    unlink_if_present(path)
