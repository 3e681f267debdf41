"""Plan the mounts that show a job the host's files, and keep its writes from them.

An overlay also cuts off the sockets below it, so a job cannot ask the host's daemons to write for it.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from bringup.errors import BringupError
from bringup.isolation.paths import is_within
from bringup.isolation.sandbox.layers import Layers, MountStep
from bringup.isolation.sandbox.mount_table import Mount

_IMAGES = {"squashfs", "erofs", "iso9660"}  # a desktop has dozens, and nothing writes to them
_NOT_FILES = {"proc", "sysfs", "devtmpfs", "devpts", "nsfs", "cgroup", "cgroup2", "mqueue", "hugetlbfs", "rpc_pipefs"}


def as_root(layers: Layers, mounts: Sequence[Mount], left_out: Collection[str]) -> Iterator[MountStep]:
    """Yield one overlay for each of the host's mounts."""
    yield layers.overlay("/", "/")
    for path, kind, *_ in mounts:
        if path == "/" or kind in _NOT_FILES or any(is_within(path, folder) for folder in left_out):
            continue
        if kind == "autofs":
            yield "automounts", path, path
        elif kind in _IMAGES or not os.path.isdir(path):
            yield "read_only", path, path
        else:
            yield layers.overlay(path, path, required=False)


def as_user(
    layers: Layers, mounts: Sequence[Mount], left_out: Collection[str], needed: Collection[str]
) -> Iterator[MountStep]:
    """Yield the mounts of an ordinary user's sandbox.

    Only root may lay an overlay on a folder with mounts below it.

    Such a folder is read-only, unless a path that is `needed` for writing lies in it. Then it is built anew, entry by
    entry, as the root always is. The mounts may have changed since a kept job ran, and it must keep what it wrote.
    """

    def rebuild(folder: str) -> Iterator[MountStep]:
        for entry in _entries(folder):
            path = entry.path
            if entry.is_symlink():
                yield "link", path, os.readlink(path)
            elif path in left_out:
                continue
            elif entry.is_file():
                yield "read_only", path, path
            elif not entry.is_dir():
                continue
            else:
                yield from show_folder(path)

    def show_folder(path: str) -> Iterator[MountStep]:
        opened = [wanted for wanted in needed if is_within(wanted, path)]
        below = [mount.path for mount in mounts if mount.path != path and is_within(mount.path, path)]
        is_written = bool(opened) or layers.exists(path)
        if layers.is_split(path) or (below and is_written):
            if not layers.split(path):
                cause = f"the job's changes in {path} cannot be shown, since {below[0]} has been mounted since it ran"
                raise BringupError(cause, "unmount that, or run the job again")
            yield "folder", path, 0o755
            yield from rebuild(path)
        elif not below and (is_written or _is_worth_an_overlay(path)):
            if path == "/var" and _needs_layer_for_var_tmp(layers, opened):
                outside = [wanted for wanted in opened if not is_within(wanted, "/var/tmp")]
                yield layers.overlay(path, path, required=False, opened=outside)
                yield from show_folder("/var/tmp")
            else:
                yield layers.overlay(path, path, required=path == "/tmp", opened=opened)
        else:
            yield "read_only", path, path

    yield layers.plain("/")
    yield from rebuild("/")


def _needs_layer_for_var_tmp(layers: Layers, opened: Collection[str]) -> bool:
    """Return whether /var/tmp gets an overlay of its own, on top of that of /var.

    Containers' mounts below /var come and go at any moment, and one of those makes its overlay fail. A job that was
    kept with no layer for /var/tmp has those files in the one for /var.
    """
    return "/var/tmp" in opened and (layers.exists("/var/tmp") or not layers.exists("/var"))


def _is_worth_an_overlay(folder: str) -> bool:
    """Return whether the user can write to a folder, or directly below it.

    What lies deeper below another user's folder could not be copied up anyway.
    """
    inner = (entry.path for entry in _entries(folder) if not entry.is_symlink())
    return os.access(folder, os.W_OK) or any(os.access(path, os.W_OK) for path in inner)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return list(os.scandir(folder))
    return []
