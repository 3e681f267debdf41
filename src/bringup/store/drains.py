"""Store which machines are drained, why, by whom and since when."""

from __future__ import annotations

from bringup.store.database import Database
from bringup.tuples import NamedTuple


class DrainRecord(NamedTuple):
    """This says why an admin has drained a machine or the server."""

    reason: str = ""
    actor: str = ""
    time: float | None = None


class DrainStore:
    """This reads and writes the table `drains`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, machine: str) -> DrainRecord | None:
        """Return a machine's drain, if it is drained."""
        rows = self._database.query("SELECT reason, actor, time FROM drains WHERE machine = ?", machine)
        return DrainRecord(**rows[0]) if rows else None

    def save(self, machine: str, drain: DrainRecord | None) -> None:
        """Store a machine's drain, or with None delete it."""
        if drain:
            self._database.query("REPLACE INTO drains VALUES (?, ?, ?, ?)", machine, *drain)
        else:
            self._database.query("DELETE FROM drains WHERE machine = ?", machine)
