"""File operations that must succeed whatever a job has left behind."""

import os
from subprocess import DEVNULL

from bringup.host.processes import Child, start

# Go and Bazel leave folders that are read-only. rm, unlike shutil, copes with any depth.
_REMOVE = 'rm -rf -- "$1" || { chmod -R u+rwX "$1"; rm -rf -- "$1"; }'


def remove_tree(path: str) -> None:
    if os.path.lexists(path):
        _shell(_REMOVE, path).finish()


def discard_tree(path: str, trash: str) -> None:
    """Make `path` vanish at once. Freeing a large build tree takes long, so that goes on even after bringup exits."""
    grave = os.path.join(trash, os.urandom(8).hex())
    try:
        os.rename(path, grave)
    except OSError:
        return remove_tree(path)
    _shell(_REMOVE, grave).wait(0.05)
    return None


def copy_tree(source: str, target: str) -> None:
    """Copy what is in one folder into another, with modes and links."""
    os.makedirs(target, exist_ok=True)
    if _shell('exec cp -RPp -- "$1/." "$2"', source, target).finish() != 0:
        raise OSError(f"cannot copy {source} to {target}; is the disk full?")


def _shell(script: str, *arguments: str) -> Child:
    env = {"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"}
    streams = {"stdin": DEVNULL, "stdout": DEVNULL, "stderr": DEVNULL}
    return Child(start(["/bin/sh", "-c", script, "sh", *arguments], env=env, start_new_session=True, **streams))
