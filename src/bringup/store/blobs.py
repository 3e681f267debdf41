"""Files that never change, each named by one row of a table. No row ever names a file that is not whole."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Literal

from bringup.errors import BringupError
from bringup.host.locks import locked, try_lock
from bringup.store.database import Database

_LOCK = ".lock"


class Taken(BringupError):
    """The key or the name is in use."""


class Damaged(BringupError):
    """What was stored cannot be read back as it was written."""


class Blobs:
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
                with open(path, "xb") as file:
                    size = sum(map(file.write, chunks))
                yield blob, size
            except BaseException:
                _unlink(path)
                raise
            finally:
                _unlink(path + _LOCK)

    def open(self, row: int) -> BinaryIO:
        for blob, size in self._database.query(f"SELECT blob, size FROM {self._table} WHERE id = ?", row):
            with suppress(FileNotFoundError):
                if (found := os.stat(self._path(blob)).st_size) != size:
                    raise Damaged(f"its file has {found} bytes of {size}")
                return open(self._path(blob), "rb")
        raise Damaged("its file is gone")

    def remove(self, rows: Iterable[int]) -> None:
        """Delete rows, and then their files: a kill between the two leaves only work for `sweep`."""
        with self._database.transaction() as connection:
            blobs = []
            for row in rows:
                blobs += connection.execute(f"SELECT blob FROM {self._table} WHERE id = ?", (row,)).fetchall()
                connection.execute(f"DELETE FROM {self._table} WHERE id = ?", (row,))
        for (blob,) in blobs:
            self.discard(blob)

    def discard(self, blob: str) -> None:
        """Delete a file whose row is gone."""
        _unlink(self._path(blob))

    def sweep(self, *, dry_run: bool) -> list[tuple[str, int]]:
        """Remove the files that no row names and nobody is writing. Returns what they were, and their sizes."""
        names = set(os.listdir(self._path("")))
        names -= {blob for (blob,) in self._database.query(f"SELECT blob FROM {self._table}")}
        swept = []
        # NFS keeps a deleted file that is still open under a name that starts with a dot.
        for blob in sorted({name.removesuffix(_LOCK) for name in names if not name.startswith(".")}):
            path = self._path(blob)
            if (lock := try_lock(path + _LOCK)) is None:
                continue
            try:
                # Its writer may have finished since the rows were read.
                if not self._database.query(f"SELECT 1 FROM {self._table} WHERE blob = ?", blob):
                    with suppress(FileNotFoundError):
                        swept.append((f"stray file {self._table}/{blob}", os.stat(path).st_size))
                        if not dry_run:
                            os.unlink(path)
            finally:
                _unlink(path + _LOCK)
                lock.release()
        return swept

    def _path(self, name: str) -> str:
        return os.path.join(self._database.home.folder(self._table), name)


def _unlink(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
