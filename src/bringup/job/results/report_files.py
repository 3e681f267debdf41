"""Find the files that a job has written and that may be reports, in bounded time and following no link but Bazel's."""

from __future__ import annotations

import os
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from bringup.errors import out_of_resources
from bringup.isolation.protocol import JobMachine
from bringup.job.logs.step_log import StepLog

# What `ResultBuffer.read_file` is offered.
_SUFFIXES = (".xml", ".info", ".lcov", "coverage.dat", "coverage_report.dat", ".json", ".csv", ".tsv")
_SKIPPED_FOLDERS = frozenset((".git", "CMakeFiles", "node_modules", "site-packages", "__pycache__", "_github_workflow"))
_BAZEL_LINK = "bazel-testlogs"
_MAX_SECONDS = 5
_MAX_INDEX_BYTES = 2**27
_FILE_CLOCK = 5 if sys.platform == "linux" else time.CLOCK_REALTIME  # Linux stamps files by CLOCK_REALTIME_COARSE


class ReportFiles:
    """This finds the report files that a job has written since it was created."""

    def __init__(self) -> None:
        self._ignored = [range(time.clock_gettime_ns(_FILE_CLOCK))]  # times of modification
        self._indexes: dict[str, bytes] = {}

    @contextmanager
    def ignoring(self) -> Iterator[None]:
        """Ignore the files that are written inside the block."""
        start = _next_tick()
        try:
            yield
        finally:
            self.ignore(range(start, _next_tick()))

    def ignore(self, times: range) -> None:
        """Ignore the files that were last written at these times, in nanoseconds."""
        self._ignored.append(times)

    def find(self, roots: Mapping[str, str], log: StepLog) -> list[tuple[str, str]]:
        """Return the display name and the path of each file. Nearer folders come first, in case time runs out."""
        found, deadline = [], time.monotonic() + _MAX_SECONDS
        pending = deque((shown, root, "") for shown, root in roots.items() if not os.path.islink(root))
        while pending and time.monotonic() < deadline:
            shown, folder, index = pending.popleft()
            with _ignoring_unreadable(), os.scandir(folder) as listing:
                entries = list(listing)
                if any(entry.name == ".git" and entry.is_dir(follow_symlinks=False) for entry in entries):
                    index = f"{folder}/.git/index"
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False) and entry.name not in _SKIPPED_FOLDERS:
                        pending.append((f"{shown}{entry.name}/", entry.path, index))
                    elif entry.name.lower().endswith(_SUFFIXES) and self._is_own(entry, index):
                        found.append((shown + entry.name, entry.path))
        if pending:
            log.note(f"The search for reports ended after {_MAX_SECONDS} s, at {pending[0][0]}")
        return found

    def behind_bazel_links(self, machine: JobMachine, log: StepLog) -> Iterator[tuple[str, str, bool]]:
        """Yield the display name and the path of each file in bazel-testlogs, and whether the job has written it.

        The link is in the workspace or in one of its folders, and is followed as the job would follow it.
        """
        workspace, deadline = machine.reach(machine.folders.workspace), time.monotonic() + _MAX_SECONDS
        with os.scandir(workspace) as listing:
            folders = [f"{entry.name}/" for entry in listing if entry.is_dir(follow_symlinks=False)]
        for link in (folder + _BAZEL_LINK for folder in ("", *folders)):
            if not os.path.islink(f"{workspace}/{link}"):
                continue
            root = machine.reach(f"{machine.folders.workspace}/{link}/").rstrip("/")
            for folder, _, names in os.walk(root):
                if time.monotonic() > deadline:
                    log.note(f"The search for reports ended after {_MAX_SECONDS} s, in {link}")
                    return
                for path in (f"{folder}/{name}" for name in names if name.endswith(_SUFFIXES)):
                    yield link + path.removeprefix(root), path, self._is_new(os.lstat(path))

    def _is_new(self, status: os.stat_result) -> bool:
        return not any(status.st_mtime_ns in times for times in self._ignored)

    def _is_own(self, entry: os.DirEntry[str], index: str) -> bool:
        if not (entry.is_file(follow_symlinks=False) or entry.is_symlink()):  # a link may deserve a warning
            return False
        status = entry.stat(follow_symlinks=False)
        return self._is_new(status) and not self._is_cloned(status, index)

    def _is_cloned(self, status: os.stat_result, index: str) -> bool:
        """Return whether a script's own git wrote a file. Its index has the time and the inode of each.

        To ask git would be to run whatever the job has put in that repository's configuration.
        """
        if index not in self._indexes:
            with _ignoring_unreadable(), open(index, "rb", opener=open_no_follow) as file:
                self._indexes[index] = file.read(min(os.fstat(file.fileno()).st_size, _MAX_INDEX_BYTES))
        seconds, inode = ((number % 2**32).to_bytes(4) for number in (status.st_mtime_ns // 10**9, status.st_ino))
        entries, at = self._indexes.setdefault(index, b""), -1
        while (at := entries.find(inode, at + 1)) >= 0:
            if entries[at - 12 : at - 4] == seconds + (status.st_mtime_ns % 10**9).to_bytes(4):
                return True
        return False


def open_no_follow(path: str, flags: int) -> int:
    """Open a file without following a link or waiting for a pipe."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


@contextmanager
def _ignoring_unreadable() -> Iterator[None]:
    """Ignore a file that cannot be read, unless the machine is to blame: it may be a report that fails the job."""
    try:
        yield
    except OSError as error:
        if out_of_resources(error):
            raise


def _next_tick() -> int:
    """Return a time after that of every file written so far, and not after that of any written from now on."""
    now = time.time_ns()
    while (tick := time.clock_gettime_ns(_FILE_CLOCK)) <= now < tick + 10**8:  # unless the clock was set back
        time.sleep(0.0005)
    return tick
