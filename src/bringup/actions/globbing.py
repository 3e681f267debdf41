"""Find a job's files by pattern as @actions/glob does, and implement `hashFiles`."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256

from bringup.actions.glob_pattern import GlobPattern, Progress
from bringup.errors import BringupError
from bringup.isolation.paths import is_within
from bringup.isolation.protocol import JobMachine
from bringup.system.stop_token import Stopped, StopToken
from bringup.tuples import NamedTuple

_HASH_SECONDS = 120  # GitHub's limit
_FOLLOW_LINKS = "--follow-symbolic-links"


class _Candidate(NamedTuple):
    path: str
    progress: Sequence[Progress]  # of each pattern
    parents: tuple[tuple[int, int], ...]  # the device and inode of the folders above it, by which a cycle is known


class Glob:
    """A glob finds files by patterns, one to a line. All paths are absolute, and as the job sees them."""

    def __init__(
        self,
        lines: Iterable[str],
        machine: JobMachine,
        *,
        home: str | None = None,
        descendants: bool = True,
        follow_links: bool = True,
        hidden: bool = True,
    ) -> None:
        self._machine = machine
        self._follow_links = follow_links
        self._hidden = hidden
        self._patterns: list[GlobPattern] = []
        home = home or machine.environment.get("HOME") or os.path.expanduser("~")
        for line in map(str.strip, "\n".join(lines).split("\n")):
            if line and not line.startswith("#"):
                pattern = GlobPattern.parse(line, workspace=machine.folders.workspace, home=home)
                self._patterns += [pattern, pattern.descendants()] if descendants else [pattern]

    @property
    def search_paths(self) -> list[str]:
        """Return where the search starts: before each pattern's first wildcard, unless another such path holds it."""
        paths = dict.fromkeys(pattern.search_path for pattern in self._patterns if not pattern.negated)
        return [path for path in paths if not any(is_below(path, other) for other in paths)]

    def matches(self, stop: StopToken) -> Iterator[str]:
        """Yield the files and folders that match, depth first, the names in a folder in the order of their bytes."""
        stack = [
            _Candidate(path, [pattern.progress_at(path) for pattern in self._patterns], ())
            for path in reversed(self.search_paths)
        ]
        while stack:
            stop.check()
            path, progress, parents = stack.pop()
            as_file, as_folder, may_match_below = self._match(progress)
            is_left_out = not self._hidden and os.path.basename(path).startswith(".")
            if is_left_out or not (as_file or as_folder or may_match_below):
                continue
            try:
                reach = self._machine.reach
                status = os.stat(reach(path)) if self._follow_links else os.lstat(reach_without_following(reach, path))
            except FileNotFoundError:
                continue
            if not stat.S_ISDIR(status.st_mode):
                if as_file:
                    yield path
            elif (identity := (status.st_dev, status.st_ino)) not in parents:
                if as_folder:
                    yield path
                if may_match_below:
                    stack += self._children(_Candidate(path, progress, (*parents, identity)))

    def _match(self, progress: Sequence[Progress]) -> tuple[bool, bool, bool]:
        """Return whether a path matches as a file, whether it does as a folder, and whether anything below it may."""
        as_file = as_folder = may_match_below = False
        for pattern, reached in zip(self._patterns, progress, strict=True):
            if len(pattern.segments) in reached:
                as_folder = not pattern.negated
                as_file = as_file if pattern.folders_only else not pattern.negated
            if reached and not pattern.negated:
                may_match_below |= min(reached) < len(pattern.segments)
        return as_file, as_folder, may_match_below

    def _children(self, folder: _Candidate) -> Iterator[_Candidate]:
        pairs = list(zip(self._patterns, folder.progress, strict=True))
        for name in sorted(os.listdir(self._machine.reach(folder.path)), key=os.fsencode, reverse=True):
            progress = [pattern.advance(reached, name) for pattern, reached in pairs]
            yield _Candidate(os.path.join(folder.path, name), progress, folder.parents)


def reach_without_following(reach: Callable[[str], str], path: str) -> str:
    """Return the host's path of a job's path, without following a link at its end."""
    folder, name = os.path.split(path)
    return os.path.join(reach(f"{folder}/"), name) if name else reach(path)


def is_below(path: str, folder: str) -> bool:
    """Return whether a path is inside a folder, and is not the folder itself."""
    return path != folder and is_within(path, folder)


def hash_files(patterns: Sequence[str], machine: JobMachine, stop: StopToken) -> str:
    """Return the SHA-256 of the SHA-256s of the workspace's files that match, or "" if none does."""
    follow_links = bool(patterns) and patterns[0].startswith("--")
    if follow_links and patterns[0].lower() != _FOLLOW_LINKS:
        raise BringupError(f"hashFiles has no option '{patterns[0]}'", f"its one option is '{_FOLLOW_LINKS}'")
    call = f"hashFiles('{', '.join(patterns)}')"
    limit = StopToken(_HASH_SECONDS, stop)
    digests = []
    try:
        for path in Glob(patterns[1:] if follow_links else patterns, machine, follow_links=follow_links).matches(limit):
            if is_below(path, machine.folders.workspace) and not os.path.isdir(machine.reach(path)):
                digest = sha256()
                for chunk in read_chunks(machine.reach(path), limit):
                    digest.update(chunk)
                digests.append(digest.digest())
    except OSError as error:
        raise BringupError(f"{call} cannot read {error.filename}: {error.strerror}") from error
    except Stopped:
        stop.check()
        raise BringupError(f"{call} did not finish within {_HASH_SECONDS} seconds", "narrow its patterns") from None
    return sha256(b"".join(digests)).hexdigest() if digests else ""


def read_chunks(path: str, stop: StopToken) -> Iterator[bytes]:
    """Yield the content of a file that a pattern found, which may be a pipe that nobody will ever write to."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        while chunk := os.read(descriptor, 1 << 18):
            stop.check()
            yield chunk
    finally:
        os.close(descriptor)
