"""Capture the uncommitted work in a checkout, without writing to that checkout."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from bringup.git.command import Git, lines
from bringup.git.source_cache import SourceCache
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple

GITLINK = "160000"
_ABSENT = "000000"
_STATUS = "status --porcelain=v2 -z --branch --no-ahead-behind --no-renames -uall --ignore-submodules=none"
_SWAP_FILE = r"\..+\.sw[a-p]|\.#.+|.+___jb_(tmp|old)___|\..+\.kate-swp"


class SnapshotEntry(NamedTuple):
    """The mode and the object id of a file."""

    mode: str
    id: str


class Snapshot(NamedTuple):
    """The differences between a working tree and its HEAD."""

    head: str  # the commit that it departs from; "" before the first
    changes: Mapping[str, SnapshotEntry | None] = {}  # by path; None for what is deleted
    folder: str = ""  # has the new contents, in `objects` and `lfs`
    submodules: Mapping[str, Snapshot] = {}  # those with changes of their own, by path

    def write_tree(self, git: Git, index: str) -> str:
        """Write the snapshot's tree, in a repository that has the commit and the new contents.

        `index` is the path for a temporary index.
        """
        git = git.using("core.sparseCheckout=false", "core.splitIndex=false", GIT_INDEX_FILE=index)
        git("read-tree", self.head or "--empty")
        no_id = "0" * len(self.head)
        entries = (f"{' '.join(entry or SnapshotEntry('0', no_id))}\t{path}" for path, entry in self.changes.items())
        git("update-index", "-z", "--index-info", stdin=lines(entries, "\0"))
        return git("write-tree", "--missing-ok").strip()


class _Candidate(NamedTuple):
    """A path that may differ from HEAD."""

    committed: SnapshotEntry | None = None
    mode: str = ""  # as git reads it, which heeds core.fileMode; unknown for an untracked file
    id: str = ""  # known only for a submodule that is where the index has it, and may not be checked out


def take_snapshot(root: str, source_cache: SourceCache, stop: StopToken) -> Snapshot:
    """Capture the changes in a checkout and in its submodules."""
    folder = source_cache.scratch_path(stop)
    lfs_elsewhere = f"lfs.storage={os.path.join(folder, 'lfs')}"  # even `git status` makes LFS store what changed
    git = Git(root, stop).using("core.fsmonitor=false", f"core.hooksPath={os.devnull}", lfs_elsewhere)
    head, candidates, submodules = _read_status(git(*_STATUS.split()))
    home = os.path.relpath(source_cache.home.path, root) + os.sep
    candidates = {path: candidate for path, candidate in candidates.items() if not path.startswith(home)}
    if not candidates:
        return Snapshot(head)

    unread = [path for path, candidate in candidates.items() if candidate.mode != _ABSENT and not candidate.id]
    stored = _store(git, folder, unread)
    changes: dict[str, SnapshotEntry | None] = {}
    for path, candidate in candidates.items():
        entry = SnapshotEntry(candidate.mode, candidate.id) if candidate.id else stored.get(path)
        if entry and candidate.mode:
            entry = entry._replace(mode=candidate.mode)
        if entry != candidate.committed:
            changes[path] = entry
    nested = {path: take_snapshot(os.path.join(root, path), source_cache, stop) for path in submodules}
    return Snapshot(head, changes, folder, nested)


def outline(snapshot: Snapshot) -> list[Any]:
    """Return a snapshot without its contents, as JSON."""
    return [snapshot.head, snapshot.changes, {path: outline(inner) for path, inner in snapshot.submodules.items()}]


def read_index(git: Git) -> dict[str, SnapshotEntry]:
    """Return the entries of git's index, by path."""
    records = (record.partition("\t") for record in git("ls-files", "--stage", "-z").split("\0")[:-1])
    return {path: SnapshotEntry(*fields.split()[:2]) for fields, _, path in records}


def is_swap_file(path: str) -> bool:
    """Return whether a path is that of a swap or lock file, which an editor has only while another file is open."""
    return bool(re.fullmatch(_SWAP_FILE, os.path.basename(path)))


def _read_status(status: str) -> tuple[str, dict[str, _Candidate], list[str]]:
    head, candidates, submodules = "", dict[str, _Candidate](), []
    for record in status.split("\0"):
        if record.startswith("# branch.oid ") and not record.endswith("(initial)"):
            head = record.split()[2]
        elif record.startswith("1 "):
            _, _, submodule, head_mode, index_mode, mode, head_id, index_id, path = record.split(" ", 8)
            known_id = index_id if mode == index_mode == GITLINK and submodule[1] == "." else ""
            committed = None if head_mode == _ABSENT else SnapshotEntry(head_mode, head_id)
            candidates[path] = _Candidate(committed, mode, known_id)
            if mode == GITLINK and submodule[2:] != "..":
                submodules.append(path)
        elif record.startswith("u "):  # a conflict: stage 2 is HEAD's side
            _, _, _, _, head_mode, _, mode, _, head_id, _, path = record.split(" ", 10)
            candidates[path] = _Candidate(None if head_mode == _ABSENT else SnapshotEntry(head_mode, head_id), mode)
        elif record.startswith("? ") and not record.endswith("/"):  # with a slash, it is another repository
            path = record[2:]
            if not is_swap_file(path):
                candidates[path] = candidates.get(path, _Candidate())._replace(mode="")
    return head, candidates, submodules


def _store(git: Git, folder: str, paths: list[str]) -> dict[str, SnapshotEntry]:
    """Have git add `paths`, through the checkout's filters, to an index and an object store in `folder`."""
    objects = os.path.join(folder, "objects")
    os.makedirs(objects)
    git = git.using(
        "core.looseCompression=1",
        "core.safecrlf=false",
        "core.sparseCheckout=false",
        "core.splitIndex=false",
        GIT_INDEX_FILE=os.path.join(folder, "index"),
        GIT_OBJECT_DIRECTORY=objects,
    )
    git("update-index", "--add", "--remove", "-z", "--stdin", stdin=lines(paths, "\0"))
    return read_index(git)
