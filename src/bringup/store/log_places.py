"""Find the places in a job's log that a reader wants first: where a step or a test failed, or an annotation."""

from __future__ import annotations

from itertools import islice

from bringup.reports.error_lines import is_failure, is_failure_heading, only_names_a_target
from bringup.reports.pytest_output import title_of
from bringup.store.database import fold_case
from bringup.store.events import Annotation, JobRetried, Style
from bringup.store.log_file import LogFile, LogLine
from bringup.store.log_search import (
    PREFIXES,
    ErrorPattern,
    PassPattern,
    Pattern,
    TestNamePattern,
    TextPattern,
    folded,
    matches,
)
from bringup.store.records import JobRecord

_LINES_BEFORE_ERROR = 3
_LINES_AFTER_ERROR = 8
_LINES_AT_END = 4
_EXCERPT_LINES = _LINES_BEFORE_ERROR + 1 + _LINES_AFTER_ERROR + _LINES_AT_END
_TARGET_OUTPUT_LINES = 200  # within which the error of a failed target is expected
_ANNOTATION_CANDIDATES = 50


def failed_steps(job: JobRecord) -> list[int]:
    """Return the steps that failed, with those that a timeout or a cancellation ended."""
    ends = (step.end for _, step in sorted(job.steps.items()) if step.end)
    return [end.step for end in ends if end.conclusion in ("failure", "cancelled")]


def line_of_step(file: LogFile, job: JobRecord, step: int) -> int:
    """Return the line to show for a step, or 0 if it wrote nothing.

    That is its first error if it failed, its last line if it has none or was cut short, and otherwise its first line.
    """
    end, since = job.steps[step].end if step in job.steps else None, _start_of_last_try(job)
    if not end or end.outcome in ("success", "skipped"):
        return file.first_of(step, since) or 0
    return (end.outcome == "failure" and _first_error(file, step, since)) or file.last_of(step, since) or 0


def line_of_test(file: LogFile, job: JobRecord, step: int, name: str) -> int:
    """Return where a step reports a test's failure, else where it names the test, else the line to show for it."""
    since = _start_of_last_try(job)
    pytest_heading = TextPattern(fold_case(f" {title_of(name)} _"))
    headings = list(islice(matches(file, pytest_heading, step, since), 2))
    if len(headings) == 1:  # a heading lacks the test's file, so two may be of different tests
        return headings[0]
    printed_name = fold_case(name.rpartition(" / ")[2])  # Julia prints only the innermost test set
    for only_errors in (True, False):
        if line := next(matches(file, TestNamePattern(printed_name, only_errors), step, since), 0):
            return line
    return line_of_step(file, job, step)


def line_of_annotation(file: LogFile, job: JobRecord, annotation: Annotation) -> int:
    """Return the line that made an annotation, or else the line to show for its step."""
    message = folded(annotation.message.encode(errors="replace")).strip().partition("\n")[0]
    since = _start_of_last_try(job) if annotation.step else 0
    found = matches(file, TextPattern(message), annotation.step, since) if message else ()
    lines = [next(file.lines(number)) for number in islice(found, _ANNOTATION_CANDIDATES)]

    def likeness(line: LogLine) -> tuple[bool, ...]:
        text, name = folded(line.data), fold_case((annotation.file or "").rpartition("/")[2])
        has_level = line.style in PREFIXES and line.style.name.lower() == annotation.level
        return name in text, str(annotation.line or "") in text, has_level

    return max(lines, key=likeness).number if lines else line_of_step(file, job, annotation.step)


def excerpt(file: LogFile, job: JobRecord, step: int) -> list[LogLine]:
    """Return the lines around a failed step's first error, and its last lines. Their numbers show a gap between."""
    last = file.last_of(step, _start_of_last_try(job)) or 0
    first = line_of_step(file, job, step) - _LINES_BEFORE_ERROR
    if first + _EXCERPT_LINES > last:
        spans = [(last - _EXCERPT_LINES + 1, last)]
    else:
        spans = [(first, first + _LINES_BEFORE_ERROR + _LINES_AFTER_ERROR), (last - _LINES_AT_END + 1, last)]
    lines = (line for start, end in spans for line in islice(file.lines(max(1, start)), end - max(1, start) + 1))
    return [line for line in lines if line.step == step and line.style != Style.DEBUG]


def _first_error(file: LogFile, step: int, since: float) -> int:
    """Return a step's first error that no passing test printed, or 0."""
    end = file.total + 1

    def find(pattern: Pattern, within: range, *, backwards: bool = False) -> int:
        return next(matches(file, pattern, step, since, within, backwards=backwards), 0)

    if not (first := find(ErrorPattern(), range(1, end))):
        return 0
    failure = find(ErrorPattern(is_failure), range(first, end))
    if failure and is_failure_heading(next(file.lines(failure)).data):
        return failure
    if last_pass := find(PassPattern(), range(first, failure or end), backwards=True):
        first = find(ErrorPattern(), range(last_pass + 1, end))
    if first and only_names_a_target(next(file.lines(first)).data):
        following = find(ErrorPattern(), range(first + 1, first + 1 + _TARGET_OUTPUT_LINES))
        if following and next(file.lines(following)).style == Style.TEXT:
            return following
    return first


def _start_of_last_try(job: JobRecord) -> float:
    """Return when the job last started again. Each try may number its steps anew, so time tells them apart."""
    return max((moment for event, moment in job.history if isinstance(event, JobRetried)), default=0)
