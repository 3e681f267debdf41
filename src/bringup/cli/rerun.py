"""Run a run again, as a new attempt under the same id, with the same event, flags and commit.

While HEAD is still that commit, the uncommitted work of now comes along.
"""

from __future__ import annotations

import argparse

from bringup.cli.again import attempt_again
from bringup.cli.assignments import add_secret_flags
from bringup.cli.driving_flags import add_driving_flags
from bringup.cli.stored import add_run_argument, find_run, open_database
from bringup.engine.precedent import Precedent


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument(
        "--failed", action="store_true", help="only the jobs that did not succeed, and those after them"
    )
    add_secret_flags(parser)
    add_driving_flags(parser)


def main(arguments: argparse.Namespace) -> int:
    database = open_database()
    run = find_run(database, arguments.run)
    return attempt_again(
        database, Precedent(database.home, run, only_failed=arguments.failed, resumes=False), arguments
    )
