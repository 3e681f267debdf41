"""Show the jobs and steps of a run, with its annotations, its summaries, and the last lines of what failed.

For a run that has ended, it also shows the critical path, and the steps and waits that were slower than usual.
"""

from __future__ import annotations

import argparse
import sys

from bringup.cli.backend import find_run
from bringup.cli.follow import report
from bringup.cli.options.run_id import add_attempt_flag, add_run_argument
from bringup.cli.run_results import json_with
from bringup.cli.views.text import Painter, print_json, printable
from bringup.cli.views.timing import print_timing
from bringup.errors import BringupError

_SHORTEST_RUN_SECONDS = 1  # whose timing is shown unasked


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup show`."""
    add_run_argument(parser)
    add_attempt_flag(parser)
    parser.add_argument("--json", action="store_true", help="print the run as 'bringup run --json' does")
    parser.add_argument("--timing", action="store_true", help="show only where the time went, also with --json")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup show`, and return its exit code."""
    run, backend = find_run(arguments.run, arguments.attempt)
    if arguments.timing:
        if not (timing := backend.timing(run)):
            raise BringupError(f"run {run.id} has no timing yet", f"'bringup wait {run.id}' waits for its end")
        if arguments.json:
            print_json(timing)
        else:
            print_timing(run, timing)
        return 0
    if arguments.json:
        print_json(json_with(run, backend.findings(run)))
        return 0
    report(backend, run, sys.stdout, last_lines=True, all_steps=True)
    if (timing := backend.timing(run)) and timing["seconds"] >= _SHORTEST_RUN_SECONDS:
        print()
        print_timing(run, timing)
    paint = Painter(sys.stdout)
    for job in run.jobs.values():
        if summary := "".join(step.end.summary for _, step in sorted(job.steps.items()) if step.end).strip():
            print(f"\n{paint(printable(f'── Summary of {job.leg.name}'), 'bold')}\n{printable(summary)}")
    return 0
