"""Manage RUNNER_TOOL_CACHE, which gives each job the tools of earlier jobs as they were when installed.

Each job has a tool cache of its own. When a step that installed a tool succeeds, a copy of the tool is published, and
that copy never changes. Later jobs in a sandbox get links to it, behind an overlay that takes their writes. Other jobs
get a working copy in their work folder, which is restored and used again after them.
"""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from bringup.config.home import Home
from bringup.errors import BringupError
from bringup.isolation.kept_jobs import KEPT_FILE
from bringup.isolation.paths import is_within
from bringup.system.removal import remove_tree

if TYPE_CHECKING:
    from bringup.isolation.tool_copies import WorkingCopy

HOSTED_PATH = "/opt/hostedtoolcache"  # GitHub's, for which prebuilt Pythons and Rubies are linked
EXTERNALS = "/__e"  # where sandboxes and containers have the home's Nodes, as in GitHub's containers
TOOL_FOLDER = "_tool"  # in a job's work folder
HOST = "host"  # the base of a job that runs on no image
MARKER = ".complete"  # the toolkit takes NAME/VERSION/ARCH as installed once this is beside it

_OVERLAYS = "/__tools"


class ToolCache:
    """This is one job's tool cache. `link_tools` or `copy_tools` fills it, unless it is that of a kept job."""

    def __init__(self, home: Home, repository: str, work: str) -> None:
        self.path = os.path.join(work, TOOL_FOLDER)
        self._home = home
        self._stores, self._old_folder = tool_folders(home, repository)
        self._is_new = not os.path.lexists(self.path)
        if self._is_new:
            os.mkdir(self.path)
        self._folder: Callable[[], str] = lambda: self.path  # where bringup finds what the job has at `_seen_as`
        self._links: dict[str, str] = {}
        self._seen_as = HOSTED_PATH
        self._store = ""  # holds the published tools and the spare working copies of this repository and base
        self._may_publish = False
        self._settled: set[str] = set()  # the tools that are not, or no longer, to be published
        self._postponed: dict[str, int] = {}  # the last change to each tool by the end of the step that installed it
        self._working_copy: WorkingCopy | None = None

    def overlays(self, base: str, *, may_publish: bool) -> dict[str, str]:
        """Return the overlays that `link_tools` will link to: each lower folder, by its mount point."""
        overlays = {}
        published = self._open(base, may_publish)
        for tool, original in self._available(published).items():
            if is_within(original, published):
                overlays[f"{_OVERLAYS}/published"] = published
                target = f"{_OVERLAYS}/published/{tool}"
            elif base == HOST and not is_within(original, self._home.path):
                target = original  # the sandbox shows it already
            else:
                target = f"{_OVERLAYS}/provided/{tool}"
                overlays[target] = original
            self._links[tool] = target
        return overlays

    def link_tools(self, folder: Callable[[], str]) -> None:
        """Fill a cache in a sandbox with links. `folder` finds it anew each time, since the job can replace it."""
        self._folder = folder
        for tool, target in self._links.items() if self._is_new else ():
            with suppress(OSError):  # the image has this tool itself
                self._add(tool, link_to=target)
        self.never_publish_installed()

    def copy_tools(self, base: str, *, may_publish: bool, seen_as: str) -> list[str]:
        """Fill the cache with copies. Returns the host's folders that it links to, which are too large to copy."""
        if os.path.islink(self.path):
            raise BringupError("the job has put a link in the place of its tool cache", "run it again")
        self._seen_as = seen_as
        available = self._available(self._open(base, may_publish))
        if available and self._is_new:
            from bringup.isolation.tool_copies import WorkingCopy

            self._working_copy = WorkingCopy(self._home, self.path, f"{self._store}/spare")
            copied = self._working_copy.restore(available, HOSTED_PATH, seen_as)
            for tool, original in available.items():
                self._add(tool, link_to=None if tool in copied else original)
        self.never_publish_installed()
        return [original for tool, original in available.items() if os.path.islink(f"{self.path}/{tool}")]

    def old_paths(self) -> list[str]:
        """Return the paths that the cache had in earlier releases, which their tools and kept jobs still name."""
        return [f"{self._old_folder}/{name}" for name in _names(self._old_folder) if name.isdigit()]

    def settle(self, keep: bool) -> None:
        """Publish the tools that have been installed since the last call, or else mark them as not installed."""
        for tool in self._installed() - self._settled:
            folder = os.path.join(self._folder(), tool)
            self._settled.add(tool)
            if not keep:  # some actions write the marker first; the files stay, since they may be on the job's PATH
                with suppress(OSError):  # it is root's, so the tool stays marked, and is never published
                    os.unlink(folder + MARKER)
                    self._settled.remove(tool)
                continue
            target = f"{self._store}/published/{tool}"
            if not self._may_publish or os.path.islink(folder) or os.path.exists(target):
                continue
            from bringup.isolation.tool_copies import last_change, publish

            if tool not in self._postponed or self._postponed[tool] == last_change(folder):
                publish(self._home, folder, target, self._seen_as, HOSTED_PATH)

    def postpone(self, keep: bool) -> None:
        """Stand in for `settle` while a background step may be half-way through an installation."""
        for tool in self._installed() - self._settled - self._postponed.keys():
            from bringup.isolation.tool_copies import last_change

            self._postponed[tool] = last_change(os.path.join(self._folder(), tool)) if keep else 0

    def publish_unchanged(self) -> None:
        """Stand in for `settle` where the steps' ends are not seen: publish the tools that are as they were marked."""
        from bringup.isolation.tool_copies import last_change

        for tool in self._installed() - self._settled:
            folder = os.path.join(self._folder(), tool)
            if os.path.islink(folder) or last_change(folder) > os.lstat(folder + MARKER).st_ctime_ns:
                self._settled.add(tool)
        self.settle(True)

    def never_publish_installed(self) -> None:
        """Publish none of the tools that the cache has now."""
        self._settled |= self._installed()

    def release(self) -> None:
        """Leave the working copy for a later job, unless this job is kept."""
        if self._working_copy and not os.path.exists(os.path.join(os.path.dirname(self.path), KEPT_FILE)):
            with suppress(OSError):  # the job may have removed it
                self._working_copy.put_back()

    def _open(self, base: str, may_publish: bool) -> str:
        """Choose the store, and return its folder of published tools."""
        readable = re.sub(r"[^\w.-]", "+", base)[:64]
        name = base if base == HOST else f"{readable}-{zlib.crc32(os.fsencode(base)):08x}"
        self._store = os.path.join(self._stores, name)
        self._may_publish = may_publish
        return f"{self._store}/published"

    def _available(self, published: str) -> dict[str, str]:
        """Return the real folder of each NAME/VERSION/ARCH."""
        is_on_host = os.path.basename(self._store) == HOST
        earlier = _tools_in(f"{self._old_folder}/published") if is_on_host else {}
        return earlier | _tools_in(published) | provided_tools(self._home)

    def _installed(self) -> set[str]:
        """Return the tools that are marked as complete.

        A job may link a folder of the host into its cache, and what is in that is not bringup's to touch.
        """
        markers = (entry for entry in _entries(self._folder(), through_links=False) if entry.endswith(MARKER))
        return {marker.removesuffix(MARKER) for marker in markers}

    def _add(self, tool: str, link_to: str | None) -> None:
        folder = os.path.join(self._folder(), tool)
        os.makedirs(os.path.dirname(folder), exist_ok=True)
        if link_to:
            os.symlink(link_to, folder)
        open(folder + MARKER, "w").close()


