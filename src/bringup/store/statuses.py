"""Store the statuses of a repository's commits until the forge has accepted them."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, Literal, TypeAlias

from bringup.store.database import Database
from bringup.store.deliveries import Backlog
from bringup.tuples import NamedTuple
from bringup.workflow.model import Result

State: TypeAlias = Result | Literal["queued", "pending", "left_out"]
PENDING = ("queued", "pending")
PASSING = ("success", "skipped")  # those that let a merge through
NO_RUN = 0  # in the status of a disabled workflow

_UNSENT = "statuses INDEXED BY unsent_statuses WHERE repo = ?1 AND turn IS NOT NULL"
_LAST_TURN = f"(SELECT coalesce(max(turn), 0) + 1 FROM {_UNSENT})"
_ROW = "repo = ?1 AND sha = ?2 AND context = ?3"


class Priority(IntEnum):
    """The order in which statuses are sent."""

    RUN = 0  # a run's result, or that it is pending where the commit would look green otherwise
    FAILED_JOB = 1
    PASSED_JOB = 2
    PENDING_RUN = 3
    MORE_ANNOTATIONS = 4
    PENDING_JOB = 5


class Status(NamedTuple):
    """The state of a run or a job, which is sent as a commit status or as a check run."""

    context: str
    state: State
    description: str
    run: int
    attempt: int
    job: str = ""  # the leg's key, or "" for the whole run


class UnsentStatus(NamedTuple):
    """A status that waits in the outbox, with what the forge has of its context so far."""

    status: Status
    sha: str
    changed: float
    priority: int
    is_commit_status: bool
    check_run: int | None
    completed: float | None
    annotations: int

    @property
    def has_open_check_run(self) -> bool:
        """Tell whether its context is a check run that is queued or in progress."""
        return self.check_run is not None and self.completed is None


class Outbox:
    """This holds the statuses of one repository, in the order in which they are to be sent."""

    def __init__(self, database: Database, repo: int) -> None:
        self._database = database
        self._repo = repo

    def post(self, sha: str, statuses: Sequence[Status]) -> None:
        """Queue the statuses that differ from the stored ones. Each takes the place of an unsent one of its context."""
        rows = self._database.query("SELECT * FROM statuses WHERE repo = ? AND sha = ?", self._repo, sha)
        stored = {row["context"]: _status(row) for row in rows}
        if not (changed := [status for status in statuses if _differs(status, stored.get(status.context))]):
            return
        changed.sort(key=lambda status: status.state in PASSING)
        with self._database.transaction() as connection:
            for status in changed:
                connection.execute(
                    "INSERT INTO statuses"
                    " (repo, sha, context, state, description, run, attempt, job, changed, priority, turn)"
                    f" VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, {_LAST_TURN}) ON CONFLICT (repo, sha, context)"
                    " DO UPDATE SET (state, description, run, attempt, job, changed) = (?4, ?5, ?6, ?7, ?8, ?9),"
                    " priority = CASE WHEN turn IS NULL THEN ?10 ELSE min(priority, ?10) END,"
                    " turn = excluded.turn, refusals = 0",
                    (self._repo, sha, *status, time.time(), _priority(status, stored.get(status.context))),
                )
            if any(status.state in PASSING for status in statuses):
                sql = "UPDATE statuses SET priority = ? WHERE repo = ? AND sha = ? AND job = '' AND state = 'pending'"
                connection.execute(sql, (Priority.RUN, self._repo, sha))

    def first(self, pending_jobs_before: float) -> UnsentStatus | None:
        """Return the status that is next to be sent. That of a pending job must be older than the given time."""
        sql = f"SELECT * FROM {_UNSENT} AND (priority < ?2 OR changed <= ?3) ORDER BY priority + refusals, turn LIMIT 1"
        for row in self._database.query(sql, self._repo, Priority.PENDING_JOB, pending_jobs_before):
            return UnsentStatus(_status(row), *(row[field] for field in UnsentStatus._fields[1:]))
        return None

    def finish(self, unsent: UnsentStatus) -> None:
        """Take a status out of the queue, unless it has changed since it was read."""
        self._update(unsent, f"turn = NULL WHERE {_ROW} AND changed = ?4", unsent.changed)

    def postpone(self, unsent: UnsentStatus) -> None:
        """Move a status that was refused behind the others, unless it has changed since it was read."""
        self._update(
            unsent, f"turn = {_LAST_TURN}, refusals = refusals + 1 WHERE {_ROW} AND changed = ?4", unsent.changed
        )

    def note_commit_status(self, unsent: UnsentStatus) -> None:
        """Record that a context is about to be sent as a commit status."""
        self._update(unsent, f"is_commit_status = 1 WHERE {_ROW}")

    def note_check_run(self, unsent: UnsentStatus, check_run: int | None, annotations: int = 0) -> None:
        """Record the check run that a status was sent as, and how many annotations it has."""
        completed = unsent.changed if check_run and unsent.status.state not in PENDING else None
        self._update(
            unsent,
            f"(check_run, completed, annotations) = (?4, ?5, ?6) WHERE {_ROW}",
            check_run,
            completed,
            annotations,
        )

    def lower_priority(self, unsent: UnsentStatus, priority: Priority) -> None:
        """Give what is left to send of a status another priority, unless it has changed since it was read."""
        self._update(unsent, f"priority = ?5 WHERE {_ROW} AND changed = ?4", unsent.changed, priority)

    def pending_of(self, sha: str, run: int) -> list[Status]:
        """Return the pending statuses of a commit that link to a run."""
        sql = "SELECT * FROM statuses WHERE repo = ? AND sha = ? AND run = ? AND state IN (?, ?)"
        return [_status(row) for row in self._database.query(sql, self._repo, sha, run, *PENDING)]

    def status_of(self, sha: str, context: str) -> Status | None:
        """Return the latest status of a context."""
        rows = self._database.query(f"SELECT * FROM statuses WHERE {_ROW}", self._repo, sha, context)
        return _status(rows[0]) if rows else None

    def runs_shown(self, sha: str) -> list[int]:
        """Return the ids of the runs that the statuses of a commit link to."""
        sql = "SELECT DISTINCT run FROM statuses WHERE repo = ? AND sha = ? ORDER BY run"
        return [row["run"] for row in self._database.query(sql, self._repo, sha)]

    def backlog(self) -> Backlog:
        """Return how many statuses wait, and since when."""
        sql = f"SELECT count(*) AS size, min(changed) AS since FROM {_UNSENT}"
        return Backlog(**self._database.query(sql, self._repo)[0])

    def forget(self, before: float) -> None:
        """Delete the statuses that last changed before a time."""
        self._database.query("DELETE FROM statuses WHERE repo = ? AND changed < ?", self._repo, before)

    def _update(self, unsent: UnsentStatus, change: str, *values: object) -> None:
        self._database.query(f"UPDATE statuses SET {change}", self._repo, unsent.sha, unsent.status.context, *values)


def _status(row: Mapping[str, Any]) -> Status:
    return Status(*(row[field] for field in Status._fields))


def _differs(status: Status, stored: Status | None) -> bool:
    """Tell whether a status is worth sending. A job that a rerun carries over is not."""
    if stored and status.job and status.state in PASSING:
        stored = stored._replace(attempt=status.attempt)
    return status != stored


def _priority(status: Status, stored: Status | None) -> Priority:
    if status.state not in PENDING and status.job:
        return Priority.PASSED_JOB if status.state in PASSING else Priority.FAILED_JOB
    takes_back_a_pass = stored and stored.state in PASSING
    if status.job:
        return Priority.PASSED_JOB if takes_back_a_pass else Priority.PENDING_JOB
    return Priority.PENDING_RUN if status.state in PENDING and not takes_back_a_pass else Priority.RUN
