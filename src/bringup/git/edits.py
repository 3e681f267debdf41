"""Copy a user's edits into a workspace that was checked out earlier."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bringup.git.command import Git
from bringup.git.snapshot import GITLINK, SnapshotEntry
from bringup.system.removal import remove_tree
from bringup.system.user_namespace import call_in_namespace, root_id_map

_EXECUTABLE = "100755"


def copy_edits(
    root: str, before: list[Any], now: list[Any], in_workspace: Callable[[str], str], *, is_on_image: bool
) -> list[str]:
    """Bring a workspace from one outline of the checkout at `root` to another, and return the paths that changed.

    No other file is touched, so a build redoes only what the edits call for.
    """
    old, new = _files(root, before), _files(root, now)
    submodules = [path for path in old if old[path].mode == GITLINK]
    absent = tuple(f"{path}/" for path in submodules if not os.path.exists(in_workspace(f"{path}/.git")))
    edited = sorted(path for path in old | new if old.get(path) != new.get(path) and not path.startswith(absent))
    edited = [path for path in edited if (new.get(path) or old[path]).mode != GITLINK]
    for path in sorted(edited, key=new.__contains__):  # deletions first: a file may have become a folder
        folder, name = os.path.split(path)
        remove_tree(target := os.path.join(in_workspace(f"{folder}/"), name))
        source = os.path.join(root, path)
        if path not in new or not os.path.lexists(source):  # a sparse checkout does not have it
            continue
        try:
            _copy(source, target, new[path])
        except PermissionError:
            if not is_on_image:
                raise
            call_in_namespace(root_id_map(), _copy_for_other_user, source, target, new[path])
    return edited


def _copy(source: str, target: str, entry: SnapshotEntry) -> None:
    """Copy a file or a link, with the modes that a checkout gives."""
    for folder in _missing_folders(target):
        folder.mkdir()
        folder.chmod(0o755)
    shutil.copyfile(source, target, follow_symlinks=False)
    if not os.path.islink(target):
        os.chmod(target, 0o755 if entry.mode == _EXECUTABLE else 0o644)


def _copy_for_other_user(source: str, target: str, entry: SnapshotEntry) -> None:
    """Copy into a folder that the job has given to another user of its image, who gets the new files too."""
    new_paths = [*_missing_folders(target), Path(target)]
    owner = new_paths[0].parent.stat()
    _copy(source, target, entry)
    for path in new_paths:
        os.lchown(path, owner.st_uid, owner.st_gid)


def _missing_folders(path: str) -> list[Path]:
    """Return the folders above a path that do not exist, the outermost first."""
    return [folder for folder in reversed(Path(path).parents) if not folder.exists()]


def _files(root: str, outline: Sequence[Any]) -> dict[str, SnapshotEntry]:
    head, changes, submodules = outline
    listing = Git(root).start("ls-tree", "-r", "-z", head, "--").output(check=False) if head else ""
    records = (record.partition("\t") for record in listing.split("\0")[:-1])
    merged = {path: fields.split()[::2] for fields, _, path in records} | changes
    files = {path: SnapshotEntry(*entry) for path, entry in merged.items() if entry}
    for path, (mode, commit) in list(files.items()):
        if mode == GITLINK and os.path.exists(os.path.join(root, path, ".git")):
            inner = _files(os.path.join(root, path), submodules.get(path, (commit, {}, {})))
            files |= {f"{path}/{name}": entry for name, entry in inner.items()}
    return files
