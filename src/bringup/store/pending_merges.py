"""Store the events about pull requests whose runs wait for GitHub's merge commit."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from typing import Any

from bringup.store.database import Database
from bringup.store.deliveries import Backlog, Payload
from bringup.tuples import NamedTuple


class PendingMerge(NamedTuple):
    """An event about a pull request whose merge commit is not known yet."""

    key: str  # of its trigger
    pull: int
    event: str
    payload: Payload
    base: str  # the tip of the base branch when the event was processed
    is_late: bool
    created: float = 0


_COLUMNS = ", ".join(PendingMerge._fields)


class PendingMerges:
    """This holds the pending merges of one repository."""

    def __init__(self, database: Database, repo: int) -> None:
        self._database = database
        self._repo = repo

    def add(self, pending: PendingMerge) -> None:
        """Store a pending merge, unless its key is known."""
        row = pending._asdict() | {"payload": json.dumps(pending.payload), "created": time.time()}
        sql = f"INSERT OR IGNORE INTO pending_merges (repo, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        self._database.query(sql, self._repo, *row.values())

    def oldest_of_each_pull(self) -> list[PendingMerge]:
        """Return the oldest pending merge of each pull request."""
        oldest = "SELECT min(id) FROM pending_merges WHERE repo = ? GROUP BY pull"
        rows = self._database.query(
            f"SELECT {_COLUMNS} FROM pending_merges WHERE id IN ({oldest}) ORDER BY id", self._repo
        )
        return [_pending_merge(row) for row in rows]

    def waiting(self, event: str, containing: str) -> list[PendingMerge]:
        """Return the pending merges of an event whose payloads contain a text."""
        sql = f"SELECT {_COLUMNS} FROM pending_merges WHERE repo = ? AND event = ? AND instr(payload, ?)"
        return [_pending_merge(row) for row in self._database.query(sql, self._repo, event, containing)]

    def backlog(self) -> Backlog:
        """Return how many events wait, and since when."""
        sql = "SELECT count(*) AS size, min(created) AS since FROM pending_merges WHERE repo = ?"
        return Backlog(**self._database.query(sql, self._repo)[0])

    def remove(self, pending: PendingMerge) -> None:
        """Delete a pending merge that has been dealt with."""
        self._database.query("DELETE FROM pending_merges WHERE repo = ? AND key = ?", self._repo, pending.key)


def _pending_merge(row: Mapping[str, Any]) -> PendingMerge:
    return PendingMerge(**row)._replace(payload=json.loads(row["payload"]), is_late=bool(row["is_late"]))
