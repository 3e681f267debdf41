"""Find a text or the errors in a log. How many matches each frame has is cached, so no search reads the log twice."""

from __future__ import annotations

import os
import re
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

import zstandard

from bringup.reports.error_lines import is_error, is_pass, may_have_errors, may_have_passes, without_escapes
from bringup.store.database import fold_case
from bringup.store.events import Output, Style
from bringup.store.log_file import LogFile, LogSegment
from bringup.tuples import NamedTuple

PREFIXES = {Style.ERROR: "Error: ", Style.WARNING: "Warning: ", Style.NOTICE: "Notice: ", Style.DEBUG: "Debug: "}

_SEARCH_SECONDS = 2
_COUNT_SECONDS = 0.5
_RECORD_START = struct.Struct("<IB")  # the step and the style, with which a stored record begins


class TextPattern(NamedTuple):
    """This matches the lines that show a text, with the prefix of their style and without their colours."""

    folded: str  # as `fold_case` gives it

    def may_be_in(self, frame: bytes, steps: Iterable[int]) -> bool:
        """Tell whether the stored records of some steps are worth parsing."""
        if self.folded.isascii():  # which spares the decoding
            has_text = self.folded.encode() in without_escapes(frame).lower()
        else:
            has_text = self.folded in folded(frame)
        return has_text or _has_style(frame, steps, PREFIXES)

    def offsets_in(self, output: Output) -> list[int]:
        """Return which lines of an output match, from 0."""
        prefix, text = PREFIXES.get(output.style, "").lower(), folded(output.data.removesuffix(b"\n"))
        if not prefix and self.folded not in text:
            return []
        return [offset for offset, line in enumerate(text.split("\n")) if self.folded in prefix + line]


class ErrorPattern(NamedTuple):
    """This matches `::error::`, bringup's own errors, and those that tools print."""

    accepts: Callable[[bytes], bool] = is_error  # which of the errors that tools print

    def may_be_in(self, frame: bytes, steps: Iterable[int]) -> bool:
        """Tell whether the stored records of some steps are worth parsing."""
        return may_have_errors(frame) or _has_style(frame, steps, [Style.ERROR])

    def offsets_in(self, output: Output) -> list[int]:
        """Return which lines of an output match, from 0."""
        if output.style == Style.ERROR:
            return [0]  # the other lines belong to the same error
        if output.style != Style.TEXT or not may_have_errors(output.data):
            return []
        return [offset for offset, line in enumerate(output.data.split(b"\n")) if self.accepts(line)]


class PassPattern(NamedTuple):
    """This matches the lines that say that a test has passed."""

    def may_be_in(self, frame: bytes, steps: Iterable[int]) -> bool:
        """Tell whether the stored records of some steps are worth parsing."""
        return may_have_passes(frame)

    def offsets_in(self, output: Output) -> list[int]:
        """Return which lines of an output match, from 0."""
        if output.style != Style.TEXT or not may_have_passes(output.data):
            return []
        return [offset for offset, line in enumerate(output.data.split(b"\n")) if is_pass(line)]


class TestNamePattern(NamedTuple):
    """This matches the lines that name a test, and not one whose name only contains that."""

    folded: str  # its name, as `fold_case` gives it
    only_errors: bool

    def may_be_in(self, frame: bytes, steps: Iterable[int]) -> bool:
        """Tell whether the stored records of some steps are worth parsing."""
        return TextPattern(self.folded).may_be_in(frame, steps)

    def offsets_in(self, output: Output) -> list[int]:
        """Return which lines of an output match, from 0."""
        if self.folded not in folded(output.data):
            return []
        whole_name = re.compile(rf"(?<![\w./-]){re.escape(self.folded)}(?![\w/\[-]|\.\w)")
        lines = output.data.split(b"\n")
        offsets = [offset for offset, line in enumerate(lines) if whole_name.search(folded(line))]
        return [offset for offset in offsets if not self.only_errors or is_error(lines[offset])]


Pattern = TextPattern | ErrorPattern | PassPattern | TestNamePattern


