"""Provide all the source code that one invocation of bringup needs, shared by its jobs."""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from bringup.config.home import Home
from bringup.config.model import SourceSettings
from bringup.errors import BringupError, did_you_mean
from bringup.git.action_hosts import ActionHosts, ForgeAccess
from bringup.git.clone import Clone
from bringup.git.command import Git
from bringup.git.mirror import Mirror, Network
from bringup.git.objects import write_text
from bringup.git.once import Once
from bringup.git.origin import HEADS, TAGS, Origin, RefListing, is_object_id
from bringup.git.remote import GitCredentials, Remote, RemoteFailed, RemoteNotFound, RemoteRefused
from bringup.git.repository import NO_COMMIT, Repository, open_repository
from bringup.git.snapshot import Snapshot, take_snapshot
from bringup.git.source_cache import TREES, SourceCache
from bringup.git.urls import GITHUB, is_repository_name
from bringup.system.processes import start
from bringup.system.stop_token import Stopped, StopToken
from bringup.tuples import NamedTuple

FetchLfs = Callable[[str, StopToken], None]  # puts a commit's objects into the clone, with credentials that no job has
# GitHub reads a called workflow from git, so it finds one that the tarball leaves out.
_ATTRIBUTES = "/.github -export-ignore\n/.github/workflows -export-ignore\n/.github/workflows/* -export-ignore\n"
_AS_ON_GITHUB = "core.autocrlf=false", "core.eol=lf", f"core.attributesFile={os.devnull}", "tar.umask=022"


class Tree(NamedTuple):
    """A folder with the files of a commit."""

    path: str  # never to be written to
    sha: str
    note: str = ""  # for the log


class WorkingTree(NamedTuple):
    """A checkout on this machine as the run sees it."""

    clone: Clone
    snapshot: Snapshot
    ref: str = ""
    note: str = ""


