"""Find the stored run that a command is about."""

import argparse

from bringup.cli.completing import completes
from bringup.errors import BringupError
from bringup.store.database import Database
from bringup.store.home import Home
from bringup.store.records import RunRecord
from bringup.store.runs import RunStore


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    action = parser.add_argument("run", nargs="?", metavar="ID", help="the run's id (default: the latest run)")
    completes(action, lambda: [str(run.id) for run in RunStore(open_database()).latest(20)])


def open_database() -> Database:
    return Database(Home.from_environment())


def find_run(database: Database, text: str | None) -> RunRecord:
    store = RunStore(database)
    if text is None:
        if not (latest := store.latest(1)):
            raise BringupError("there are no runs yet", "start one with 'bringup run'")
        return store.load(latest[0].id)
    if not text.isdecimal() or len(text) > 18:
        raise BringupError(f"there is no run '{text}'", "'bringup runs' lists their ids")
    return store.load(int(text))
