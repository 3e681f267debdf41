"""Apply problem matchers: patterns that turn a tool's messages into annotations."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import regex  # unlike re, it has time limits and .NET's syntax for named groups

from bringup.errors import BringupError
from bringup.isolation.protocol import JobMachine
from bringup.job.logs.step_log import StepLog
from bringup.job.machine_io import read_file
from bringup.store.events import Annotation
from bringup.tuples import NamedTuple

if TYPE_CHECKING:
    from bringup.isolation.container.group import ContainerGroup

_FIELDS = ("file", "frompath", "line", "column", "severity", "code", "message")
_LEVELS = ("error", "warning", "notice")
_SECONDS_PER_LINE = 1
_MAX_LINE = 16_384
_COLOUR = regex.compile(r"\x1b\[[0-9;]*m?")

Fields = dict[str, str]


class MatcherPattern(NamedTuple):
    """A regular expression of a problem matcher, with the field that each group gives."""

    expression: regex.Pattern[str]
    groups: Mapping[str, int]
    loops: bool


class Matcher(NamedTuple):
    """A problem matcher."""

    owner: str
    patterns: tuple[MatcherPattern, ...]  # for lines in a row
    defaults: Fields


def load_matchers(machine: JobMachine, path: str) -> list[Matcher]:
    """Read and validate the problem matchers in a job's file. A relative path starts from the workspace."""
    with _reading(machine, path) as entries:
        matchers = [_matcher(entry) for entry in entries]
        if len({matcher.owner for matcher in matchers}) < len(matchers):
            raise ValueError("two matchers have the same owner")
        return matchers


def load_owners(machine: JobMachine, path: str) -> set[str]:
    """Return the owners of the problem matchers in a job's file, which need not be valid otherwise."""
    with _reading(machine, path) as entries:
        return {entry.get("owner", "").lower() for entry in entries}


@contextmanager
def _reading(machine: JobMachine, path: str) -> Iterator[list[dict[str, Any]]]:
    """Yield the entries of a file of matchers, and turn what goes wrong with them into a BringupError."""
    path = os.path.join(machine.folders.workspace, path)
    if not os.path.isfile(machine.reach(path)):
        raise BringupError(f"there is no file {path}")
    try:
        document = json.loads(read_file(machine, path, path, 1).strip() or "{}", object_hook=_with_lower_case_keys)
        yield document.get("problemmatcher", [])
    except KeyError as error:
        raise BringupError(f"a matcher in {path} lacks {error}") from None
    except (AttributeError, RecursionError, TypeError, ValueError, regex.error) as error:
        raise BringupError(f"{path} is not a problem matcher: {error}") from None


def _with_lower_case_keys(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in entry.items() if value is not None}


def _pattern(entry: Mapping[str, Any]) -> MatcherPattern:
    expression = regex.compile(entry.get("regexp", ""), regex.ASCII)
    groups = {name: int(entry[name]) for name in _FIELDS if name in entry}
    return MatcherPattern(expression, groups, bool(entry.get("loop")))


def _matcher(entry: Mapping[str, Any]) -> Matcher:
    patterns = tuple(map(_pattern, entry["pattern"]))
    if not any("message" in pattern.groups for pattern in patterns):
        raise KeyError("message")
    if any(not 0 <= group <= pattern.expression.groups for pattern in patterns for group in pattern.groups.values()):
        raise ValueError("it names a group that its pattern does not have")
    if any(pattern.loops for pattern in patterns[:-1] or patterns):
        raise ValueError("only the last of several patterns can loop")
    if patterns[-1].loops and "message" not in patterns[-1].groups:
        raise ValueError("a pattern that loops must give the message")
    fields = [name for pattern in patterns for name in pattern.groups]
    if len(set(fields)) < len(fields):
        raise ValueError("two of its patterns give the same field")
    defaults = {name: str(entry[name]) for name in ("severity", "frompath") if entry.get(name)}
    if defaults.get("severity", "error").lower() not in _LEVELS:
        raise ValueError(f"its severity is none of {', '.join(_LEVELS)}")
    if not entry["owner"]:
        raise KeyError("owner")
    return Matcher(entry["owner"].lower(), patterns, defaults)


class MatcherState:
    """This runs the problem matchers over one stream of lines."""

    def __init__(
        self, matchers: list[Matcher], log: StepLog, machine: JobMachine, group: ContainerGroup | None
    ) -> None:
        self._matchers = matchers  # the job's own list, which commands change
        self._workspace = machine.folders.workspace
        self._group = group
        self._log = log
        self._partial: dict[str, dict[int, Fields]] = {}  # by owner: what the lines so far gave, by the pattern awaited

    def read(self, line: str) -> None:
        """Match the next line, and make an annotation if it completes a problem."""
        line = _COLOUR.sub("", line[:_MAX_LINE]) if "\x1b" in line else line[:_MAX_LINE]
        for matcher in self._matchers.copy():
            try:
                fields = self._advance(matcher, line)
            except TimeoutError:
                self._log.warning(f"the problem matcher '{matcher.owner}' is too slow, and is removed")
                self._matchers[:] = [other for other in self._matchers if other is not matcher]
                continue
            if fields is not None:
                self._partial = {matcher.owner: self._partial[matcher.owner]}
                if self._annotate(matcher.defaults | {name: text for name, text in fields.items() if text}):
                    return

    def _advance(self, matcher: Matcher, line: str) -> Fields | None:
        waiting = {0: {}, **self._partial.get(matcher.owner, {})}
        following: dict[int, Fields] = {}
        self._partial[matcher.owner] = following
        for index, pattern in reversed(list(enumerate(matcher.patterns))):
            if index in waiting and (found := pattern.expression.search(line, timeout=_SECONDS_PER_LINE)):
                fields = {name: found[group] or "" for name, group in pattern.groups.items()} | waiting[index]
                if index + 1 < len(matcher.patterns):
                    following[index + 1] = fields
                    continue
                if pattern.loops:
                    following[index] = waiting[index]
                return fields
        return None

    def _annotate(self, fields: Fields) -> bool:
        """Make an annotation if the fields are enough for one, and return whether they were."""
        level = fields.get("severity", "error").lower()
        if level not in _LEVELS or not fields.get("message", "").strip():
            return False
        numbers = (fields.get(key, "")[:9] for key in ("line", "column"))
        line, column = (int(text) if text.isdecimal() else None for text in numbers)
        self._log.annotate(
            Annotation(0, level, fields["message"], fields.get("code"), self._file(fields), line, column)
        )
        return True

    def _file(self, fields: Fields) -> str | None:
        """Return the problem's file, relative to the workspace if it is in it."""
        path = os.path.join(self._workspace, os.path.dirname(fields.get("frompath", "")), fields.get("file", ""))
        path = self._group.job_path(path) if self._group else path
        return os.path.normpath(path).removeprefix(self._workspace + "/") if "file" in fields else None
