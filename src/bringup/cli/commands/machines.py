"""List the machines that run the server's jobs, or drain or remove one.

bringup machines                     each with its state, labels, devices and jobs
bringup machines drain npu-box-1     let its jobs end, and give it no more; 'bringup drain NAME --wait' also waits
bringup machines undo npu-box-1      give it jobs again
bringup machines remove npu-box-1    forget it; its jobs count as lost, and its agent exits
bringup machines forget-label npu    let a label whose devices are all gone run without one
"""

from __future__ import annotations

import argparse
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from bringup.cli.backend import open_server
from bringup.cli.options.subcommands import Columns, add_json_flag, drain_machine, filled_columns, print_list
from bringup.cli.views.text import borrowed_by, moment
from bringup.client.api import path
from bringup.errors import BringupError
from bringup.units import duration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup machines`."""
    verbs = ("list", "drain", "undo", "remove", "forget-label")
    parser.add_argument("verb", nargs="?", choices=verbs, default="list", help="what to do (default: list)")
    parser.add_argument("names", nargs="*", metavar="NAME", default=[], help="the machines or labels to act on")
    parser.add_argument("--reason", metavar="TEXT", help="with drain, say why, to those whose jobs wait")
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup machines`, and return its exit code."""
    if arguments.reason and arguments.verb != "drain":
        raise BringupError("--reason says why a drain begins", "write 'bringup machines drain NAME --reason TEXT'")
    api = open_server().api
    if arguments.verb == "list":
        machines = [one for one in api.get("machines") if one["name"] in arguments.names or not arguments.names]
        if_none = "There is no such machine." if arguments.names else "No machine has joined. 'bringup agent' adds one."
        print_list(machines, {**_COLUMNS, **filled_columns(_OPTIONAL_COLUMNS, machines)}, arguments, if_none)
        return 0
    if not arguments.names:
        what = "label" if arguments.verb == "forget-label" else "machine"
        raise BringupError(f"no {what} was named", f"write 'bringup machines {arguments.verb} NAME'")
    for name in arguments.names:
        if arguments.verb == "remove":
            api.call("DELETE", path("machines", name))
            print(f"{name} is removed. Its agent can join again, unless you revoke its token.")
        elif arguments.verb == "forget-label":
            api.call("DELETE", path("device-labels", name))
            print(f"Jobs with the label {name} now run without a device.")
        else:
            drain_machine(api, name, arguments.reason, undo=arguments.verb == "undo")
    return 0


def _state(machine: Mapping[str, Any]) -> str:
    states = [machine["state"].replace("_", " ")]
    if machine["drained"] and not machine["state"].startswith("drain"):
        states.append("drained")
    if machine.get("outdated") and machine["state"] != "outdated":  # an older server lacks the newer fields
        states.append("outdated")
    return ", ".join(states)


def _group(machine: Mapping[str, Any]) -> str | None:
    return f"{machine['group'] or 'default'} (reserved)" if machine.get("reserved") else machine.get("group")


def _reason(machine: Mapping[str, Any]) -> str:
    problem = machine["reason"] or machine.get("disk_warning")
    reasons = [problem] if problem else []
    if (drain := machine.get("drain")) and drain["reason"]:
        reasons.append(f"{drain['reason']} ({drain['actor']}, {moment(drain['time'])})")
    return "; ".join(reasons)


def _borrowed(machine: Mapping[str, Any]) -> str:
    return "; ".join(f"{one['id']} {borrowed_by(one['borrower'])}" for one in machine["devices"] if one.get("borrower"))


def _devices(machine: Mapping[str, Any]) -> str:
    states = Counter(device["state"] for device in machine["devices"])
    return ", ".join(f"{count} {state}" for state, count in sorted(states.items()))


_COLUMNS: Columns = {
    "NAME": lambda machine: machine["name"],
    "STATE": _state,
    "JOBS": lambda machine: machine["running"],
    "DEVICES": _devices,
    "VERSION": lambda machine: machine["version"],
    "HEARD": lambda machine: f"{duration(max(0, time.time() - machine['last_heard']))} ago",
    "LABELS": lambda machine: "any" if machine["labels"] is None else ",".join(machine["labels"]),
}
_OPTIONAL_COLUMNS: Columns = {"GROUP": _group, "BORROWED": _borrowed, "REASON": _reason}
