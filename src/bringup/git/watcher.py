"""Notice saves in a checkout, by asking git what differs from HEAD.

Unlike a watch on every folder, that leaves out what git ignores, such as build trees, and works on NFS.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from bringup.config.home import Home
from bringup.git.command import Git
from bringup.git.snapshot import is_swap_file

_STATUS = "status --porcelain -z --no-renames -uall --ignore-submodules=none"
_BACKUP_FILE = re.compile(r".*~|#.*#|4913")  # Vim makes the last to see whether it may write to a folder
_SHORTEST_PAUSE_SECONDS = 0.1
_HEAD = "HEAD"


class CheckoutWatcher:
    """A watcher compares a checkout with how it last was."""

    def __init__(self, root: str, home: Home, *, uncommitted: bool, other_files: Sequence[str] = ()) -> None:
        """`other_files` count too, even if git ignores them or they are outside the checkout."""
        self._root = root
        self._other_files = other_files
        self._home = os.path.join(os.path.realpath(home.path), "")
        self._uncommitted = uncommitted
        self._own_outputs = {(status.st_dev, status.st_ino) for status in map(os.fstat, (1, 2))}
        self._pause_seconds = _SHORTEST_PAUSE_SECONDS
        self._state = self._read_state()

    def poll(self) -> list[str]:
        """Pause briefly, and return the paths that have changed, with "HEAD" for another commit or branch.

        Saves that follow each other closely count as one.
        """
        before, latest = self._state, None
        while latest != self._state:
            latest = self._state
            time.sleep(self._pause_seconds)
            self._state = self._read_state()
        return sorted(path for path in before | self._state if before.get(path) != self._state.get(path))

    def _read_state(self) -> dict[str, object]:
        started = time.monotonic()
        state: dict[str, object] = {_HEAD: Git(self._root).ask("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")}
        paths = [os.path.realpath(path) for path in self._other_files]
        if self._uncommitted:
            paths += self._changed_files(self._root)
        for path in paths:
            version: object = "deleted"
            with suppress(OSError):
                status = os.lstat(path)
                if (status.st_dev, status.st_ino) in self._own_outputs:
                    continue
                version = status.st_mtime_ns, status.st_size, status.st_mode
            state[path.removeprefix(f"{self._root}/")] = version
        self._pause_seconds = max(_SHORTEST_PAUSE_SECONDS, 4 * (time.monotonic() - started))  # a fifth of a core
        return state

    def _changed_files(self, folder: str) -> Iterator[str]:
        for record in Git(folder)(*_STATUS.split()).split("\0")[:-1]:
            path = os.path.join(folder, record[3:])
            is_untracked = record.startswith("??")
            is_editors = is_swap_file(path) or _BACKUP_FILE.fullmatch(os.path.basename(path))
            if path.startswith(self._home) or (is_untracked and is_editors):
                continue
            if os.path.exists(os.path.join(path, ".git")):
                if not is_untracked:
                    yield from self._changed_files(path)
            else:
                yield path
