"""Find the attempts and the approvals that may call for an alert."""

from __future__ import annotations

from typing import Literal

from bringup.store.database import Database
from bringup.store.run_metadata import FORK
from bringup.tuples import NamedTuple

Stage = Literal["result", "metrics"]

LAST_RUN_BEFORE_ALERTS = "last run before alerts"  # a subject whose state the migration sets

_ENDED = """
SELECT run, attempt FROM unchecked_attempts CROSS JOIN attempts USING (run, attempt)
WHERE stage = ? AND result IS NOT NULL ORDER BY unchecked_attempts.run, unchecked_attempts.attempt LIMIT ?
"""
_WAITING_FORKS = """
SELECT repo, pull, cause, min(run) AS run, count(*) AS runs
FROM attempts INDEXED BY unfinished_attempts CROSS JOIN served_runs USING (run)
WHERE result IS NULL AND attempt = 1 AND origin = 'fork'
AND NOT EXISTS (SELECT 1 FROM reviews WHERE reviews.run = attempts.run AND environment = ?)
GROUP BY cause ORDER BY cause
"""


class WaitingFork(NamedTuple):
    """The runs of one event of a fork's pull request, which nobody has reviewed."""

    repo: int
    pull: int | None
    cause: int
    run: int  # the first
    runs: int


def unchecked_attempts(database: Database, stage: Stage, limit: int) -> list[tuple[int, int]]:
    """Return the run and the number of the ended attempts that are at a stage, the oldest run first."""
    return [(row["run"], row["attempt"]) for row in database.query(_ENDED, stage, limit)]


def mark_checked(database: Database, run: int, attempt: int, next_stage: Stage | None = None) -> None:
    """Move an attempt on to its next stage, or record that nothing is left to check."""
    if next_stage:
        sql = "UPDATE unchecked_attempts SET stage = ? WHERE run = ? AND attempt = ?"
        database.query(sql, next_stage, run, attempt)
    else:
        database.query("DELETE FROM unchecked_attempts WHERE run = ? AND attempt = ?", run, attempt)


def waiting_forks(database: Database) -> list[WaitingFork]:
    """Return the forks' runs that wait for an approval, the oldest first."""
    return [WaitingFork(**row) for row in database.query(_WAITING_FORKS, FORK)]
