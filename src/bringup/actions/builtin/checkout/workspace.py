"""Create a repository in the job's workspace, or prepare an earlier one for another checkout."""

from __future__ import annotations

import os
from contextlib import suppress

from bringup.actions.invocation import ActionContext
from bringup.git.command import Git, GitError
from bringup.git.objects import quote, write_text
from bringup.git.origin import HEADS
from bringup.isolation.github_defaults import UMASK
from bringup.system.removal import remove_tree
from bringup.tuples import NamedTuple

_LEFTOVER_FILES = (
    "index.lock",
    "shallow.lock",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
)


class Workspace(NamedTuple):
    """A git repository in the job's workspace. Its paths are those that the job sees."""

    step: ActionContext
    path: str
    git_path: str  # its .git, or for a submodule a folder inside that of its parent
    settings: tuple[str, ...] = ()  # the job's own, as for `git -c`

    @property
    def folder(self) -> str:
        """Return the host's path of the working tree."""
        return self.step.machine.reach(self.path)

    def git_file(self, *names: str) -> str:
        """Return the host's path of a file in the git folder."""
        return os.path.join(self.step.machine.reach(self.git_path), *names)

    @property
    def git(self) -> Git:
        """Return a Git for this repository.

        It is told where the repository is, so that it cannot mistake one further up for a broken one.
        """
        settings = "core.fsync=none", "core.fsmonitor=false", f"core.hooksPath={os.devnull}", "submodule.recurse=false"
        places = {"GIT_DIR": self.git_file(), "GIT_WORK_TREE": self.folder}
        git = Git(self.folder, self.step.stop, umask=UMASK)
        return git.using(*self.settings, *settings, **places, GIT_LFS_SKIP_SMUDGE="1")

    def configure(self, section: str, subsection: str = "", /, **values: str) -> None:
        """Add settings with no process, and so with no secret in a command line."""
        write_text(self.git_file("config"), config_section(section, subsection, **values), "a")

    def create(self, url: str, object_format: str) -> None:
        """Make it an empty repository, whatever was there."""
        if not os.path.isdir(self.folder):
            remove_tree(self.folder)
            os.makedirs(self.folder)
            os.chmod(self.folder, 0o755)
        if names := os.listdir(self.folder):
            self.step.log.info(f"Deleting the contents of '{self.path}'")
        for name in names:  # the folder itself may be where a background process works
            remove_tree(os.path.join(self.folder, name))

        git = Git(self.folder, self.step.stop, umask=UMASK)
        git("init", "--quiet", "--template=", f"--object-format={object_format}")
        if self.git_path != os.path.join(self.path, ".git"):
            remove_tree(self.git_file())
            os.makedirs(os.path.dirname(self.git_file()), exist_ok=True)
            os.rename(os.path.join(self.folder, ".git"), self.git_file())
            write_text(os.path.join(self.folder, ".git"), f"gitdir: {os.path.relpath(self.git_path, self.path)}\n")
            self.configure("core", worktree=os.path.relpath(self.path, self.git_path))
        for name in "hooks", "info":
            os.mkdir(self.git_file(name))
        write_text(self.git_file("info", "exclude"), "")
        self.configure("remote", "origin", url=url, fetch="+refs/heads/*:refs/remotes/origin/*")
        self.configure("gc", auto="0")

    def reuse(self, url: str, *, clean: bool) -> bool:
        """Prepare an earlier checkout of `url` for the next, and return whether there is one that can be reused."""
        if not os.path.exists(os.path.join(self.folder, ".git")) or not os.path.isdir(self.git_file()):
            return False
        git = self.git
        if git.ask("config", "--local", "--get-all", "remote.origin.url") != url:
            return False
        for name in _LEFTOVER_FILES:
            with suppress(FileNotFoundError):
                os.unlink(self.git_file(name))
        try:
            head = git.ask("rev-parse", "--verify", "--quiet", "HEAD")
            if head:
                git("update-ref", "--no-deref", "HEAD", head)
            if branches := git("for-each-ref", "--format=%(refname:lstrip=2)", HEADS).split("\n")[:-1]:
                git("branch", "--delete", "--force", "--", *branches)
            if clean:
                self.step.log.info(f"Cleaning '{self.path}'")
                git("clean", "-ffdxq")  # tracked files are reset when the new ones are written
        except GitError as error:
            self.step.log.warning(f"The repository is made anew, because it could not be cleaned: {error.reason}")
            return False
        return True


def config_section(section: str, subsection: str = "", /, **values: str) -> str:
    """Format a section of a git configuration file."""
    heading = f"[{section} {quote(subsection)}]" if subsection else f"[{section}]"
    return heading + "".join(f"\n\t{key} = {_config_value(value)}" for key, value in values.items()) + "\n"


def _config_value(value: str) -> str:
    return quote(value) if value != value.strip() or any(mark in value for mark in '"\\#;\n') else value
