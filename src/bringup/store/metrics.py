"""Store, import and read metrics. A series is one metric of one leg on one kind of device."""

from __future__ import annotations

import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from sqlite3 import Connection, Row
from typing import TYPE_CHECKING, Literal, NamedTuple

from bringup.reports.metrics import ImportedMetric, is_usable
from bringup.store.database import Database, contains
from bringup.store.executions import JobExecution, Rows, on_branch, storable
from bringup.store.repository_filter import Repositories, as_parameter, is_among

if TYPE_CHECKING:
    from bringup.store import history_json

IMPORTED = 0  # in place of a leg
_MAX_VALUES = 20_000

_History = dict[str, list[float]]  # by commit, the oldest first

_SERIES = "SELECT series.*, workflow, job, matrix FROM series LEFT JOIN legs ON legs.id = leg"
_IN_HISTORY = "FROM measurements JOIN trials ON id = trial WHERE counts AND succeeded"


class Series(NamedTuple):
    """One metric of one leg on one kind of device. Values are compared only within a series."""

    id: int
    repository: str
    leg: int
    device_kind: str
    name: str
    unit: str
    better: Literal["lower", "higher", "neither"]
    workflow: str | None
    job: str | None
    matrix: str | None

    def as_json(self) -> history_json.Series:
        """Return the fields that reports show."""
        return {
            "metric": self.name,
            "series": self.id,
            "unit": self.unit,
            "better": self.better,
            "device_kind": self.device_kind,
            "repository": self.repository,
            "workflow": self.workflow,
            "job": self.job,
            "matrix": json.loads(self.matrix or "{}"),
        }


class Point(NamedTuple):
    """The values that a series has at one commit."""

    commit: str
    values: list[float]
    run: int | None  # the latest

    @property
    def value(self) -> float:
        """Return the median of the values."""
        return statistics.median(self.values)


def matching_series(database: Database, containing: str, repositories: Repositories) -> list[Series]:
    """Return the series with that text in their names, by name."""
    condition = f"{contains('name', '?1')} AND {is_among('series.repository', '?2')}"
    return _select_series(database, condition, containing, as_parameter(repositories))


def metric_names(database: Database, repositories: Repositories) -> list[str]:
    """Return the names of some of the metrics."""
    sql = f"SELECT DISTINCT name FROM series WHERE {is_among('repository', '?1')} LIMIT 5000"
    return [row["name"] for row in database.query(sql, as_parameter(repositories))]


def measurements_of(database: Database, execution: JobExecution) -> list[tuple[Series, float]]:
    """Return each series that an execution measured, with its value."""
    rows = database.query("SELECT series, value FROM measurements WHERE trial = ?", execution.id)
    values = {row["series"]: row["value"] for row in rows}
    own = _select_series(database, "series.id IN (SELECT series FROM measurements WHERE trial = ?)", execution.id)
    return [(series, values[series.id]) for series in own if series.id in values]


def version_of(database: Database, series: Series) -> int | None:
    """Return a number that grows with the history of a series, or None if it has no history."""
    if series.leg == IMPORTED:
        sql = "SELECT max(position) + 1 AS n FROM imported_measurements WHERE series = ?"
    else:
        sql = (
            f"SELECT trial AS n {_IN_HISTORY} AND series = ? AND branch != '' ORDER BY measurements.trial DESC LIMIT 1"
        )
    return next((row["n"] for row in database.query(sql, series.id)), None)


def points_of(database: Database, series: Series, branch: str | None = None) -> list[Point]:
    """Return the points of a series, the oldest commit first.

    Without a branch, they are those of the default branch, or else of the latest branch to be measured.
    """
    if series.leg == IMPORTED:
        sql = (
            "SELECT sha, value, NULL AS run FROM imported_measurements WHERE series = ? ORDER BY position DESC LIMIT ?"
        )
        return _by_commit(database.query(sql, series.id, _MAX_VALUES))
    usual = (
        f"SELECT branch {_IN_HISTORY} AND series = ?1 AND branch != '' ORDER BY branch = base DESC, trial DESC LIMIT 1"
    )
    branch = storable(branch) or next((row["branch"] for row in database.query(usual, series.id)), None)
    return _select_points(database, on_branch("?3"), series.id, _MAX_VALUES, branch)


