"""Remove folders, whatever a job has left in them, with as little waiting as can be."""

from __future__ import annotations

import atexit
import math
import os
import threading
import time
from contextlib import suppress

from bringup.errors import BringupError
from bringup.system.processes import ChildProcess, start_script
from bringup.system.user_namespace import helper_arguments, root_id_map

# Go and Bazel leave folders that are read-only. rm, unlike shutil, copes with any depth.
# A job on an image leaves files of subordinate ids, which are removed from a user namespace with the ids in $1 and $2.
_REMOVE = """
    uids=$1 gids=$2; shift 2
    rm -rf -- "$@" && exit
    if [ -n "$uids" ]; then
        unshare --user sh -c 'echo $$; exec sleep 60' | {
            read -r pid || exit
            newuidmap $pid $uids & newgidmap $pid $gids; wait
            exec 3< /proc/$pid/ns/user
            kill $pid
            nsenter --user=/proc/self/fd/3 --preserve-credentials rm -rf -- "$@"
        } && exit
    fi
    chmod -R u+rwX "$@"; rm -rf -- "$@"
"""
_DISCARDED = "discarded-"  # the trash also holds scratch folders that are in use
_FEW = 128
_SMALL_BYTES = 2**20
_BATCH_SECONDS = 0.1
_WAIT_SECONDS = 0.05  # for rm, which then goes on by itself


def remove_tree(path: str) -> None:
    """Remove a folder with all that is in it, and wait for that."""
    if os.path.lexists(path):
        _start_removal(path).finish()


def discard_tree(path: str, trash: str) -> None:
    """Make `path` vanish at once. Freeing a large build tree takes long, so that goes on even after bringup exits."""
    in_trash = os.path.join(trash, _DISCARDED + os.urandom(8).hex())
    try:
        os.rename(path, in_trash)
    except OSError:
        remove_tree(path)
        return
    if not _batch.add(in_trash):
        _remove_discarded(in_trash)


def empty_trash(trash: str) -> list[str]:
    """Remove all that has been discarded, and wait for that. Returns what could not be removed."""
    discarded = sorted(entry.path for entry in os.scandir(trash) if entry.name.startswith(_DISCARDED))
    for path in discarded:
        remove_tree(path)
    return list(filter(os.path.lexists, discarded))


class _RemovalBatch:
    """This collects folders that are discarded in quick succession, as by short legs, for one rm to remove."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._paths: list[str] = []
        self._last_added = -math.inf
        self._removal: ChildProcess | None = None
        atexit.register(self._finish)

    def add(self, path: str) -> bool:
        """Take a folder if it closely follows another, and return whether it did."""
        with self._lock:
            before, self._last_added = self._last_added, time.monotonic()
            if self._last_added - before > _BATCH_SECONDS:
                return False
            if not self._paths:
                timer = threading.Timer(_BATCH_SECONDS, self._remove)
                timer.daemon = True
                try:
                    timer.start()
                except RuntimeError:  # the machine allows no more threads
                    return False
            self._paths.append(path)
            return True

    def _remove(self) -> None:
        with self._lock, suppress(OSError):  # what stays in the trash is removed by a later run
            paths, self._paths = self._paths, []
            if paths:
                self._removal = _start_removal(*paths)
        if removal := self._removal:
            removal.finish()

    def _finish(self) -> None:
        with self._lock, suppress(OSError):
            while self._paths:
                _remove_discarded(self._paths.pop())
            if self._removal:
                self._removal.wait(_WAIT_SECONDS)


_batch = _RemovalBatch()


def _remove_discarded(path: str) -> None:
    try:
        if not _removed_if_small(path):
            _start_removal(path).wait(_WAIT_SECONDS)
    except PermissionError:  # even a few files of subordinate ids take longer to remove than a short job to run
        _start_removal(path)


def _start_removal(*paths: str) -> ChildProcess:
    try:
        maps = [" ".join(helper_arguments(ranges)) for ranges in root_id_map()]
    except (BringupError, OSError):  # this user has no subordinate ids
        maps = ["", ""]
    return start_script(_REMOVE, *maps, *paths)


def _removed_if_small(root: str) -> bool:
    """Remove a few small files, which is quicker than starting rm, and return whether that was all.

    Raises PermissionError if they are not this user's.
    """
    if os.path.islink(root):
        return False
    folders: list[str] = [root]
    files: list[str] = []
    try:
        for folder in folders:
            with os.scandir(folder) as entries:
                for entry in entries:
                    is_folder = entry.is_dir(follow_symlinks=False)
                    (folders if is_folder else files).append(entry.path)
                    is_large = not is_folder and entry.stat(follow_symlinks=False).st_size > _SMALL_BYTES
                    if len(folders) + len(files) > _FEW or is_large:
                        return False
        for file in files:
            os.unlink(file)
        for folder in reversed(folders):
            os.rmdir(folder)
    except PermissionError:
        raise
    except OSError:
        return False
    return True
