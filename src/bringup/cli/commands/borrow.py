"""Borrow a device from a server, and get a shell or run a command on it, with this checkout and its uncommitted work.

It waits in the queue like a job, and gets no secrets. The device goes back when the shell exits or the time is up,
and the files are deleted then. If the connection drops, the shell goes on, and you can attach again.

examples:
  bringup borrow npu                           a shell for an hour
  bringup borrow npu --minutes 10 -- make check
  bringup borrow npu,ubuntu-24.04              several labels, as in runs-on
  bringup borrow --list                        who has what, and until when
  bringup borrow --attach                      return to your shell
  bringup borrow --extend --minutes 30
  bringup borrow --end 12                      give it back; an admin can end anyone's
"""

from __future__ import annotations

import argparse
import math
import os
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

from bringup.cli.backend import open_server, repo_of_checkout
from bringup.cli.options.selection import open_project
from bringup.cli.options.subcommands import Columns, add_json_flag, add_repo_flag, print_list
from bringup.cli.uploads import branch_of, send_commit
from bringup.cli.views.text import clock_time, print_note, printable
from bringup.client.api import ApiClient, path
from bringup.client.bundle import GitBundle
from bringup.client.errors import ServerUnavailable
from bringup.client.shell import ShellEnded, run_shell
from bringup.errors import BringupError
from bringup.git.repository import NO_COMMIT, open_repository
from bringup.system.stop_token import StopToken
from bringup.worker.shell.frames import BORROWING_ENDED_CODE

_POLL_SECONDS = 0.25
_BRIEF_WAIT_SECONDS = 1  # which is not worth a message, as that for a health check
_CHECK_SECONDS = 60  # for which the check of the device is awaited
_EXTENSION_MINUTES = 15
_LATEST = 0  # in place of an id, for the caller's own borrowing

_COLUMNS: Columns = {
    "ID": lambda one: one["id"],
    "OWNER": lambda one: one["owner"],
    "LABELS": lambda one: ",".join(one["labels"]),
    "STATE": lambda one: one["state"],
    "UNTIL": lambda one: one["until"] and clock_time(one["until"]),
    "DETAIL": lambda one: _devices(one) if one["machine"] else one["reason"],
}


