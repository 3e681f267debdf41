"""Store the name, the labels and the group that an agent's token is held to."""

from __future__ import annotations

import json
from collections.abc import Sequence

from bringup.store.database import Database
from bringup.tuples import NamedTuple


class AgentLimits(NamedTuple):
    """These are the limits of an agent's token. None allows any."""

    machine: str | None = None
    labels: Sequence[str] | None = None
    group: str | None = None


class AgentLimitStore:
    """This reads and writes the table `agent_token_limits`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[int, AgentLimits]:
        """Return the limits by the ids of the tokens that have any."""
        rows = self._database.query("SELECT token, machine, labels, machine_group FROM agent_token_limits")
        return {
            token: AgentLimits(machine, labels and json.loads(labels), group) for token, machine, labels, group in rows
        }

    def add(self, token: int, limits: AgentLimits) -> None:
        """Store the limits of a new token."""
        labels = None if limits.labels is None else json.dumps(limits.labels)
        sql = "INSERT INTO agent_token_limits VALUES (?, ?, ?, ?)"
        self._database.query(sql, token, limits.machine, labels, limits.group)
