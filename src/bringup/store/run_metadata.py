"""Store what only a server knows of a run: where it came from, who asked for it, and who approved it."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Mapping, Sequence

from bringup.secrets.trust import Origin, Trust
from bringup.store.database import Database
from bringup.store.owners import SERVER
from bringup.store.records import RunRecord
from bringup.tuples import NamedTuple
from bringup.units import DAY

_JSON_COLUMNS = ("variables", "callees", "jobs")
FORK = ""  # in place of an environment, in the review of a fork's code


class Provenance(NamedTuple):
    """A row of `served_runs`, which says where a run came from."""

    repo: int
    cause: int  # the id of its trigger in the table `causes`
    origin: Origin
    actor: str
    title: str
    branch: str
    head_sha: str
    pull: int | None


class Attempt(NamedTuple):
    """A row of `served_attempts`, which says who asked for an attempt and what it began with."""

    actor: str
    only_failed: bool = False
    resume_from: str | None = None
    altered: bool = False  # it is resumed, or takes over jobs from an attempt that was
    variables: Mapping[str, str] = {}
    callees: Mapping[str, str] = {}
    warm: bool | None = None  # None does as the first attempt did
    jobs: Sequence[str] = ()  # the keys of those that were chosen to run again


class RunMetadata(NamedTuple):
    """This is what a server stores of one attempt at a run, beside its record."""

    provenance: Provenance
    attempt: Attempt

    @property
    def is_unmodified(self) -> bool:
        """Say whether its results are those of the commit that the forge knows, and so may be reported to it."""
        return self.provenance.origin != "upload" and not self.attempt.altered

    @property
    def trust(self) -> Trust:
        """Return the trust that the server gives it, to which its request adds what the event says."""
        return Trust(self.provenance.origin, self.attempt.altered)


class ReviewRecord(NamedTuple):
    """A reviewer's decision on an environment, or on the code of a fork."""

    environment: str
    approved: bool
    reviewer: str
    created: float


class RunMetadataStore:
    """This class reads and writes the tables `served_runs`, `served_attempts`, `causes` and `reviews`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, run: RunRecord, metadata: RunMetadata) -> None:
        """Store the metadata of a new attempt."""
        attempt = metadata.attempt
        as_json = {name: json.dumps(getattr(attempt, name)) for name in _JSON_COLUMNS}
        with self._database.transaction() as connection:
            connection.execute(
                "REPLACE INTO served_runs (run, repo, cause, origin, actor, title, branch, head_sha, pull)"
                " VALUES (:run, :repo, :cause, :origin, :actor, :title, :branch, :head_sha, :pull)",
                {"run": run.id, **metadata.provenance._asdict()},
            )
            connection.execute(
                "INSERT INTO served_attempts"
                " (run, attempt, actor, only_failed, resume_from, altered, variables, callees, warm, jobs) VALUES"
                " (:run, :attempt, :actor, :only_failed, :resume_from, :altered, :variables, :callees, :warm, :jobs)",
                {"run": run.id, "attempt": run.attempt, **attempt._asdict(), **as_json},
            )

    def of(self, run: RunRecord) -> RunMetadata | None:
        """Return an attempt's metadata, or None for a run of `bringup run` in the server's home."""
        sql = f"SELECT {', '.join(Attempt._fields)} FROM served_attempts WHERE run = ? AND attempt = ?"
        if not (attempts := self._database.query(sql, run.id, run.attempt)):
            return None
        attempt = dict(attempts[0])
        attempt |= {name: json.loads(attempt[name]) for name in _JSON_COLUMNS}
        sql = f"SELECT {', '.join(Provenance._fields)} FROM served_runs WHERE run = ?"
        return RunMetadata(Provenance(**self._database.query(sql, run.id)[0]), Attempt(**attempt))

    def unfinished_runs(self, created_before: float = math.inf) -> list[int]:
        """Return the ids of the server's runs that have no result yet, the oldest first."""
        sql = "SELECT run FROM attempts WHERE owner = ? AND result IS NULL AND created < ? ORDER BY run"
        return [row["run"] for row in self._database.query(sql, SERVER, created_before)]

    def runs_of_trigger(self, repo: int, key: str) -> list[int] | None:
        """Return the ids of the runs that a trigger started, or None if it has not been acted on."""
        if not (triggers := self._database.query("SELECT id FROM causes WHERE repo = ? AND key = ?", repo, key)):
            return None
        rows = self._database.query("SELECT run FROM served_runs WHERE cause = ?", triggers[0]["id"])
        return [row["run"] for row in rows]

    def add_trigger(self, repo: int, key: str) -> int:
        """Note that a trigger is acted on, and return its id."""
        sql = "INSERT INTO causes (repo, key, created) VALUES (?, ?, ?)"
        with self._database.transaction() as connection:
            return connection.execute(sql, (repo, key, time.time())).lastrowid or 0

    def forget_triggers(self, days: float) -> None:
        """Delete the old triggers, but none of the last month, after which no forge delivers an event again."""
        self._database.query("DELETE FROM causes WHERE created < ?", time.time() - max(days, 31) * DAY)

    def reviews(self, run: RunRecord) -> list[ReviewRecord]:
        """Return an attempt's reviews. A fork's commit stays approved for later attempts."""
        sql = (
            "SELECT environment, approved, reviewer, created FROM reviews"
            " WHERE run = ? AND (attempt = ? OR (environment = ? AND approved)) ORDER BY created"
        )
        rows = self._database.query(sql, run.id, run.attempt, FORK)
        return [ReviewRecord(**row)._replace(approved=bool(row["approved"])) for row in rows]

    def review_of(self, run: RunRecord, environment: str) -> ReviewRecord | None:
        """Return the decision on one environment, or on `FORK`, if there is one."""
        return next((one for one in self.reviews(run) if one.environment.lower() == environment.lower()), None)

    def add_review(self, run: RunRecord, review: ReviewRecord) -> None:
        """Store a decision, unless there already is one."""
        sql = "INSERT OR IGNORE INTO reviews (run, attempt, environment, approved, reviewer, created)"
        self._database.query(f"{sql} VALUES (?, ?, ?, ?, ?, ?)", run.id, run.attempt, *review)


def is_upload(database: Database, run: int) -> bool:
    """Tell whether a run is of a commit that a person has uploaded."""
    return bool(database.query("SELECT 1 FROM served_runs WHERE run = ? AND origin = 'upload'", run))
