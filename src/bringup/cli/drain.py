"""Let the server finish the jobs that run, and start no more. It still takes events, and their jobs wait.

  bringup drain --wait && systemctl restart bringup

A restart ends it, and so does --undo.
"""

from __future__ import annotations

import argparse
import time
from functools import partial

from bringup.cli.text import counted
from bringup.client.api import Api
from bringup.client.finding import find_server
from bringup.client.remote import POLL_SECONDS
from bringup.errors import BringupError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--wait", action="store_true", help="return when no job runs on the server's own machine")
    either.add_argument("--undo", action="store_true", help="start jobs again")


def main(arguments: argparse.Namespace) -> int:
    api = find_server()
    state = api.call("DELETE" if arguments.undo else "PUT", "drain")
    doing = "starts jobs again" if arguments.undo else "starts no more jobs"
    print(f"The server {doing}; it has {state['running']} running and {state['waiting']} waiting.", flush=True)
    if arguments.wait:
        _await_rest(api)
    return 0


def _await_rest(api: Api) -> None:
    told = 0
    while True:
        running = api.patiently(partial(api.get, "drain/own"))
        if not api.patiently(partial(api.get, "drain"))["draining"]:
            raise BringupError("the server starts jobs again, after a restart or --undo", "drain it once more")
        if not running:
            print("No job runs on its machine.")
            return
        if told != (told := running):
            print(f"Waiting for {counted(running, 'job')}.", flush=True)
        time.sleep(POLL_SECONDS)
