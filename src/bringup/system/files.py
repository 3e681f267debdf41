"""Read, copy and write files, whatever a job has left behind."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from bringup.system.processes import start_script
from bringup.system.stop_token import StopToken

_CHUNK_BYTES = 2**20


def read_or_empty(path: str) -> str:
    """Return the text of a file, or "" if it cannot be read."""
    with suppress(OSError), open(path, errors="replace") as file:
        return file.read()
    return ""


def unlink_if_present(path: str) -> None:
    """Remove a file, unless it is gone already."""
    with suppress(FileNotFoundError):
        os.unlink(path)


def chunks_of(stream: IO[bytes], stop: StopToken) -> Iterator[bytes]:
    """Yield a stream's bytes in chunks. Raises Stopped if `stop` is requested."""
    while chunk := stream.read(_CHUNK_BYTES):
        stop.check()
        yield chunk


def walk_tree(root: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each path below a folder with its status: "" for the folder itself, "/bin" and so on.

    A folder comes before what is in it, which is left out if the caller removes the folder.
    """
    pending = [""]
    while pending:
        path = pending.pop()
        status = os.lstat(root + path)
        yield path, status
        if stat.S_ISDIR(status.st_mode):
            with suppress(FileNotFoundError):
                pending += [f"{path}/{name}" for name in os.listdir(root + path)]


def tree_size(root: str) -> int:
    """Return the bytes in a folder and all that is below it, as far as they can be seen."""
    size = 0
    for folder, _, names in os.walk(root):
        for name in ".", *names:
            with suppress(OSError):
                size += os.lstat(os.path.join(folder, name)).st_size
    return size


def clear_inherited_access(folder: str) -> None:
    """Keep a new folder from passing on a shared parent's group and ACL, whose ids a user namespace does not have."""
    status = os.stat(folder)
    with suppress(OSError):  # a file system may have no owners
        if status.st_mode & stat.S_ISGID:
            os.chown(folder, -1, os.getegid())
            os.chmod(folder, stat.S_IMODE(status.st_mode) & ~stat.S_ISGID)
    if sys.platform != "linux":
        return
    for name in "system.posix_acl_default", "system.posix_acl_access":
        with suppress(OSError):  # it has none
            os.removexattr(folder, name)


def copy_tree(source: str, target: str) -> None:
    """Copy what is in one folder into another, with modes and links."""
    os.makedirs(target, exist_ok=True)
    if start_script('exec cp -RPp -- "$1/." "$2"', source, target).finish() != 0:
        raise OSError(f"cannot copy {source} to {target}; is the disk full?")


def write_private(path: str, text: str) -> None:
    """Write a file that only this user may read, whole or not at all, even across a power cut."""
    import tempfile  # slow, and a plain run does not get here

    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".new-")
    try:
        with open(descriptor, "w") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise
