"""Search the stored runs for a server's lists."""

from __future__ import annotations

import re
from sqlite3 import Row

from bringup.errors import NotFound
from bringup.secrets.trust import Origin
from bringup.store.database import Database
from bringup.store.records import RunRecord
from bringup.store.repository_filter import Repositories, as_parameter, chosen_repositories, is_among
from bringup.store.runs import RunStore, record_of
from bringup.tuples import NamedTuple

_NO_ID = 2**62

_SELECT = """
SELECT id, repository, workflow, number, event, ref, attempts.*,
    origin, served_runs.actor, title, branch, head_sha, pull, (SELECT name FROM repos WHERE id = repo) AS repo_name
FROM runs JOIN attempts ON attempts.run = id LEFT JOIN served_runs ON served_runs.run = id
WHERE attempt = (SELECT max(attempt) FROM attempts WHERE run = id)
"""


class RunFilter(NamedTuple):
    """A filter on runs, in which an empty field lets every run through."""

    repo: str = ""
    workflow: str = ""  # a path, the name of a file in .github/workflows, or the name that a run shows
    branch: str = ""
    event: str = ""
    actor: str = ""
    result: str = ""
    commit: str = ""  # its id, or the start of that


class RunListing(NamedTuple):
    """This is what a list shows of a run beside its record. All of it is None for a run of `bringup run`."""

    repo_name: str | None
    origin: Origin | None
    actor: str | None
    title: str | None
    branch: str | None
    head_sha: str | None
    pull: int | None


def search_runs(
    database: Database, wanted: RunFilter, before: int | None, limit: int, visible: Repositories
) -> list[tuple[RunRecord, RunListing]]:
    """Return the newest runs below the id `before`, without their jobs. `wanted.repo` is a full name."""
    RunStore(database).close_abandoned()
    repositories = chosen_repositories(wanted.repo or None, visible)
    sql, values = _id_query(wanted, _workflow_path(database, wanted.workflow), repositories)
    below = min(abs(before or _NO_ID), _NO_ID)
    rows: list[Row] = []
    while len(rows) < limit and (ids := [row["id"] for row in database.query(sql, below, limit, *values)]):
        page = database.query(f"{_SELECT} AND id IN ({','.join('?' * len(ids))}) ORDER BY id DESC", *ids)
        rows += [row for row in page if wanted.result in ("", row["result"] or "in_progress")]  # of its last attempt
        below = ids[-1]
    return [(record_of(row), _listing(row)) for row in rows[:limit]]


def repository_of(database: Database, run_id: int, visible: Repositories) -> str:
    """Return owner/name of a run's repository. A run that is not of one in `visible` is not found."""
    sql = f"SELECT repository FROM runs WHERE id = ?1 AND {is_among('repository', '?2')}"
    if not (rows := database.query(sql, run_id, as_parameter(visible))):
        raise NotFound(f"there is no run {run_id}", "'bringup runs' lists them")
    repository: str = rows[0]["repository"]
    return repository


def listing_of(database: Database, run_id: int) -> RunListing:
    """Return what a list shows of one run."""
    return _listing(database.query(f"{_SELECT} AND id = ?", run_id)[0])


def unfinished_fork_runs(database: Database, limit: int) -> list[tuple[RunRecord, RunListing]]:
    """Return the oldest runs of forks that have no result yet."""
    rows = database.query(f"{_SELECT} AND result IS NULL AND origin = 'fork' ORDER BY +id LIMIT ?", limit)
    return [(record_of(row), _listing(row)) for row in rows]


def _listing(row: Row) -> RunListing:
    return RunListing(**{name: row[name] for name in RunListing._fields})


def _workflow_path(database: Database, workflow: str) -> str:
    """Return the path that a filter means, or "" if no workflow that has run has it, so that it must be a name."""
    path = workflow if "/" in workflow else f".github/workflows/{workflow}"
    return path if workflow and database.query("SELECT 1 FROM runs WHERE workflow = ? LIMIT 1", path) else ""


def _id_query(wanted: RunFilter, path: str, repositories: Repositories) -> tuple[str, list[str]]:
    """Return a query for at most ?2 ids below ?1, and its other parameters.

    Each filter reads ids in order from an index of its own, and SQLite merges those lists until it has enough.
    A join would look up every row of one filter in the tables of the others, which is slow where few runs pass all.
    """
    name = "" if path else wanted.workflow
    commit = re.sub("[^0-9a-f]", "-", wanted.commit.lower()[:64]) + "*"
    of_runs, of_served = "SELECT id FROM runs WHERE id < ?1", "SELECT run AS id FROM served_runs WHERE run < ?1"
    of_repositories, named = _ids_of_repositories(repositories)
    lists = {  # a + keeps SQLite from walking the whole table for the sake of its order
        "SELECT +run AS id FROM served_runs WHERE +run < ?1 AND head_sha GLOB ?{}": wanted.commit and commit,
        f"{of_served} AND branch = ?{{}}": wanted.branch,
        f"{of_served} AND actor = ?{{}}": wanted.actor,
        of_repositories: named,
        f"{of_runs} AND workflow = ?{{}}": path,
        "SELECT run AS id FROM attempts WHERE run < ?1 AND name = ?{} COLLATE NOCASE": name,
        f"{of_runs} AND event = ?{{}}": wanted.event,
        "SELECT run AS id FROM attempts WHERE run < ?1 AND result IS nullif(?{}, 'in_progress')": wanted.result,
    }
    used = {sql: value for sql, value in lists.items() if value}
    merged = " INTERSECT ".join(sql.format(number) for number, sql in enumerate(used, 3)) or of_runs
    return f"{merged} ORDER BY 1 DESC LIMIT ?2", list(used.values())


def _ids_of_repositories(repositories: Repositories) -> tuple[str, str]:
    """Return the query of `_id_query` for the runs of some repositories, and its parameter, which is "" for all."""
    if repositories and len(repositories) == 1:
        return "SELECT id FROM runs WHERE id < ?1 AND repository = ?{}", next(iter(repositories))
    sql = (  # the index by repository would have to sort the runs of them all
        "SELECT id FROM runs INDEXED BY runs_with_repository"
        " WHERE id < ?1 AND repository IN (SELECT value FROM json_each(?{}))"
    )
    return sql, as_parameter(repositories) or ""