def tool_folders(home: Home, repository: str) -> tuple[str, str]:
    """Return the folder of a repository's tools, and that in which earlier releases had its numbered caches."""
    name = re.sub(r"[^\w.-]", "+", repository.lower())
    return os.path.join(home.path, "tools", "installed", name), os.path.join(home.path, "tools", name)


def remove_tools_of(home: Home, image_id: str) -> None:
    """Remove the tools that jobs on an image have published, in all repositories."""
    installed = os.path.join(home.path, "tools", "installed")
    for repository in _names(installed):
        for name in _names(f"{installed}/{repository}"):
            if name.startswith(image_id):
                remove_tree(f"{installed}/{repository}/{name}")


def node_folder(home: Home) -> str:
    """Return the folder of the Nodes that run actions."""
    return home.folder("node")


def provided_tools(home: Home) -> dict[str, str]:
    """Return the real folder of each NAME/VERSION/ARCH that the user has put in `tools/provided`."""
    return _tools_in(provided_folder(home))


def provided_folder(home: Home) -> str:
    """Return the folder in which the user provides tools."""
    return os.path.join(home.path, "tools", "provided")


def _tools_in(root: str) -> dict[str, str]:
    folders = {tool: os.path.realpath(f"{root}/{tool}") for tool in _entries(root, through_links=True)}
    return {tool: folder for tool, folder in folders.items() if os.path.isdir(folder)}


def _entries(root: str, *, through_links: bool) -> Iterator[str]:
    """Yield the relative paths that are three levels deep."""
    for name in _names(root):
        for version in _names(f"{root}/{name}"):
            folder = f"{root}/{name}/{version}"
            if through_links or not (os.path.islink(folder) or os.path.islink(f"{root}/{name}")):
                yield from (f"{name}/{version}/{entry}" for entry in _names(folder))


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