class LogMatch(NamedTuple):
    """The match that a search leads to."""

    line: int  # 0 if there is none, or none so far
    position: int  # among all matches, from 1; 0 if they have not been counted up to it
    matches: int  # how many there are, at least
    is_complete: bool  # if not, the time ran out, and the same search again gets further


def folded(data: bytes) -> str:
    """Return output as it is searched: without colours, and in one letter case."""
    return fold_case(without_escapes(data).decode(errors="replace"))


def matches(
    file: LogFile, pattern: Pattern, step: int, since: float, within: range | None = None, *, backwards: bool = False
) -> Iterator[int]:
    """Yield the numbers of the matching lines that a step wrote since a time, of all lines or of those `within`."""
    within = range(1, file.total + 1) if within is None else within
    segments = file.segments[file.segment_of(within.start) : file.segment_of(within.stop - 1) + 1]
    for segment in reversed(segments) if backwards else segments:
        if segment.steps.get(step, -1) >= since and _count(file, segment, pattern):
            lines = (
                number + offset
                for number, _, output, moment in file.records(segment, within.start)
                if output.step == step and moment >= since
                for offset in pattern.offsets_in(output)
                if number + offset in within
            )
            yield from reversed(list(lines)) if backwards else lines


def find_next(file: LogFile, pattern: Pattern, line: int, *, backwards: bool = False) -> LogMatch:
    """Return the first match after a line, or the last before it. Past one end of the log it goes on at the other."""
    segments, deadline = file.segments, time.monotonic() + _SEARCH_SECONDS
    start, direction = file.segment_of(line), -1 if backwards else 1
    for turn in range(len(segments) + 1 if segments else 0):  # the first segment comes again, for its other part
        segment = segments[(start + turn * direction) % len(segments)]
        lines = _lines(file, segment, pattern) if _count(file, segment, pattern) else []
        if ahead := [number for number in lines if turn or (number - line) * direction > 0]:
            nearest = ahead[-1] if backwards else ahead[0]
            return _counted(file, pattern, nearest, segment, lines.index(nearest) + 1)
        if time.monotonic() > deadline:
            return LogMatch(0, 0, 0, is_complete=False)
    return LogMatch(0, 0, 0, is_complete=True)


def _counted(file: LogFile, pattern: Pattern, line: int, own: LogSegment, position_in_own: int) -> LogMatch:
    position, count, deadline = 0, 0, time.monotonic() + _COUNT_SECONDS
    for segment in file.segments:
        if segment is own:
            position = count + position_in_own
        count += _count(file, segment, pattern)
        if time.monotonic() > deadline and segment is not file.segments[-1]:
            return LogMatch(line, position, max(1, count), is_complete=False)
    return LogMatch(line, position, count, is_complete=True)


def _count(file: LogFile, segment: LogSegment, pattern: Pattern) -> int:
    counts = _counts_of(file.path, file.inode, pattern)
    if (place := (segment.start, segment.end)) not in counts:
        counts[place] = len(_lines(file, segment, pattern)) if _may_match(file, segment, pattern) else 0
    return counts[place]


@lru_cache(256)
def _counts_of(_path: str, _inode: int, _pattern: Pattern) -> dict[tuple[int, int], int]:
    """Return the cache of a search, which has the number of matches between two offsets of the file."""
    return {}


def _lines(file: LogFile, segment: LogSegment, pattern: Pattern) -> list[int]:
    records = ((number, output) for number, _, output, _ in file.records(segment))
    return [number + offset for number, output in records for offset in pattern.offsets_in(output)]


def _may_match(file: LogFile, segment: LogSegment, pattern: Pattern) -> bool:
    """Look at a whole frame at once, which is far quicker than parsing its records."""
    if segment.is_indexed:
        with suppress(OSError, zstandard.ZstdError), open(file.path, "rb") as stored:
            packed = os.pread(stored.fileno(), segment.end - segment.start, segment.start)
            return pattern.may_be_in(zstandard.ZstdDecompressor().decompressobj().decompress(packed), segment.steps)
    return True


def _has_style(frame: bytes, steps: Iterable[int], styles: Iterable[Style]) -> bool:
    return any(_RECORD_START.pack(step, style) in frame for step in steps for style in styles)
