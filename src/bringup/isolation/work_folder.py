"""The folder that holds one job's files."""

import itertools
import os
import re
import time
import zlib
from contextlib import suppress

from bringup.host.files import discard_tree
from bringup.host.locks import try_lock
from bringup.isolation.protocol import Folders
from bringup.store.home import Home

_STALE_TRASH_SECONDS = 3600


class WorkFolder:
    """A leg gets the same path in every run unless it overlaps itself, so that cached build trees stay valid."""

    def __init__(self, home: Home, job: str, identity: str) -> None:
        stem = f"{re.sub(r'[^A-Za-z0-9_]', '-', job)[:32]}-{zlib.crc32(os.fsencode(identity)):08x}"
        paths = (os.path.join(home.folder("work"), f"{stem}-{copy}") for copy in itertools.count())
        self.path, self._lock = next((path, lock) for path in paths if (lock := try_lock(f"{path}.lock")))
        self._home = home
        discard_tree(self.path, home.folder("trash"))
        os.mkdir(self.path)

    def lay_out(self, repository: str, tool_cache: str) -> Folders:
        project = repository.rpartition("/")[2]
        workspace, temp, actions = (
            os.path.join(self.path, name) for name in (f"{project}/{project}", "_temp", "_actions")
        )
        for folder in workspace, temp, actions:
            os.makedirs(folder, exist_ok=True)
        return Folders(workspace, temp, tool_cache, actions)

    def close(self) -> None:
        discard_tree(self.path, self._home.folder("trash"))
        os.unlink(f"{self.path}.lock")
        self._lock.release()


def remove_abandoned(home: Home) -> None:
    """Remove the folders of jobs whose bringup was killed, and trash whose removal was cut short."""
    work, trash = home.folder("work"), home.folder("trash")
    for entry in list(os.scandir(trash)):
        with suppress(FileNotFoundError):
            if entry.stat().st_ctime < time.time() - _STALE_TRASH_SECONDS:
                discard_tree(entry.path, trash)
    for path in {os.path.join(work, name.removesuffix(".lock")) for name in os.listdir(work)}:
        if lock := try_lock(f"{path}.lock"):
            discard_tree(path, trash)
            os.unlink(f"{path}.lock")
            lock.release()
