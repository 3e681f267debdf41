"""Store the events of a repository until they have been processed."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from typing import Any, Literal

from bringup.store.database import Database
from bringup.tuples import NamedTuple

Source = Literal["webhook", "poll", "run"]
Outcome = Literal["done", "failed"]
Payload = Mapping[str, Any]

_COLUMNS = "key, source, event, payload, received"
_WAITING = "deliveries INDEXED BY waiting_deliveries WHERE repo = ? AND state = 'waiting'"


class InboxDelivery(NamedTuple):
    """An event from a webhook, a poll or another run, in GitHub's shape."""

    key: str
    source: Source
    event: str
    payload: Payload
    received: float = 0


class Backlog(NamedTuple):
    """The number of rows that wait in a queue, and the time of the oldest."""

    size: int
    since: float | None


class Inbox:
    """This holds the deliveries of one repository, in the order of their arrival."""

    def __init__(self, database: Database, repo: int) -> None:
        self._database = database
        self._repo = repo

    def add(self, delivery: InboxDelivery) -> None:
        """Queue a delivery. One whose key is known is queued again only if it had failed."""
        self._database.query(
            "INSERT INTO deliveries (repo, key, source, event, payload, received) VALUES (?, ?, ?, ?, ?, ?)"
            " ON CONFLICT (repo, key) DO UPDATE"
            " SET payload = excluded.payload, received = excluded.received, state = 'waiting' WHERE state = 'failed'",
            *(self._repo, delivery.key, delivery.source, delivery.event, json.dumps(delivery.payload), time.time()),
        )

    def first(self) -> InboxDelivery | None:
        """Return the oldest delivery that waits."""
        rows = self._database.query(f"SELECT {_COLUMNS} FROM {_WAITING} ORDER BY id LIMIT 1", self._repo)
        return _delivery(rows[0]) if rows else None

    def waiting(self, event: str, containing: str = "") -> list[InboxDelivery]:
        """Return the waiting deliveries of an event whose payloads contain a text."""
        sql = f"SELECT {_COLUMNS} FROM {_WAITING} AND event = ? AND instr(payload, ?)"
        return [_delivery(row) for row in self._database.query(sql, self._repo, event, containing)]

    def backlog(self) -> Backlog:
        """Return how many deliveries wait, and since when."""
        sql = f"SELECT count(*) AS size, min(received) AS since FROM {_WAITING}"
        return Backlog(**self._database.query(sql, self._repo)[0])

    def finish(self, delivery: InboxDelivery, state: Outcome) -> None:
        """Mark a delivery as done or failed, and drop its payload."""
        sql = "UPDATE deliveries SET state = ?, payload = '{}' WHERE repo = ? AND key = ?"
        self._database.query(sql, state, self._repo, delivery.key)

    def last_webhook(self) -> float | None:
        """Return when the last webhook arrived, or None."""
        sql = "SELECT max(received) AS received FROM deliveries WHERE repo = ? AND source = 'webhook'"
        received: float | None = self._database.query(sql, self._repo)[0]["received"]
        return received

    def forget(self, before: float) -> None:
        """Delete the finished deliveries that arrived before a time."""
        sql = "DELETE FROM deliveries WHERE repo = ? AND received < ? AND state != 'waiting'"
        self._database.query(sql, self._repo, before)


def _delivery(row: Mapping[str, Any]) -> InboxDelivery:
    return InboxDelivery(**row)._replace(payload=json.loads(row["payload"]))
