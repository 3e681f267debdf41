"""Create, reopen and remove the folder that holds one job's files."""

from __future__ import annotations

import errno
import itertools
import os
import re
import time
import zlib
from contextlib import suppress

from bringup.config.home import Home
from bringup.errors import BringupError
from bringup.isolation.kept_jobs import KeptJob, discard_folder, read_kept_job
from bringup.isolation.protocol import Folders
from bringup.system.files import clear_inherited_access
from bringup.system.locks import Lock, try_lock
from bringup.system.removal import discard_tree

_STALE_TRASH_SECONDS = 3600
_KEPT_PREFIX = "@kept-"  # of a kept job that stays in work/, since kept/ is on another mount and has only a link to it


class WorkFolder:
    """This is a job's folder, locked for as long as the job uses it."""

    def __init__(self, home: Home, path: str, lock: Lock) -> None:
        self.path = path
        self._home = home
        self._lock = lock

    @classmethod
    def fresh(cls, home: Home, job: str, identity: str) -> WorkFolder:
        """Return an empty folder for a leg.

        A leg gets the same path in every run unless it overlaps itself, so that cached build trees stay valid.
        """
        stem = f"{re.sub(r'[^A-Za-z0-9_]', '-', job)[:32]}-{zlib.crc32(os.fsencode(identity)):08x}"
        work = next(filter(None, (cls._claim(home, f"{stem}-{copy}") for copy in itertools.count())))
        try:
            os.mkdir(work.path)
        except OSError:
            work.close()
            raise
        clear_inherited_access(work.path)
        return work

    @classmethod
    def reopened(cls, home: Home, kept: KeptJob, *, same_path: bool) -> WorkFolder:
        """Return the folder of a kept job, moved back into place."""
        names = [kept.origin] if same_path else [kept.origin, f"{kept.origin.partition('+')[0]}+{kept.run}"]
        if not (work := next(filter(None, (cls._claim(home, name) for name in names)), None)):
            raise BringupError("this job's folder is in use, by a shell or by a run of the same job", "wait for that")
        folder = kept.folder(home)
        try:
            os.rename(os.path.realpath(folder), work.path)
        except FileNotFoundError:
            work.close()
            raise BringupError("this job's files have just been removed, or opened elsewhere") from None
        with suppress(FileNotFoundError):
            os.unlink(folder)  # the link, if it was one
        return work

    @classmethod
    def _claim(cls, home: Home, name: str) -> WorkFolder | None:
        path = os.path.join(home.folder("work"), name)
        if not (lock := try_lock(f"{path}.lock")):
            return None
        work = cls(home, path, lock)
        if os.path.lexists(path):  # a killed bringup has left it
            work._clear()
        return work

    def lay_out(self, repository: str, tool_cache: str) -> Folders:
        """Create the workspace and the job's other folders, and return their paths."""
        project = repository.rpartition("/")[2]
        workspace, temp, actions = (f"{self.path}/{name}" for name in (f"{project}/{project}", "_temp", "_actions"))
        for folder in os.path.dirname(workspace), workspace, temp, actions:
            with suppress(FileExistsError):  # in a kept job
                os.mkdir(folder)
        return Folders(workspace, temp, tool_cache, actions)

    def close(self) -> None:
        """Remove the folder, or move it among the kept jobs if it is marked as kept."""
        self._clear()
        os.unlink(f"{self.path}.lock")
        self._lock.release()

    def _clear(self) -> None:
        if kept := read_kept_job(self.path):
            discard_folder(self._home, kept.folder(self._home))
            self._move_to(kept.folder(self._home))
        else:
            discard_folder(self._home, self.path)

    def _move_to(self, folder: str) -> None:
        try:
            os.rename(self.path, folder)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            beside = os.path.join(os.path.dirname(self.path), _KEPT_PREFIX + os.path.basename(folder))
            discard_folder(self._home, beside)
            os.symlink(beside, folder)  # first, since a folder with no link is garbage
            os.rename(self.path, beside)


def remove_abandoned(home: Home) -> None:
    """Remove the folders of jobs whose bringup was killed, and trash whose removal was cut short."""
    trash = home.folder("trash")
    for entry in list(os.scandir(trash)):
        with suppress(FileNotFoundError):
            if entry.stat().st_ctime < time.time() - _STALE_TRASH_SECONDS:
                discard_tree(entry.path, trash)
    for name in {name.removesuffix(".lock") for name in os.listdir(home.folder("work"))} - {"lost+found"}:
        if name.startswith(_KEPT_PREFIX):
            if not os.path.islink(os.path.join(home.folder("kept"), name.removeprefix(_KEPT_PREFIX))):
                discard_folder(home, os.path.join(home.folder("work"), name))
        elif work := WorkFolder._claim(home, name):
            work.close()
