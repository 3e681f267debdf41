"""Wait until a run ends, and exit as 'bringup run' would have."""

from __future__ import annotations

import argparse

from bringup.cli.backend import find_run
from bringup.cli.follow import wait_for_run
from bringup.cli.options.run_flags import stream_for
from bringup.cli.options.run_id import add_run_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup wait`."""
    add_run_argument(parser)
    parser.add_argument("--json", action="store_true", help="print the run as 'bringup run --json' does")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup wait`, and return its exit code."""
    run, backend = find_run(arguments.run)
    return wait_for_run(backend, run, stream_for(arguments), as_json=arguments.json)
