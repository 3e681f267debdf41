"""Send a test alert to each URL in the [notify] section of the server's config.toml.

  bringup alerts test

It exits with 1 if a URL does not take the alert.
"""

from __future__ import annotations

import argparse

from bringup.cli.backend import open_server
from bringup.cli.options.subcommands import add_subcommand


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup alerts`."""
    verbs = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    add_subcommand(verbs, "test", "send a test alert to each URL")


def main(_: argparse.Namespace) -> int:
    """Run `bringup alerts`, and return its exit code."""
    deliveries = open_server().api.call("POST", "alerts/test")
    for delivery in deliveries:
        print(f"{delivery['receiver']}: {delivery['error'] or 'sent'}")
    return int(any(delivery["error"] for delivery in deliveries))
