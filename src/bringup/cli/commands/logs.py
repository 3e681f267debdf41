"""Print the logs of a run, job after job."""

from __future__ import annotations

import argparse
import sys
import time

from bringup.cli.backend import Backend, find_run
from bringup.cli.options.run_id import add_attempt_flag, add_run_argument
from bringup.cli.views.log_lines import LinePrinter, styled
from bringup.cli.views.text import Painter, printable
from bringup.client.records import RemoteLog
from bringup.errors import BringupError, one_of
from bringup.store.logs import LogReader
from bringup.store.records import JobRecord, RunRecord


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup logs`."""
    add_run_argument(parser)
    add_attempt_flag(parser)
    parser.add_argument("--job", metavar="NAME", help="print only the job with this id, or the leg with this name")
    parser.add_argument("--failed", action="store_true", help="print only the steps that failed")
    parser.add_argument("--follow", action="store_true", help="keep printing until the run ends")
    parser.add_argument("--timestamps", action="store_true", help="start each line with the time it was printed")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup logs`, and return its exit code."""
    if arguments.follow and arguments.failed:
        raise BringupError("--follow cannot be combined with --failed", "a step's result is known only at its end")
    run, backend = find_run(arguments.run, arguments.attempt)
    if arguments.job and not _chosen(run, arguments.job) and (run.result or not arguments.follow):
        names = dict.fromkeys(name for job in run.jobs.values() for name in (job.leg.job, job.leg.name))
        raise BringupError(f"run {run.id} has no job '{arguments.job}'", one_of(arguments.job, names))
    printer = _Printer(backend, arguments)
    while True:
        jobs = _chosen(run, arguments.job)
        for job in jobs:
            printer.print_new_lines(run, job, prefixed=len(jobs) > 1 or not arguments.job)
        if run.result or not arguments.follow:
            return 0
        run = backend.poll(run)


def _chosen(run: RunRecord, wanted: str | None) -> list[JobRecord]:
    return [job for job in run.jobs.values() if job.is_named(wanted)]


class _Printer:
    def __init__(self, backend: Backend, arguments: argparse.Namespace) -> None:
        self._backend = backend
        self._arguments = arguments
        self._paint = Painter(sys.stdout)
        self._lines = LinePrinter(sys.stdout.buffer)
        self._readers: dict[str, LogReader | RemoteLog] = {}
        self._latest_steps: dict[str, int] = {}

    def print_new_lines(self, run: RunRecord, job: JobRecord, *, prefixed: bool) -> None:
        if job.key not in self._readers:
            self._readers[job.key] = self._backend.log(run, job)
        name = self._paint(f"[{printable(job.leg.name)}] ", "dim") if prefixed else ""
        for output, moment in self._readers[job.key].read():
            step = job.steps.get(output.step) or job.void_steps.get(output.step)
            result = step.end and step.end.outcome if step else job.result
            if self._arguments.failed and result != "failure":
                continue
            clock = time.strftime("%Y-%m-%dT%H:%M:%SZ ", time.gmtime(moment)) if self._arguments.timestamps else ""
            prefix = (self._paint(clock, "dim") + name).encode(errors="replace")
            if step and self._latest_steps.get(job.key) != output.step:
                self._latest_steps[job.key] = output.step
                heading = f"{self._paint('▶', 'cyan')} {printable(step.name)}\n"
                self._lines.print(prefix, heading.encode(errors="replace"), None)
            self._lines.print(prefix, styled(output, self._paint), (job.key, output.step))
