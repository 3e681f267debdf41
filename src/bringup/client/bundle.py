"""Make one commit of a checkout's work, and a git bundle of the history that a server lacks."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from bringup.errors import BringupError
from bringup.git.command import Git, lines
from bringup.git.repository import NO_COMMIT
from bringup.git.snapshot import GITLINK
from bringup.git.sources import Sources
from bringup.runs.workflow_files import WORKFLOWS
from bringup.system.stop_token import StopToken

_MAX_OFFERED = 4000  # of HEAD's history, and as many of the remotes' branches
_REF = "refs/upload"


class GitBundle:
    """A bundle is made in a scratch repository that borrows the checkout's objects, so the checkout stays as it is."""

    def __init__(self, sources: Sources) -> None:
        if sources.repository.sha == NO_COMMIT:
            raise BringupError("this checkout has no commit yet", "make one first")
        stop = StopToken()
        self._repository = sources.repository
        self._checkout = Git(sources.repository.root, stop)
        clone, self._snapshot, _, _ = sources.own_work(stop)
        objects = clone.objects([self._snapshot.head], 1)
        if self._snapshot.changes:
            objects = objects._replace(folders=(*objects.folders, os.path.join(self._snapshot.folder, "objects")))
        self._git = objects.make_repository(sources.source_cache.scratch(stop), stop)
        self._shallow = objects.shallow
        self.changed_files = len(self._snapshot.changes)
        self.sha = self._commit() if self.changed_files else self._snapshot.head

    def export_workflows(self) -> str:
        """Write the commit's .github/workflows into a folder, and return that folder."""
        os.makedirs(folder := os.path.join(self._git.folder, "files"))
        git = self._git.using(GIT_INDEX_FILE=f"{folder}.index", GIT_WORK_TREE=folder)._replace(folder=folder)
        git.ask("read-tree", f"--prefix={WORKFLOWS}/", f"{self.sha}:{WORKFLOWS}")
        git("checkout-index", "--all")
        return folder

    def commits_to_offer(self) -> list[str]:
        """Return recent commits that the server may have."""
        history = self._git("rev-list", f"--max-count={_MAX_OFFERED}", self.sha)
        newest = f"--count={_MAX_OFFERED}", "--sort=-committerdate", "--format=%(objectname)"
        return list(dict.fromkeys((history + self._checkout("for-each-ref", *newest, "refs/remotes/")).split()))

    def bundle(self, known: Sequence[str]) -> str:
        """Write a bundle with all but the history of the `known` commits, and return its path."""
        if self._shallow and self._shallow.intersection(self._on_new_commits(known, "rev-list").split()):
            cause = "this clone is shallow, and the server lacks the history that it leaves out"
            raise BringupError(cause, "get that with 'git fetch --unshallow'")
        self._git("update-ref", _REF, self.sha)
        file = os.path.join(self._git.folder, "bundle")
        self._git("bundle", "create", "--quiet", file, _REF, "--stdin", stdin=lines(f"^{one}" for one in known))
        return file

    def omissions(self, known: Sequence[str]) -> Iterator[str]:
        """Yield a warning for each submodule or LFS file that the bundle only points to."""
        log = self._on_new_commits(
            known, "log", "--raw", "-z", "--format=", "--no-renames", "--root", "--diff-filter=d"
        )
        modes = {path: mode for mode, path in re.findall(r":\d+ (\d+) [^\0]*\0([^\0]*)\0", log)}
        for path in [path for path, mode in modes.items() if mode == GITLINK]:
            yield f"the submodule {path} is not sent, so its commit must have been pushed"
        for path in self._snapshot.submodules:
            yield f"the uncommitted work in the submodule {path} is not sent"
        fields = self._checkout("check-attr", "-z", "--stdin", "filter", stdin=lines(modes, "\0")).split("\0")
        if large := [path for path, value in zip(fields[::3], fields[2::3], strict=False) if value == "lfs"]:
            others = f" and {len(large) - 1} more" if len(large) > 1 else ""
            yield f"LFS holds {large[0]}{others}, and its objects are not sent; commit them, and use 'git lfs push'"

    def _on_new_commits(self, known: Sequence[str], *command: str) -> str:
        return self._git(*command, "--stdin", stdin=lines([self.sha, *(f"^{one}" for one in known)]))

    def _commit(self) -> str:
        tree = self._snapshot.write_tree(self._git, os.path.join(self._git.folder, "index"))
        assert self._repository.head_commit
        subject = self._repository.head_commit["message"].partition("\n")[0]
        person = {"NAME": self._repository.actor, "EMAIL": self._checkout.ask("config", "user.email")}
        env = {f"GIT_{role}_{key}": text for role in ("AUTHOR", "COMMITTER") for key, text in person.items()}
        message = f"{subject} (with uncommitted work)\n"
        return self._git.using(**env)("commit-tree", "-p", self._snapshot.head, tree, stdin=message).strip()