class _HungUp(BaseException):
    """The terminal was closed."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup borrow`."""
    parser.usage = (
        "bringup borrow LABEL [--minutes N] [-- COMMAND...]\n"
        "       bringup borrow --list | --attach [ID] | --extend [ID] [--minutes N] | --end [ID]"
    )
    parser.set_defaults(command=[])
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("label", metavar="LABEL", nargs="?", help="a device's label or id; separate several with commas")
    what.add_argument("--list", action="store_true", help="list the borrowings")
    by_id: dict[str, Any] = {"metavar": "ID", "nargs": "?", "type": int, "const": _LATEST}
    what.add_argument("--attach", help="attach to a borrowing's shell again (default: your only one)", **by_id)
    what.add_argument("--extend", help="give a borrowing more time", **by_id)
    what.add_argument("--end", help="give a device back", **by_id)
    text = f"for how long (default: 60), or with --extend how much longer (default: {_EXTENSION_MINUTES})"
    parser.add_argument("--minutes", metavar="N", type=_minutes, help=text)
    add_repo_flag(parser)
    parser.add_argument("--no-checkout", action="store_true", help="start with an empty workspace")
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup borrow`, and return its exit code."""
    if arguments.command and arguments.label is None:
        raise BringupError("a command needs a new borrowing", "write 'bringup borrow LABEL -- COMMAND'")
    api = open_server().api
    if arguments.list:
        print_list(api.get("borrowings"), _COLUMNS, arguments, "Nobody has borrowed a device.")
    elif arguments.extend is not None:
        route = path("borrowings", _chosen(api, arguments.extend), "extend")
        extended = api.call("POST", route, {"minutes": arguments.minutes or _EXTENSION_MINUTES})
        print(printable(f"You have {_devices(extended)} until {clock_time(extended['until'])}."))
    elif arguments.end is not None:
        ended = api.call("DELETE", path("borrowings", _chosen(api, arguments.end)))
        print(f"Borrowing {ended['id']} is ended.")
    elif arguments.attach is not None:
        return _use(api, _chosen(api, arguments.attach), ())
    else:
        body = {"labels": arguments.label.split(","), "minutes": arguments.minutes, **_checkout(api, arguments)}
        return _use(api, api.call("POST", "borrowings", body)["id"], arguments.command)
    return 0


def _checkout(api: ApiClient, arguments: argparse.Namespace) -> dict[str, str]:
    """Upload this checkout, and return the fields that name it. Without one, --repo gives its default branch."""
    if arguments.no_checkout:
        return {}
    try:
        repository = open_repository(os.getcwd())
    except BringupError:
        repository = None
    if not repository or repository.sha == NO_COMMIT:
        if not arguments.repo:
            print_note("This is no git checkout with a commit, so the workspace is empty.")
        return {"repo": arguments.repo or ""}
    if not (repo := arguments.repo or (repo_of_checkout(api.get("repos")) or {}).get("name")):
        print_note(f"The server does not have {repository.name}, so the workspace is empty; --repo names a repository.")
        return {}
    project = open_project(repository)
    with closing(project.sources):
        bundle = GitBundle(project.sources())
        send_commit(api, repo, bundle)
    return {"repo": repo, "commit": bundle.sha, "branch": branch_of(repository)}


def _use(api: ApiClient, borrowing_id: str, command: Sequence[str]) -> int:
    """Wait for a borrowing and attach to it, and return the exit code. Ctrl-C gives the device back."""
    route = path("borrowings", borrowing_id)
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    try:
        borrowing = _await_device(api, route)
        signal.signal(signal.SIGHUP, _raise_hung_up)
        print_note(
            f"You have {_devices(borrowing)} until {clock_time(borrowing['until'])}, as borrowing {borrowing_id}."
        )
        may_use_terminal = borrowing["terminal"] is not False
        heartbeat = partial(api.call, "POST", f"{route}/heartbeat")
        code = run_shell(api, f"{route}/shell", {"command": command}, heartbeat, may_use_terminal=may_use_terminal)
        why_ended = ""
    except ShellEnded as end:
        if end.code != BORROWING_ENDED_CODE:
            raise _cut_off(end.reason, borrowing_id) from None
        print_note(f"\nBorrowing {borrowing_id} has ended: {end.reason}.")
        code, why_ended = end.code, end.reason
    except ServerUnavailable as error:
        raise _cut_off(error.cause, borrowing_id) from None
    except _HungUp:
        return 128 + signal.SIGHUP
    except (KeyboardInterrupt, BrokenPipeError):
        api.call("DELETE", route)
        raise
    _await_check(api, route, why_ended)
    return code


def _await_device(api: ApiClient, route: str) -> Any:
    told, last_reason, since = None, None, 0.0
    while True:
        borrowing = api.with_retries(partial(api.call, "POST", f"{route}/heartbeat"))
        state, reason = borrowing["state"], borrowing["reason"]
        if state == "active":
            return borrowing
        if state in ("ending", "ended"):
            raise BringupError(f"borrowing {borrowing['id']} has ended" + (f": {reason}" if reason else ""))
        if reason != last_reason:
            last_reason, since = reason, time.monotonic()
        has_lasted = time.monotonic() > since + _BRIEF_WAIT_SECONDS
        if state == "waiting" and has_lasted and reason not in (None, told):
            print_note(f"Waiting, since {reason}.")
            told = reason
        time.sleep(_POLL_SECONDS)


def _cut_off(reason: str, borrowing_id: str) -> BringupError:
    remedy = f"while the borrowing lasts, 'bringup borrow --attach {borrowing_id}' returns to it"
    return BringupError(f"the connection to the shell has ended: {reason}", remedy)


def _await_check(api: ApiClient, route: str, why_ended: str) -> None:
    """Wait until the device has been checked, and say if it was sick."""
    deadline = StopToken(_CHECK_SECONDS)
    with suppress(BringupError, KeyboardInterrupt, _HungUp):
        while (borrowing := api.get(route))["state"] != "ended" and not deadline.stopped:
            time.sleep(_POLL_SECONDS)
        problem = (borrowing["reason"] or "").removeprefix(why_ended).removeprefix("; ")
        print_note(f"You have given back {_devices(borrowing)}" + (f"; {problem}." if problem else "."))


def _chosen(api: ApiClient, given: int) -> str:
    if given != _LATEST:
        return str(given)
    own = [one["id"] for one in api.get("borrowings") if one["is_own"] and one["state"] != "ending"]
    if not own:
        raise BringupError("you have no borrowing", "'bringup borrow --list' shows everyone's")
    if len(own) > 1:
        raise BringupError(f"you have {len(own)} borrowings", f"give the id of one: {', '.join(own)}")
    return str(own[0])


def _devices(borrowing: Mapping[str, Any]) -> str:
    return f"{', '.join(borrowing['devices'])} on {borrowing['machine']}"


def _minutes(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError("give a number above 0, such as 30 or 0.5")


def _raise_hung_up(*_: object) -> None:
    raise _HungUp
