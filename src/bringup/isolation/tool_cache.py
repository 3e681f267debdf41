"""RUNNER_TOOL_CACHE, kept between the jobs of a repository in a way that none sees a half-installed tool.

The toolkit takes `tool/version/arch` as installed once `arch.complete` exists, and some actions write that marker
before the files. Nor can a tool be moved once it is whole, since many record their own path. So each job leases one of
several lasting caches for itself. A tool is published when the step that installed it succeeds, and is then linked into
the other caches as they are leased. So is whatever the user has put in `tools/provided`.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from bringup.host.files import remove_tree
from bringup.host.locks import try_lock
from bringup.store.home import Home

_MARKER = ".complete"
_APPROVAL = ".approved"
_REJECTION = ".rejected"


class ToolCache:
    def __init__(self, home: Home, repository: str, preferred: str | None = None) -> None:
        root = home.folder("tools", re.sub(r"[^\w.-]", "+", repository.lower()))
        self._provided = home.folder("tools", "provided")
        self._published = home.folder(root, "published")
        paths = itertools.chain([preferred] if preferred else [], (f"{root}/{slot}" for slot in itertools.count()))
        path, self._lock = next((path, lock) for path in paths if (lock := try_lock(f"{path}.lock")))
        self.path = home.folder(path)
        self.settle(keep=False)  # what a killed job left
        self._sweep()
        self._link_missing()

    def settle(self, *, keep: bool) -> None:
        for tool in _entries(self.path, _MARKER):
            folder = os.path.join(self.path, tool)
            if os.path.islink(folder) or _is_approved(folder):
                continue
            publication = os.path.join(self._published, tool)
            if keep:
                _touch(folder + _APPROVAL)
                if not _is_approved(os.path.realpath(publication)):
                    remove_tree(publication)
                _link(folder, publication)
            else:  # the files stay until the next lease, since the job may have them on its PATH
                os.replace(folder + _MARKER, folder + _REJECTION)

    def release(self) -> None:
        self._lock.release()

    def _sweep(self) -> None:
        for tool in _entries(self.path, _MARKER):
            if not os.path.exists(folder := os.path.join(self.path, tool)):  # what it linked to was withdrawn
                os.replace(folder + _MARKER, folder + _REJECTION)
        for tool in _entries(self.path, _REJECTION):
            if not os.path.exists((folder := os.path.join(self.path, tool)) + _MARKER):
                remove_tree(folder)
            os.unlink(folder + _REJECTION)

    def _link_missing(self) -> None:
        for tool, original in self._on_offer():
            folder = os.path.join(self.path, tool)
            if not os.path.exists(folder + _MARKER) and not _leads_elsewhere(os.path.dirname(folder)):
                remove_tree(folder)
                _link(original, folder)
                _touch(folder + _MARKER)

    def _on_offer(self) -> Iterator[tuple[str, str]]:
        for tool in _entries(self._provided, "", through_links=True):
            if os.path.isdir(original := os.path.join(self._provided, tool)):
                yield tool, original
        for tool in _entries(self._published, ""):
            if _is_approved(original := os.path.realpath(os.path.join(self._published, tool))):
                yield tool, original


def _is_approved(folder: str) -> bool:
    """A marker newer than the approval means that the tool is being installed again."""
    try:
        return os.stat(folder + _APPROVAL).st_mtime_ns >= os.stat(folder + _MARKER).st_mtime_ns
    except OSError:
        return False


def _entries(root: str, suffix: str, *, through_links: bool = False) -> Iterator[str]:
    """Each `tool/version/arch` under `root` for which that path with `suffix` exists."""
    for tool in _names(root):
        for version in _names(f"{root}/{tool}"):
            folder = f"{root}/{tool}/{version}"
            names = _names(folder) if through_links or not _leads_elsewhere(folder) else []
            yield from (f"{tool}/{version}/{name.removesuffix(suffix)}" for name in names if name.endswith(suffix))


def _leads_elsewhere(version_folder: str) -> bool:
    """A job may link a tool of the host into its cache, and that is not bringup's to mark or to remove."""
    return os.path.islink(version_folder) or os.path.islink(os.path.dirname(version_folder))


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _link(target: str, path: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with suppress(FileExistsError):
        os.symlink(target, path)


def _touch(path: str) -> None:
    with open(path, "w"):
        os.utime(path)
