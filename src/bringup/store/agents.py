"""Store a fleet's agents and the jobs that are placed on them, for the next server."""

from __future__ import annotations

from collections.abc import Sequence

from bringup.store.database import Database
from bringup.tuples import NamedTuple


class AgentRow(NamedTuple):
    """A row of the table `agents`."""

    name: str
    token: int
    seat: str  # the id of its state folder
    session: str
    version: str
    protocol: int
    report: str  # its last, as JSON
    seen: float


class PlacementRow(NamedTuple):
    """A row of the table `placements`."""

    id: str
    run: int
    attempt: int
    job: str
    agent: str
    placed: float
    waited: float
    earlier_output: int
    events: int = 0


class AgentStore:
    """This reads and writes the tables `fleet`, `agents` and `placements`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def fleet_id(self) -> str:
        """Return the id that sets this server apart from others on the same Temporal cluster."""
        return str(self._database.query("SELECT id FROM fleet")[0]["id"])

    def agents(self) -> list[AgentRow]:
        """Return every agent."""
        return [AgentRow(**row) for row in self._database.query(f"SELECT {', '.join(AgentRow._fields)} FROM agents")]

    def save_agents(self, agents: Sequence[AgentRow]) -> None:
        """Add or replace agents, in one commit."""
        if agents:
            sql = f"REPLACE INTO agents ({', '.join(AgentRow._fields)}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
            with self._database.transaction() as connection:
                connection.executemany(sql, agents)

    def delete_agent(self, name: str) -> None:
        """Delete an agent, but not its placements."""
        self._database.query("DELETE FROM agents WHERE name = ?", name)

    def placements(self) -> list[PlacementRow]:
        """Return every placement, the oldest first."""
        sql = f"SELECT {', '.join(PlacementRow._fields)} FROM placements ORDER BY placed"
        return [PlacementRow(**row) for row in self._database.query(sql)]

    def save_placement(self, placement: PlacementRow) -> None:
        """Add or replace a placement."""
        sql = f"REPLACE INTO placements ({', '.join(PlacementRow._fields)}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self._database.query(sql, *placement)

    def set_event_count(self, placement: str, count: int) -> None:
        """Note how many of a placement's events are stored, output aside."""
        self._database.query("UPDATE placements SET events = ? WHERE id = ?", count, placement)

    def delete_placement(self, placement: str) -> None:
        """Delete a placement."""
        self._database.query("DELETE FROM placements WHERE id = ?", placement)
