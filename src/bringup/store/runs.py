"""Write and read the records of runs."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from sqlite3 import Connection
from typing import Any, get_args

from bringup.errors import BringupError, NotFound, well_formed
from bringup.schedule.messages import Fact
from bringup.store.database import Database, DatabaseUnavailable
from bringup.store.events import RECORDED_KINDS, JobFinished, Recorded
from bringup.store.owners import Owner, is_alive
from bringup.store.records import RunInfo, RunRecord
from bringup.tuples import NamedTuple

ABANDONED = "bringup ended before the run did"
BISECT_REFS = "refs/bisect/"  # the runs of a bisection are stored under this prefix

_FACTS = {kind.__name__: kind for kind in get_args(Fact)}
_ATTEMPTS = "SELECT id, repository, workflow, number, event, ref, attempts.* FROM runs JOIN attempts ON run = id"
_IS_LATEST = "attempt = (SELECT max(attempt) FROM attempts WHERE run = id)"
# A run has a reason if it was cancelled or abandoned.
_ENDED = "SELECT id, sha FROM runs JOIN attempts ON run = id AND attempt = 1 WHERE finished AND reason IS NULL"

NameFunction = Callable[[RunRecord], str]  # a run's name may depend on its id, number and attempt


class EventRow(NamedTuple):
    """An event of a job, with the columns that it is stored under."""

    run: int
    attempt: int
    sequence: int
    job: str
    time: float
    event: Recorded


class RunStore:
    """This stores runs, their attempts, and the events and scheduler facts of each attempt."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, info: RunInfo, invocation: Mapping[str, Any], owner: Owner, name: NameFunction) -> RunRecord:
        """Add a run with the next number of its workflow, and return its first attempt."""
        repository, workflow, _, event, ref, _ = map(well_formed, info)
        with self._database.transaction() as connection:
            connection.execute(
                "INSERT INTO run_numbers VALUES (?, ?, 1)"
                " ON CONFLICT (repository, workflow) DO UPDATE SET latest = latest + 1",
                (repository, workflow),
            )
            sql = "SELECT latest FROM run_numbers WHERE repository = ? AND workflow = ?"
            number = connection.execute(sql, (repository, workflow)).fetchone()["latest"]
            values = repository, workflow, number, event, ref, json.dumps(invocation)
            run_id = connection.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?)", values).lastrowid or 0
            return _insert_attempt(connection, RunRecord(run_id, number, 1, info, time.time()), owner, name)

    def add_attempt(
        self,
        previous: RunRecord,
        sha: str,
        owner: Owner,
        name: NameFunction,
        *,
        resumed: bool,
        reruns_all: bool = False,
    ) -> RunRecord:
        """Add the next attempt of a run, or fail if another process has just done so."""
        info = previous.info._replace(sha=sha)
        run = RunRecord(previous.id, previous.number, previous.attempt + 1, info, time.time(), resumed)
        with self._database.transaction() as connection:
            if self._database.query("SELECT 1 FROM attempts WHERE run = ? AND attempt = ?", run.id, run.attempt):
                raise BringupError(f"run {run.id} has just been started again elsewhere")
            if reruns_all:  # as on GitHub, its jobs then see no earlier artifact
                sql = "UPDATE artifacts SET superseded_in = ? WHERE run = ? AND superseded_in IS NULL"
                connection.execute(sql, (run.attempt, run.id))
            return _insert_attempt(connection, run, owner, name)

    def save(
        self, events: Sequence[EventRow], concluded: Sequence[RunRecord], facts: Sequence[tuple[RunRecord, Fact]] = ()
    ) -> None:
        """Store events, conclusions and scheduler facts in one commit, since a commit waits for the disk."""
        with self._database.transaction() as connection:
            connection.executemany(
                "INSERT INTO facts (run, attempt, kind, data) VALUES (?, ?, ?, ?)",
                [(run.id, run.attempt, type(fact).__name__, json.dumps(fact._asdict())) for run, fact in facts],
            )
            connection.executemany(
                "INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?, ?)",  # a commit can fail after it took effect
                [(*row[:-1], type(row.event).__name__, json.dumps(row.event._asdict())) for row in events],
            )
            connection.executemany(
                "UPDATE attempts SET result = ?, reason = ?, finished = ? WHERE run = ? AND attempt = ?",
                [
                    (run.result, run.reason and well_formed(run.reason), run.finished, run.id, run.attempt)
                    for run in concluded
                ],
            )
            connection.executemany("DELETE FROM facts WHERE run = ?", [(run.id,) for run in concluded])

    def facts(self, run: RunRecord) -> list[Fact]:
        """Return what the scheduler has been told of an unfinished attempt, in order."""
        sql = "SELECT kind, data FROM facts WHERE run = ? AND attempt = ? ORDER BY sequence"
        rows = self._database.query(sql, run.id, run.attempt)
        return [_FACTS[row["kind"]](**json.loads(row["data"])) for row in rows]

    def latest(self, limit: int, repository: str | None = None) -> list[RunRecord]:
        """Return the latest runs without their jobs, the newest first."""
        self.close_abandoned()
        sql = f"{_ATTEMPTS} WHERE {_IS_LATEST} AND repository = coalesce(?, repository) ORDER BY id DESC LIMIT ?"
        return list(map(record_of, self._database.query(sql, repository and well_formed(repository), limit)))

    def load(self, run_id: int, attempt: int | None = None) -> RunRecord:
        """Return a run with its jobs, at its latest attempt unless one is named."""
        self.close_abandoned()
        rows = self._database.query(f"{_ATTEMPTS} WHERE id = ? ORDER BY attempt", run_id)
        if not rows:
            raise NotFound(f"there is no run {run_id}", "'bringup runs' lists them")
        if attempt is not None and not 1 <= attempt <= len(rows):
            raise NotFound(f"run {run_id} has no attempt {attempt}", f"its latest is {len(rows)}")
        run = record_of(rows[(attempt or 0) - 1])
        sql = "SELECT * FROM events WHERE run = ? AND attempt = ? ORDER BY sequence"
        for row in self._database.query(sql, run_id, run.attempt):
            run.apply(row["job"], RECORDED_KINDS[row["kind"]](**json.loads(row["data"])), row["time"])
        for job in run.jobs.values():
            if run.finished and not job.end:
                job.apply(JobFinished("cancelled", {}, run.reason), run.finished)
        return run

    def invocation(self, run_id: int) -> dict[str, Any]:
        """Return the stored JSON that says how a run was started."""
        return dict(json.loads(self._database.query("SELECT recipe FROM runs WHERE id = ?", run_id)[0]["recipe"]))

    def has_findings(self, run_id: int) -> bool:
        """Tell whether any job of a run has stored tests, coverage or metrics."""
        return bool(self._database.query("SELECT 1 FROM trials WHERE run = ? LIMIT 1", run_id))

    def has_started(self, run_id: int, attempt: int, job: str) -> bool:
        """Tell whether the start of a job has been stored."""
        sql = "SELECT 1 FROM events WHERE run = ? AND attempt = ? AND job = ? AND kind = 'JobStarted'"
        return bool(self._database.query(sql, run_id, attempt, job))

    def ended_in_bisection(self, configuration: str) -> dict[int, str]:
        """Return the commit, by run id, of each run that a bisection with this configuration took to its end."""
        sql = f"{_ENDED} AND ref GLOB '{BISECT_REFS}*' AND json_extract(recipe, '$.wishes.bisection') = ?"
        return {row["id"]: row["sha"] for row in self._database.query(sql, configuration)}

    def ended_with_leg(self, event: str, leg: int) -> dict[int, str]:
        """Return the commit, by run id, of each run that came to its end and has that leg on committed code."""
        sql = f"{_ENDED} AND event = ? AND id IN (SELECT run FROM trials WHERE leg = ? AND counts AND work = '')"
        return {row["id"]: row["sha"] for row in self._database.query(sql, event, leg)}

    def request_cancel(self, run: RunRecord, *, force: bool) -> None:
        """Ask the process that owns an attempt to cancel it."""
        sql = "UPDATE attempts SET cancel = max(cancel, ?) WHERE run = ? AND attempt = ?"
        self._database.query(sql, 2 if force else 1, run.id, run.attempt)

    def cancel_requests(self, owner: Owner) -> dict[tuple[int, int], bool]:
        """Return whether by force, for each of the owner's attempts that someone has asked to cancel."""
        sql = "SELECT run, attempt, cancel FROM attempts WHERE owner = ? AND result IS NULL AND cancel"
        return {(row["run"], row["attempt"]): row["cancel"] > 1 for row in self._database.query(sql, owner.name)}

    def ids(self) -> set[int]:
        """Return the ids of all runs."""
        return {row["id"] for row in self._database.query("SELECT id FROM runs")}

    def finished_before(self, moment: float) -> list[int]:
        """Return the ids of the runs whose latest attempt finished before that time."""
        self.close_abandoned()
        return [row["id"] for row in self._database.query(f"{_ATTEMPTS} WHERE {_IS_LATEST} AND finished < ?", moment)]

    def delete(self, run_id: int) -> None:
        """Delete a run, and the rows that refer to it."""
        self._database.query("DELETE FROM runs WHERE id = ?", run_id)

    def close_abandoned(self) -> None:
        """Conclude the runs of processes that were killed. While that cannot be stored, runs can still be read."""
        for row in self._database.query("SELECT DISTINCT owner FROM attempts WHERE result IS NULL"):
            if is_alive(self._database.home, row["owner"]):
                continue
            with suppress(DatabaseUnavailable):
                self._database.query(
                    "UPDATE attempts SET result = 'cancelled', reason = ?,"
                    " finished = max(created, (SELECT coalesce(max(time), 0) FROM events WHERE run = attempts.run))"
                    " WHERE owner = ? AND result IS NULL",
                    ABANDONED,
                    row["owner"],
                )


def _insert_attempt(connection: Connection, run: RunRecord, owner: Owner, name: NameFunction) -> RunRecord:
    run.info = run.info._replace(name=name(run))
    connection.execute(
        "INSERT INTO attempts (run, attempt, name, sha, resumed, owner, created) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (run.id, run.attempt, well_formed(run.info.name), run.info.sha, run.resumed, owner.name, run.created),
    )
    return run


def record_of(row: Any) -> RunRecord:
    """Build a record without jobs from a row with the columns of `runs` and `attempts`."""
    info = RunInfo(*(row[field] for field in RunInfo._fields))
    run = RunRecord(row["id"], row["number"], row["attempt"], info, row["created"], bool(row["resumed"]))
    run.result, run.reason, run.finished = row["result"], row["reason"], row["finished"]
    return run
