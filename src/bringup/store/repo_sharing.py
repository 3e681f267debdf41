"""Store which repositories' jobs may read another repository's artifacts, and use it as a private action."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from bringup.store.database import Database
from bringup.store.repos import RepoRecord, Repos

SharedWith = Literal["all"] | Sequence[RepoRecord]


class RepoSharing:
    """This reads and writes the table of who each repository is shared with."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def shared_with(self, repo: RepoRecord) -> SharedWith:
        """Return the repositories that a repository is shared with, sorted by name."""
        rows = self._database.query("SELECT shared_with FROM repo_sharing WHERE repo = ?", repo.id)
        ids = {row["shared_with"] for row in rows}
        if None in ids:
            return "all"
        return [other for other in Repos(self._database).all() if other.id in ids] if ids else []

    def share(self, repo: RepoRecord, others: SharedWith) -> None:
        """Replace the repositories that a repository is shared with."""
        ids: set[int | None] = {None} if others == "all" else {other.id for other in others}
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM repo_sharing WHERE repo = ?", (repo.id,))
            connection.executemany("INSERT INTO repo_sharing VALUES (?, ?)", [(repo.id, other) for other in ids])

    def is_shared(self, full_name: str, reader: RepoRecord) -> bool:
        """Tell whether the server has a repository of that owner/name, and shares it with `reader`."""
        sql = (
            "SELECT 1 FROM repos JOIN repo_sharing ON repo = id"
            " WHERE full_name = ? AND (shared_with IS NULL OR shared_with = ?)"
        )
        return bool(self._database.query(sql, full_name, reader.id))

    def is_withheld(self, full_name: str, reader: RepoRecord) -> bool:
        """Tell whether the server has a repository of that owner/name, and does not share it with `reader`."""
        is_on_server = self._database.query("SELECT 1 FROM repos WHERE full_name = ?", full_name)
        return bool(is_on_server) and not self.is_shared(full_name, reader)
