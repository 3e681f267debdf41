"""Make the folders that take what a job writes outside its workspace."""

from __future__ import annotations

import os
import stat
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from bringup.config.home import Home

MountStep = tuple[Any, ...]  # see inside/mounts.py

FOLDER = "@sandbox"  # in the job's work folder, under a name that no repository can have

_MAX_LOWERS = 40  # of one overlay, whose options have room for no more


def folder_name(path: str) -> str:
    """Return a readable name that differs for each path."""
    return f"{os.path.basename(path)[:32].lstrip('.') or 'root'}-{zlib.crc32(os.fsencode(path)):08x}"


def persistent_folders(home: Home, repository: str) -> str:
    """Return where the folders are kept that [sandbox] persists for a repository."""
    return os.path.join(home.path, "persist", folder_name(repository.lower()))


class Layers:
    """These are one job's layers. Each is named after its mount point, so the next sandbox on the folder finds it."""

    def __init__(self, folder: str, *, as_real_root: bool) -> None:
        self._folder = folder
        self.as_real_root = as_real_root  # whether the sandbox has no user namespace

    def exists(self, target: str) -> bool:
        """Return whether an earlier sandbox has left an overlay's layer for this place."""
        return os.path.isdir(os.path.join(self._folder, folder_name(target)))

    def plain(self, target: str) -> MountStep:
        """Return the step that mounts a folder which starts empty."""
        os.makedirs(path := self._plain_folder(target), exist_ok=True)
        return "writable", target, path

    def overlay(self, target: str, lower: str, *, required: bool = True, opened: Iterable[str] = ()) -> MountStep:
        """Return the step that mounts an overlay.

        An ordinary user cannot copy up root's folders, so those on the way to the `opened` paths are made now.
        """
        layer = os.path.join(self._folder, folder_name(target))
        if not os.path.isdir(layer):
            os.makedirs(f"{layer}/work")
            self._copy_folder_mode(lower, f"{layer}/upper")
        for path in opened:
            names = os.path.relpath(path, target).split("/")
            with suppress(OSError):  # the rest of the path does not exist, or the job has removed it
                for count in range(1, len(names) + 1):
                    inner = os.path.join(*names[:count])
                    self._copy_folder_mode(os.path.join(lower, inner), os.path.join(layer, "upper", inner))
        options = ["redirect_dir=on" if self.as_real_root else "userxattr"]
        return "overlay" if required else "overlay_if_possible", target, lower, layer, options

    def is_split(self, target: str) -> bool:
        """Return whether an earlier sandbox has had a layer for each folder in this place, and none for all of it."""
        return os.path.isdir(self._split_mark(target))

    def split(self, target: str) -> bool:
        """Give each folder in this place a layer of its own from now on, with what the job has written to it.

        If that would lose some of the job's changes, return False and do nothing.
        """
        if self.exists(target):
            layer = os.path.join(self._folder, folder_name(target))
            written = {os.path.join(target, name): f"{layer}/upper/{name}" for name in os.listdir(f"{layer}/upper")}
            changed = [path for path in written if os.path.lexists(path)]
            if _count_lowers(layer) or any(self.exists(path) or not _adds_to(path, written[path]) for path in changed):
                return False
            for path, copy in written.items():
                if path in changed:
                    os.makedirs(f"{self._folder}/{folder_name(path)}/work")
                    os.rename(copy, f"{self._folder}/{folder_name(path)}/upper")
                else:
                    os.makedirs(self._plain_folder("/") + target, exist_ok=True)
                    os.rename(copy, self._plain_folder("/") + path)
        os.makedirs(self._split_mark(target), exist_ok=True)
        return True

    def add_lower(self, target: str, folder: str) -> bool:
        """Put a folder above what the job has written to an overlay, and return whether there was room for that.

        The next sandbox has a new, empty layer on top of both.
        """
        layer = os.path.join(self._folder, folder_name(target))
        if (count := _count_lowers(layer)) >= _MAX_LOWERS:
            return False
        self._copy_folder_mode(f"{layer}/upper", f"{layer}/next")
        # A kept job's folder is moved, but stays as deep in the home.
        os.symlink(os.path.relpath(folder, layer), f"{layer}/lower-{count + 1:02}")
        os.rename(f"{layer}/upper", f"{layer}/lower-{count:02}")
        os.rename(f"{layer}/next", f"{layer}/upper")
        return True

    def remove_lower(self, target: str) -> None:
        """Undo `add_lower`."""
        layer = os.path.join(self._folder, folder_name(target))
        count = _count_lowers(layer)
        os.unlink(f"{layer}/lower-{count - 1:02}")
        os.rename(f"{layer}/upper", f"{layer}/unused-{os.urandom(4).hex()}")
        os.rename(f"{layer}/lower-{count - 2:02}", f"{layer}/upper")

    def _plain_folder(self, target: str) -> str:
        return os.path.join(self._folder, f"{folder_name(target)}-plain")

    def _split_mark(self, target: str) -> str:
        return os.path.join(self._folder, f"{folder_name(target)}-split")

    def _copy_folder_mode(self, original: str, copy: str) -> None:
        status = os.stat(original)
        if os.path.islink(copy):
            raise NotADirectoryError(copy)
        if not os.path.lexists(copy):
            os.mkdir(copy)
            if self.as_real_root:
                os.chown(copy, status.st_uid, status.st_gid)
            os.chmod(copy, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)


def _adds_to(original: str, copy: str) -> bool:
    """Return whether a path in an overlay's layer is a folder that adds to one of the host's, and replaces nothing."""
    are_folders = all(stat.S_ISDIR(os.lstat(path).st_mode) for path in (original, copy))
    return are_folders and "user.overlay.opaque" not in os.listxattr(copy)


def _count_lowers(layer: str) -> int:
    return sum(name.startswith("lower-") for name in os.listdir(layer))
