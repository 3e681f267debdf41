"""Read an object store without writing to it or obeying the settings of the repository that owns it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable

from bringup.git.command import Git, lines
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple

_COMMITS_PER_WALK = 1000


class Objects(NamedTuple):
    """A git object store."""

    folders: tuple[str, ...]
    shallow: frozenset[str]  # the commits whose parents it lacks
    format: str  # sha1 or sha256
    partial: bool = False  # whether it is a partial clone's, and may lack trees and blobs

    def make_repository(self, folder: str, stop: StopToken, refs: Iterable[str] = ()) -> Git:
        """Make the empty `folder` a bare repository that reads this store, with a ref to each of the ids in `refs`."""
        for name in "refs", "info", "objects/info", "objects/pack":
            os.makedirs(os.path.join(folder, name))
        files = {
            "HEAD": "ref: refs/heads/none\n",
            "config": f"[core]\nrepositoryformatversion = 1\nbare\n[extensions]\nobjectformat = {self.format}\n",
            "objects/info/alternates": lines(map(quote, self.folders)),
            "packed-refs": lines(f"{tip} refs/kept/{tip}" for tip in refs),
            "shallow": lines(self.shallow),
        }
        for name, text in files.items():
            if text:
                write_text(os.path.join(folder, name), text)
        return Git(folder, stop).using(f"core.hooksPath={os.devnull}", "gc.auto=0", GIT_DIR=folder)


class History(NamedTuple):
    """The commits that a fetch to some depth reaches."""

    commits: set[str]
    shallow: set[str]  # where it ends
    is_cut_short: bool  # whether it ends early, because the store has no more


def walk_history(git: Git, objects: Objects, tips: Collection[str], depth: int) -> History:
    """Return the commits that `git fetch --depth` gives for `tips`: those under `depth` steps from the nearest."""
    if not depth:
        commits = set(git("rev-list", "--stdin", stdin=lines(tips)).split())
        return History(commits, commits & objects.shallow, not commits.isdisjoint(objects.shallow))
    level = set(git("rev-list", "--no-walk", "--stdin", stdin=lines(tips)).split())
    commits, parents = set(level), dict[str, list[str]]()
    while level and (depth := depth - 1):
        while unread := level - parents.keys():
            limit = f"--max-count={len(unread) + _COMMITS_PER_WALK}"
            for line in git("rev-list", "--parents", limit, "--stdin", stdin=lines(unread)).splitlines():
                commit, *parents[commit] = line.split()
        level = {parent for commit in level for parent in parents[commit]} - commits
        commits |= level
    early_ends = (commits - level) & objects.shallow
    return History(commits, level | early_ends, bool(early_ends))


def object_format(object_id: str) -> str:
    """Return the hash algorithm of an object id."""
    return "sha256" if len(object_id) == 64 else "sha1"


def list_packs(objects_folder: str) -> list[str]:
    """Return the names of the packs, and of the files that go with them."""
    packs = os.path.join(objects_folder, "pack")
    return os.listdir(packs) if os.path.isdir(packs) else []


def read_shallow(git_folder: str) -> frozenset[str]:
    """Return the commits whose parents a shallow repository lacks."""
    try:
        with open(os.path.join(git_folder, "shallow"), encoding="ascii") as file:
            return frozenset(file.read().split())
    except FileNotFoundError:
        return frozenset()


def write_text(path: str, text: str, mode: str = "w") -> None:
    """Write text to a file, keeping bytes that are not UTF-8.

    A write that fails leaves no part of the text, since git could not read the file when the step is repeated.
    """
    size = None
    try:
        with open(path, mode + "b") as file:
            size = file.tell()
            file.write(os.fsencode(text))
    except OSError:
        if size is not None:
            os.truncate(path, size)
        raise


def quote(text: str) -> str:
    """Quote `text` as git reads it in a configuration file or a list of paths."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
