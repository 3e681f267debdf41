"""Remove the builds and the copies of Node.js that no job has used for a long time."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from bringup.config.home import Home
from bringup.isolation.tool_cache import node_folder
from bringup.system.files import tree_size
from bringup.system.removal import discard_tree
from bringup.units import DAY

_LONGEST_JOB_SECONDS = 5 * DAY  # as on GitHub


def remove_unused_nodes(home: Home, unused_seconds: float, *, dry_run: bool) -> list[tuple[str, int]]:
    """Remove the unused ones, and what killed downloads have left. Returns what they were, with sizes."""
    if os.listdir(home.folder("work")):  # a job marks a Node only when it first uses it
        unused_seconds = max(unused_seconds, _LONGEST_JOB_SECONDS)
    removed = []
    for entry in sorted(os.scandir(node_folder(home)), key=lambda entry: entry.name):
        with suppress(FileNotFoundError):
            if entry.is_dir(follow_symlinks=False) and time.time() - _last_use(entry.path) >= unused_seconds:
                removed.append((f"Node.js in {entry.path}", tree_size(entry.path)))
                if not dry_run:
                    discard_tree(entry.path, home.folder("trash"))
    return removed


def _last_use(folder: str) -> float:
    """Return when a job last marked the folder. Earlier releases marked none, so the program's last read counts too."""
    with suppress(FileNotFoundError):
        return max(os.stat(folder).st_mtime, os.stat(f"{folder}/node").st_atime)
    return os.stat(folder).st_mtime
