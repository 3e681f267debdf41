"""Keep this machine's mirror of a remote repository, as deep as anyone has asked for.

A mirror is a folder of packs and one file of state. Git fetches into a scratch repository; the packs are then moved in
and the state is replaced at a stroke. So reading needs no lock, and a killed fetch leaves nothing to repair.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection
from contextlib import suppress

from bringup.errors import BringupError
from bringup.git.command import Git, GitError, lines
from bringup.git.objects import Objects, object_format, read_shallow, walk_history
from bringup.git.once import Once
from bringup.git.origin import HEADS, TAGS, Ref, RefListing, cache_key
from bringup.git.remote import Remote
from bringup.git.source_cache import MIRRORS, SourceCache
from bringup.git.urls import identity
from bringup.system.removal import remove_tree
from bringup.system.stop_token import Stopped, StopToken
from bringup.tuples import NamedTuple

LISTING_TIMEOUT_SECONDS = 5  # for the server's response, when an older one is at hand
_MAXIMUM_PACKS = 30
_ALL_HISTORY = 2**31 - 1  # the depth that `git fetch --unshallow` asks for
_FETCH = "fetch --quiet --keep --no-tags --no-recurse-submodules --no-auto-gc --update-shallow --stdin"


class Network(NamedTuple):
    """This caches what one invocation of bringup has learnt from servers."""

    offline: bool
    answers: Once
    unreachable_hosts: set[str]


class _State(NamedTuple):
    tips: frozenset[str] = frozenset()  # all that was fetched; nothing behind them is missing, down to `shallow`
    shallow: frozenset[str] = frozenset()
    known: RefListing = RefListing({})


class Mirror:
    """This origin fetches a remote repository into a mirror, and reads from that."""

    extent = ""

    def __init__(
        self, source_cache: SourceCache, network: Network, remote: Remote, stop: StopToken, realm: str = ""
    ) -> None:
        self._source_cache, self._network, self._remote, self._stop = source_cache, network, remote, stop
        self.key = cache_key(f"{realm} {identity(remote.url)}".lstrip())
        self._folder = source_cache.use(MIRRORS, self.key, stop)
        self._objects = os.path.join(self._folder, "objects")
        self.lfs_folders: tuple[str, ...] = (os.path.join(self._folder, "lfs"),)

    def listing(self, *wanted: str) -> RefListing:
        """List the remote's refs, or fall back on those of an earlier run if it cannot be reached."""
        return self._network.answers.get((self.key, wanted), self._stop, lambda: self._list_or_use_cached(wanted))

    def default_branch(self) -> str:
        """Return the full name of the default branch, asking the remote only the first time."""
        if not self._read().known.head:
            with suppress(BringupError):
                self.remember(RefListing({}, self.listing("HEAD").head))
        return self._read().known.head

    def objects(self, tips: Collection[str], depth: int) -> Objects:
        """Return the mirror's object store, after fetching what it lacks."""
        if self._is_damaged() or not self._holds(state := self._read(), tips, depth):
            with self._source_cache.writing(self._folder, self._stop):
                if self._is_damaged():
                    self._remote.log(f"The mirror of {self._remote} is damaged, and is made anew")
                    self._write(_State(known=self._read().known))
                    remove_tree(self._objects)
                if not self._holds(state := self._read(), tips, depth):
                    state = self._fetch(state, tips, depth)
        return self._store(state, tips)

    def remember(self, listing: RefListing) -> None:
        """Store refs for when the remote cannot be reached."""

        def updated(state: _State) -> _State:
            known = RefListing({**state.known.refs, **listing.refs}, listing.head or state.known.head)
            return state._replace(known=known)

        if updated(state := self._read()) != state:
            with self._source_cache.writing(self._folder, self._stop):
                self._write(updated(self._read()))

    def _list_or_use_cached(self, wanted: tuple[str, ...]) -> RefListing:
        everything = not all(name.startswith((HEADS, TAGS)) for name in wanted)
        known = self._read().known
        if not any((known.head if name == "HEAD" else name) in known.refs for name in wanted or known.refs):
            return self._list(self._stop, everything)
        host = identity(self._remote.url).partition("/")[0]
        problem = f"{host} did not answer in time"
        if host not in self._network.unreachable_hosts:
            try:
                return self._list(StopToken(LISTING_TIMEOUT_SECONDS * (4 if everything else 1), self._stop), everything)
            except Stopped:
                self._stop.check()
                self._network.unreachable_hosts.add(host)
            except BringupError as error:
                problem = error.cause
        return known._replace(note=f"Using the copy of {self._remote} from an earlier run: {problem}.")

    def _list(self, stop: StopToken, everything: bool) -> RefListing:
        self._require_network()
        answers = self._network.answers
        if not everything:
            return answers.get((self.key, "branches"), stop, lambda: self._remote.list_refs(stop, everything=False))
        whole = answers.get((self.key, "all"), stop, lambda: self._remote.list_refs(stop, everything=True))
        first = answers.get((self.key, "branches"), stop, lambda: whole)
        return whole._replace(refs={**whole.refs, **first.refs})  # a branch does not move in the middle of a run

    def _is_damaged(self) -> bool:
        """Detect a truncated pack, as after a power cut.

        A pack ends with its checksum, which its index repeats just before its own.
        """
        packs = os.path.join(self._objects, "pack")
        with suppress(FileNotFoundError):  # there is none yet, or a repack has just replaced one
            stems = [os.path.join(packs, name[:-4]) for name in os.listdir(packs) if name.endswith(".idx")]
            checksums = ((stem, _tail(f"{stem}.pack", 20)) for stem in stems)
            return any(len(checksum) < 20 or checksum not in _tail(f"{stem}.idx", 64) for stem, checksum in checksums)
        return False

    def _holds(self, state: _State, tips: Collection[str], depth: int) -> bool:
        if state.tips.issuperset(tips) and (depth == 1 or not state.shallow):
            return True
        if not state.tips:
            return False
        git = self._scratch_repository(state, tips)
        return _are_whole(git, tips) and not walk_history(git, self._store(state, tips), tips, depth).is_cut_short

    def _fetch(self, state: _State, tips: Collection[str], depth: int) -> _State:
        self._require_network()
        self._remote.log(f"Fetching {self._remote}")
        packs = os.path.join(self._objects, "pack")
        os.makedirs(packs, exist_ok=True)
        git = self._scratch_repository(state, tips)
        deepen = [f"--depth={min(depth or _ALL_HISTORY, _ALL_HISTORY)}"] if depth or state.shallow else []
        self._remote.run(git, *_FETCH.split(), *deepen, "--", self._remote.url, stdin=lines(tips))

        # A shallow fetch also marks commits whose parents were already here; the mirror must never get shallower.
        shallow, before = read_shallow(git.folder), self._scratch_repository(state, tips)
        marked = lines(shallow - state.shallow)
        present = before("rev-list", "--ignore-missing", "--no-walk", "--stdin", stdin=marked).split()
        if present and _are_whole(before, present):
            shallow = shallow.difference(present)

        arrived = os.path.join(git.folder, "objects", "pack")
        for suffix in ".pack", ".idx":  # git takes a pack for present once it has an index
            for name in os.listdir(arrived):
                if name.endswith(suffix):
                    os.replace(os.path.join(arrived, name), os.path.join(packs, name))
        state = state._replace(tips=state.tips.union(tips), shallow=shallow)
        self._write(state)
        if len(os.listdir(packs)) > 2 * _MAXIMUM_PACKS:
            git.using(GIT_OBJECT_DIRECTORY=self._objects).ask("repack", "-d", "-n", "--geometric=2")
        return state

    def _require_network(self) -> None:
        if self._network.offline:
            raise self._remote.offline_error()

    def _store(self, state: _State, tips: Collection[str]) -> Objects:
        return Objects((self._objects,), state.shallow, object_format(next(iter(tips))))

    def _scratch_repository(self, state: _State, tips: Collection[str]) -> Git:
        return self._store(state, tips).make_repository(self._source_cache.scratch(self._stop), self._stop, state.tips)

    def _read(self) -> _State:
        try:
            with open(os.path.join(self._folder, "state.json"), encoding="ascii") as file:
                stored = json.load(file)
        except (FileNotFoundError, ValueError):
            return _State()
        known = RefListing({name: Ref(*ref) for name, ref in stored["refs"].items()}, stored["head"])
        return _State(frozenset(stored["tips"]), frozenset(stored["shallow"]), known)

    def _write(self, state: _State) -> None:
        os.makedirs(self._folder, exist_ok=True)
        path = os.path.join(self._folder, "state.json")
        with open(f"{path}.new", "w", encoding="ascii") as file:
            known = {"refs": state.known.refs, "head": state.known.head}
            json.dump({"tips": sorted(state.tips), "shallow": sorted(state.shallow), **known}, file)
        os.replace(f"{path}.new", path)


def _tail(path: str, count: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - count))
        return file.read()


def _are_whole(git: Git, ids: Collection[str]) -> bool:
    """Check, as git does after a fetch, that nothing is missing between these objects and the refs."""
    try:
        git("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all", stdin=lines(ids))
    except GitError:
        return False
    return True
