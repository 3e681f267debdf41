"""Store which groups of machines are reserved, and for which repositories."""

from __future__ import annotations

from collections.abc import Iterable

from bringup.store.database import Database


class ReservedGroupStore:
    """This reads and writes the tables `reserved_groups` and `reserved_group_repos`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, list[str]]:
        """Return the owner/name of each reserved group's repositories."""
        rows = self._database.query(
            "SELECT reserved_groups.name, full_name FROM reserved_groups LEFT JOIN reserved_group_repos USING (name)"
            " LEFT JOIN repos ON repos.id = repo ORDER BY 1, 2"
        )
        groups: dict[str, list[str]] = {row["name"]: [] for row in rows}
        for row in rows:
            if row["full_name"]:
                groups[row["name"]].append(row["full_name"])
        return groups

    def reserve(self, group: str, repo_ids: Iterable[int]) -> None:
        """Reserve a group for these repositories, in place of those that it had."""
        with self._database.transaction():
            self.release(group)
            self._database.query("INSERT INTO reserved_groups VALUES (?)", group)
            for repo_id in set(repo_ids):
                self._database.query("INSERT INTO reserved_group_repos VALUES (?, ?)", group, repo_id)

    def release(self, group: str) -> None:
        """Open a group to all repositories."""
        self._database.query("DELETE FROM reserved_groups WHERE name = ?", group)
