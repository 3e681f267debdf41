"""Carry what a user has edited into a workspace that was checked out earlier."""

import filecmp
import os
import shutil
from collections.abc import Callable

from bringup.forge.git import Git
from bringup.host.files import remove_tree


def carry_edits(root: str, in_workspace: Callable[[str], str], since: float) -> list[str]:
    """Returns the paths that changed. No other file is touched, so a build redoes only what the edits call for."""
    git = Git(root)
    listed = git("ls-files", "-z", "--recurse-submodules") + git("ls-files", "-z", "--others", "--exclude-standard")
    index = os.path.join(in_workspace(".git"), "index")
    checked_out = git.using(GIT_INDEX_FILE=index)("ls-files", "-z") if os.path.isfile(index) else ""
    edited = []
    for name in sorted(set((listed + checked_out).split("\0")) - {""}):
        source = os.path.join(root, name)
        target = os.path.join(in_workspace(os.path.dirname(name)), os.path.basename(name))
        if not os.path.lexists(source):
            if os.path.lexists(target) and not os.path.isdir(target):
                os.unlink(target)
                edited.append(name)
        elif (
            (os.path.islink(source) or os.path.isfile(source))
            and os.lstat(source).st_ctime >= since
            and _differs(source, target)
        ):
            remove_tree(target)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            shutil.copy(source, target, follow_symlinks=False)
            edited.append(name)
    return edited


def _differs(source: str, target: str) -> bool:
    if not os.path.lexists(target) or os.lstat(source).st_mode & 0o170100 != os.lstat(target).st_mode & 0o170100:
        return True
    if os.path.islink(source):
        return os.readlink(source) != os.readlink(target)
    return not filecmp.cmp(source, target, shallow=False)