def points_before(
    database: Database, series: Series, execution: JobExecution, position: float, limit: int
) -> list[Point]:
    """Return the points of a series on an execution's base branch up to a position, as they were when it ran."""
    condition = "branch = ?3 AND trial < ?4 AND position <= ?5"
    return _select_points(database, condition, series.id, limit, execution.base, execution.id, position)


def store_metrics(connection: Connection, execution: JobExecution, rows: Rows) -> None:
    """Store the values that an execution measured, and add the series that are new."""
    is_base = execution.branch == execution.base
    for name, unit, better, value, processor in rows:
        if is_usable(value):
            key = execution.repository, execution.leg, execution.device_kind or processor, *map(storable, (name, unit))
            series = _add_series(connection, key, storable(better), may_set_direction=is_base)
            connection.execute("INSERT OR REPLACE INTO measurements VALUES (?, ?, ?)", (execution.id, series, value))


def import_history(database: Database, rows: Sequence[ImportedMetric], repository: str = "") -> int:
    """Import metrics that were measured elsewhere, all of them or none. Return how many values are new."""
    histories: dict[tuple[str, str, str], _History] = defaultdict(dict)
    directions = {}
    for commit, device_kind, (name, unit, better, value) in rows:
        histories[device_kind, name, unit].setdefault(commit, []).append(value)
        directions[device_kind, name, unit] = better
    with database.transaction() as connection:
        added = 0
        for key, history in histories.items():
            series = _add_series(connection, (storable(repository), IMPORTED, *key), directions[key])
            added += _merge_imported(connection, series, history)
        return added


def _add_series(connection: Connection, key: Sequence[object], better: str, *, may_set_direction: bool = True) -> int:
    """Add a series if it is new, and return its id. `key` is its repository, leg, device kind, name and unit.

    Only the base may change which way is better, or a pull request could turn its own threshold round.
    """
    where = "WHERE repository = ? AND leg = ? AND device_kind = ? AND name = ? AND unit = ?"
    connection.execute("INSERT OR IGNORE INTO series VALUES (NULL, ?, ?, ?, ?, ?, ?)", (*key, better))
    if may_set_direction:
        connection.execute(f"UPDATE series SET better = ? {where} AND better != ?", (better, *key, better))
    return int(connection.execute(f"SELECT id FROM series {where}", key).fetchone()["id"])


def _merge_imported(connection: Connection, series: int, given: _History) -> int:
    known: _History = {}
    sql = "SELECT sha, value FROM imported_measurements WHERE series = ? ORDER BY position"
    stored = connection.execute(sql, (series,)).fetchall()
    for row in stored:
        known.setdefault(row["sha"], []).append(row["value"])
    merged = [
        (commit, value)
        for commit in _in_order(known, given)
        for value in (Counter(known.get(commit, ())) | Counter(given.get(commit, ()))).elements()
    ]
    connection.executemany(
        f"INSERT OR REPLACE INTO imported_measurements VALUES ({series}, ?, ?, ?)",
        [(position, *row) for position, row in enumerate(merged)],
    )
    return len(merged) - len(stored)


def _in_order(known: _History, given: _History) -> list[str]:
    """Merge commits. A new one goes before the next one in its file that is known already, or else at the end."""
    before: dict[str, list[str]] = {}
    waiting: list[str] = []
    for commit in given:
        if commit in known:
            before[commit], waiting = waiting, []
        else:
            waiting.append(commit)
    return [one for commit in known for one in (*before.get(commit, ()), commit)] + waiting


def _select_series(database: Database, condition: str, *parameters: object) -> list[Series]:
    sql = f"{_SERIES} WHERE {condition} ORDER BY name, series.repository, leg, device_kind"
    return [Series(**row) for row in database.query(sql, *map(storable, parameters))]


def _select_points(database: Database, condition: str, *parameters: object) -> list[Point]:
    order = "ORDER BY position DESC, trial DESC LIMIT ?2"
    sql = f"SELECT sha, value, run {_IN_HISTORY} AND series = ?1 AND {condition} {order}"
    return _by_commit(database.query(sql, *parameters))


def _by_commit(newest_first: Sequence[Row]) -> list[Point]:
    values: dict[str, list[float]] = {}
    runs = {}
    for row in reversed(newest_first):
        values.setdefault(row["sha"], []).append(row["value"])
        runs[row["sha"]] = row["run"]
    return [Point(commit, own, runs[commit]) for commit, own in values.items()]
