"""Store which workflows of a repository are disabled, and the runs that they have missed."""

from __future__ import annotations

from bringup.errors import well_formed
from bringup.store.database import Database
from bringup.tuples import NamedTuple


class DisabledWorkflow(NamedTuple):
    """This says who disabled a workflow, when and why."""

    actor: str
    since: float
    reason: str


class MissedRun(NamedTuple):
    """A run that an event would have started, had its workflow not been disabled."""

    head_sha: str
    event: str
    path: str
    name: str  # of its workflow


class UnreportedTrigger(NamedTuple):
    """A trigger whose missed runs have not yet been reported to the forge."""

    trigger_id: int
    repo: int
    head_sha: str
    event: str


class DisabledWorkflows:
    """This holds the disabled workflows of one repository."""

    def __init__(self, database: Database, repo: int) -> None:
        self._database = database
        self._repo = repo

    def all(self) -> dict[str, DisabledWorkflow]:
        """Return the disabled workflows by their paths."""
        rows = self._database.query("SELECT * FROM disabled_workflows WHERE repo = ? ORDER BY path", self._repo)
        return {row["path"]: DisabledWorkflow(row["actor"], row["since"], row["reason"]) for row in rows}

    def disable(self, path: str, disabled: DisabledWorkflow) -> None:
        """Disable a workflow, or replace who did so and why."""
        self._database.query("REPLACE INTO disabled_workflows VALUES (?, ?, ?, ?, ?)", self._repo, path, *disabled)

    def enable(self, path: str) -> None:
        """Enable a workflow."""
        self._database.query("DELETE FROM disabled_workflows WHERE repo = ? AND path = ?", self._repo, path)

    def add_missed_run(self, trigger_id: int, missed: MissedRun) -> None:
        """Store a run that a trigger did not start. It is deleted with the trigger."""
        sql = "INSERT INTO missed_runs (cause, head_sha, event, path, name) VALUES (?, ?, ?, ?, ?)"
        self._database.query(sql, trigger_id, *map(well_formed, missed))

    def missed_runs(self, head_sha: str) -> list[MissedRun]:
        """Return the runs that a commit has missed."""
        sql = (
            "SELECT DISTINCT head_sha, event, path, name FROM missed_runs JOIN causes ON id = cause"
            " WHERE head_sha = ? AND repo = ? ORDER BY path"
        )
        return [MissedRun(**row) for row in self._database.query(sql, head_sha, self._repo)]


def unreported_triggers(database: Database) -> list[UnreportedTrigger]:
    """Return the triggers of all repositories whose missed runs have not been reported yet, the oldest first."""
    sql = (
        "SELECT DISTINCT cause AS trigger_id, repo, head_sha, event FROM missed_runs INDEXED BY unreported_missed_runs"
        " JOIN causes ON id = cause WHERE NOT is_reported ORDER BY cause"
    )
    return [UnreportedTrigger(**row) for row in database.query(sql)]


def mark_trigger_reported(database: Database, trigger_id: int) -> None:
    """Record that the missed runs of a trigger have been reported."""
    database.query("UPDATE missed_runs SET is_reported = 1 WHERE cause = ?", trigger_id)
