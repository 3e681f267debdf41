"""Wait until a run ends, and exit as 'bringup run' would have."""

from __future__ import annotations

import argparse

from bringup.cli.backend import find_run, open_backend
from bringup.cli.driving_flags import stream_for
from bringup.cli.stored import add_run_argument
from bringup.cli.watching import await_end


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("--json", action="store_true", help="print it as 'bringup run --json' does")


def main(arguments: argparse.Namespace) -> int:
    backend = open_backend()
    return await_end(backend, find_run(backend, arguments.run), stream_for(arguments), as_json=arguments.json)