class Sources:
    """This gives a run's jobs their own repository, other repositories and actions, each fetched once."""

    def __init__(
        self,
        home: Home,
        repository: Repository,
        *,
        uncommitted: bool = True,
        replacements: Mapping[str, str] = {},
        offline: bool = False,
        fetch_own_lfs: FetchLfs | None = None,
        settings: SourceSettings | None = None,
        forge_access: ForgeAccess | None = None,
    ) -> None:
        self.fetch_own_lfs = fetch_own_lfs
        self.repository = repository
        self.offline = offline
        self.source_cache = SourceCache(home)
        self._uncommitted = uncommitted
        self._replacements = replacements
        self._forge_access = forge_access
        self._forge_url = forge_access.url if forge_access else repository.server_url
        self._hosts = ActionHosts(home, repository, self._forge_url, settings or SourceSettings())
        self._once = Once()
        self._network = Network(offline, Once(), set())
        self._closing = StopToken()
        self._preparing: threading.Thread | None = None

    def prepare(self) -> None:
        """Start taking the snapshot of the user's uncommitted work."""

        def take() -> None:
            with suppress(BringupError, OSError, Stopped):  # a job that needs it tries again, and shows the error
                self._own_snapshot(self._closing)

        if self._uncommitted and not self._preparing:
            self._preparing = threading.Thread(target=take, name="snapshot", daemon=True)
            self._preparing.start()

    def close(self) -> None:
        """Stop a snapshot that is under way, and release the cache."""
        self._closing.request()
        if self._preparing:
            self._preparing.join()
        self.source_cache.close()

    def tree(self, name: str, ref: str, stop: StopToken, token: str = "") -> Tree:
        """Return the files of the repository `name` at a tag, branch or commit. `token` is for the run's forge."""
        return self._once.get(("tree", name.lower(), ref), stop, lambda: self._find_tree(name, ref, stop, token))

    def forge_tree(self, name: str, ref: str, stop: StopToken, token: str = "") -> Tree | None:
        """Return those files from the run's own forge, or None if they are to be fetched from github.com."""
        if not is_repository_name(name):
            raise BringupError(f"'{name}' is not the name of a repository", "write it as owner/repository")
        key = "forge tree", name.lower(), ref
        return self._once.get(key, stop, lambda: self._find_forge_tree(name, ref, stop, token))

    def own_tree(self, stop: StopToken) -> Tree:
        """Return the files of the run's own repository, with any uncommitted work."""
        return self._once.get("own tree", stop, lambda: self._work_tree(self.own_work(stop), stop))

    def own_work(self, stop: StopToken) -> WorkingTree:
        """Return the run's own checkout, with the snapshot of its uncommitted work."""
        clone = Clone(self.source_cache, self.repository.root, stop)  # first, as the snapshot may still be under way
        return WorkingTree(clone, self._own_snapshot(stop), self.repository.ref)

    def replacement(self, name: str, stop: StopToken) -> WorkingTree | None:
        """Return the checkout that stands in for the repository `name`, if there is one."""
        if not (folder := self._replacements.get(name.lower())):
            return None

        def capture() -> tuple[Repository, Snapshot]:
            try:
                repository = open_repository(folder)
            except BringupError as error:
                cause = f"cannot replace {name}: {error.cause}"
                raise BringupError(cause, "name a git checkout as its replacement") from None
            return repository, take_snapshot(repository.root, self.source_cache, stop)

        repository, snapshot = self._once.get(("replacement", folder), stop, capture)
        note = f"Using the checkout at {repository.root} in place of {name}."
        return WorkingTree(Clone(self.source_cache, repository.root, stop), snapshot, repository.ref, note)

    def mirror(self, remote: Remote, stop: StopToken) -> Mirror:
        """Return the mirror of a remote. One that is fetched with credentials is shared only within the realm."""
        realm = self.repository.realm if remote.has_credentials else ""
        if not self.repository.uses_machine_logins:  # which may have filled the mirror that all others share
            remote, realm = remote._replace(uses_machine_logins=False), realm or "anonymous"
        return Mirror(self.source_cache, self._network, remote, stop, realm)

    def _own_snapshot(self, stop: StopToken) -> Snapshot:
        head = "" if self.repository.sha == NO_COMMIT else self.repository.sha
        if not self._uncommitted:
            return Snapshot(head)
        root = self.repository.root
        snapshot = self._once.get("snapshot", stop, lambda: take_snapshot(root, self.source_cache, stop))
        if snapshot.head != head:
            raise BringupError(f"HEAD moved in {root} while the run was starting", "run it again")
        return snapshot

    def _find_tree(self, name: str, ref: str, stop: StopToken, token: str) -> Tree:
        if work := self.replacement(name, stop):
            return self._work_tree(work, stop)
        if tree := self.forge_tree(name, ref, stop, token):
            return tree
        # Another forge's token is not for github.com to see, and a server's runs need none for what is public.
        own_token = token if self._forge_url == GITHUB and not self.repository.realm else ""
        try:
            return self._mirrored_tree(self.mirror(_action_remote(GITHUB, name, own_token), stop), name, ref, stop)
        except RemoteRefused:
            self._hosts.forget_github(name)  # it may yet be made on the forge
            raise

    def _find_forge_tree(self, name: str, ref: str, stop: StopToken, token: str) -> Tree | None:
        hosts, access = self._hosts, self._forge_access
        if self._forge_url == GITHUB:
            return self._fetch_from_forge(name, ref, stop, token) if access and access.may_be_private(name) else None
        if hosts.is_only_on_github(name):
            return None
        try:
            tree = self._fetch_from_forge(name, ref, stop, token)
        except RemoteRefused as error:
            if not hosts.may_be_on_github(name):
                remedy = "for an action of github.com, add it to 'from_github' of [sources] in config.toml"
                raise BringupError(error.cause, f"{error.remedy}; {remedy}") from None
            if not (isinstance(error, RemoteNotFound) or hosts.is_githubs_own(name)):
                raise
            hosts.remember(name, GITHUB)
            return None
        except RemoteFailed:
            if hosts.is_githubs_own(name) and hosts.may_be_on_github(name):  # some forges speak only SSH
                return None
            raise
        hosts.remember(name, self._forge_url)
        return tree

    def _fetch_from_forge(self, name: str, ref: str, stop: StopToken, token: str) -> Tree:
        """Fetch with the user's token. A server uses none at first, and its credentials if that gives nothing fresh."""
        mirror = self.mirror(_action_remote(self._forge_url, name, "" if self._forge_access else token), stop)
        try:
            tree = self._mirrored_tree(mirror, name, ref, stop)
        except RemoteRefused:
            if private := self._private_tree(name, ref, stop):
                return private
            raise
        if tree.note:  # it may have been made private since
            with suppress(BringupError):
                return self._private_tree(name, ref, stop) or tree
        return tree

    def _private_tree(self, name: str, ref: str, stop: StopToken) -> Tree | None:
        """Fetch with the server's credentials, into a mirror that only a run that was just given them can reach."""
        if not (self._forge_access and (token := self._forge_access.token_for(name))):
            return None
        remote = _action_remote(self._forge_url, name, token)._replace(uses_machine_logins=False)
        mirror = Mirror(self.source_cache, self._network, remote, stop, f"{self.repository.realm} actions")
        return self._mirrored_tree(mirror, name, ref, stop)

    def _mirrored_tree(self, mirror: Mirror, name: str, ref: str, stop: StopToken) -> Tree:
        if is_object_id(ref):
            return self._commit_tree(mirror, ref.lower(), stop)

        candidates = (ref,) if ref.startswith("refs/") else (TAGS + ref, HEADS + ref)
        listing = mirror.listing(*candidates)
        found = next((candidate for candidate in candidates if candidate in listing.refs), None)
        if not found:
            raise missing_ref(name, ref, listing)
        tree = self._commit_tree(mirror, listing.refs[found].commit, stop)
        mirror.remember(RefListing({found: listing.refs[found]}))
        return tree._replace(note=listing.note)

    def _commit_tree(self, origin: Origin, commit: str, stop: StopToken) -> Tree:
        def build(folder: str) -> None:
            git = origin.objects([commit], 1).make_repository(self.source_cache.scratch(stop), stop)
            export_tree(git, commit, folder)

        path = self.source_cache.use(TREES, f"{origin.key}@{commit}", stop)
        self.source_cache.fill(path, stop, build)
        return Tree(path, commit)

    def _work_tree(self, work: WorkingTree, stop: StopToken) -> Tree:
        snapshot = work.snapshot
        if snapshot.head and not snapshot.changes:
            return self._commit_tree(work.clone, snapshot.head, stop)._replace(note=work.note)
        folder = self.source_cache.scratch(stop)
        if snapshot.changes:
            objects = work.clone.objects([snapshot.head], 1)
            objects = objects._replace(folders=(*objects.folders, os.path.join(snapshot.folder, "objects")))
            git = objects.make_repository(self.source_cache.scratch(stop), stop)
            export_tree(git, snapshot.write_tree(git, os.path.join(git.folder, "index")), folder)
        return Tree(folder, snapshot.head or NO_COMMIT, work.note)


