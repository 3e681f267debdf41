"""Cache fetched sources in folders. Each is whole or absent, and is never removed while a run uses it.

A run holds a shared lock on every entry that it has touched; the time of the lock file is that of the last use.
"""

from __future__ import annotations

import itertools
import os
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress

from bringup.config.home import Home
from bringup.system.files import tree_size
from bringup.system.locks import Lock, locked, try_lock
from bringup.system.removal import remove_tree
from bringup.system.stop_token import StopToken

MIRRORS, PACKS, TREES, SCRATCH = "mirrors", "packs", "trees", "scratch"
_SOURCES = "sources"
_IN_USE, _WRITING = ".used", ".writing"
_REMOVED = ".removed"


class SourceCache:
    """This holds the cache entries and the scratch folders that one run uses."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self._held: dict[str, ExitStack] = {}
        self._guard = threading.Lock()
        self._scratch_name = f"{os.getpid()}-{os.urandom(6).hex()}"
        self._scratch_numbers = itertools.count()
        self._scratch = ""

    def use(self, kind: str, name: str, stop: StopToken) -> str:
        """Return the path of an entry, which may not exist yet, and protect it from removal until `close`."""
        path = os.path.join(self.home.folder(_SOURCES, kind), name)
        hold = ExitStack()
        hold.enter_context(locked(path + _IN_USE, shared=True, stop=stop))
        with self._guard:
            if self._held.setdefault(path, hold) is not hold:
                hold.close()
        os.utime(path + _IN_USE)
        return path

    def writing(self, path: str, stop: StopToken) -> AbstractContextManager[Lock]:
        """Hold the write lock of an entry."""
        return locked(path + _WRITING, stop=stop)

    def fill(
        self, path: str, stop: StopToken, build: Callable[[str], None], is_whole: Callable[[str], bool] = os.path.isdir
    ) -> None:
        """Unless the entry is there, have `build` fill an empty folder, and move that into place."""
        if is_whole(path):
            return
        with self.writing(path, stop):
            if not is_whole(path):
                draft = self.scratch(stop)
                build(draft)
                remove_tree(path)
                os.rename(draft, path)

    def scratch(self, stop: StopToken) -> str:
        """Create a folder that lasts until `close`."""
        os.makedirs(path := self.scratch_path(stop))
        return path

    def scratch_path(self, stop: StopToken) -> str:
        """Return the path for a scratch folder, without creating it."""
        self._scratch = self.use(SCRATCH, self._scratch_name, stop)
        return os.path.join(self._scratch, str(next(self._scratch_numbers)))

    def newest(self, kind: str, prefix: str) -> list[str]:
        """Return the names of the entries that start with `prefix`, the most recently used first."""
        folder = self.home.folder(_SOURCES, kind)
        names = [name for name in _entries(folder) if name.startswith(prefix)]
        return sorted(names, key=lambda name: _last_use(os.path.join(folder, name)), reverse=True)

    def discard(self, kind: str, name: str) -> None:
        """Remove an entry unless it is in use."""
        path = os.path.join(self.home.folder(_SOURCES, kind), name)
        if lock := try_lock(path + _IN_USE):
            with lock:
                _remove(path)

    def close(self) -> None:
        """Remove the scratch folders, and release all entries."""
        if self._scratch:
            _remove(self._scratch)
        while self._held:
            self._held.popitem()[1].close()


def collect_garbage(home: Home, unused_seconds: float, *, dry_run: bool) -> list[tuple[str, int]]:
    """Remove what no run has used for `unused_seconds`, and what killed runs left; give each path with its bytes."""
    removed = []
    for kind in MIRRORS, PACKS, TREES, SCRATCH:
        folder = os.path.join(home.path, _SOURCES, kind)
        for name in sorted(_entries(folder)):
            path = os.path.join(folder, name)
            if not (lock := try_lock(path + _IN_USE)):
                continue
            with lock:  # so that no run can start to use it meanwhile
                is_leftover = kind == SCRATCH or not os.path.isdir(path)
                if is_leftover or time.time() - _last_use(path) >= unused_seconds:
                    if size := tree_size(path) + tree_size(path + _REMOVED):
                        removed.append((path, size))
                    if not dry_run:
                        _remove(path)
    return removed


def unremoved(home: Home) -> list[str]:
    """Return the entries whose removal has not succeeded."""
    folders = [os.path.join(home.path, _SOURCES, kind) for kind in (MIRRORS, PACKS, TREES, SCRATCH)]
    entries = [entry for folder in filter(os.path.isdir, folders) for entry in os.scandir(folder)]
    return [entry.path for entry in entries if entry.name.endswith(_REMOVED)]


def _entries(folder: str) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return [name.removesuffix(_IN_USE) for name in names if name.endswith(_IN_USE)]


def _last_use(path: str) -> float:
    with suppress(FileNotFoundError):
        return os.stat(path + _IN_USE).st_mtime
    return 0


def _remove(path: str) -> None:
    remove_tree(path + _REMOVED)
    with suppress(FileNotFoundError):
        os.rename(path, path + _REMOVED)  # a removal that is killed must not leave half an entry
    remove_tree(path + _REMOVED)
    for suffix in _WRITING, _IN_USE:
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)
