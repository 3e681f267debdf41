"""Store the id that each repository has at its forge."""

from __future__ import annotations

from bringup.store.database import Database


class ForgeRepoIdStore:
    """This reads and writes the ids of repositories at one forge."""

    def __init__(self, database: Database, api_url: str) -> None:
        self._database = database
        self._api_url = api_url.lower()

    def find(self, repo_id: int) -> int | None:
        """Return a repository's id at the forge, if that is known."""
        sql = "SELECT forge_id FROM forge_repo_ids WHERE repo = ? AND api_url = ?"
        rows = self._database.query(sql, repo_id, self._api_url)
        return int(rows[0]["forge_id"]) if rows else None

    def add(self, repo_id: int, forge_id: int) -> None:
        """Store a repository's id at the forge, unless it has one or has been removed."""
        sql = "INSERT OR IGNORE INTO forge_repo_ids SELECT id, ?, ? FROM repos WHERE id = ?"
        self._database.query(sql, self._api_url, forge_id, repo_id)
