"""Show the jobs that run on the server and those that wait, each with the reason, or move a run up.

  bringup queue
  bringup queue move-up 12    start run 12's jobs next

A developer's move passes the other runs of that repository. An admin's passes those of all repositories.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Mapping
from typing import Any

from bringup.cli.backend import open_server
from bringup.cli.options.subcommands import Columns, add_json_flag, print_list
from bringup.cli.views.text import clock_time
from bringup.client.api import path
from bringup.errors import BringupError
from bringup.units import duration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup queue`."""
    verbs = ("list", "move-up")
    parser.add_argument("verb", nargs="?", choices=verbs, default="list", help="what to do (default: list)")
    parser.add_argument("run", nargs="?", metavar="ID", type=int, help="the run to move up")
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup queue`, and return its exit code."""
    if (arguments.verb == "move-up") != (arguments.run is not None):
        raise BringupError("move-up takes the id of a run, and list takes none", "write 'bringup queue move-up ID'")
    api = open_server().api
    if arguments.verb == "move-up":
        move = api.call("POST", path("runs", arguments.run, "move-up"))
        others = "all other runs" if move["ahead_of_all"] else "the other runs of its repository"
        print(f"Run {arguments.run} is ahead of {others}.")
        return 0
    queue = api.get("queue")
    jobs = [{**job, "state": state} for state in ("running", "waiting") for job in queue[state]]
    print_list(jobs, _COLUMNS, arguments, "No job runs or waits.")
    return 0


def _detail(job: Mapping[str, Any]) -> str:
    until = (job.get("borrower") or {}).get("until")  # an older server lacks the newer fields
    parts = [job.get("machine"), *job.get("devices", ()), until and f"until {clock_time(until)}"]
    return job["reason"] or ", ".join(filter(None, parts))


_COLUMNS: Columns = {
    "RUN": lambda job: job["run"],
    "REPOSITORY": lambda job: job["repository"],
    "JOB": lambda job: job["name"][:50],
    "LABELS": lambda job: ",".join(job["labels"]),
    "TIME": lambda job: duration(max(0, time.time() - job["since"])),
    "STATE": lambda job: "moved up" if job["state"] == "waiting" and job.get("moved_up") else job["state"],
    "DETAIL": _detail,
}
