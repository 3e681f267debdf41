"""Provide the sources of a job on an agent, whose own repository is a lasting copy of the server's.

What the copy lacks comes as a bundle, so it resumes as any file does, and git never sees the agent's token.
"""

import os
from collections.abc import Collection, Mapping, Sequence

from bringup.agent.transfers import Transfers
from bringup.config.home import Home
from bringup.errors import BringupError
from bringup.git.command import Git, GitError, lines
from bringup.git.objects import list_packs, object_format, write_text
from bringup.git.origin import cache_key
from bringup.git.repository import Repository
from bringup.git.source_cache import MIRRORS, TREES
from bringup.git.sources import Sources, Tree, WorkingTree, unpack_tar
from bringup.system.removal import remove_tree
from bringup.system.stop_token import StopToken

_MAX_PACKS = 30


class RemoteSources(Sources):
    """These sources update the agent's copy once, and only for a job that reads it."""

    def __init__(
        self, home: Home, repository: Repository, replacements: Mapping[str, str], server: Transfers, url: str
    ) -> None:
        """Find the copy of `repository`, which is described as the server at `url` has it."""
        super().__init__(home, repository, uncommitted=False, replacements=replacements, fetch_own_lfs=self._fetch_lfs)
        self._server = server
        self._url = url
        key = cache_key(f"{url} {repository.registration} {repository.name}")
        root = self.source_cache.use(MIRRORS, key, server.stop)
        self.repository = repository._replace(root=root)
        self.source_cache.fill(root, server.stop, self._create)

    def own_tree(self, stop: StopToken) -> Tree:
        """Update the copy, and return the job's own tree."""
        self._update_once(stop)
        return super().own_tree(stop)

    def replacement(self, name: str, stop: StopToken) -> WorkingTree | None:
        """Return the checkout that replaces a repository, or update the copy. Every checkout calls this first."""
        if not (work := super().replacement(name, stop)) and name.lower() == self.repository.name.lower():
            self._update_once(stop)
        return work

    def update_from_forge(self, prefixes: Sequence[str], stop: StopToken) -> None:
        """Have the server fetch from the forge, and then update the copy."""
        with self._server.until(stop) as server:
            server.ask("sources/fetch", prefixes=list(prefixes))
        self._update(stop)

    def _find_forge_tree(self, name: str, ref: str, stop: StopToken, token: str) -> Tree | None:
        """Get an action through the server, which has the forge's credentials and judges each run's access."""
        with self._server.until(stop) as server:
            if not (found := server.ask("sources/trees", name=name, ref=ref)):
                return None
            sha, note = found

            def download(folder: str) -> None:
                packed, staged, size, digest = server.ask("sources/archives", name=name, ref=ref)
                if packed != sha:
                    raise BringupError(f"{name}@{ref} moved while the server restarted", "run the job again")
                with open(os.path.join(self.source_cache.scratch(stop), "archive.tar"), "a+b") as file:
                    server.download(f"sources/archives/{staged}", file, size, digest)
                unpack_tar(file.name, folder, name)

            key = cache_key(f"{self._url} {self.repository.realm} {name.lower()}")
            path = self.source_cache.use(TREES, f"{key}@{sha}", stop)
            self.source_cache.fill(path, stop, download)
            return Tree(path, sha, note)

    def _fetch_lfs(self, sha: str, stop: StopToken) -> None:
        """Fetch a commit's LFS objects through the server.

        The server has the forge's token. What it cannot get, a checkout asks the forge for.
        """
        scratch = self.source_cache.scratch(stop)
        with self._server.until(stop) as server, self.source_cache.writing(f"{self.repository.root}/lfs", stop):
            for digest, size in server.ask("sources/lfs", sha=sha).items():
                if not os.path.exists(path := lfs_path(self.repository, digest)):
                    with open(os.path.join(scratch, digest), "a+b") as file:
                        server.download(f"sources/lfs/{digest}", file, size, digest)
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                    os.replace(file.name, path)

    def _create(self, folder: str) -> None:
        git = Git(folder).using(GIT_DIR=folder)
        git("init", "--quiet", "--bare", "--template=", f"--object-format={object_format(self.repository.sha)}")
        git("config", "gc.auto", "0")  # nothing is pruned, since no ref leads to an uploaded commit

    def _update_once(self, stop: StopToken) -> None:
        self._once.get("copy", stop, lambda: self._update(stop))

    def _update(self, stop: StopToken) -> None:
        root = self.repository.root
        git = Git(root, stop).using(GIT_DIR=root)
        with self._server.until(stop) as server, self.source_cache.writing(root, stop):
            refs: dict[str, str] = server.ask("sources/refs")
            heads = {self.repository.sha, *refs.values()}
            try:
                self._fetch(server, git, heads)
            except GitError:  # the copy is damaged, as after a power cut
                remove_tree(root)
                os.mkdir(root)
                self._create(root)
                self._fetch(server, git, heads)
            path = os.path.join(root, "packed-refs")  # at a stroke, and with no lock that a kill could leave
            write_text(f"{path}.new", lines(f"{tip} {name}" for name, tip in refs.items()))
            os.replace(f"{path}.new", path)

    def _fetch(self, server: Transfers, git: Git, heads: Collection[str]) -> None:
        """Fetch the commits that the copy lacks.

        A bundle is taken whole or not at all, so all that is behind an object is here if the object is.
        """
        earlier = git("for-each-ref", "--format=%(objectname)").split()
        haves = existing_objects(git, {*heads, *earlier})
        if not (wants := set(heads) - haves):
            return
        name, size, digest = server.ask("sources/bundles", wants=sorted(wants), haves=sorted(haves))
        path = os.path.join(self.source_cache.scratch(server.stop), "bundle")
        with open(path, "a+b") as file:
            server.download(f"sources/bundles/{name}", file, size, digest)
        git("bundle", "unbundle", path)
        os.unlink(path)
        if len(list_packs(os.path.join(git.folder, "objects"))) > 2 * _MAX_PACKS:
            git.ask("repack", "-d", "-n", "--geometric=2")


def lfs_path(repository: Repository, digest: str) -> str:
    """Return the path of an LFS object in a bare repository."""
    return os.path.join(repository.root, "lfs", "objects", digest[:2], digest[2:4], digest)


def existing_objects(git: Git, objects: Collection[str]) -> set[str]:
    """Return those of the ids that the repository has."""
    return set(git("cat-file", "--batch-check=%(objectname)", stdin=lines(objects)).splitlines()).intersection(objects)
