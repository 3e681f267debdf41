"""Let the server finish the jobs that run, and start no more. It still takes events, and their jobs wait.

  bringup drain --wait && systemctl restart bringup
  bringup drain npu-box-1 --reason "new fans, back on Monday"

A restart or --undo ends the drain. With a NAME, that machine is drained instead, until --undo.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from bringup.cli.backend import open_server
from bringup.cli.options.subcommands import drain_machine
from bringup.client.api import ApiClient, path
from bringup.client.remote import POLL_SECONDS
from bringup.errors import BringupError
from bringup.units import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup drain`."""
    parser.add_argument("name", nargs="?", metavar="NAME", help="the machine to drain (default: the server)")
    parser.add_argument("--reason", metavar="TEXT", help="say why, to those whose jobs wait")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--wait", action="store_true", help="return when no job runs on that machine")
    either.add_argument("--undo", action="store_true", help="start jobs again")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup drain`, and return its exit code."""
    if arguments.undo and arguments.reason:
        raise BringupError("--reason says why a drain begins", "leave it out with --undo")
    api = open_server().api
    if arguments.name is not None:
        drain_machine(api, arguments.name, arguments.reason, undo=arguments.undo)
        if arguments.wait:
            _wait_until_idle(api, partial(api.get, path("machines", arguments.name, "drain")))
        return 0
    state = api.call(
        "DELETE" if arguments.undo else "PUT", "drain", {"reason": arguments.reason} if arguments.reason else None
    )
    doing = "starts jobs again" if arguments.undo else "starts no more jobs"
    print(f"The server {doing}; it has {state['running']} running and {state['waiting']} waiting.", flush=True)
    if arguments.wait:
        _wait_until_idle(api, lambda: api.get("drain") | {"running": api.get("drain/own")})
    return 0


def _wait_until_idle(api: ApiClient, fetch_state: Callable[[], Any]) -> None:
    reported = 0
    while True:
        state = api.with_retries(fetch_state)
        if not state["draining"]:
            raise BringupError("it starts jobs again, after a restart or --undo", "drain it once more")
        if not (running := state["running"]):
            print("No job runs on its machine.")
            return
        if running != reported:
            reported = running
            print(f"Waiting for {counted(running, 'job')}.", flush=True)
        time.sleep(POLL_SECONDS)
