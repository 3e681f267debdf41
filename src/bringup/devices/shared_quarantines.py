"""Post a home's quarantines beside the machine's leases, where other homes and other users find them.

A post is only a copy: the home keeps the quarantine, and a server or an agent posts it again after a reboot.
"""

from __future__ import annotations

import json
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from urllib.parse import quote

from bringup.devices.claims import PART, ResourceClaim
from bringup.devices.lock_dir import LeaseEntry, LockDirectory, lock_directory_path
from bringup.errors import BringupError
from bringup.tuples import NamedTuple

_PREFIX = "quarantine-"
_VERSION = 1
_MAX_TEXT = 1000


class SharedQuarantine(NamedTuple):
    """This is the post of one quarantine."""

    home: str
    name: str  # of the device in that home, or MACHINE
    keys: tuple[str, ...]  # by which all homes know the device; none for the whole machine
    reason: str

    @property
    def is_of_a_node(self) -> bool:
        """Tell whether it is of a device with a node of its own, which is surely the same device in every home."""
        return any(key.startswith("/") and PART not in key for key in self.keys)


def post(quarantine: SharedQuarantine) -> None:
    """Post a quarantine. If the folder cannot be used, no device can be leased either."""
    with suppress(BringupError, OSError), closing(LockDirectory(lock_directory_path())) as lock_dir:
        text = json.dumps({"version": _VERSION, **quarantine._asdict()})
        lock_dir.write_file(_file_name(quarantine.home, quarantine.name), text.encode())


def withdraw(home: str, name: str) -> None:
    """Remove the post of a quarantine, if there is one and this user may."""
    with suppress(OSError):
        os.unlink(os.path.join(lock_directory_path(), _file_name(home, name)))


def posted() -> list[SharedQuarantine]:
    """Return the posts that count: those of a node, and all of a home whose server, agent or runner is running."""
    with suppress(BringupError), closing(LockDirectory(lock_directory_path())) as lock_dir:
        posts = filter(None, map(_parse, lock_dir.read_files(_PREFIX)))
        return [one for one in posts if one.is_of_a_node or lock_dir.read(_running_prefix(one.home))]
    return []


@contextmanager
def marked_as_running(home: str) -> Iterator[None]:
    """Have all of a home's posts count while the block lasts."""
    with ExitStack() as held:
        with suppress(BringupError, OSError):
            lock_dir = held.enter_context(closing(LockDirectory(lock_directory_path())))
            prefix, now = _running_prefix(home), time.time()
            lock_dir.read(prefix)  # which removes the entry of a process that was killed
            entry = LeaseEntry("", os.getuid(), os.getpid(), now, now, "", ResourceClaim())
            name, descriptor = lock_dir.post(prefix, entry)
            held.callback(lock_dir.read_entry, name)
            held.callback(os.close, descriptor)
        yield


def _file_name(home: str, name: str) -> str:
    return f"{_PREFIX}{_home_id(home)}-{quote(name, safe='', errors='replace')}"


def _running_prefix(home: str) -> str:
    return f"running-{_home_id(home)}-"


def _home_id(home: str) -> str:
    return f"{zlib.crc32(os.fsencode(home)):08x}"


def _parse(text: bytes) -> SharedQuarantine | None:
    """Read a post, which another user or a later version may have written."""
    try:
        fields = json.loads(text)
        texts = (str(fields[key])[:_MAX_TEXT] for key in ("home", "name", "reason"))
        home, name, reason = ("".join(filter(str.isprintable, text)) for text in texts)
        return SharedQuarantine(home, name, tuple(map(str, fields["keys"])), reason)
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
