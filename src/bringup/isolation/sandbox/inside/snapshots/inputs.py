"""Record the files that a step uses as they were before it, and compare a later job's files with that record.

An input is a list of a path, its attributes and its content, all as JSON.

- The path has no links in it. Each folder and link on the way to it is an input too, and comes before it.
- The attributes are None for a file that the step looked for and did not find.
- Otherwise they are its mode, its owner, its group, and its size or its target. The size True is any but 0.
- The content is None unless the step read the file or listed the folder.
- A log that outlasts the job is recorded as the step left it, and may grow afterwards.
"""

from __future__ import annotations

import os
import stat
from hashlib import blake2b

from bringup.isolation.sandbox.inside.snapshots.contents import TextFinder, read_chunks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Input = list[Any]

_MAX_LINKS = 40
_MAX_INPUTS = 1_000_000


class InputRecorder:
    """A recorder is told of each use of a path before it happens, and so sees each file before the step changes it."""

    def __init__(
        self, work: str, started: int, ignored: list[str], unsearched: list[str], lasting: list[str], texts: list[bytes]
    ) -> None:
        """`started` is when the job did. Its own files that the step reads are searched for the `texts`.

        `ignored`, `unsearched` and `lasting` are prefixes of paths. The last are of the files that outlast the job.
        """
        self.before: dict[str, os.stat_result | None] = {"": os.lstat("/")}  # a folder comes before what is in it
        self.found: dict[bytes, str] = {}  # a file that has each of the texts
        self._work, self._started, self._finder = work, started, TextFinder(texts)
        self._ignored, self._unsearched = tuple(ignored), tuple(unsearched)
        self._lasting = tuple(lasting)
        self._logs: set[str] = set()
        self._contents: dict[str, list[Any]] = {}
        self._listings: dict[str, set[str]] = {}
        self._link_targets: dict[str, str] = {}
        self._children: dict[str, list[str]] = {}
        self._renamed: set[str] = set()  # the folders that were moved away, or that another was moved onto
        self._resolved: dict[str, str] = {}
        self._future_links: set[str] = set()  # where a call that is still under way may be putting a link

    def look(self, path: str) -> None:
        """Record that the step asks whether a file exists, or what it is."""
        self.resolve(path)

    def read(self, path: str) -> None:
        """Record that the step opens or changes a file."""
        self._read(self.resolve(path))

    def append(self, path: str) -> None:
        """Record that the step opens a file only to add to its end. One that outlasts the job is taken for a log."""
        folder, _, name = path.rpartition("/")
        real = f"{self.resolve(folder)}/{name}"
        if real.startswith(self._lasting) and (not (status := _status(real)) or stat.S_ISREG(status.st_mode)):
            self._logs.add(real)
        else:
            self.read(path)

    def execute(self, path: str) -> None:
        """Record that the step runs a program. The kernel opens a script's interpreter itself."""
        self._read(path := self.resolve(path))
        if (status := _status(path)) and stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK, effective_ids=True):
            start = next(read_chunks(path, 256), b"")
            if start.startswith(b"#!") and (words := start[2:].split()) and words[0].startswith(b"/"):
                self.read(os.fsdecode(words[0].partition(b"\0")[0]))

    def list_folder(self, path: str) -> None:
        """Record that the step lists a folder."""
        self._list(self.resolve(path))

    def make_link(self, path: str) -> None:
        """Record that the step makes a symbolic link."""
        self._future_links.add(self._locate(path))
        self._resolved.clear()

    def remove(self, path: str) -> None:
        """Record that the step removes a file, or a folder if that is empty."""
        self._list(path := self._locate(path))
        if os.path.islink(path):
            self._resolved.clear()

    def rename(self, path: str) -> None:
        """Record that the step moves something from or to a path."""
        path = self._locate(path)
        self._future_links.add(path)
        if (status := _status(path)) and not stat.S_ISREG(status.st_mode):
            self._resolved.clear()
        if _is_folder(self.before.get(path)):
            self._renamed.add(path)
        pending = [path]
        while pending:
            self._read(inner := pending.pop())
            self._list(inner)
            for name in self._listings.get(inner, ()):
                self._note(f"{inner}/{name}")
                pending.append(f"{inner}/{name}")

    def resolve(self, path: str, links: int = 0) -> str:
        """Record a path with all that leads to it, and return it without links. The root is ""."""
        if (real := self._resolved.get(path)) is not None:
            return real
        if not path or links > _MAX_LINKS:
            return ""
        real = self._in_real_folder(path, links)
        status = self._note(real)
        if (not status or stat.S_ISLNK(status.st_mode)) and (target := _link_target(real)):
            target = target if target.startswith("/") else f"{real.rpartition('/')[0]}/{target}"
            real = self.resolve(target, links + 1)
        if real not in self._future_links and not path.startswith("/proc/"):  # a descriptor's link changes unseen
            self._resolved[path] = real
        return real

    def inputs(self, *, exact_sizes: bool) -> Iterator[Input]:
        """Yield all that the step has used. `exact_sizes` is about the work folder's files that it did not open."""
        for path, status in self.before.items():
            content = _listing_digest(self._listings[path]) if path in self._listings else self._contents.get(path)
            any_size = not exact_sizes and content is None and path.startswith(f"{self._work}/")
            yield [path, _attributes(status, self._link_targets.get(path), any_size=any_size), content]
        for path in self._logs:
            status = _status(path)
            start = status and {"size": status.st_size, "digest": _digest(path, status.st_size)}
            yield [path, _attributes(status, None, any_size=True), start]

    def changes(self) -> Iterator[tuple[str, str]]:
        """Yield what the step has done, and to which path. A folder that is written stands for all that is in it."""
        covered: set[str] = set()
        for path, old in self.before.items():
            if path and path.rpartition("/")[0] in covered:
                covered.add(path)
                continue
            new = _status(path)
            if old and new and _is_folder(old) and _is_folder(new) and path not in self._renamed:
                if (old.st_mode, old.st_uid, old.st_gid) != (new.st_mode, new.st_uid, new.st_gid):
                    yield "attributes", path or "/"
            elif _version(old) != _version(new) or path in self._renamed:
                covered.add(path)
                yield "remove" if not new else "replace" if _is_folder(old) else "write", path

    def _locate(self, path: str) -> str:
        """Record a path without following a link at its end, and return it with no other links."""
        self._note(real := self._in_real_folder(path, 0))
        return real

    def _in_real_folder(self, path: str, links: int) -> str:
        folder, _, name = path.rstrip("/").rpartition("/")
        folder = self.resolve(folder, links)
        if name in ("", ".", ".."):
            return folder.rpartition("/")[0] if name == ".." else folder
        return f"{folder}/{name}"

    def _note(self, path: str) -> os.stat_result | None:
        """Record a path when it is first seen, and then return its status. What is below a new folder is left out."""
        folder, _, name = path.rpartition("/")
        if path in self.before or not _is_folder(self.before.get(folder)) or f"{path}/".startswith(self._ignored):
            return None
        if len(self.before) > _MAX_INPUTS:
            raise OSError(f"it used more than {_MAX_INPUTS:,} files")
        is_new = folder in self._listings and name not in self._listings[folder]
        self.before[path] = status = None if is_new else _status(path)
        self._children.setdefault(folder, []).append(name)
        if status and stat.S_ISLNK(status.st_mode):
            self._link_targets[path] = os.readlink(path)
        return status

    def _read(self, path: str) -> None:
        status = self.before.get(path)
        if not status or path in self._contents or not stat.S_ISREG(status.st_mode):
            return
        if _version(status) != _version(_status(path)):  # the step has removed it unread, and made another
            return
        if status.st_ctime_ns < self._started and not path.startswith(f"{self._work}/"):
            self._contents[path] = [status.st_ctime_ns, None, None]
            return
        # Each job makes its own files anew. Only a copy of this very file has the same time to the nanosecond.
        is_unique = status.st_mtime_ns >= self._started and status.st_mtime_ns % 1000 and not path.endswith(".pyc")
        self._contents[path] = [None, status.st_mtime_ns if is_unique else None, _content_digest(path)]
        if not path.startswith(self._unsearched):
            self.found |= dict.fromkeys(self._finder.find(path), path)

    def _list(self, path: str) -> None:
        if path in self._listings or not _is_folder(self.before.get(path)):
            return
        names = _names(path)
        for name in self._children.get(path, ()):  # the step may have made or removed these already
            (names.add if self.before[f"{path}/{name}"] else names.discard)(name)
        self._listings[path] = names


