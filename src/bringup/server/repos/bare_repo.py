"""Keep the server's bare clone of a repository. It keeps the commit of every run, so that any can be run again."""

import io
import math
import os
import re
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bringup.config.home import Home
from bringup.errors import BringupError, NotFound, quoted
from bringup.git.command import Git, GitError, lines
from bringup.git.origin import HEADS, TAGS, RefListing, is_object_id, is_ref_name
from bringup.git.remote import GitCredentials, Remote
from bringup.git.repository import NO_COMMIT, Repository, at_commit
from bringup.store.repos import RepoRecord, clone_folder
from bringup.system.removal import discard_tree
from bringup.system.stop_token import Stopped, StopToken
from bringup.tuples import NamedTuple

BRANCHES_AND_TAGS = (f"+{HEADS}*:{HEADS}*", f"+{TAGS}*:{TAGS}*")
_LISTING_SECONDS = 60
_FETCH_SECONDS = 3 * 3600
_LOCK_SECONDS = 10  # git holds the lock of a ref for a moment
_FETCH = "fetch --quiet --prune --no-tags --no-recurse-submodules --no-auto-gc --no-write-fetch-head --stdin"

_fetching: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


class RemoteUnreachable(BringupError):
    """The remote did not respond, or refused the request."""


class _Remote(Remote):
    __annotations__ = Remote.__annotations__  # its fields

    def run(self, git: Git, *arguments: str, stdin: str = "") -> str:
        # After a redirect git would send the token's header to the new host too.
        guarded = git.using("http.followRedirects=false") if self.credentials.token else git
        return super().run(guarded, *arguments, stdin=stdin)


class RepoFile(NamedTuple):
    """A file in a commit."""

    path: str
    blob: str
    size: int


