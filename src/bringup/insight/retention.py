"""Forget old history a little at a time, as new history comes."""

from __future__ import annotations

import time

from bringup.store.database import Database

_TRIALS_AT_ONCE = 2  # more than are added, so that a backlog shrinks
_TESTS_AT_ONCE = 5000


def forget_oldest(database: Database, seconds: float, spared: int) -> None:
    for trial, leg, moment in database.query("SELECT id, leg, time FROM trials ORDER BY id LIMIT ?", _TRIALS_AT_ONCE):
        if moment < time.time() - seconds and trial != spared:
            while _forget_some_results(database, trial, leg):
                pass
            database.query("DELETE FROM trials WHERE id = ?", trial)


def _forget_some_results(database: Database, trial: int, leg: int) -> bool:
    """And the tests that have no others."""
    with database.transaction() as connection:
        sql = "SELECT test FROM results WHERE trial = ? LIMIT ?"
        tests = [tuple(row) for row in connection.execute(sql, (trial, _TESTS_AT_ONCE))]
        for statement in (
            f"DELETE FROM results WHERE trial = {trial} AND test = ?1",
            f"DELETE FROM failures WHERE trial = {trial} AND test = ?1",
            f"DELETE FROM tests_of_legs WHERE test = ?1 AND leg = {leg} AND NOT EXISTS"
            f" (SELECT 1 FROM trials CROSS JOIN results ON trial = id AND test = ?1 WHERE leg = {leg})",
            "DELETE FROM tests WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM tests_of_legs WHERE test = ?1)",
        ):
            connection.executemany(statement, tests)
    return bool(tests)