def find_difference(inputs: list[Input]) -> tuple[str, str] | None:
    """Return the first of the inputs that differs now, and how: "new", "gone", "changed" or "listing"."""
    for path, attributes, content in inputs:
        status = _status(path)
        if status is None or attributes is None:
            if status or attributes:
                return path, "new" if status else "gone"
        elif _attributes(status, _link_target_of(path, status), any_size=attributes[3] is True) != attributes:
            return path, "changed"
        elif isinstance(content, str):
            if _listing_digest(_names(path)) != content:
                return path, "listing"
        elif isinstance(content, dict):
            if _digest(path, content["size"]) != content["digest"]:
                return path, "changed"
        elif content:
            change_time, write_time, digest = content
            has_same_time = status.st_ctime_ns == change_time or status.st_mtime_ns == write_time
            if not (has_same_time or (digest and _content_digest(path) == digest)):
                return path, "changed"
    return None


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path or "/")
    except OSError:
        return None


def _link_target(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def _link_target_of(path: str, status: os.stat_result) -> str | None:
    return os.readlink(path) if stat.S_ISLNK(status.st_mode) else None


def _is_folder(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def _version(status: os.stat_result | None) -> tuple[int, ...] | None:
    if status and stat.S_ISCHR(status.st_mode):  # writing to a device changes no file
        return (status.st_mode,)
    return status and (status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_mode)


def _attributes(status: os.stat_result | None, link_target: str | None, *, any_size: bool) -> Input | None:
    if status is None:
        return None
    size = True if any_size and status.st_size else status.st_size
    size_or_target = size if stat.S_ISREG(status.st_mode) else link_target
    return [status.st_mode, status.st_uid, status.st_gid, size_or_target]


def _names(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder or "/"))
    except OSError:
        return set()


def _listing_digest(names: set[str]) -> str:
    return blake2b(os.fsencode("/".join(sorted(names))), digest_size=16).hexdigest()


def _content_digest(path: str) -> str:
    """Return a file's digest. For Python's bytecode, it has whether the source's time fits, in place of that time.

    That time differs from job to job. While it fits, Python does not open the source.
    """
    if not path.endswith(".pyc"):
        return _digest(path)
    folder, _, name = path.rpartition("/__pycache__/")
    data = b"".join(read_chunks(path))
    try:
        source_time = int(os.stat(f"{folder}/{name.partition('.')[0]}.py").st_mtime)
    except OSError:
        source_time = None
    if source_time == int.from_bytes(data[8:12], "little"):
        data = data[:8] + b"fits" + data[12:]
    return blake2b(data, digest_size=16).hexdigest()


def _digest(path: str, max_bytes: int = 2**63) -> str:
    digest = blake2b(digest_size=16)
    for chunk in read_chunks(path):
        digest.update(chunk[:max_bytes])
        if (max_bytes := max_bytes - len(chunk)) <= 0:
            break
    return digest.hexdigest()
