"""Store and read the line coverage of each execution of a job."""

from __future__ import annotations

from sqlite3 import Connection
from typing import NamedTuple

from bringup.store.database import Database
from bringup.store.executions import JobExecution, Rows, on_branch, select_executions, storable
from bringup.store.repository_filter import Repositories, as_parameter, is_among
from bringup.store.runs import BISECT_REFS

_HISTORY_LENGTH = 200  # executions of each leg


class LineCounts(NamedTuple):
    """This says how many lines there are, and how many of them ran."""

    lines: int
    covered: int


def store_coverage(connection: Connection, execution: JobExecution, rows: Rows) -> None:
    """Store the counts of source files."""
    connection.executemany(f"INSERT OR REPLACE INTO coverage VALUES ({execution.id}, ?, ?, ?)", rows)


def has_coverage(database: Database, execution: JobExecution) -> bool:
    """Tell whether an execution has any coverage."""
    return bool(database.query("SELECT 1 FROM coverage WHERE trial = ? LIMIT 1", execution.id))


def coverage_by_file(database: Database, execution: JobExecution) -> dict[str, LineCounts]:
    """Return the counts of each source file that has lines."""
    rows = database.query("SELECT path, lines, covered FROM coverage WHERE trial = ? AND lines", execution.id)
    return {row["path"]: LineCounts(row["lines"], row["covered"]) for row in rows}


def total_coverage(database: Database, execution: JobExecution) -> LineCounts:
    """Return the counts of all source files together."""
    sql = "SELECT sum(lines) AS lines, sum(covered) AS covered FROM coverage WHERE trial = ?"
    return LineCounts(**database.query(sql, execution.id)[0])


def latest_with_coverage(database: Database, repositories: Repositories, branch: str | None) -> list[JobExecution]:
    """Return each leg's execution with coverage at the newest commit of a branch, by default of the last ref to run."""
    covered = "leg = legs.id AND counts AND EXISTS (SELECT 1 FROM coverage WHERE trial = id)"
    last_ref = f"(SELECT ref FROM trials WHERE {covered} AND ref NOT GLOB '{BISECT_REFS}*' ORDER BY id DESC LIMIT 1)"
    chosen = on_branch("?2") if branch else f"?2 IS NULL AND ref = {last_ref}"
    latest = (
        f"SELECT (SELECT id FROM trials WHERE {covered} AND {chosen} ORDER BY position DESC, id DESC LIMIT 1)"
        f" FROM legs WHERE {is_among('repository', '?1')}"
    )
    parameters = as_parameter(repositories), storable(branch) or None
    return select_executions(database, f"trials.id IN ({latest}) ORDER BY leg", *parameters)


def histories_with_coverage(
    database: Database, repositories: Repositories, branch: str | None
) -> list[list[JobExecution]]:
    """Return each leg's executions with coverage on a branch, or on the default one. The newest commit comes first."""
    condition = (
        f"leg = ?1 AND counts AND {on_branch('?2')}"
        " AND EXISTS (SELECT 1 FROM coverage WHERE trial = trials.id AND lines)"
        f" ORDER BY position DESC, trials.id DESC LIMIT {_HISTORY_LENGTH}"
    )
    legs = database.query(f"SELECT id FROM legs WHERE {is_among('repository', '?1')}", as_parameter(repositories))
    histories = (select_executions(database, condition, leg["id"], storable(branch)) for leg in legs)
    return [history for history in histories if history]
