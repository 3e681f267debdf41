"""Store, list and remove the snapshots of set-up steps.

A snapshot is a folder that appears whole and never changes. Removing it takes its summary away, so that no job finds it
any more. Its files stay for as long as a running or a kept job has a hard link to its claim file.
"""

from __future__ import annotations

import json
import os
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bringup.config.home import Home
from bringup.system.removal import discard_tree
from bringup.tuples import NamedTuple
from bringup.warm.folders import warm_folder, warm_repositories

FILES = "files"  # what the step wrote, at the paths that it has in the job

_FORMAT = 2
_SUMMARY, _DETAILS, _CLAIM = "summary.json", "details.json.z", "claim"
_MAX_VERSIONS = 4  # of one step in one leg, as for branches with different requirements


class StepSnapshot(NamedTuple):
    """This is the summary of a stored snapshot."""

    folder: str
    repository: str
    used: float  # when it was made or last stood in for its step
    step: str  # its name
    leg: str  # a digest of the workflow's path and the job's key
    run: int  # that made it
    created: float
    seconds: float  # that the step took
    size: int  # in bytes
    conditions: Mapping[str, str]  # a digest of each thing but files that the step depends on, by its description

    def details(self) -> Any:
        """Return the step's inputs, changes and effects. Raises OSError or ValueError if they are damaged."""
        with open(os.path.join(self.folder, _DETAILS), "rb") as file:
            try:
                return json.loads(zlib.decompress(file.read()))
            except zlib.error as error:
                raise ValueError(error) from None

    def claim(self, link: str) -> None:
        """Keep the files for as long as `link` exists. Raises FileNotFoundError if it has been removed."""
        os.link(os.path.join(self.folder, _CLAIM), link)
        os.utime(os.path.join(self.folder, _SUMMARY))  # a removal counts the links only after the summary is gone


def list_snapshots(home: Home) -> list[StepSnapshot]:
    """Return the snapshots of all repositories, and free the files of removed ones that no job needs any more."""
    return [snapshot for repository in warm_repositories(home) for snapshot in find_snapshots(home, repository, "")]


def find_snapshots(home: Home, repository: str, key: str) -> list[StepSnapshot]:
    """Return the snapshots of the step with this key, the last used first."""
    found = []
    for entry in list(os.scandir(warm_folder(home, repository, "snapshots"))):
        if entry.name.startswith(key):
            if snapshot := _read_summary(entry.path, repository):
                found.append(snapshot)
            else:
                _remove(home, entry.path)
    return sorted(found, key=lambda snapshot: -snapshot.used)


def remove_snapshot(home: Home, snapshot: StepSnapshot) -> None:
    """Remove a snapshot. That is safe while jobs use it."""
    _remove(home, snapshot.folder)


def add_snapshot(home: Home, key: str, draft: StepSnapshot, details: object, max_days: float) -> str:
    """Move a draft into the store, and return its folder there. Expired snapshots and surplus versions go."""
    summary = {name: value for name, value in draft._asdict().items() if name not in ("folder", "repository", "used")}
    contents = {
        _DETAILS: zlib.compress(json.dumps(details).encode(), 1),
        _SUMMARY: json.dumps({"format": _FORMAT, **summary}).encode(),
        _CLAIM: b"",
    }
    for name, data in contents.items():
        with open(os.path.join(draft.folder, name), "wb") as file:
            file.write(data)
    store = warm_folder(home, draft.repository, "snapshots")
    os.rename(draft.folder, folder := os.path.join(store, f"{key}-{os.urandom(6).hex()}"))
    versions = [found for found in find_snapshots(home, draft.repository, key) if found.leg == draft.leg]
    expired = [found for found in find_snapshots(home, draft.repository, "") if is_expired(found, max_days)]
    for snapshot in *versions[_MAX_VERSIONS:], *expired:
        remove_snapshot(home, snapshot)
    return folder


def is_expired(snapshot: StepSnapshot, max_days: float) -> bool:
    """Return whether a snapshot is too old to be used. So is one from the future, after the clock was set back."""
    return not -60 <= time.time() - snapshot.created < max_days * 86400


def _read_summary(folder: str, repository: str) -> StepSnapshot | None:
    """Return None if it is removed, damaged, or of another format."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError):
        with open(os.path.join(folder, _SUMMARY), "rb") as file:
            fields, used = dict(json.load(file)), os.fstat(file.fileno()).st_mtime
        if fields.pop("format") == _FORMAT:
            return StepSnapshot(folder, repository, used, **fields)
    return None


def _remove(home: Home, folder: str) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(os.path.join(folder, _SUMMARY))
    with suppress(FileNotFoundError, NotADirectoryError):
        if os.stat(os.path.join(folder, _CLAIM)).st_nlink > 1:
            return
    discard_tree(folder, home.folder("trash"))
