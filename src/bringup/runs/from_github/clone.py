"""Keep a clone of a repository on GitHub in the source cache, and make checkouts of it."""

from __future__ import annotations

import os
from contextlib import suppress

from bringup.errors import BringupError
from bringup.git.clone import Clone
from bringup.git.command import Git
from bringup.git.objects import write_text
from bringup.git.origin import cache_key
from bringup.git.remote import Remote, RemoteFailed, RemoteRefused
from bringup.git.source_cache import MIRRORS, TREES, SourceCache
from bringup.git.urls import identity
from bringup.system.stop_token import StopToken

_FETCH = "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc"
# Jobs get their files from the commit. Only these are read from the working tree.
_SPARSE_PATTERNS = "/.github/\naction.yml\naction.yaml\n"
# The files may be a stranger's, so they start no program and link to nothing on this machine.
_INERT = f"core.hooksPath={os.devnull}", "core.symlinks=false", "core.fsmonitor=false", "core.autocrlf=false"


class CachedClone:
    """A bare clone with all the history, branches and tags of a remote, which a job's `fetch-depth: 0` needs."""

    def __init__(self, source_cache: SourceCache, remote: Remote) -> None:
        self._source_cache, self._remote, self._stop = source_cache, remote, StopToken()
        self._key = cache_key(f"clone {identity(remote.url)}")
        self.git = Git(source_cache.use(MIRRORS, self._key, self._stop)).using(*_INERT)

    def update(self, local_clone: str | None) -> None:
        """Fetch the branches and tags. The first time, a clone on this machine saves downloading what it has."""

        def create(folder: str) -> None:
            Git(folder)("init", "--quiet", "--bare", "--template=")
            if local_clone:
                objects = Clone(self._source_cache, local_clone, self._stop).objects((), 0)
                if not (objects.shallow or objects.partial):
                    Git(folder).using(*_INERT).ask(*_FETCH, "--", local_clone, "+refs/remotes/*:refs/heads/*")

        self._source_cache.fill(self.git.folder, self._stop, create)
        self._fetch("--prune", "--", self._remote.url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")

    def fetch_commit(self, sha: str) -> bool:
        """Fetch a commit that no branch may have any more, and return whether the clone has it then."""
        if not self.git.commit_at(sha):
            try:
                self._fetch("--", self._remote.url, f"+{sha}:refs/commits/{sha}")
            except (RemoteFailed, RemoteRefused):
                raise
            except BringupError:  # the server has no such commit
                return False
        return True

    def fetch_ref(self, ref: str) -> str:
        """Fetch a ref of a pull request, and return its commit, or "" if it cannot be had."""
        with suppress(BringupError):
            self._fetch("--", self._remote.url, f"+{ref}:{ref}")
        return self.git.commit_at(ref)

    def check_out(self, sha: str, run_id: int) -> str:
        """Return a checkout at a commit, which lasts for `shell` and `rerun` until `gc` finds it unused."""

        def create(folder: str) -> None:
            git = Git(folder).using(*_INERT, GIT_LFS_SKIP_SMUDGE="1")
            with self._source_cache.writing(self.git.folder, self._stop):
                git("clone", "--quiet", "--no-checkout", "--template=", "--origin=origin", "--", self.git.folder, ".")
            git("config", "remote.origin.url", self._remote.url)
            git("config", "core.sparseCheckout", "true")
            os.makedirs(os.path.join(folder, ".git", "info"), exist_ok=True)
            write_text(os.path.join(folder, ".git", "info", "sparse-checkout"), _SPARSE_PATTERNS)
            git.using("core.sparseCheckoutCone=false")("checkout", "--quiet", "--detach", sha)

        path = self._source_cache.use(TREES, f"{self._key}-{run_id}@{sha}", self._stop)
        self._source_cache.fill(path, self._stop, create)
        return path

    def _fetch(self, *arguments: str) -> None:
        with self._source_cache.writing(self.git.folder, self._stop):
            self._remote.run(self.git, *_FETCH, *arguments)
