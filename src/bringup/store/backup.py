"""Copy the database for a backup, and check a database for damage."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bringup.errors import BringupError, quoted
from bringup.store.database import Database, DatabaseDamaged, migration_files

_BUSY_SECONDS = 60
_INTEGRITY_CHECK = "PRAGMA integrity_check(1)"


class DatabaseCopy:
    """This copies and checks a database that may be in use, without its cache entries. The copy is not migrated."""

    def __init__(self, source: Path, target: Path) -> None:
        self._source = source
        self._target = target
        with self._explaining_failures():
            self._connection = sqlite3.connect(target, isolation_level=None)
        self._connection.row_factory = sqlite3.Row
        try:
            self._copy()
        except BringupError:
            self.close()
            raise

    def close(self) -> None:
        """Close the copy."""
        self._connection.close()

    def artifacts(self) -> list[tuple[str, int]]:
        """Return the blob and the size of each artifact."""
        return [(row["blob"], row["size"]) for row in self._connection.execute("SELECT blob, size FROM artifacts")]

    def remove_artifact(self, blob: str) -> str | None:
        """Delete an artifact from the copy. Returns what it is called, unless it is gone from the original too."""
        with self._explaining_failures():
            self._connection.execute("DELETE FROM artifacts WHERE blob = ?", (blob,))
            with closing(sqlite3.connect(self._source, _BUSY_SECONDS)) as original:
                row = original.execute("SELECT name, run FROM artifacts WHERE blob = ?", (blob,)).fetchone()
        return f"the artifact {quoted(row[0])} of run {row[1]}" if row else None

    def has_secrets(self) -> bool:
        """Tell whether it holds anything that is encrypted under the vault's key."""
        has_vault = self._connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'vault'").fetchone()
        return bool(has_vault and self._connection.execute("SELECT 1 FROM vault").fetchone())

    def runs(self) -> list[tuple[int, bool]]:
        """Return the id of each run, and whether it is in progress."""
        rows = self._connection.execute("SELECT run, max(result IS NULL) AS unfinished FROM attempts GROUP BY run")
        return [(row["run"], bool(row["unfinished"])) for row in rows]

    def _copy(self) -> None:
        with self._explaining_failures():
            # The server cannot commit meanwhile, so the copy does not wait for the disk.
            self._connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")
            with closing(sqlite3.connect(self._source, _BUSY_SECONDS)) as original:
                original.backup(self._connection, progress=_give_up_if_locked)
            if self._connection.execute("PRAGMA user_version").fetchone()[0] > len(migration_files()):
                raise BringupError(f"{self._source} is from a newer bringup", "make the backup with that one")
            _check_verdict(self._source, self._connection.execute(_INTEGRITY_CHECK).fetchone()[0])
            self._connection.execute("DELETE FROM caches")

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            remedy = f"check that the disk of {self._target.parent.parent} has room" if "disk" in str(error) else ""
            raise BringupError(f"cannot copy {self._source}: {error}", remedy) from None
        except sqlite3.DatabaseError as error:
            raise DatabaseDamaged(self._source, error) from None


def check_database(database: Database) -> None:
    """Read all of a database, and raise DatabaseDamaged if any table or index is damaged. Writers wait meanwhile."""
    _check_verdict(database.path, database.query(_INTEGRITY_CHECK)[0][0])


def _check_verdict(path: object, verdict: str) -> None:
    if verdict != "ok":
        raise DatabaseDamaged(path, verdict.splitlines()[-1])


def _give_up_if_locked(status: int, *_: int) -> None:
    """End a copy that has waited its time for a lock. Python would try again for ever."""
    if status == sqlite3.SQLITE_BUSY:
        raise sqlite3.OperationalError("database is locked")
