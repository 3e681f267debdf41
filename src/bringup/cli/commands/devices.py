"""Show this machine's devices and who holds them, or quarantine and restore them.

  bringup devices                                   what is free, leased or quarantined, and why
  bringup devices quarantine npu0 --reason 'fan'    give npu0 to no more jobs
  bringup devices restore npu0                      use it again, after a health check
  bringup devices quarantine --machine              start no more jobs here
  bringup devices restore --machine

A running job is left to finish. After 'bringup login', with BRINGUP_URL, or while a server runs in this home, the
command covers that server's machines. A fleet's device is MACHINE/ID, or its id alone if that is unique.
'bringup devices restore NAME --machine' restores a whole agent.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Mapping, Sequence
from typing import Any

from bringup.cli.backend import Backend, backend_for_machines, open_backend
from bringup.cli.local_backend import LocalBackend
from bringup.cli.views.text import borrowed_by, print_json, print_table, printable
from bringup.devices.quarantine import MACHINE
from bringup.errors import BringupError, one_of
from bringup.units import counted, duration, size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup devices`."""
    verbs = ("list", "quarantine", "restore")
    parser.add_argument("verb", nargs="?", choices=verbs, default="list", help="what to do (default: list)")
    parser.add_argument("ids", nargs="*", metavar="ID", default=[], help="the devices to act on")
    parser.add_argument("--machine", action="store_true", help="act on the machine itself")
    parser.add_argument("--reason", metavar="TEXT", default="", help="tell others the reason for the quarantine")
    parser.add_argument("--local", action="store_true", help="use this machine's own devices, and ask no server")
    parser.add_argument("--json", action="store_true", help="list the devices, or with --machine the machine, as JSON")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup devices`, and return its exit code."""
    backend = LocalBackend() if arguments.local else backend_for_machines(open_backend())
    if arguments.machine and arguments.ids and not backend.machine():
        return _change_agents(backend, arguments)
    known = list(map(_name, backend.devices())) if arguments.ids else []
    names = [_resolve_name(name, known) for name in arguments.ids]
    if arguments.machine:
        names.append(MACHINE)
    if arguments.verb != "list" and not names:
        raise BringupError(f"say what to {arguments.verb}", "give the id of a device, or --machine")
    for name in names:
        _change(backend, name, arguments)
    devices = [device for device in backend.devices() if not names or _name(device) in names]
    if arguments.json:
        print_json(backend.machine() if arguments.machine else devices)
        return 0
    if devices:
        print_table([("ID", "KIND", "STATE", "LABELS", "DETAIL"), *map(_device_row, devices)])
    elif not names:
        print("No devices were found. [[devices]] in config.toml adds one.")
    if machine := backend.machine():
        _print_machine(machine, backend)
    return 0


def _change_agents(backend: Backend, arguments: argparse.Namespace) -> int:
    if arguments.verb == "list":
        raise BringupError("this server has a fleet", "'bringup machines' lists its machines")
    for name in arguments.ids:
        _change(backend, f"{name}/{MACHINE}", arguments)
        print(f"{name} is {'in service' if arguments.verb == 'restore' else 'out of service'}.")
    return 0


def _change(backend: Backend, name: str, arguments: argparse.Namespace) -> None:
    if arguments.verb == "quarantine":
        backend.quarantine(name, arguments.reason)
    elif arguments.verb == "restore":
        backend.restore(name)


def _name(device: Mapping[str, Any]) -> str:
    return "/".join(filter(None, [device.get("machine"), device["id"]]))


def _resolve_name(given: str, known: Sequence[str]) -> str:
    if not (fitting := [name for name in known if given in (name, name.rpartition("/")[2])]):
        raise BringupError(f"there is no device '{given}'", one_of(given, known))
    if len(fitting) > 1:
        raise BringupError(f"{len(fitting)} machines have a '{given}'", f"name one, as {fitting[0]}")
    return fitting[0]


def _device_row(device: Mapping[str, Any]) -> tuple[str, ...]:
    holders = [holder["name"] for holder in device["holders"]]
    if device.get("borrower"):
        holders = [borrowed_by(device["borrower"])]
    details = [device["reason"], *holders, device["busy"] and f"busy: {device['busy']} has it open"]
    labels = [label for label in device["labels"] if label != device["id"].lower()]
    return _name(device), device["kind"], device["state"], ",".join(labels), "; ".join(filter(None, details))


def _print_machine(machine: Mapping[str, Any], backend: Backend) -> None:
    for heading, key in (("HOLDER", "holders"), ("WAITER", "waiters")):
        if machine[key]:
            print()
            rows = [_claim_row(claimant, backend.user_name(claimant["uid"])) for claimant in machine[key]]
            print_table([(heading, "USER", "PID", "TIME", "CLAIM"), *rows])
    service = "in service." if machine["in_service"] else f"out of service: {printable(machine['reason'])}"
    print(f"\nThis machine is {service}")


def _claim_row(claimant: Mapping[str, Any], user: str) -> tuple[str, ...]:
    parts = {
        "whole_machine": "the whole machine",
        "devices": counted(claimant["devices"], "device"),
        "cores": counted(claimant["cores"], "core"),
        "memory_bytes": f"{size(claimant['memory_bytes'])} of memory",
        "disk_bytes": f"{size(claimant['disk_bytes'])} of disk",
    }
    claim = ", ".join(text for key, text in parts.items() if claimant[key]) or "-"
    return claimant["name"], user, str(claimant["pid"]), duration(time.time() - claimant["since"]), claim
