"""Store the repositories that the server runs workflows for."""

from __future__ import annotations

import os
from collections.abc import Collection
from functools import cached_property

from bringup.config.home import Home
from bringup.errors import NotFound, one_of, quoted
from bringup.store.database import Database
from bringup.tuples import NamedTuple


class RepoRecord(NamedTuple):
    """A repository that is registered with the server."""

    id: int
    name: str
    url: str
    full_name: str  # owner/name, as its runs have it
    server_url: str
    forge: str
    api_url: str
    default_branch: str
    poll_seconds: float  # 0 if it is not polled
    created: float


class RemovedRepo(NamedTuple):
    """A repository that was removed, and whose name has not been given again."""

    id: int
    full_name: str
    url: str  # "" if an earlier release removed it


_COLUMNS = ", ".join(RepoRecord._fields)


def clone_folder(home: Home, repo_id: int) -> str:
    """Return the folder of the server's bare clone of a repository."""
    return os.path.join(home.path, "repos", f"{repo_id}.git")


class Repos:
    """This reads and writes the table of repositories."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @cached_property
    def full_names(self) -> dict[int, str]:
        """Return owner/name by id. `add` and `remove` update it, so that checking a request needs no query."""
        return {repo.id: repo.full_name for repo in self.all()}

    def all(self, visible: Collection[str] | None = None) -> list[RepoRecord]:
        """Return all repositories, or those whose owner/name is in `visible`, sorted by name."""
        rows = self._database.query(f"SELECT {_COLUMNS} FROM repos ORDER BY name")
        return [RepoRecord(**row) for row in rows if visible is None or row["full_name"] in visible]

    def named(self, name: str, visible: Collection[str] | None = None) -> RepoRecord:
        """Return a repository by its name on this server or by owner/name, or raise NotFound."""
        repos = self.all(visible)
        if found := [repo for repo in repos if name.lower() in (repo.name.lower(), repo.full_name.lower())]:
            return found[0]
        remedy = one_of(name, [repo.name for repo in repos]) or "add it with 'bringup repo add'"
        raise NotFound(f"there is no repository {quoted(name)}", remedy)

    def full_name(self, name: str, visible: Collection[str] | None = None) -> str | None:
        """Return owner/name, or None for no name.

        History outlives a repository, so owner/name is not looked up for someone who sees everything.
        """
        if not name:
            return None
        return name if "/" in name and visible is None else self.named(name, visible).full_name

    def with_id(self, repo_id: int) -> RepoRecord:
        """Return a repository by its id, or raise NotFound."""
        if not (rows := self._database.query(f"SELECT {_COLUMNS} FROM repos WHERE id = ?", repo_id)):
            raise NotFound("its repository has been removed from the server")
        return RepoRecord(**rows[0])

    def is_taken(self, repo: RepoRecord) -> bool:
        """Tell whether a stored repository has the same name or owner/name."""
        sql = "SELECT 1 FROM repos WHERE name = ? OR full_name = ?"
        return bool(self._database.query(sql, repo.name, repo.full_name))

    def add(self, repo: RepoRecord) -> RepoRecord:
        """Store a new repository, and return it with its id."""
        self._database.query("DELETE FROM removed_repos WHERE full_name = ?", repo.full_name)
        self._database.query(f"INSERT INTO repos ({_COLUMNS}) VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *repo[1:])
        added = self.named(repo.name)
        self.full_names[added.id] = added.full_name
        return added

    def update(self, repo: RepoRecord) -> None:
        """Store a repository's forge, API URL, default branch and poll interval."""
        sql = "UPDATE repos SET forge = ?, api_url = ?, default_branch = ?, poll_seconds = ? WHERE id = ?"
        self._database.query(sql, repo.forge, repo.api_url, repo.default_branch, repo.poll_seconds, repo.id)

    def remove(self, repo: RepoRecord) -> None:
        """Delete a repository with its secrets and environments. Its runs stay."""
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM repos WHERE id = ?", (repo.id,))
            connection.execute("REPLACE INTO removed_repos VALUES (?, ?, ?)", (repo.full_name, repo.id, repo.url))
        self.full_names.pop(repo.id, None)

    def removed(self, full_name: str) -> RemovedRepo | None:
        """Return the repository that had this owner/name until it was removed, if one did."""
        rows = self._database.query("SELECT id, full_name, url FROM removed_repos WHERE full_name = ?", full_name)
        return RemovedRepo(**rows[0]) if rows else None

    def rename_history(self, removed: RemovedRepo) -> None:
        """Move the runs, tests and metrics of a removed repository to a name that no repository can have."""
        sql = (
            "SELECT tables.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns"
            " WHERE tables.type = 'table' AND columns.name = 'repository'"
        )
        with self._database.transaction() as connection:
            for (table,) in connection.execute(sql).fetchall():
                connection.execute(
                    f"UPDATE {table} SET repository = repository || ? WHERE repository = ? COLLATE NOCASE",
                    (f"~removed-{removed.id}", removed.full_name),
                )

    def commits_in_use(self, repo: RepoRecord) -> set[str]:
        """Return the commits that a repository's runs, or its history of tests and metrics, refer to."""
        rows = self._database.query(
            "SELECT sha FROM attempts JOIN served_runs USING (run) WHERE repo = ?"
            " UNION SELECT head_sha FROM served_runs WHERE repo = ?"
            " UNION SELECT sha FROM trials JOIN legs ON leg = legs.id WHERE counts AND repository = ?",
            *(repo.id, repo.id, repo.full_name),
        )
        return {row["sha"] for row in rows}
