"""Answer the small questions that the triggers and the pages have about runs and their attempts."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any, cast

from bringup.store.database import Database
from bringup.store.records import RunRecord, finite
from bringup.store.repository_filter import Repositories, as_parameter, is_among
from bringup.store.run_json import Event
from bringup.tuples import NamedTuple

_VERSIONS = """
SELECT attempt, finished, (SELECT max(sequence) FROM events WHERE run = attempts.run AND attempt = attempts.attempt)
FROM attempts WHERE run = ?
"""
_HAS_JOB_ENDED = """
SELECT 1 FROM events WHERE run = ?1 AND attempt = ?2 AND job = ?3 AND kind = 'JobFinished'
UNION SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM attempts WHERE run = ?1 AND attempt = ?2 AND result IS NULL)
"""
_PROGRESS = """
SELECT EXISTS (SELECT 1 FROM events WHERE run = ?1 AND attempt = ?2 AND kind = 'JobStarted' AND job NOT IN (
    SELECT job FROM events WHERE run = ?1 AND attempt = ?2 AND kind = 'JobCarried')), cancel
FROM attempts WHERE run = ?1 AND attempt = ?2
"""
_SERVED_ATTEMPTS = """
SELECT run, attempt, event FROM served_runs JOIN runs ON id = run JOIN attempts USING (run)
JOIN served_attempts USING (run, attempt) WHERE repo = ? AND NOT altered
"""


class AttemptSummary(NamedTuple):
    """An attempt, as the list of a run's attempts shows it."""

    attempt: int
    result: str | None
    created: float


class AttemptProgress(NamedTuple):
    """How far an attempt has got, beyond what its result says."""

    has_started: bool  # a job of its own; one that is carried over does not count
    is_cancel_requested: bool


class UnreportedAttempt(NamedTuple):
    """An attempt whose end has not yet been reported to the forge and to `workflow_run` workflows."""

    row_id: int  # in the table `followed`
    run: int
    attempt: int


def attempts_of(database: Database, run: int) -> list[AttemptSummary]:
    """Return the attempts of a run, the newest first."""
    sql = "SELECT attempt, result, created FROM attempts WHERE run = ? ORDER BY attempt DESC"
    return [AttemptSummary(**row) for row in database.query(sql, run)]


def progress_of(database: Database, run: int, attempt: int) -> AttemptProgress:
    """Return how far an attempt has got."""
    rows = database.query(_PROGRESS, run, attempt)
    return AttemptProgress(*map(bool, rows[0])) if rows else AttemptProgress(False, False)


def last_attempt_with_job(database: Database, run: int, job: str) -> int | None:
    """Return the number of a run's last attempt that has the job with this key."""
    last: int | None = database.query("SELECT max(attempt) FROM events WHERE run = ? AND job = ?", run, job)[0][0]
    return last


def run_version(database: Database, run: int) -> object:
    """Return a hashable value that changes whenever the record of a run does."""
    return tuple(map(tuple, database.query(_VERSIONS, run)))


def has_job_ended(database: Database, run: int, attempt: int, job: str) -> bool:
    """Tell whether a job, or its whole attempt, has ended."""
    return bool(database.query(_HAS_JOB_ENDED, run, attempt, job))


def is_altered(database: Database, run: int, attempt: int) -> bool:
    """Tell whether an attempt was resumed, or took over jobs from one that was."""
    return bool(database.query("SELECT 1 FROM served_attempts WHERE run = ? AND attempt = ? AND altered", run, attempt))


def unfinished_runs(database: Database, repo: int) -> list[int]:
    """Return the ids of a repository's runs that are in progress."""
    sql = "SELECT run FROM attempts JOIN served_runs USING (run) WHERE result IS NULL AND repo = ?"
    return [row["run"] for row in database.query(sql, repo)]


def event_payload(database: Database, run: int) -> dict[str, Any]:
    """Return the payload of the event that started a run, or an empty one if the run is gone."""
    rows = database.query("SELECT recipe FROM runs WHERE id = ?", run)
    return dict(json.loads(rows[0]["recipe"])["wishes"]["payload"]) if rows else {}


def workflow_paths(database: Database, repositories: Repositories) -> list[str]:
    """Return the paths of the first 500 workflows that have had a run, in order."""
    sql = f"SELECT DISTINCT workflow FROM run_numbers WHERE {is_among('repository', '?1')} ORDER BY 1 LIMIT 500"
    return [row["workflow"] for row in database.query(sql, as_parameter(repositories))]


def unreported_attempts(database: Database) -> list[UnreportedAttempt]:
    """Return the attempts whose end has not been reported yet, the oldest first."""
    rows = database.query("SELECT id AS row_id, run, attempt FROM followed ORDER BY id")
    return [UnreportedAttempt(**row) for row in rows]


def attempts_of_commit(database: Database, repo: int, sha: str, events: Collection[str]) -> list[tuple[int, int]]:
    """Return the run and the number of each attempt that reports on a commit for one of these events, oldest first."""
    sql = f"{_SERVED_ATTEMPTS} AND head_sha = ? AND origin != 'upload' ORDER BY attempts.created, run, attempt"
    return [(row["run"], row["attempt"]) for row in database.query(sql, repo, sha) if row["event"] in events]


def ended_attempts_of_ref(database: Database, repo: int, workflow: str, ref: str, limit: int) -> list[tuple[int, int]]:
    """Return the run and the number of the latest attempts that ended for a branch or a tag itself, newest first.

    A run whose push was delivered after a later one is left out, since its commit was no longer the tip.
    """
    sql = (
        f"{_SERVED_ATTEMPTS} AND branch = ? AND ref = ? AND workflow = ? AND origin = 'repository' AND pull IS NULL"
        " AND result IS NOT NULL AND NOT coalesce(json_extract(recipe, '$.late'), 0)"
        " ORDER BY run DESC, attempt DESC LIMIT ?"
    )
    rows = database.query(sql, repo, ref.split("/", 2)[-1], ref, workflow, limit)
    return [(row["run"], row["attempt"]) for row in rows]


def mark_reported(database: Database, row_id: int) -> None:
    """Record that nothing is left to report of an attempt."""
    database.query("DELETE FROM followed WHERE id = ?", row_id)


def events_after(database: Database, run: RunRecord, sequence: int) -> list[Event]:
    """Return the JSON of an attempt's events that come after `sequence`, in order."""
    sql = "SELECT sequence, job, time, kind, data FROM events WHERE run = ? AND attempt = ? AND sequence > ?"
    rows = database.query(f"{sql} ORDER BY sequence", run.id, run.attempt, sequence)
    return [cast(Event, {**row, "data": finite(json.loads(row["data"]))}) for row in rows]
