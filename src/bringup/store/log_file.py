"""Read any part of a log by its line numbers, in bounded memory."""

from __future__ import annotations

import json
import os
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

from bringup.config.home import Home
from bringup.store.events import Output, Style
from bringup.store.logs import INDEX_SUFFIX, NO_GROUP, LogCounts, LogReader, count_lines, logs_folder
from bringup.tuples import NamedTuple

MAX_LINE_BYTES = 4000


class LogLine(NamedTuple):
    """A line of a log."""

    number: int  # from 1
    step: int
    style: Style
    time: float
    group: int  # the number of the line that opened it, or 0
    data: bytes  # its start, if it is long
    length: int


class LogSegment(NamedTuple):
    """A frame that the index lists, or all that lies between two."""

    start: int
    end: int
    first: int  # the number of its first line
    group: tuple[int, int]  # the line and the step that opened the one it starts in
    steps: Mapping[int, float]  # when each last wrote
    is_indexed: bool


class LogFile:
    """This reads a log as of its last `refresh`. One that does not exist is empty."""

    def __init__(self, home: Home, run: int, name: str) -> None:
        self._key = home, run, name
        self.path = os.path.join(logs_folder(home, run), name)
        self.total = 0  # of lines
        self.segments: list[LogSegment] = []
        self._group = NO_GROUP
        self._end = 0
        self._identity = 0, 0
        self._index_offset = 0
        self._settled = 0, 0, NO_GROUP, 0  # the segments, lines, group and bytes that the index has given
        self.refresh()

    @property
    def inode(self) -> int:
        """Return the file's inode, which changes when it is rewritten."""
        return self._identity[0]

    def refresh(self) -> None:
        """Read what has been appended, or start again if the file was rewritten."""
        identity = _identity(self.path)
        if identity == self._identity:
            return
        if identity[0] != self._identity[0] or identity[1] < self._identity[1]:
            self._settled, self._index_offset = (0, 0, NO_GROUP, 0), 0
        self._identity = identity
        count, self.total, self._group, self._end = self._settled
        del self.segments[count:]
        self._read_index()
        self._settled = len(self.segments), self.total, self._group, self._end
        self._scan_to(identity[1])

    def lines(self, first: int) -> Iterator[LogLine]:
        """Yield the lines from number `first` on."""
        for segment in self.segments[self.segment_of(first) :]:
            for number, group, output, moment in self.records(segment, first):
                pieces = output.data.removesuffix(b"\n").split(b"\n")
                for offset in range(max(0, first - number), len(pieces)):
                    data = pieces[offset]
                    yield LogLine(number + offset, *output[:2], moment, group, data[:MAX_LINE_BYTES], len(data))

    def first_of(self, step: int, since: float) -> int | None:
        """Return the number of the first line that a step wrote since a time."""
        for segment in self.segments:
            if segment.steps.get(step, -1) >= since:
                for number, _, output, moment in self.records(segment):
                    if output.step == step and moment >= since:
                        return number
        return None

    def last_of(self, step: int, since: float) -> int | None:
        """Return the number of the last line of a step that has written since a time."""
        for segment in reversed(self.segments):
            if segment.steps.get(step, -1) >= since:
                own = (record for record in self.records(segment) if record[2].step == step)
                if last := max((number + count_lines(output.data) - 1 for number, _, output, _ in own), default=0):
                    return last
        return None

    def after_group(self, group: int) -> int:
        """Return the number of the first line after a group."""
        inside = group
        for segment, following in pairwise(self.segments[self.segment_of(group) + 1 :]):
            if following.group[0] != group or len(segment.steps) > 1 or following.group[1] not in segment.steps:
                break
            inside = following.first - 1
        beyond = (line.number for line in self.lines(inside) if line.group != group)
        return next(beyond, self.total + 1)

    def segment_of(self, line: int) -> int:
        """Return the index of the segment that has a line."""
        return max(0, bisect_right(self.segments, line, key=lambda segment: segment.first) - 1)

    def records(self, segment: LogSegment, first: int = 0) -> Iterator[tuple[int, int, Output, float]]:
        """Yield the records that have lines from `first` on, each after its first line's number and its group."""
        number, (group, opener) = segment.first, segment.group
        for output, moment in LogReader(*self._key, segment.start, segment.end).read():
            if output.style in (Style.GROUP, Style.END_GROUP):
                group, opener = (number, output.step) if output.style == Style.GROUP else NO_GROUP
            if (count := count_lines(output.data)) and number + count > first:
                yield number, group if output.step == opener else 0, output, moment
            number += count

    def _read_index(self) -> None:
        with suppress(OSError, ValueError, TypeError), open(self.path + INDEX_SUFFIX, "rb") as index:
            index.seek(self._index_offset)
            for entry in index:
                counts = LogCounts()
                start, end, counts.lines, steps, counts.group, *_ = json.loads(entry)
                counts.steps = dict(steps)
                if not (entry.endswith(b"\n") and self._end <= start < end <= self._identity[1]):
                    return
                self._scan_to(start)
                self._add(end, counts, is_indexed=True)
                self._index_offset += len(entry)

    def _scan_to(self, end: int) -> None:
        if end > self._end:
            counts = _count_lines_in(self._key[0].path, *self._key[1:], self._end, end, self.inode)
            self._add(end, counts, is_indexed=False)

    def _add(self, end: int, counts: LogCounts, *, is_indexed: bool) -> None:
        self.segments.append(LogSegment(self._end, end, self.total + 1, self._group, counts.steps, is_indexed))
        if counts.group:
            line, step = counts.group
            self._group = line and self.total + line, step
        self.total += counts.lines
        self._end = end


@lru_cache(256)
def _count_lines_in(home: str, run: int, name: str, start: int, end: int, _inode: int) -> LogCounts:
    counts = LogCounts()
    for output, moment in LogReader(Home(home), run, name, start, end).read():
        counts.add(output, moment)
    return counts


def _identity(path: str) -> tuple[int, int]:
    """Return the inode and the size of a file."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return 0, 0
    return status.st_ino, status.st_size
