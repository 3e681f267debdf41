"""Manage the folder in which all users of a machine post what they hold and what they wait for.

An entry is a file that never changes. It counts for as long as some process has it locked, so it ends with the last
process that inherited it, however that dies. Anyone can write to the folder, so no link in it is ever followed.
"""

from __future__ import annotations

import errno
import fcntl
import json
import math
import os
import stat
import time
from contextlib import suppress

from bringup.devices.claims import ResourceClaim
from bringup.errors import BringupError
from bringup.tuples import NamedTuple

HELD, WAITING = "held-", "waiting-"
WHOLE = "whole-"  # follows either in the name of a claim on the whole machine, the only kind that a plain job reads

_SILENT_SECONDS = 5  # after which a waiter is passed over: it may be suspended
_MAX_ENTRY_BYTES = 1 << 20
_MAX_HOLDER_CHARACTERS = 200
_FIRST_DESCRIPTOR = 10  # scripts use the lower ones for themselves
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_NO_ENTRY = (errno.ENOENT, errno.ELOOP, errno.EACCES, errno.ENXIO)


class LeaseEntry(NamedTuple):
    """This is the content of an entry: who holds or waits for which claim."""

    holder: str  # every user can read it
    uid: int
    pid: int
    since: float
    rank: float  # the lowest goes first
    resting: str  # for a reset: the lease that asks for it, whose job is not running meanwhile
    claim: ResourceClaim


def lock_directory_path() -> str:
    """Return the path of the folder, which must not depend on the user who asks."""
    if path := os.environ.get("BRINGUP_LOCKS"):
        return os.path.abspath(path)
    with suppress(OSError):
        if os.path.lexists("/run/lock/bringup") or os.stat("/run/lock").st_mode & stat.S_IWOTH:
            return "/run/lock/bringup"
    return "/tmp/bringup-locks"


class LockDirectory:
    """This reads and writes the entries in the folder."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._folder = _open_folder(path)
        except OSError as error:
            cause = "it is a symbolic link" if os.path.islink(path) else error.strerror
            remedy = "make it a folder with mode 1777, or name another in BRINGUP_LOCKS for all users"
            raise BringupError(f"cannot keep leases in {path}: {cause}", remedy) from None

    def close(self) -> None:
        """Close the folder."""
        os.close(self._folder)

    def post(self, state: str, entry: LeaseEntry) -> tuple[str, int]:
        """Write an entry, and return its name and the descriptor that keeps it alive."""
        text = json.dumps({**entry._asdict(), "claim": entry.claim._asdict()}).encode()
        prefix = state + WHOLE if entry.claim.whole else state
        while True:
            name = f"{prefix}{os.urandom(8).hex()}@{entry.rank!r}"
            self._create(name, text)
            with suppress(FileNotFoundError, BlockingIOError):  # until it is locked, a reader may sweep it away
                return name, self._lock(name)

    def read(self, prefix: str, last_rank: float = math.inf) -> dict[str, LeaseEntry]:
        """Return the live entries whose names start with the prefix. Dead ones are removed on the way."""
        names = [name for name in os.listdir(self._folder) if name.startswith(prefix) and _rank(name) <= last_rank]
        found = {name: self.read_entry(name) for name in names}
        return {name: entry for name, entry in found.items() if entry}

    def read_entry(self, name: str) -> LeaseEntry | None:
        """Return an entry if it is alive, and remove it if it is dead."""
        try:
            descriptor = os.open(name, _READ, dir_fd=self._folder)
        except OSError as error:
            if error.errno in _NO_ENTRY:
                return None
            raise  # to overlook an entry for want of descriptors would give its device a second holder
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            status = os.fstat(descriptor)
            silent = name.startswith(WAITING) and time.time() - status.st_mtime > _SILENT_SECONDS
            if silent or not stat.S_ISREG(status.st_mode):
                return None
            return _parse(os.read(descriptor, min(status.st_size, _MAX_ENTRY_BYTES)))
        else:
            with suppress(OSError):  # only its owner may
                os.unlink(name, dir_fd=self._folder)
            return None
        finally:
            os.close(descriptor)

    def write_file(self, name: str, text: bytes) -> None:
        """Write or replace a file that is no entry, and so counts until it is removed. All users can read it."""
        draft = f".{os.urandom(8).hex()}"
        self._create(draft, text)
        try:
            os.rename(draft, name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        except OSError:
            os.unlink(draft, dir_fd=self._folder)
            raise

    def read_files(self, prefix: str) -> list[bytes]:
        """Return the contents of the files whose names start with the prefix, and that can be read."""
        texts = []
        for name in sorted(name for name in os.listdir(self._folder) if name.startswith(prefix)):
            with suppress(OSError):
                descriptor = os.open(name, _READ, dir_fd=self._folder)
                try:
                    texts.append(os.read(descriptor, _MAX_ENTRY_BYTES))
                finally:
                    os.close(descriptor)
        return texts

    def _create(self, name: str, text: bytes) -> None:
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=self._folder), "wb") as file:
            os.fchmod(file.fileno(), 0o644)
            file.write(text)

    def _lock(self, name: str) -> int:
        opened = os.open(name, _READ, dir_fd=self._folder)
        try:
            fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.stat(name, dir_fd=self._folder)
            return fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, _FIRST_DESCRIPTOR)
        finally:
            os.close(opened)


def _open_folder(path: str) -> int:
    is_new = False
    with suppress(FileExistsError):
        os.mkdir(path)
        is_new = True
    folder = os.open(path, _READ | os.O_DIRECTORY)
    if is_new:
        os.fchmod(folder, 0o1777)
    if not os.access(path, os.W_OK):
        os.close(folder)
        raise PermissionError(errno.EACCES, "this user cannot write to it")
    return folder


def _rank(name: str) -> float:
    """Return the rank in an entry's name, by which the head of a long queue need not read the rest."""
    try:
        return float(name.partition("@")[2])
    except ValueError:
        return math.inf


def _parse(text: bytes) -> LeaseEntry | None:
    """Read an entry, which another user or a later version may have written."""
    try:
        entry = json.loads(text)
        claim = entry["claim"]
        parsed = ResourceClaim(
            whole=bool(claim["whole"]),
            devices=tuple(tuple(map(str, keys)) for keys in claim["devices"]),
            cores=tuple(map(int, claim["cores"])),
            **{key: int(claim[key]) for key in ("device_count", "core_count", "memory", "disk", "volume")},
        )
        holder = "".join(filter(str.isprintable, str(entry["holder"])[:_MAX_HOLDER_CHARACTERS]))
        since, rank = float(entry["since"]), float(entry["rank"])
        if not math.isfinite(since + rank):
            return None
        return LeaseEntry(holder, int(entry["uid"]), int(entry["pid"]), since, rank, str(entry["resting"]), parsed)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None
