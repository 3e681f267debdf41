"""List past runs, starting with the newest."""

from __future__ import annotations

import argparse
import time

from bringup.cli.backend import open_backend, starting_command
from bringup.cli.views.text import moment, print_json, print_table
from bringup.store.records import NO_REPOSITORY, RunRecord
from bringup.units import duration

_TABLE_ROWS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup runs`."""
    text = f"show at most N runs (default: {_TABLE_ROWS}, or all with --json)"
    parser.add_argument("--limit", metavar="N", type=int, help=text)
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup runs`, and return its exit code."""
    default = -1 if arguments.json else _TABLE_ROWS
    backend = open_backend()
    runs = backend.latest(default if arguments.limit is None else max(-1, min(arguments.limit, 2**62)))
    if arguments.json:
        print_json([run.summary_json() for run in runs])
    elif runs:
        print_table([("ID", "RESULT", "STARTED", "TIME", "REPOSITORY", "NAME", "EVENT", "REF"), *map(_row, runs)])
    else:
        print(f"There are no runs yet. Start one with {starting_command(backend)}.")
    return 0


def _row(run: RunRecord) -> tuple[str, ...]:
    info, is_held = run.info, run.summary_json().get("awaits_approval")
    state = run.result or ("needs approval" if is_held else "running")
    return (
        str(run.id),
        f"{state}, resumed" if run.resumed else state,
        moment(run.created),
        duration((run.finished or time.time()) - run.created),
        "" if info.repository == NO_REPOSITORY else info.repository,
        info.name[:50],
        info.event,
        info.ref.removeprefix("refs/heads/"),
    )
