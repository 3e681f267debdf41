"""Make the merge commit of a pull request, as a forge does."""

from __future__ import annotations

import re

from bringup.errors import BringupError
from bringup.git.command import Git, GitError

MERGE_EMAIL = "bringup@localhost"


def parents_of(git: Git, commit: str) -> list[str]:
    """Return the parents of a commit, or none if the repository lacks it."""
    return git.ask("rev-list", "--parents", "--no-walk", commit, "--").split()[1:]


def make_merge(git: Git, base: str, head: str) -> str:
    """Merge a head into a base without a working tree, and return the commit, or "" if they conflict."""
    try:
        tree = git("merge-tree", "--write-tree", "--no-messages", base, head).strip()
    except GitError as error:
        if re.search(r"usage: |unknown rev", error.stderr):
            raise BringupError("this git cannot merge a pull request", "install git 2.38 or later") from None
        if error.stderr.strip() and "unrelated histories" not in error.stderr:
            raise
        return ""
    date = git("log", "-1", "--no-show-signature", "--format=%cI", head, "--").strip()
    fields = {"NAME": "bringup", "EMAIL": MERGE_EMAIL, "DATE": date}  # so the same merge is always the same commit
    git = git.using(**{f"GIT_{who}_{name}": text for who in ("AUTHOR", "COMMITTER") for name, text in fields.items()})
    return git("commit-tree", "--no-gpg-sign", "-p", base, "-p", head, "-m", f"Merge {head} into {base}", tree).strip()
