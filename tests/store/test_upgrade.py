import json
import sqlite3
from contextlib import closing
from pathlib import Path

from serving import serving  # noqa: F401

from bringup import store

SAMPLES = Path(__file__).parent / "samples"
MIGRATIONS = sorted((Path(store.__file__).parent / "migrations").glob("*.sql"))


def within(old, new):
    """JSON objects may gain fields."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def test_a_server_takes_over_a_database_of_format_2_whole(project, serving):  # noqa: F811
    project.configure("[retention]\nruns_days = 1e6\ncache_days = 1e6")
    with closing(sqlite3.connect(project.home / "bringup.db", isolation_level=None)) as database:
        for script in (*MIGRATIONS[:2], SAMPLES / "version_2.sql"):
            database.executescript(script.read_text())
        database.executescript("UPDATE artifacts SET expires = 1e12; PRAGMA user_version = 2")
        selections = [
            f"SELECT {', '.join(column[1] for column in database.execute(f'PRAGMA table_info({table})'))} FROM {table}"
            for (table,) in database.execute("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE TABLE %,%\n%'")
        ]
        before = [database.execute(selection).fetchall() for selection in selections]
        assert sum(map(bool, before)) == 6

        serving.start()
        assert [database.execute(selection).fetchall() for selection in selections] == before
        assert database.execute("PRAGMA user_version").fetchone() == (len(MIGRATIONS),)
        assert not database.execute("PRAGMA foreign_key_check").fetchall()

    for shown in json.loads((SAMPLES / "version_2.json").read_text()):
        assert within(shown, serving.api("GET", "runs/1", attempt=shown["attempt"]))
    assert [artifact["name"] for artifact in serving.api("GET", "runs/1/artifacts")] == ["wheel"]
    assert [entry["key"] for entry in serving.api("GET", "cache")] == ["llvm"]
    assert project.steps("- run: 'true'").run().json["id"] == "2"
