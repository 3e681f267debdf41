"""Keep what an isolated job has put into a repository from steering git, which runs on the host."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bringup.actions.builtin.checkout.workspace import Workspace, config_section
from bringup.errors import BringupError
from bringup.git.command import Git, GitError
from bringup.git.objects import write_text
from bringup.system.removal import remove_tree

# The settings that a checkout depends on. None names a program, or another file of settings.
_SAFE_KEYS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|symlinks|ignorecase|worktree|autocrlf|eol)"
    r"|core\.sparsecheckout(cone)?|index\.sparse|extensions\.(objectformat|refstorage|worktreeconfig)|gc\.auto"
    r"|remote\.origin\.(url|fetch|promisor|partialclonefilter)|branch\..*\.(remote|merge)|submodule\..*\.(url|active)"
)


@contextmanager
def with_safe_config(workspace: Workspace) -> Iterator[ExitStack]:
    """Set the job's own settings aside until the stack closes. A repository that cannot be made safe is removed."""
    with ExitStack() as set_aside:
        if workspace.folder != workspace.path:
            _check_reach(workspace)
            try:
                if _leads_elsewhere(workspace):
                    remove_tree(workspace.git_file())
                for path in filter(os.path.isfile, map(workspace.git_file, ("config", "config.worktree"))):
                    if others := _keep_safe_settings(path, workspace):
                        set_aside.callback(write_text, path, others, "a")
            except GitError:
                remove_tree(workspace.git_file())
        yield set_aside


def _check_reach(workspace: Workspace) -> None:
    """Refuse a repository whose path leads out of the workspace.

    Git resolves paths itself, and would take one that leads into the job's view for the host's of that name.
    """
    for path in workspace.path, workspace.git_path:
        if os.path.realpath(reached := workspace.step.machine.reach(f"{path}/.")) != os.path.normpath(reached):
            raise BringupError(f"'{path}' leads out of the workspace", "check out first, and move the files afterwards")


def _leads_elsewhere(workspace: Workspace) -> bool:
    """Return whether it takes settings from another folder, or has links through which git would write to the host."""
    if not os.path.isdir(top := workspace.git_file()):
        return False
    for folder, folders, files in os.walk(top):
        if folder == top and "modules" in folders:
            folders.remove("modules")  # each is checked with its own submodule
        if any(os.path.islink(os.path.join(folder, name)) for name in (*folders, *files)):
            return True
    return os.path.lexists(workspace.git_file("commondir"))


def _keep_safe_settings(path: str, workspace: Workspace) -> str:
    """Leave only the safe settings in a configuration file, and return the text of the others."""
    git = Git(os.sep, workspace.step.stop).using(GIT_DIR=os.devnull)
    safe = others = ""
    for entry in git("config", "--file", path, "--no-includes", "--list", "-z").split("\0")[:-1]:
        key, has_value, value = entry.partition("\n")
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        text = config_section(section, subsection, **{name: value if has_value else "true"})
        if _SAFE_KEYS.fullmatch(key):
            safe += text
        else:
            others += text
    if others:
        write_text(path, safe)
    return others
