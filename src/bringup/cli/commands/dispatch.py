"""Start a workflow that has workflow_dispatch on the server, and print the run's id.

bringup dispatch compiler nightly.yml --ref release/19 --input card=n300
"""

from __future__ import annotations

import argparse
import sys

from bringup.cli.backend import open_server
from bringup.cli.follow import wait_for_run
from bringup.cli.options.key_values import pair
from bringup.client.api import path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup dispatch`."""
    parser.add_argument("repo", metavar="NAME", help="the repository, as 'bringup repo list' has it")
    parser.add_argument("workflow", metavar="WORKFLOW", help="the workflow's name in .github/workflows")
    parser.add_argument("--ref", default="", help="run this branch or tag (default: the default branch)")
    text = "set an input (repeatable)"
    parser.add_argument("--input", metavar="K=V", type=pair, action="append", default=[], help=text)
    parser.add_argument("--wait", action="store_true", help="wait, report on stderr, and exit as 'run' would")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup dispatch`, and return its exit code."""
    server = open_server()
    body = {"workflow": arguments.workflow, "ref": arguments.ref, "inputs": dict(arguments.input)}
    run = server.api.call("POST", path("repos", arguments.repo, "dispatch"), body)
    print(run["id"], flush=True)
    return wait_for_run(server, server.record_of(run), sys.stderr) if arguments.wait else 0
