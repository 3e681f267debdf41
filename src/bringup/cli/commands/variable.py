"""Set, list or remove the entries of `vars` for repositories on the server.

bringup variable set CARD n300
bringup variable set URL https://example.com --repo compiler --environment staging
bringup variable set MIRROR https://mirror.example.com --all-repos
"""

from __future__ import annotations

import argparse

from bringup.cli.options.subcommands import Columns, run_subcommand
from bringup.cli.options.values import ValueSubcommands

_COLUMNS: Columns = {"VALUE": lambda variable: variable["value"][:60]}

main = run_subcommand


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup variable`."""
    verb = ValueSubcommands("variable", _COLUMNS, lambda arguments: {"value": arguments.value}).add_to(parser)
    verb.add_argument("value", metavar="VALUE")
