"""Repeat a run as a new attempt under the same id, with the same event, flags and commit.

With --job, that job or leg runs again with the jobs that need it, and all others keep their results.
While HEAD is still that commit, the current uncommitted work is included. A server runs the same commit as before.
With --cold it uses no warm cache and no snapshot, which settles whether they are to blame for a result.
"""

from __future__ import annotations

import argparse

from bringup.cli.backend import find_run_to_change
from bringup.cli.follow import start_attempt
from bringup.cli.options.key_values import add_secret_flags
from bringup.cli.options.run_flags import add_run_flags, add_skip_step_flag, add_warm_flags
from bringup.cli.options.run_id import add_run_argument
from bringup.cli.rerun_support import start_new_attempt
from bringup.client.remote import RemoteBackend
from bringup.runs.rerun import PreviousAttempt, keys_of_jobs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup rerun`."""
    add_run_argument(parser)
    text = "run only the jobs that did not succeed, and those that need them"
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--failed", action="store_true", help=text)
    text = "run only this job or leg, by its id or name, and the jobs that need it (repeatable)"
    which.add_argument("--job", dest="job_names", metavar="NAME", action="append", default=[], help=text)
    add_skip_step_flag(parser)
    add_secret_flags(parser)
    add_warm_flags(parser)
    add_run_flags(parser)


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup rerun`, and return its exit code."""
    run, backend = find_run_to_change(arguments.run)
    if isinstance(backend, RemoteBackend):
        body = {"failed": arguments.failed}
        if arguments.job_names:  # an older server refuses this field, and the next
            body["jobs"] = arguments.job_names
        if arguments.warm is not None:
            body["warm"] = arguments.warm
        return start_attempt(backend, run, "rerun", body, arguments)
    jobs = keys_of_jobs(run, arguments.job_names) if run.result else []  # one in progress is refused next
    previous_attempt = PreviousAttempt(
        backend.database.home, run, only_failed=arguments.failed, resumes=False, jobs=jobs
    )
    return start_new_attempt(backend.database, previous_attempt, arguments)
