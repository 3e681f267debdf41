"""Store which runs were moved up in a server's queue."""

from __future__ import annotations

import time

from bringup.store.database import Database
from bringup.store.records import RunRecord
from bringup.tuples import NamedTuple


class QueueMove(NamedTuple):
    """This says when an attempt was last moved up, and how far."""

    time: float
    ahead_of_all: bool  # or else only of its repository's other runs


def add_move(database: Database, run: RunRecord, *, ahead_of_all: bool) -> None:
    """Store that an attempt is moved up now. One that is ahead of all stays where it is if it is moved less far."""
    database.query(
        "INSERT INTO queue_moves (run, attempt, time, ahead_of_all) VALUES (?, ?, ?, ?) ON CONFLICT (run, attempt)"
        " DO UPDATE SET time = excluded.time, ahead_of_all = excluded.ahead_of_all"
        " WHERE excluded.ahead_of_all >= ahead_of_all",
        *(run.id, run.attempt, time.time(), ahead_of_all),
    )


def unfinished_moves(database: Database) -> dict[tuple[int, int], QueueMove]:
    """Return the moves of the attempts that have no result yet, by run and attempt."""
    sql = "SELECT run, attempt, time, ahead_of_all FROM queue_moves CROSS JOIN attempts USING (run, attempt)"
    rows = database.query(f"{sql} WHERE result IS NULL")
    return {(row["run"], row["attempt"]): QueueMove(row["time"], bool(row["ahead_of_all"])) for row in rows}
