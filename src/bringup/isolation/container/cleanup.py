"""Record what a job makes with the container engine, so that it is removed however bringup ends."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from bringup.config.home import Home
from bringup.isolation.container.client import EngineClient, EngineError
from bringup.isolation.container.ownership import reclaim
from bringup.isolation.protocol import MachineSpec
from bringup.system import this_machine
from bringup.system.locks import try_lock
from bringup.system.processes import start

LABEL = "bringup.job"

# If no line comes from bringup, it ends the engine's commands, which are in its process group, and takes over.
_WATCH = "trap '' HUP INT TERM; read -r _ || { kill -TERM 0; exec \"$@\"; }"
_MAX_ATTEMPTS = 20


class CleanupList:
    """A file lists one job's containers, networks and volumes, and a watchdog removes them if bringup dies."""

    def __init__(self, client: EngineClient, machine_spec: MachineSpec) -> None:
        self.name = f"bringup-{os.urandom(6).hex()}"
        os.makedirs(folder := cleanup_folder(machine_spec.home), exist_ok=True)
        self._path = os.path.join(folder, self.name)
        while not (lock := try_lock(self._path)):  # another bringup may be looking at it
            time.sleep(0.01)
        self._lock, self._writing = lock, threading.Lock()
        self.entries: dict[str, list[str]] = {}
        self.add("command", *client.command)
        self.add("podman" if client.is_podman else "docker")
        self.add("trash", machine_spec.home.folder("trash"))
        self._watchdog = start_watchdog(__name__, self._path, client.env, machine_spec.leases)
        self.client = client._replace(process_group=self._watchdog.pid)

    def add(self, kind: str, *items: str) -> None:
        """Record items before they are made."""
        with self._writing, open(self._path, "a") as file:
            self.entries.setdefault(kind, []).extend(items)
            file.write(json.dumps([kind, items]) + "\n")

    def close(self) -> bool:
        """Remove all that is listed, and return whether it is gone. If not, the watchdog goes on trying."""
        removed = _remove(self.client, self.name, self.entries)
        if removed:
            os.unlink(self._path)
        self._lock.release()
        if removed:
            self._watchdog.communicate(b"\n")
        elif self._watchdog.stdin:
            self._watchdog.stdin.close()
        return removed


def start_watchdog(module: str, path: str, env: Mapping[str, str], leases: Sequence[int]) -> subprocess.Popen[bytes]:
    """Start a process that runs `python -m MODULE PATH` if its stdin closes before a line has come.

    It holds the leases too, so they last as long as the containers do.
    """
    return start(
        ["/bin/sh", "-c", _WATCH, "bringup-containers", sys.executable, "-m", module, path],
        cwd="/",
        env=env,
        process_group=0,
        pass_fds=leases,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def watchdog_attempts() -> Iterator[None]:
    """Yield once for each of a watchdog's attempts, after a pause that grows."""
    for attempt in range(_MAX_ATTEMPTS):
        time.sleep(0.5 * 1.5**attempt)  # at first, for a command that was making a container
        yield


def remove_abandoned_containers(path: str) -> bool:
    """Remove what a killed job's list names, and return False if some of it remains.

    A list that is locked belongs to a live process, and is left alone.
    """
    if not (lock := try_lock(path)):
        return True
    with lock:
        entries: dict[str, list[str]] = {}
        with open(path) as file, suppress(ValueError):  # the last line may be cut short
            for kind, items in map(json.loads, file):
                entries.setdefault(kind, []).extend(items)
        if "trash" in entries:
            # The job's folder may have been moved there since.
            entries.setdefault("folders", []).extend(entries["trash"])
            client = EngineClient(entries["command"], "podman" in entries, os.environ)
            if not _remove(client, os.path.basename(path), entries):
                return False
        os.unlink(path)
        return True


def _remove(client: EngineClient, name: str, entries: Mapping[str, Sequence[str]]) -> bool:
    try:
        if containers := client("ps", "--all", "--quiet", f"--filter=label={LABEL}={name}").split():
            client("rm", "--force", "--volumes", *containers)
        for kind in "network", "volume":
            for made in set(entries.get(kind, ())):
                if not client.succeeds(kind, "rm", made) and client.succeeds(kind, "inspect", made):
                    return False
    except (EngineError, OSError):
        return False
    finally:
        with suppress(OSError):
            reclaim(client, entries.get("folders", ()), entries.get("images", ()))
    return True


def cleanup_folder(home: Home) -> str:
    """Return the folder of this machine's cleanup lists."""
    return os.path.join(home.path, "containers", "running", this_machine.host_name())  # machines may share a home


def remove_leftovers(home: Home) -> None:
    """Remove the containers that a killed bringup left."""
    folder = cleanup_folder(home)
    if os.path.isdir(folder):
        for name in os.listdir(folder):
            remove_abandoned_containers(os.path.join(folder, name))


if __name__ == "__main__":
    for _ in watchdog_attempts():
        if remove_abandoned_containers(sys.argv[1]):
            break
