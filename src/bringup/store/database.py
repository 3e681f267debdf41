"""Open and migrate the SQLite database, and give transactions that any thread may use."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from bringup.config.home import Home
from bringup.errors import MAKE_ROOM, BringupError, OutOfResources
from bringup.system.stop_token import POLL_SECONDS

_MIGRATIONS = os.path.join(os.path.dirname(__file__), "migrations")
_BUSY_SECONDS = 60
_SQLITE_BUSY_SECONDS = 0.005  # SQLite's own wait holds up every other thread, and no signal ends it
_DISK_ERRORS = sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM

_Result = TypeVar("_Result")
_callers_busy_seconds: ContextVar[float] = ContextVar("busy_seconds", default=_BUSY_SECONDS)


class DatabaseUnavailable(OutOfResources):
    """The database cannot be used for now, as when the disk is full."""


class DatabaseLocked(DatabaseUnavailable):
    """Another process holds the database's lock."""


class DatabaseDamaged(DatabaseUnavailable):
    """The database's file is not as SQLite wrote it. Running jobs go on, as through any time without a database."""

    def __init__(self, path: object, reason: object) -> None:
        remedy = "restore it from a backup, or move it away to start with no history"
        super().__init__(f"{path} is damaged: {reason}", remedy)


def migration_files() -> list[str]:
    """Return the names of the migrations in order. Their number is the version of a database that has had them all."""
    return sorted(name for name in os.listdir(_MIGRATIONS) if name.endswith(".sql"))


@contextmanager
def busy_timeout(seconds: float) -> Iterator[None]:
    """Have this thread or this request wait at most so long for another process's lock on the database."""
    token = _callers_busy_seconds.set(seconds)
    try:
        yield
    finally:
        _callers_busy_seconds.reset(token)


