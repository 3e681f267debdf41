"""Find the processes that have a device open. An ordinary user sees only their own."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from bringup.devices.device import Device

_NAME_LENGTH = 15  # the kernel cuts a process's name there


def find_open_handles(devices: Sequence[Device], *, dying_too: bool) -> dict[str, str]:
    """Return a process that has the device open, by the id of each busy device.

    A dying process was killed, but is stuck in the driver.
    """
    owners = {os.path.realpath(node): device for device in devices for node in device.nodes if os.path.exists(node)}
    if not (owners and os.path.isdir("/proc")):
        return {}
    found: dict[str, str] = {}
    for pid in _other_processes():
        with suppress(OSError):
            for device in [owners[path] for path in _open_files(pid) if path in owners]:
                name, is_dying = _status(pid)
                is_resident = any(fnmatchcase(name, resident[:_NAME_LENGTH]) for resident in device.residents)
                if not is_resident and (dying_too or not is_dying):
                    found.setdefault(device.id, f"{name} (pid {pid})")
    return found


def _other_processes() -> list[str]:
    """Return all pids but bringup's and its ancestors', which may have opened a node for the command that waits."""
    own, pid = set(), str(os.getpid())
    with suppress(OSError):
        while pid not in own:
            own.add(pid)
            pid = _fields(pid).get("PPid", pid)
    return [name for name in os.listdir("/proc") if name.isdigit() and name not in own]


def _open_files(pid: str) -> Iterator[str]:
    """Yield the names of a process's open files. A stat of each would hang on a dead NFS server."""
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        with suppress(FileNotFoundError):
            yield os.readlink(f"/proc/{pid}/fd/{descriptor}")


def _fields(pid: str) -> dict[str, str]:
    with open(f"/proc/{pid}/status", errors="replace") as file:
        return dict(re.findall(r"(?m)^(\w+):\t(.*)", file.read()))


def _status(pid: str) -> tuple[str, bool]:
    fields = _fields(pid)
    pending = int(fields.get("SigPnd", "0"), 16) | int(fields.get("ShdPnd", "0"), 16)
    return fields.get("Name", ""), bool(pending >> (signal.SIGKILL - 1) & 1)