class BareRepo:
    """This fetches and reads the server's bare clone of one repository."""

    def __init__(self, home: Home, repo: RepoRecord, token: Callable[[], str], stop: StopToken) -> None:
        self.repo = repo
        self.folder = clone_folder(home, repo.id)
        self.git = Git(self.folder, stop, {"GIT_DIR": self.folder})
        self._home = home
        self._token = token
        self._stop = stop

    def remote_refs(self) -> RefListing:
        """List all the refs that the remote has now, with its HEAD."""
        with self._remote(_LISTING_SECONDS) as (remote, stop):
            return remote.list_refs(stop, everything=True)

    def fetch(self, refspecs: Iterable[str] = BRANCHES_AND_TAGS) -> None:
        """Fetch from the remote, and create the clone first if it does not exist."""
        with _fetching[self.folder], self._remote(_FETCH_SECONDS) as (remote, stop):
            self._create()
            try:
                remote.run(self.git._replace(stop=stop), *_FETCH.split(), "--", self.repo.url, stdin=lines(refspecs))
            except BringupError:
                self._remove_stale_locks()
                raise

    def fetch_if_reachable(self) -> None:
        """Fetch the branches and tags, or keep those of the last fetch if the remote does not answer."""
        with suppress(RemoteUnreachable):
            self.fetch()

    def ensure_commit(self, sha: str) -> bool:
        """Tell whether the clone has a commit, after fetching it by id if it is missing."""
        if is_object_id(sha) and not self.has(sha):
            with suppress(RemoteUnreachable):
                self.fetch([sha])
            return self.has(sha)
        return is_object_id(sha)

    def fetch_lfs(self, sha: str, stop: StopToken) -> None:
        """Fetch a commit's LFS objects into the clone, where a checkout looks first.

        If they were fetched in a job's folder, the job's hooks would get the token.
        """
        own = f"lfs.url={self.repo.server_url}/{self.repo.full_name}.git/info/lfs"  # whatever .lfsconfig names
        with self._remote(_FETCH_SECONDS) as (remote, limit):
            git = self.git._replace(stop=StopToken(math.inf, stop, limit)).using(f"remote.origin.url={self.repo.url}")
            remote.run(git.using(own) if self.repo.url.startswith("http") else git, "lfs", "fetch", "--", "origin", sha)

    def remove(self) -> None:
        """Delete the clone."""
        with _fetching[self.folder]:
            discard_tree(self.folder, self._home.folder("trash"))

    def has(self, sha: str) -> bool:
        """Tell whether the clone has a commit."""
        return is_object_id(sha) and bool(self.git.commit_at(sha))

    def tip(self, ref: str) -> str:
        """Return the commit of a ref as of the last fetch, or ""."""
        return self.git.commit_at(ref) if ref.startswith("refs/") and is_ref_name(ref) else ""

    def resolve(self, name: str) -> tuple[str, str]:
        """Return the full name and the commit of a branch or tag, as of the last fetch."""
        for ref in [name] if name.startswith((HEADS, TAGS)) else [HEADS + name, TAGS + name]:
            if sha := self.tip(ref):
                return ref, sha
        raise NotFound(f"{self.repo.name} has no branch or tag {quoted(name)}", "check that it has been pushed")

    def repository(self, sha: str, ref: str, actor: str) -> Repository:
        """Describe the repository at a commit, or raise NotFound."""
        repo = self.repo
        blank = Repository(self.folder, repo.full_name, repo.server_url, "", ref, repo.default_branch, actor, None, "")
        blank = blank._replace(registration=f"{repo.id}-{repo.created}")
        try:
            return at_commit(blank, sha if is_object_id(sha) else NO_COMMIT)
        except GitError:
            raise NotFound(f"the server's copy of {repo.name} has no commit {sha[:64]}") from None

    def files(self, sha: str, folder: str) -> list[RepoFile]:
        """List the plain files in a folder of a commit."""
        entries = (line.partition("\t") for line in self.git("ls-tree", "-lz", sha, "--", f"{folder}/").split("\0"))
        plain = ((path, about.split()) for about, _, path in entries if about.startswith("100"))
        return [RepoFile(path, blob, int(size)) for path, (_, _, blob, size) in plain]

    def contents(self, files: Sequence[RepoFile]) -> dict[str, bytes]:
        """Return the contents of files, by path."""
        if not files:
            return {}
        stream = io.BytesIO(os.fsencode(self.git("cat-file", "--batch=", stdin=lines(file.blob for file in files))))
        return {file.path: stream.read(file.size + 2)[1:-1] for file in files}  # each has a line end on either side

    def collect_garbage(self) -> None:
        """Pack loose objects if there are many, and prune none."""
        if os.path.isdir(self.folder):
            with _fetching[self.folder]:
                self.git.using("gc.auto=6700", "gc.autoDetach=false").ask("gc", "--auto", "--quiet", "--no-prune")

    def _create(self) -> None:
        if not os.path.isdir(self.folder):
            self._home.folder("repos")
            draft = f"{self.folder}.new"
            shutil.rmtree(draft, ignore_errors=True)
            Git(os.sep, self._stop)("init", "--quiet", "--bare", "--template=", "--", draft)
            Git(draft, self._stop, {"GIT_DIR": draft})("config", "gc.auto", "0")
            os.rename(draft, self.folder)

    def _remove_stale_locks(self) -> None:
        """Remove the lock files that a power cut has left, which would fail every fetch."""
        for lock in [*Path(self.folder).glob("*.lock"), *Path(self.folder, "refs").rglob("*.lock")]:
            with suppress(OSError):
                if lock.stat().st_mtime < time.time() - _LOCK_SECONDS:
                    lock.unlink()

    @contextmanager
    def _remote(self, seconds: float) -> Iterator[tuple[Remote, StopToken]]:
        limit = StopToken(seconds, self._stop)
        try:
            credentials = GitCredentials(self.repo.server_url, self._token())
            yield _Remote(*Remote(self.repo.url, credentials, allows_local_path=True)), limit
        except Stopped:
            if not limit.timed_out:
                raise
            raise RemoteUnreachable(f"{self.repo.url} did not answer in {seconds} seconds") from None
        except BringupError as error:
            if re.search(r"returned error: 30\d", error.cause):
                cause = f"{self.repo.url} has moved, and a token is not sent on"
                raise RemoteUnreachable(cause, "add it by the URL that it has now") from None
            raise RemoteUnreachable(error.cause, error.remedy) from None
