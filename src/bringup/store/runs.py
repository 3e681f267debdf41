"""Write and read the records of runs."""

import json
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, get_args

from bringup.errors import BringupError
from bringup.store.database import Database
from bringup.store.events import JobFinished, Recorded
from bringup.store.owners import Owner, is_alive
from bringup.store.records import Heading, RunRecord

ABANDONED = "bringup ended before the run did"

_KINDS = {kind.__name__: kind for kind in get_args(Recorded)}


class Entry(NamedTuple):
    run: int
    sequence: int
    job: str
    time: float
    event: Recorded


class RunStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, heading: Heading, owner: Owner, name: Callable[[RunRecord], str]) -> RunRecord:
        """`name` gives the run's name, which may depend on its id and number."""
        with self._database.transaction() as connection:
            workflow = heading.repository, heading.workflow
            connection.execute(
                "INSERT INTO run_numbers VALUES (?, ?, 1)"
                " ON CONFLICT (repository, workflow) DO UPDATE SET latest = latest + 1",
                workflow,
            )
            (number,) = connection.execute(
                "SELECT latest FROM run_numbers WHERE repository = ? AND workflow = ?", workflow
            ).fetchone()
            created = time.time()
            inserted = connection.execute(
                "INSERT INTO runs (repository, workflow, name, event, ref, sha, number, owner, created)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*map(_storable, heading), number, owner.name, created),
            )
            run = RunRecord(inserted.lastrowid or 0, number, heading, created)
            run.heading = heading._replace(name=name(run))
            connection.execute("UPDATE runs SET name = ? WHERE id = ?", (_storable(run.heading.name), run.id))
        return run

    def save(self, entries: Sequence[Entry], concluded: Sequence[RunRecord]) -> None:
        """All in one commit, since a commit waits for the disk."""
        with self._database.transaction() as connection:
            connection.executemany(
                "INSERT INTO events VALUES (?, 1, ?, ?, ?, ?, ?)",
                [(*entry[:-1], type(entry.event).__name__, json.dumps(entry.event._asdict())) for entry in entries],
            )
            connection.executemany(
                "UPDATE runs SET result = ?, reason = ?, finished = ? WHERE id = ?",
                [(run.result, run.reason and _storable(run.reason), run.finished, run.id) for run in concluded],
            )

    def latest(self, limit: int, repository: str | None = None) -> list[RunRecord]:
        """Without their jobs, the newest first."""
        self.close_abandoned()
        sql = "SELECT * FROM runs WHERE repository = coalesce(?, repository) ORDER BY id DESC LIMIT ?"
        return [_record(row) for row in self._database.query(sql, repository, limit)]

    def load(self, run_id: int) -> RunRecord:
        self.close_abandoned()
        rows = self._database.query("SELECT * FROM runs WHERE id = ?", run_id)
        if not rows:
            raise BringupError(f"there is no run {run_id}", "'bringup runs' lists them")
        run = _record(rows[0])
        for row in self._database.query("SELECT * FROM events WHERE run = ? ORDER BY attempt, sequence", run_id):
            run.apply(row["job"], _KINDS[row["kind"]](**json.loads(row["data"])), row["time"])
        for job in run.jobs.values():
            if run.finished and not job.end:
                job.apply(JobFinished("cancelled", {}, run.reason), run.finished)
        return run

    def finished_before(self, moment: float) -> list[int]:
        self.close_abandoned()
        return [run for (run,) in self._database.query("SELECT id FROM runs WHERE finished < ? ORDER BY id", moment)]

    def delete(self, run_id: int) -> None:
        self._database.query("DELETE FROM runs WHERE id = ?", run_id)

    def close_abandoned(self) -> None:
        """Conclude the runs of processes that were killed."""
        for (owner,) in self._database.query("SELECT DISTINCT owner FROM runs WHERE result IS NULL"):
            if not is_alive(self._database.home, owner):
                self._database.query(
                    "UPDATE runs SET result = 'cancelled', reason = ?,"
                    " finished = coalesce((SELECT max(time) FROM events WHERE run = runs.id), created)"
                    " WHERE owner = ? AND result IS NULL",
                    ABANDONED,
                    owner,
                )


def _record(row: Any) -> RunRecord:
    run = RunRecord(row["id"], row["number"], Heading(*(row[field] for field in Heading._fields)), row["created"])
    run.result, run.reason, run.finished = row["result"], row["reason"], row["finished"]
    return run


def _storable(text: str) -> str:
    """A file name or an argument can hold bytes that are not UTF-8, which SQLite's driver refuses."""
    return text.encode(errors="replace").decode()
