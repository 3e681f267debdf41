"""Store the borrowings: who has asked for a device, and for how long."""

from __future__ import annotations

from bringup.store.database import Database
from bringup.store.records import JobRecord
from bringup.tuples import NamedTuple

_SELECT = (
    "SELECT run, actor AS owner, repo, token, seconds, extension, terminal"
    " FROM borrowings CROSS JOIN served_runs USING (run)"
)


class BorrowingRecord(NamedTuple):
    """This is what is stored of a borrowing beside its run."""

    run: int
    owner: str
    repo: int  # 0 if it has no checkout
    token: int
    seconds: float  # for which it was asked
    extension: float  # the seconds that were added later
    terminal: bool | None  # whether its shell has one; None until its owner has attached

    @property
    def total_seconds(self) -> float:
        """Return for how long it lasts, with its extensions."""
        return self.seconds + self.extension

    def until(self, job: JobRecord | None) -> float | None:
        """Return when its time is up, or None if that has not begun in its job."""
        step = job.borrow_step if job else None
        return step.started + self.total_seconds if step else None


class BorrowingStore:
    """This class reads and writes the table `borrowings`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, run: int, token: int, seconds: float) -> None:
        """Store a new borrowing."""
        sql = "INSERT INTO borrowings (run, token, seconds, extension) VALUES (?, ?, ?, 0)"
        self._database.query(sql, run, token, seconds)

    def find(self, run: int) -> BorrowingRecord | None:
        """Return the borrowing of a run, if it is one."""
        rows = self._database.query(f"{_SELECT} WHERE run = ?", run)
        return BorrowingRecord(**rows[0]) if rows else None

    def unfinished(self) -> list[BorrowingRecord]:
        """Return the borrowings whose runs have no result yet, the oldest first."""
        sql = f"{_SELECT} WHERE run IN (SELECT run FROM attempts WHERE result IS NULL) ORDER BY run"
        return [BorrowingRecord(**row) for row in self._database.query(sql)]

    def set_extension(self, run: int, seconds: float) -> None:
        """Store by how much a borrowing has been extended in all."""
        self._database.query("UPDATE borrowings SET extension = ? WHERE run = ?", seconds, run)

    def set_attached(self, run: int, *, terminal: bool) -> None:
        """Store that the owner has attached. Only the first time decides whether the shell has a terminal."""
        self._database.query("UPDATE borrowings SET terminal = coalesce(terminal, ?) WHERE run = ?", terminal, run)
