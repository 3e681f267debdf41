"""Show who did what on the server, starting with the newest entry."""

from __future__ import annotations

import argparse

from bringup.cli.backend import open_server
from bringup.cli.options.subcommands import Columns, add_json_flag, print_list
from bringup.cli.views.text import moment

_TABLE_ROWS = 50
_COLUMNS: Columns = {
    "TIME": lambda entry: moment(entry["time"]),
    "WHO": lambda entry: entry["actor"],
    "FROM": lambda entry: entry["address"],
    "ACTION": lambda entry: entry["action"],
    "SUBJECT": lambda entry: entry["subject"],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup audit`."""
    parser.add_argument("--actor", metavar="NAME", help="show only what this person, or a token of this name, did")
    parser.add_argument("--action", help="show only this action, such as secret.set, or a whole kind, such as secret")
    text = f"show at most N entries (default: {_TABLE_ROWS}, or all with --json)"
    parser.add_argument("--limit", metavar="N", type=int, help=text)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup audit`, and return its exit code."""
    usual = -1 if arguments.json else _TABLE_ROWS
    limit = usual if arguments.limit is None else arguments.limit
    entries = list(open_server().api.pages("audit", limit, actor=arguments.actor, action=arguments.action))
    print_list(entries, _COLUMNS, arguments, "The audit log has no such entry.")
    return 0
