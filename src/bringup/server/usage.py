"""How long jobs wait, and how much machines and devices are used."""

from __future__ import annotations

import json
import time
from collections import defaultdict, deque

from bringup.engine.queue.hosts import Ticket
from bringup.store.database import Database
from bringup.tuples import NamedTuple


class Stay(NamedTuple):
    run: int
    job: str
    machine: str
    labels: list[str]
    devices: list[str]
    waited: float
    started: float
    ended: float

    @classmethod
    def of(cls, ticket: Ticket) -> Stay:
        """Until now."""
        assert ticket.host
        place = ticket.host.name, list(ticket.labels), list(ticket.devices)
        return cls(ticket.order.run.id, ticket.order.job.key, *place, ticket.waited, ticket.since, time.time())


class Usage:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unstored: deque[Stay] = deque()

    def note(self, ticket: Ticket) -> None:
        self._unstored.append(Stay.of(ticket))

    def store(self) -> None:
        """In batches, since a commit waits for the disk and a kill may lose these."""
        with self._database.transaction() as rows:
            while self._unstored:
                stay = self._unstored.popleft()
                values = *stay[:3], json.dumps(stay.labels), json.dumps(stay.devices), *stay[5:]
                rows.execute("INSERT INTO stays SELECT ?, ?, ?, ?, ?, ?, ?, ? FROM runs WHERE id = ?1", values)

    @property
    def has_unstored(self) -> bool:
        return bool(self._unstored)

    def since(self, moment: float) -> list[Stay]:
        rows = self._database.query("SELECT * FROM stays WHERE ended > ?", moment)
        stored = [Stay(*row)._replace(labels=json.loads(row[3]), devices=json.loads(row[4])) for row in rows]
        return [*stored, *self._unstored.copy()]


def busy_seconds(stays: list[Stay], since: float) -> dict[tuple[str, str], float]:
    """By machine and device."""
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    for stay in stays:
        for device in stay.devices:
            seconds[stay.machine, device] += stay.ended - max(stay.started, since)
    return seconds
