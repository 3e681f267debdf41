"""The folder that holds one job's files while it runs."""

import itertools
import os
import re
import zlib

from bringup.host.files import remove_tree
from bringup.host.locks import try_lock
from bringup.store.home import Home


class WorkFolder:
    """A leg gets the same path in every run unless it overlaps itself, so that cached build trees stay valid."""

    def __init__(self, home: Home, job: str, identity: str) -> None:
        stem = f"{re.sub(r'[^A-Za-z0-9_]', '-', job)[:32]}-{zlib.crc32(os.fsencode(identity)):08x}"
        paths = (os.path.join(home.folder("work"), f"{stem}-{copy}") for copy in itertools.count())
        self.path, self._lock = next((path, lock) for path in paths if (lock := try_lock(f"{path}.lock")))
        remove_tree(self.path)
        os.mkdir(self.path)

    def remove(self) -> None:
        remove_tree(self.path)
        os.unlink(f"{self.path}.lock")
        self._lock.release()


def remove_abandoned(home: Home) -> None:
    """Remove the folders of jobs whose bringup was killed."""
    work = home.folder("work")
    for path in {os.path.join(work, name.removesuffix(".lock")) for name in os.listdir(work)}:
        if lock := try_lock(f"{path}.lock"):
            remove_tree(path)
            os.unlink(f"{path}.lock")
            lock.release()
