"""Hold a job to the memory that it reserved, and notice when the kernel kills for lack of memory."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from bringup.system.files import read_or_empty

_CGROUPS = "/sys/fs/cgroup"
_PREFIX = "bringup-job-"
_OWN_GROUP = "bringup-main"  # inside a delegated group: for bringup itself, and the jobs that reserve no memory
_MOVE_ATTEMPTS = 10

_moving = threading.Lock()


@contextmanager
def memory_group(limit_bytes: int) -> Iterator[str]:
    """Give the folder of a new control group with this limit, or "" if there is no limit or none can be made."""
    group = _make_anywhere(limit_bytes) if limit_bytes else ""
    try:
        yield group
    finally:
        if group:
            _remove(group)


def in_memory_group(group: str, command: Sequence[str]) -> list[str]:
    """Return a command that joins a control group, if one is given, before it can fork.

    sh would drop variables such as INPUT_FETCH-DEPTH.
    """
    joining = ["bash", "-pc", 'echo 0 > "$0/cgroup.procs" && exec "$@"', group] if group else []
    return [*joining, *command]


class MemoryWatch:
    """This notices when the kernel kills a job's process for lack of memory."""

    def __init__(self, group: str, limit_bytes: int) -> None:
        self._files = [f"{group}/memory.events", f"{group}/memory.oom_control"] if group else ["/proc/vmstat"]
        self._limit = limit_bytes if group else 0
        self._kills = self._count()

    def new_kill_message(self) -> str | None:
        """Return what to tell the user, if the kernel has killed a process since the last call."""
        before, self._kills = self._kills, self._count()
        if self._kills == before:
            return None
        if self._limit:
            reserved = f"{self._limit / 2**30:.3g} GiB"
            return f"the kernel killed a process of this job for lack of memory; its labels reserve {reserved}"
        return "the kernel killed a process on this machine for lack of memory; reserve some with a label"

    def _count(self) -> int:
        found = re.search(r"(?m)^oom_kill (\d+)", "".join(map(read_or_empty, self._files)))
        return int(found[1]) if found else 0


def _places() -> Iterator[tuple[str, str]]:
    """Yield where a group might be made, each with the name of its limit's file."""
    for controllers, path in re.findall(r"(?m)^\d+:([^:]*):(.*)$", read_or_empty("/proc/self/cgroup")):
        if "memory" in controllers.split(","):
            yield f"{_CGROUPS}/memory{path}", "memory.limit_in_bytes"
        elif not controllers:  # version 2, in which a group that has processes can have no limited children
            own = f"{_CGROUPS}{path}"
            with _moving, suppress(OSError):
                if _is_delegated(own) and not _limits_children(own):
                    _let_limit_children(own)
            yield from ((parent, "memory.max") for parent in (own, os.path.dirname(own)) if _limits_children(parent))


def _limits_children(group: str) -> bool:
    return "memory" in read_or_empty(f"{group}/cgroup.subtree_control").split()


def _is_delegated(group: str) -> bool:
    """Return whether systemd has given bringup this group with its memory, as `Delegate=yes` does."""
    if "memory" not in read_or_empty(f"{group}/cgroup.controllers").split():
        return False
    is_given_to_user = os.stat(group).st_uid == os.geteuid() != os.stat(os.path.dirname(group)).st_uid
    return is_given_to_user or any(name.endswith(".delegate") for name in os.listxattr(group))


def _let_limit_children(group: str) -> None:
    """Move a group's processes into a child, and turn on the memory controller for its children."""
    os.makedirs(f"{group}/{_OWN_GROUP}", exist_ok=True)
    for _ in range(_MOVE_ATTEMPTS):  # a process may fork before it is moved
        for pid in read_or_empty(f"{group}/cgroup.procs").split():
            with suppress(ProcessLookupError):
                _write(f"{group}/{_OWN_GROUP}/cgroup.procs", pid)
        with suppress(OSError):
            _write(f"{group}/cgroup.subtree_control", "+memory")
            return


def _make_anywhere(limit_bytes: int) -> str:
    for parent, limit_file in _places():
        if group := _make(parent, limit_file, limit_bytes):
            return group
    return ""


def _remove(group: str) -> None:
    for _ in range(100):  # killed processes take a moment to leave
        with suppress(OSError):
            os.rmdir(group)
            return
        time.sleep(0.01)


def _make(parent: str, limit_file: str, limit_bytes: int) -> str:
    group = os.path.join(parent, f"{_PREFIX}{os.getpid()}-{os.urandom(4).hex()}")
    try:
        for name in os.listdir(parent):
            if name.startswith(_PREFIX) and not os.path.exists(f"/proc/{name.split('-')[2]}"):
                with suppress(OSError):
                    os.rmdir(os.path.join(parent, name))  # left by a bringup that was killed
        os.mkdir(group)
        _write(f"{group}/{limit_file}", limit_bytes)
    except OSError:
        with suppress(OSError):
            os.rmdir(group)
        return ""
    for swap_file, value in ("memory.swap.max", 0), ("memory.memsw.limit_in_bytes", limit_bytes):
        with suppress(OSError):  # each version has one of them, and only if the kernel counts swap
            _write(f"{group}/{swap_file}", value)
    return group


def _write(path: str, value: int | str) -> None:
    with open(path, "w") as file:
        file.write(str(value))
