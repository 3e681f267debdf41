"""Find the stored run that a command is about."""

from __future__ import annotations

import argparse

from bringup.cli.completing import completes
from bringup.errors import BringupError
from bringup.store.database import Database
from bringup.store.home import Home
from bringup.store.records import RunRecord
from bringup.store.runs import RunStore

POLL_SECONDS = 0.25


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    action = parser.add_argument("run", nargs="?", metavar="ID", help="the run's id (default: the latest run)")
    completes(action, lambda: [str(run.id) for run in RunStore(open_database()).latest(20)])


def open_database() -> Database:
    return Database(Home.from_environment())


def add_attempt_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--attempt", metavar="N", type=int, help="an earlier attempt of a run that was run again")


def nothing_kept(run: RunRecord) -> BringupError:
    if any(job.end and job.end.kept for job in run.jobs.values()):
        cause = f"the files of run {run.id} are in use by a shell, or are past their time or quota"
        return BringupError(cause, f"'bringup rerun {run.id} --failed' starts its failed jobs anew")
    return BringupError(
        f"run {run.id} has no job that failed or stopped at a step", "'bringup run --break STEP' stops one"
    )


def find_run(database: Database, text: str | None, attempt: int | None = None) -> RunRecord:
    store = RunStore(database)
    if text is None:
        if not (latest := store.latest(1)):
            raise BringupError("there are no runs yet", "start one with 'bringup run'")
        return store.load(latest[0].id, attempt)
    if not text.isdecimal() or len(text) > 18:
        raise BringupError(f"there is no run '{text}'", "'bringup runs' lists their ids")
    return store.load(int(text), attempt)
