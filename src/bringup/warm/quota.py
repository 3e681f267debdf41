"""Measure the warm files of a home, keep them within their quota, and remove them."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from bringup.config.home import Home
from bringup.system.files import unlink_if_present
from bringup.tuples import NamedTuple
from bringup.warm.folders import Kind, warm_folder, warm_repositories
from bringup.warm.snapshots.store import find_snapshots, is_expired, list_snapshots, remove_snapshot

UNFINISHED_PREFIX = ".new-"  # of an entry that is being written

_KINDS_OF_FILES: tuple[Kind, ...] = "compiler", "downloads"
_ABANDONED_SECONDS = 3600
_BLOCK_BYTES = 4096
_SLACK = 0.05  # of the quota: so much is kept free, and may be written before the entries are measured again


class WarmEntry(NamedTuple):
    """This is a file of a cache, or a snapshot."""

    repository: str
    kind: Kind
    size: int
    used: float
    remove: Callable[[], None]  # which is safe while jobs use it
    is_useless: bool = False  # it has expired, or its writer was killed


def list_entries(home: Home, repository: str = "", snapshot_days: float = float("inf")) -> list[WarmEntry]:
    """Return the entries of a repository, or of all, with the least recently used first."""
    entries = []
    for name in warm_repositories(home):
        if repository.lower() in ("", name):
            entries += [entry for kind in _KINDS_OF_FILES for entry in _files(home, name, kind)]
            for snapshot in find_snapshots(home, name, ""):
                remove, expired = partial(remove_snapshot, home, snapshot), is_expired(snapshot, snapshot_days)
                entries.append(WarmEntry(name, "snapshots", snapshot.size, snapshot.used, remove, expired))
    return sorted(entries, key=lambda entry: entry.used)


def count_written(home: Home, size: int, quota_bytes: int) -> None:
    """Count a new entry, and enforce the quota if enough has been written since the last time.

    The count is the length of a file, with a byte for each block, so that all processes add to it without a lock.
    """
    with open(os.path.join(home.folder("warm"), "written"), "ab", buffering=0) as counter:
        counter.write(bytes(size // _BLOCK_BYTES + 1))
        if counter.tell() * _BLOCK_BYTES > quota_bytes * _SLACK:
            counter.truncate(0)
            for entry in surplus_entries(list_entries(home), quota_bytes, 0):
                entry.remove()


def count_new_snapshots(home: Home, since: float, quota_bytes: int) -> None:
    """Count the snapshots that have been made since a moment."""
    if size := sum(snapshot.size for snapshot in list_snapshots(home) if snapshot.created >= since):
        count_written(home, size, quota_bytes)


def surplus_entries(entries: list[WarmEntry], quota_bytes: int, unused_since: float) -> list[WarmEntry]:
    """Return the useless entries, and then the least recently used until the rest fit."""
    surplus, excess = [], sum(entry.size for entry in entries) - quota_bytes * (1 - _SLACK)
    for entry in sorted(entries, key=lambda entry: not entry.is_useless):
        if entry.is_useless or excess > 0 or entry.used < unused_since:
            excess -= entry.size
            surplus.append(entry)
    return surplus


def _files(home: Home, repository: str, kind: Kind) -> Iterator[WarmEntry]:
    for file in list(os.scandir(warm_folder(home, repository, kind))):
        with suppress(FileNotFoundError):
            status, is_unfinished = file.stat(follow_symlinks=False), file.name.startswith(UNFINISHED_PREFIX)
            if not is_unfinished or status.st_mtime < time.time() - _ABANDONED_SECONDS:
                size = max(status.st_size, _BLOCK_BYTES)
                remove = partial(unlink_if_present, file.path)
                yield WarmEntry(repository, kind, size, status.st_mtime, remove, is_unfinished)
