"""Copy tools into and out of a job's tool cache.

Tools record their own path, as pip's scripts do in their first line. So where a copy is used under another path than
its original, that path is replaced in its text files and links.
"""

from __future__ import annotations

import json
import mmap
import os
import re
import shutil
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress

from bringup.config.home import Home
from bringup.isolation.paths import is_within
from bringup.system.files import clear_inherited_access, walk_tree
from bringup.system.removal import discard_tree, remove_tree

MAX_FILES = 100_000  # of one tool in a working copy
MAX_BYTES = 4 * 2**30

_Listing = dict[str, os.stat_result]  # by path below a tool's folder: "" for the folder, "/bin" and so on


class _NotMovable(Exception):
    """A binary file holds a path that would have to be replaced."""


def publish(home: Home, folder: str, target: str, old_path: str, new_path: str) -> None:
    """Copy a tool to `target`, which appears whole or not at all. One that cannot work at its new path is left out."""
    clear_inherited_access(home.folder("tools", "installed"))
    clear_inherited_access(trash := home.folder("trash"))
    staging = os.path.join(trash, os.urandom(8).hex())
    relocation = _Relocation({old_path: new_path}, strict=True)
    try:
        for path, status in walk_tree(folder):
            _copy(folder + path, staging + path, status, relocation)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.rename(staging, target)
    except (OSError, _NotMovable):  # another job was quicker, or the disk is full; the next job installs it again
        remove_tree(staging)


def last_change(folder: str) -> int:
    """Return the time at which anything in a tool's folder was last changed."""
    return max(status.st_ctime_ns for _, status in walk_tree(folder))


class WorkingCopy:
    """This holds copies of tools for one job.

    It starts from a spare one, so only what an earlier job changed is copied again.
    """

    def __init__(self, home: Home, path: str, spares: str) -> None:
        self._home = home
        self._path = path
        self._spares = spares
        self._manifest: dict[str, list[list[int]]] = {}  # the stamps of each file's original, and of its copy

    def restore(self, tools: Mapping[str, str], old_path: str, new_path: str) -> Collection[str]:
        """Make it hold just `tools`, which gives each one's folder. Returns those that were not too large to copy."""
        listings = {tool: listing for tool, folder in tools.items() if (listing := _list_if_small(folder))}
        originals = {f"/{tool}{path}": status for tool in listings for path, status in listings[tool].items()}
        try:
            self._take_spare(originals, listings)
        except (OSError, ValueError):  # a job has left files of another user in it
            discard_tree(self._path, self._home.folder("trash"))
            os.mkdir(self._path)
            self._manifest = {}
        for tool, listing in listings.items():
            folder = tools[tool]
            relocation = _Relocation({old_path: new_path, folder: f"{new_path}/{tool}"}, root=folder)
            os.makedirs(os.path.dirname(f"{self._path}/{tool}"), exist_ok=True)
            for path, status in listing.items():
                name = f"/{tool}{path}"
                if name not in self._manifest and _copy(folder + path, self._path + name, status, relocation):
                    self._manifest[name] = [_stamp(status), _stamp(os.lstat(self._path + name))]
        return listings.keys()

    def put_back(self) -> None:
        """Leave the copy for a later job."""
        os.makedirs(self._spares, exist_ok=True)
        spare = os.path.join(self._spares, os.urandom(8).hex())
        with open(f"{spare}.json", "w") as file:
            json.dump(self._manifest, file)
        os.rename(self._path, spare)

    def _take_spare(self, originals: _Listing, tools: Collection[str]) -> None:
        """Move a spare copy into place, and remove from it all that differs from the originals."""
        recorded = {}
        for name in os.listdir(self._spares) if os.path.isdir(self._spares) else ():
            spare = os.path.join(self._spares, name)
            if name.endswith(".json"):
                continue
            try:
                os.rename(spare, self._path)
            except FileNotFoundError:  # another job was quicker
                continue
            with open(f"{spare}.json") as file:
                os.unlink(file.name)
                recorded = json.load(file)
            break
        parents = {"", *("/" + "/".join(tool.split("/")[:depth]) for tool in tools for depth in (1, 2))}
        for path, status in walk_tree(self._path):
            if path in originals and recorded.get(path) == [_stamp(originals[path]), _stamp(status)]:
                self._manifest[path] = recorded[path]
            elif not stat.S_ISDIR(status.st_mode):
                os.unlink(self._path + path)
            elif path in parents:
                os.chmod(self._path + path, 0o755)
            else:
                remove_tree(self._path + path)
                if os.path.lexists(self._path + path):
                    raise PermissionError(path)


class _Relocation:
    """This replaces paths in files and links. If it is `strict`, it refuses a binary file that holds one."""

    def __init__(self, paths: Mapping[str, str], *, root: str = "", strict: bool = False) -> None:
        self._paths = {os.fsencode(old): os.fsencode(new) for old, new in paths.items() if old != new}
        self._pattern = re.compile(b"(%s)(?![\\w.-])" % b"|".join(map(re.escape, self._paths)))
        self._root = root
        self.strict = strict

    def of_link(self, path: str) -> str:
        target = os.readlink(path)
        absolute = os.path.normpath(os.path.join(os.path.dirname(path), target))
        if self._root and not is_within(absolute, self._root):  # a relative link would lead nowhere from the copy
            target = absolute
        return os.fsdecode(self._replace(os.fsencode(target)))

    def of_file(self, path: str, size: int) -> bytes | None:
        """Return the file's new content, or None if it stays as it is."""
        if not self._paths or not size or path.endswith(".pyc"):  # Python corrects the paths in those as it loads them
            return None
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            is_binary = data.find(b"\0") >= 0
            if (is_binary and not self.strict) or all(data.find(old) < 0 for old in self._paths):
                return None
            if is_binary:
                raise _NotMovable
            return self._replace(data[:])

    def _replace(self, data: bytes) -> bytes:
        return self._pattern.sub(lambda found: self._paths[found[1]], data) if self._paths else data


def _copy(source: str, target: str, status: os.stat_result, relocation: _Relocation) -> bool:
    """Copy a file, a link or an empty folder. Returns whether the copy would be the same under any other path."""
    mode = status.st_mode & 0o777
    if stat.S_ISDIR(status.st_mode):
        os.mkdir(target)
        os.chmod(target, mode | stat.S_IRWXU)
        return True
    if stat.S_ISLNK(status.st_mode):
        os.symlink(relocation.of_link(source), target)
        return os.readlink(target) == os.readlink(source)
    if not stat.S_ISREG(status.st_mode):
        return False
    if not relocation.strict and not os.access(source, os.R_OK):  # a published tool must be whole
        return False
    if (content := relocation.of_file(source, status.st_size)) is None:
        shutil.copyfile(source, target)
    else:
        with open(target, "wb") as file:
            file.write(content)
    os.chmod(target, mode)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    return content is None


def _stamp(status: os.stat_result) -> list[int]:
    """Return what changes whenever a file does. No job can set back a ctime."""
    if stat.S_ISDIR(status.st_mode):
        return [status.st_ino, status.st_mode, status.st_uid]
    return [status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_mode]


def _list_if_small(folder: str) -> _Listing:
    listing, size = {}, 0
    with suppress(OSError):
        for path, status in walk_tree(folder):
            listing[path] = status
            size += status.st_size
            if len(listing) > MAX_FILES or size > MAX_BYTES:
                return {}
        return listing
    return {}
