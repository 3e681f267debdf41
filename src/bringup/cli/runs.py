"""List past runs, the newest first."""

from __future__ import annotations

import argparse
import time

from bringup.cli.stored import open_database
from bringup.cli.text import duration, print_json, print_table
from bringup.store.records import RunRecord
from bringup.store.runs import RunStore

_TABLE_ROWS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", metavar="N", type=int, help=f"how many (default: {_TABLE_ROWS}, or all with --json)")
    parser.add_argument("--json", action="store_true", help="list them as JSON")


def main(arguments: argparse.Namespace) -> int:
    default = -1 if arguments.json else _TABLE_ROWS
    runs = RunStore(open_database()).latest(
        default if arguments.limit is None else max(-1, min(arguments.limit, 2**62))
    )
    if arguments.json:
        print_json([run.as_json(with_jobs=False) for run in runs])
    elif runs:
        print_table([("ID", "RESULT", "STARTED", "TIME", "REPOSITORY", "NAME", "EVENT", "REF"), *map(_row, runs)])
    else:
        print("There are no runs yet. Start one with 'bringup run'.")
    return 0


def _row(run: RunRecord) -> tuple[str, ...]:
    heading = run.heading
    return (
        str(run.id),
        (run.result or "running") + ", resumed" * run.resumed,
        time.strftime("%Y-%m-%d %H:%M", time.localtime(run.created)),
        duration((run.finished or time.time()) - run.created),
        heading.repository,
        heading.name[:50],
        heading.event,
        heading.ref.removeprefix("refs/heads/"),
    )
