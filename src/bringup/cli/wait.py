"""Wait until a run ends, and exit as 'bringup run' would have."""

from __future__ import annotations

import argparse
import time

from bringup.cli.driving import conclude
from bringup.cli.driving_flags import stream_for
from bringup.cli.findings import findings_of
from bringup.cli.report import print_report
from bringup.cli.stored import POLL_SECONDS, add_run_argument, find_run, open_database
from bringup.store.runs import RunStore


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("--json", action="store_true", help="print it as 'bringup run --json' does")


def main(arguments: argparse.Namespace) -> int:
    database = open_database()
    run = find_run(database, arguments.run)
    while not run.result:
        time.sleep(POLL_SECONDS)
        run = RunStore(database).load(run.id)
    findings = findings_of(database, run)
    print_report(run, database.home, stream_for(arguments), findings, with_last_lines=True)
    return conclude([run], {run.id: findings}, as_json=arguments.json)