class Database:
    """This opens the database of a home, and creates or migrates it."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.path = os.path.join(home.folder(), "bringup.db")
        self.busy_seconds: float = _BUSY_SECONDS  # lowering it also shortens the waits that have begun
        self._lock = threading.RLock()
        self._depth = 0  # of the transactions of the thread that has the lock
        self._thread = 0  # the id of that thread
        self._is_commit_blocked = False  # by another process that reads
        self._aborted_by: BringupError | None = None  # the error for which SQLite rolled back the whole transaction
        self._after_commit: list[Callable[[], object]] = []
        self._after_rollback: list[Callable[[], object]] = []
        with self._explaining_failures():
            self._connection = sqlite3.connect(
                self.path, _SQLITE_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        self._connection.row_factory = sqlite3.Row
        self._connection.create_function("fold_case", 1, fold_case, deterministic=True)
        # WAL needs memory that all users share, which NFS clients lack; a rollback journal needs only file locks.
        for setting in "journal_mode = PERSIST", "synchronous = NORMAL", "foreign_keys = ON":
            self.query(f"PRAGMA {setting}")
        self._migrate()

    def close(self) -> None:
        """Close the connection."""
        self._connection.close()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        """Run one statement and return its rows, to be read by column name."""
        rows = self._acquire_and(lambda: self._execute(sql, *parameters))
        self._lock.release()
        return rows

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the write lock of the whole database, so that what is read inside is still true at the commit.

        An inner transaction is a savepoint: an error undoes its writes alone, and the outer one may go on.
        """
        self._acquire_and(lambda: self._execute("SAVEPOINT inner" if self._depth else "BEGIN IMMEDIATE"))
        self._thread = threading.get_ident()
        self._depth += 1
        earlier_commits, earlier_rollbacks = len(self._after_commit), len(self._after_rollback)
        try:
            with self._explaining_failures():
                yield self._connection
            self._commit()
        except BaseException:
            callbacks = self._after_rollback[earlier_rollbacks:]
            del self._after_commit[earlier_commits:], self._after_rollback[earlier_rollbacks:]
            self._roll_back()
            for callback in reversed(callbacks):
                callback()
            raise
        else:
            if self._depth == 1:
                callbacks, self._after_commit, self._after_rollback = self._after_commit, [], []
                for callback in callbacks:
                    callback()
        finally:
            self._depth -= 1
            self._lock.release()

    def after_commit(self, callback: Callable[[], object]) -> None:
        """Have a function called if this thread's outermost transaction commits, or now if it has none.

        It is for state in memory that must agree with the database. It runs under the lock, and must not query.
        """
        if self._is_in_transaction():
            self._after_commit.append(callback)
        else:
            callback()

    def after_rollback(self, callback: Callable[[], object]) -> None:
        """Have a function called in the same way if what this thread has written so far is rolled back."""
        if self._is_in_transaction():
            self._after_rollback.append(callback)

    def _is_in_transaction(self) -> bool:
        return self._depth > 0 and self._thread == threading.get_ident()

    def _execute(self, sql: str, *parameters: object) -> list[Any]:
        if self._aborted_by:
            raise self._aborted_by
        with self._explaining_failures():
            return self._connection.execute(sql, parameters).fetchall()

    def _acquire_and(self, work: Callable[[], _Result]) -> _Result:
        """Take the lock between threads and do work, which is repeated while another process locks the database.

        The caller releases the lock, unless this raises. Other threads can read between the tries.
        """
        started = time.monotonic()
        while True:
            if not self._lock.acquire(timeout=POLL_SECONDS):
                if self._is_commit_blocked:
                    self._pause(started)
                continue
            try:
                return work()
            except BaseException as error:
                is_repeatable = isinstance(error, DatabaseLocked) and not self._depth
                self._lock.release()
                if not is_repeatable:
                    raise
            self._pause(started)

    def _pause(self, started: float) -> None:
        """Sleep before the next try for another process's lock, or raise DatabaseLocked if the time is up."""
        waited = time.monotonic() - started
        if waited >= min(self.busy_seconds, _callers_busy_seconds.get()):
            raise self._locked()
        time.sleep(min(waited / 4, POLL_SECONDS))

    def _commit(self) -> None:
        started = time.monotonic()
        try:
            while True:
                try:
                    self._execute("RELEASE inner" if self._depth > 1 else "COMMIT")
                    return
                except DatabaseLocked:
                    self._is_commit_blocked = True
                self._pause(started)
        finally:
            self._is_commit_blocked = False

    def _roll_back(self) -> None:
        if self._depth == 1:
            self._aborted_by = None
            with self._explaining_failures():
                self._connection.rollback()
        elif not self._aborted_by:
            self._execute("ROLLBACK TO inner")
            self._execute("RELEASE inner")

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            explained = self._explained(error)
            if self._depth and not self._connection.in_transaction:
                # SQLite has rolled back all levels. What a caller writes after swallowing this must not commit alone.
                self._aborted_by = explained
                self._connection.execute("BEGIN")
            raise explained from error

    def _explained(self, error: sqlite3.DatabaseError) -> BringupError:
        cause, code = f"cannot use {self.path}: {error}", getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return self._locked()
        if code == sqlite3.SQLITE_FULL:
            return DatabaseUnavailable(cause, MAKE_ROOM, is_disk_full=True)
        if code == sqlite3.SQLITE_CANTOPEN:
            remedy = "check that you can write to its folder, that its disk has room, and the limit of open files"
            return DatabaseUnavailable(cause, remedy)
        if code in _DISK_ERRORS:
            remedy = "check that its disk has room and that you can write to it, or set BRINGUP_HOME"
            return DatabaseUnavailable(cause, remedy)
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return DatabaseDamaged(self.path, error)
        return BringupError(cause)

    def _locked(self) -> DatabaseLocked:
        return DatabaseLocked(f"cannot use {self.path}: database is locked", "end the program that holds its lock")

    def _migrate(self) -> None:
        scripts = migration_files()
        if self._version(newest=len(scripts)) == len(scripts):
            return
        with self.transaction() as connection:
            for name in scripts[self._version(newest=len(scripts)) :]:
                with open(os.path.join(_MIGRATIONS, name), encoding="utf-8") as script:
                    # executescript would commit, and let another process migrate at the same time.
                    for statement in script.read().split(";\n"):
                        connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(scripts)}")

    def _version(self, newest: int) -> int:
        version: int = self.query("PRAGMA user_version")[0]["user_version"]
        if version > newest:
            cause = f"{self.path} has format {version}, and this bringup reads up to {newest}"
            raise BringupError(cause, "upgrade bringup, or set BRINGUP_HOME to another folder")
        return version


def fold_case(text: str) -> str:
    """Return a text in lower case, in which a Greek word's last sigma is like any other."""
    return text.lower().replace("\N{GREEK SMALL LETTER FINAL SIGMA}", "\N{GREEK SMALL LETTER SIGMA}")


def contains(column: str, parameter: str) -> str:
    """Return SQL for whether a column has a parameter, in any case. SQLite's quicker `lower` knows only ASCII."""
    return (
        f"CASE WHEN {parameter} GLOB '*[^ -~]*' THEN instr(fold_case({column}), fold_case({parameter}))"
        f" ELSE instr(lower({column}), lower({parameter})) END"
    )
