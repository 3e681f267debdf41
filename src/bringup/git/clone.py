"""Read a clone on this machine as a source: the user's own, a submodule of it, or a replacement."""

from __future__ import annotations

import os
from collections.abc import Collection

from bringup.git.command import Git
from bringup.git.objects import Objects, list_packs, read_shallow
from bringup.git.origin import HEADS, TRACKING, Ref, RefListing, cache_key
from bringup.git.source_cache import MIRRORS, SourceCache
from bringup.system.stop_token import StopToken


class Clone:
    """This origin reads a clone on this machine, and never writes to it."""

    def __init__(self, source_cache: SourceCache, root: str, stop: StopToken) -> None:
        self.root = root
        self._source_cache, self._stop = source_cache, stop
        self._git = Git(root, stop).using(GIT_ALLOW_PROTOCOL="")  # or a partial clone would fetch what it lacks
        object_format, _, path = self._git("rev-parse", "--show-object-format", "--git-common-dir").partition("\n")
        self._folder = os.path.realpath(os.path.join(root, path.removesuffix("\n")))
        self.key = cache_key(self._folder.removesuffix("/.git"))

        objects = os.path.join(self._folder, "objects")
        partial = any(name.endswith(".promisor") for name in list_packs(objects))
        self._objects = Objects((objects,), read_shallow(self._folder), object_format, partial)
        self.extent = repr((sorted(self._objects.shallow), partial))

    @property
    def lfs_folders(self) -> tuple[str, ...]:
        """Return the folders with its LFS objects: bringup's downloads, and then the clone's own."""
        downloads = os.path.join(self._source_cache.use(MIRRORS, self.key, self._stop), "lfs")
        return downloads, os.path.join(self._folder, self._git.ask("config", "lfs.storage") or "lfs")

    def has(self, commit: str) -> bool:
        """Tell whether the clone has a commit."""
        return bool(self._git.commit_at(commit))

    def listing(self, *wanted: str) -> RefListing:
        """Return the refs that the server would have if every local branch that is not behind were pushed."""
        refs = dict[str, Ref]()
        fields = "--format=%(refname) %(objectname) %(*objectname) %(symref)"
        for line in self._git("for-each-ref", fields).split("\n")[:-1]:
            name, object_id, peeled, target = line.split(" ")
            if target:
                continue
            if name.startswith(TRACKING):  # these sort after the local branches
                branch = name.replace(TRACKING, HEADS, 1)
                if branch not in refs or self._is_behind(refs[branch].id, object_id):
                    refs[branch] = Ref(object_id, object_id)
            else:
                refs[name] = Ref(object_id, peeled or object_id)
        return RefListing(refs)

    def default_branch(self) -> str:
        """Return the full name of the branch that origin/HEAD points to, or ""."""
        return self._git.ask("symbolic-ref", "--quiet", f"{TRACKING}HEAD").replace(TRACKING, HEADS, 1)

    def objects(self, tips: Collection[str], depth: int) -> Objects:
        """Return the clone's object store, however deep it is."""
        return self._objects

    def remember(self, listing: RefListing) -> None:
        """Do nothing, since a clone is never unreachable."""

    def _is_behind(self, commit: str, other: str) -> bool:
        return commit != other and self._git.ask("merge-base", commit, other) == commit
