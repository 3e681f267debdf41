"""Find a job's file from outside its sandbox or container, where the kernel would follow an absolute link astray."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

_MAX_LINKS = 40
_NOWHERE = f"{os.devnull}/a-loop-of-links"


def is_within(path: str, folder: str) -> bool:
    """Return whether a path is the folder or lies below it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def reach(path: str, outside: Callable[[str], str]) -> str:
    """Return the host's path of a job's file, following links as the job would.

    `outside` places a path with no links in it. A link at the end stays one if it means the same on both sides.
    """
    folder, name = os.path.split(path)
    if name in ("", ".", ".."):
        return outside(_resolve(path, outside))
    itself = outside(f"{_resolve(folder, outside).rstrip('/')}/{name}")
    if not os.path.islink(itself):
        return itself
    target = outside(_resolve(path, outside))
    return itself if _is_same(itself, target) else target


def real_paths(paths: Iterable[str]) -> set[str]:
    """Return the paths with their links resolved."""
    return set(map(os.path.realpath, paths))


def _resolve(path: str, outside: Callable[[str], str]) -> str:
    """Return `realpath` as the job would see it."""
    resolved, names, links = "", path.split("/")[::-1], 0
    while names:
        name = names.pop()
        if name == "..":
            resolved = resolved.rpartition("/")[0]
        elif name not in ("", "."):
            try:
                target = os.readlink(outside(f"{resolved}/{name}"))
            except OSError:  # it is no link, or does not exist yet
                resolved += f"/{name}"
                continue
            if (links := links + 1) > _MAX_LINKS:
                return _NOWHERE
            resolved = "" if target.startswith("/") else resolved
            names += target.split("/")[::-1]
    return resolved or "/"


def _is_same(link: str, target: str) -> bool:
    try:
        return os.path.samefile(link, target)
    except OSError:  # one of them leads nowhere
        return os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link))) == target
