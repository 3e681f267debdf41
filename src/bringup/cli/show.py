"""Show the jobs and steps of a run, with its annotations, its summaries, and the last lines of what failed."""

from __future__ import annotations

import argparse
import sys

from bringup.cli.findings import findings_of, json_with
from bringup.cli.report import print_report
from bringup.cli.stored import add_attempt_flag, add_run_argument, find_run, open_database
from bringup.cli.text import Painter, print_json, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    add_attempt_flag(parser)
    parser.add_argument("--json", action="store_true", help="print it as 'bringup run --json' does")


def main(arguments: argparse.Namespace) -> int:
    database = open_database()
    run = find_run(database, arguments.run, arguments.attempt)
    findings = findings_of(database, run)
    if arguments.json:
        print_json(json_with(run, findings))
        return 0
    print_report(run, database.home, sys.stdout, findings, with_last_lines=True, all_steps=True)
    paint = Painter(sys.stdout)
    for job in run.jobs.values():
        if summary := "".join(step.end.summary for _, step in sorted(job.steps.items()) if step.end).strip():
            print(f"\n{paint(printable(f'── Summary of {job.leg.name}'), 'bold')}\n{printable(summary)}")
    return 0
