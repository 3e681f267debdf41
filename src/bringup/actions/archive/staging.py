"""Unpack beside the target, so that it changes only once the whole archive has proved sound."""

from __future__ import annotations

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator

from bringup.errors import BringupError
from bringup.store.blobs import Corrupt
from bringup.system.removal import remove_tree


class Staging:
    """This makes a scratch tree on the file system of `target`. Its `path` stands for the target until `move_in`.

    Nothing is written through a link: the tree starts empty, and a link that is in the way is replaced.
    """

    def __init__(self, target: str, *, enter: bool = True) -> None:
        """With `enter`, a target that is a folder, or a link to one, is filled. Otherwise it may be replaced."""
        self._base = target if enter else os.path.dirname(target)
        while not os.path.isdir(self._base):
            if os.path.lexists(self._base):
                raise BringupError(f"{self._base} is not a folder", "remove it first, or choose another path")
            self._base = os.path.dirname(self._base)
        self._scratch = tempfile.mkdtemp(prefix=".bringup-", dir=self._base)
        self.path = os.path.normpath(os.path.join(self._scratch, os.path.relpath(target, self._base)))

    def check(self) -> None:
        """Raise BringupError if something is in the way."""
        list(self._renames())

    def move_in(self) -> None:
        """Move the staged files into the target."""
        for staged, target in list(self._renames()):
            try:
                os.rename(staged, target)
            except OSError as error:
                if error.errno not in (errno.EISDIR, errno.ENOTDIR, errno.EXDEV):
                    raise
                if is_real_folder(target):
                    os.rmdir(target)
                elif os.path.lexists(target):
                    os.unlink(target)
                shutil.move(staged, target)  # which copies into a file system that is mounted below the target

    def close(self) -> None:
        """Remove what is left of the scratch tree."""
        try:
            os.rmdir(self._scratch)
        except OSError:
            remove_tree(self._scratch)

    def _renames(self) -> Iterator[tuple[str, str]]:
        """Yield each staged path with its target.

        Folders that are on both sides are merged; all else moves whole.
        """
        folders = [(self._scratch, self._base)]
        while folders:
            staged_folder, folder = folders.pop()
            for name in os.listdir(staged_folder):
                staged, target = os.path.join(staged_folder, name), os.path.join(folder, name)
                if is_real_folder(target):
                    if is_real_folder(staged):
                        folders.append((staged, target))
                        continue
                    if os.listdir(target):
                        raise BringupError(f"the folder {target} is where a file belongs", "remove it first")
                if not os.access(folder, os.W_OK):
                    raise BringupError(f"cannot write in {folder}", "make it writable, or remove it first")
                yield staged, target


def is_real_folder(path: str) -> bool:
    """Return whether a path is a folder, and not a link to one."""
    try:
        return stat.S_ISDIR(os.lstat(path).st_mode)
    except FileNotFoundError:
        return False


def check_member(path: str) -> None:
    """Refuse a path in an archive that could lead out of the folder that it is unpacked in."""
    if "\0" in path or not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise Corrupt(f"it holds the unsafe path {path!r}")
