"""Store one batch of each kind of finding. To store it again changes nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from sqlite3 import Connection
from typing import Any

from bringup.insight.trials import Trial
from bringup.reports.outcomes import PASSED
from bringup.store.events import Recorded

Rows = Sequence[Sequence[Any]]
Keeper = Callable[[Connection, Trial, Rows], Sequence[Recorded] | None]  # it may annotate or judge the job

_ROWS_AT_ONCE = 250


def keep_results(connection: Connection, trial: Trial, rows: Rows) -> None:
    """Many rows to a statement, which takes half the time of `executemany`."""
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        given = f"WITH given (name, outcome, seconds) AS (VALUES {', '.join(['(?, ?, ?)'] * len(some))})"
        values = [*chain.from_iterable(some), trial.repository]
        insert = (
            f"{given} INSERT OR REPLACE INTO results SELECT {trial.id}, id, outcome, seconds, 0"
            " FROM given CROSS JOIN tests USING (name) WHERE repository = ?"
        )
        before = connection.total_changes
        connection.execute(insert, values)
        if connection.total_changes - before < len(some):  # some are new, as few are after the first run
            connection.execute(f"{given} INSERT OR IGNORE INTO tests SELECT NULL, ?, name FROM given", values)
            connection.execute(insert, values)


def keep_failures(connection: Connection, trial: Trial, rows: Rows) -> None:
    connection.executemany(
        f"INSERT OR REPLACE INTO failures SELECT {trial.id}, id, ?, ?, ? FROM tests WHERE name = ? AND repository = ?",
        [(step, suite, output, name, trial.repository) for name, step, suite, output in rows],
    )


def keep_quiet_suites(connection: Connection, trial: Trial, rows: Rows) -> None:
    """A test that has failed in such a suite before, and is not named now, has passed."""
    suites = [(trial.id, suite) for (suite,) in rows]
    connection.executemany("INSERT OR IGNORE INTO quiet_suites VALUES (?, ?)", suites)
    connection.executemany(
        f"INSERT OR IGNORE INTO results SELECT DISTINCT ?, test, {PASSED}, NULL, 1"
        " FROM failures JOIN trials ON id = trial"
        " WHERE suite = ? AND leg = ? AND counts AND (ref = ? OR branch = ? OR sha = ?)",
        [(*suite, trial.leg, trial.ref, trial.base, trial.sha) for suite in suites],
    )


def keep_coverage(connection: Connection, trial: Trial, rows: Rows) -> None:
    connection.executemany(f"INSERT OR REPLACE INTO coverage VALUES ({trial.id}, ?, ?, ?)", rows)


def keep_totals(connection: Connection, trial: Trial, rows: Rows) -> None:
    """They come last. A test that fails now had passed wherever its suite ran quietly on the same code."""
    connection.executemany(f"UPDATE trials SET passed = ?, failed = ?, skipped = ? WHERE id = {trial.id}", rows)
    connection.execute(
        "INSERT OR IGNORE INTO tests_of_legs SELECT test, ? FROM results WHERE trial = ?", (trial.leg, trial.id)
    )
    connection.execute(
        f"INSERT OR IGNORE INTO results SELECT id, test, {PASSED}, NULL, 1"
        " FROM trials JOIN quiet_suites AS quiet ON quiet.trial = id JOIN failures USING (suite)"
        " WHERE failures.trial = ? AND leg = ? AND sha = ? AND work = ?",
        (trial.id, trial.leg, *trial.code),
    )


KEEPERS: dict[str, Keeper] = {
    "results": keep_results,
    "failures": keep_failures,
    "quiet suites": keep_quiet_suites,
    "coverage": keep_coverage,
    "totals": keep_totals,
}