def _action_remote(server_url: str, name: str, token: str) -> Remote:
    return Remote(f"{server_url}/{name}", GitCredentials(server_url, token), redirects_token=False)


def missing_ref(name: str, ref: str, listing: RefListing) -> BringupError:
    """Return the error for a ref that a repository lacks."""
    names = [full.split("/", 2)[2] for full in listing.refs if full.startswith((HEADS, TAGS))]
    remedy = did_you_mean(ref, names) or "name a branch, a tag, or a commit by its full id"
    return BringupError(f"{name} has no branch or tag '{ref}'", remedy)


def export_tree(git: Git, tree: str, folder: str) -> None:
    """Write a commit or tree of a scratch repository into the empty `folder`.

    The files are as in GitHub's tarballs, which is how the runner gets an action.
    """
    write_text(os.path.join(git.folder, "info", "attributes"), _ATTRIBUTES + "* -filter\n")
    archive = os.path.join(git.folder, "archive.tar")
    git.using(*_AS_ON_GITHUB)("archive", "--format=tar", f"--output={archive}", tree)
    unpack_tar(archive, folder, tree)


def unpack_tar(archive: str, folder: str, name: str, *, is_gzip: bool = False) -> None:
    """Unpack a tar file into `folder`, and delete it. `name` stands for it in an error."""
    with open(archive, "rb") as file:
        os.unlink(archive)
        path = {"PATH": f"{os.environ.get('PATH', '')}:{os.defpath}"}
        command = ["tar", "--no-same-owner", "-xzpf" if is_gzip else "-xpf", "-"]  # -p ignores the umask
        tar = start(command, stdin=file, stderr=subprocess.PIPE, cwd=folder, env=path)
        complaint = tar.communicate()[1]
    if tar.returncode != 0:
        reason = complaint.decode(errors="replace").partition("\n")[0]
        raise BringupError(f"cannot unpack {name} ({reason})", "check that the disk of BRINGUP_HOME has room")
