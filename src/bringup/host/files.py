"""File operations that must succeed whatever a job has left behind."""

import os
import subprocess


def remove_tree(path: str) -> None:
    """Remove `path` if it exists, with read-only folders (Go's and Bazel's) and trees too deep to recurse into."""
    if os.path.lexists(path) and _run("rm", "-rf", "--", path) != 0:
        _run("chmod", "-R", "u+rwX", path)
        _run("rm", "-rf", "--", path)


def copy_tree(source: str, target: str) -> None:
    """Copy what is in one folder into another, with modes and links."""
    os.makedirs(target, exist_ok=True)
    if _run("cp", "-RPp", "--", f"{source}/.", target) != 0:
        raise OSError(f"cannot copy {source} to {target}; is the disk full?")


def _run(*command: str) -> int:
    standard_path = {"PATH": f"{os.environ.get('PATH', '')}:{os.defpath}"}
    return subprocess.call(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=standard_path)
