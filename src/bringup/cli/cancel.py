"""Ask a run to cancel itself. Its clean-up steps and jobs still run, and 'bringup wait' waits for them."""

from __future__ import annotations

import argparse

from bringup.cli.stored import add_run_argument, find_run, open_database
from bringup.store.runs import RunStore


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("--force", action="store_true", help="kill its jobs at once, with no clean-up steps")


def main(arguments: argparse.Namespace) -> int:
    database = open_database()
    run = find_run(database, arguments.run)
    if run.result:
        print(f"Run {run.id} has already ended, with the result {run.result}.")
    else:
        RunStore(database).request_cancel(run, force=arguments.force)
        print(f"Run {run.id} is being cancelled.")
    return 0
