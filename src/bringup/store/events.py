"""Define the events of a leg. These names and fields are stored, so a new field needs a default."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, Literal, TypeAlias, get_args

from bringup.tuples import NamedTuple
from bringup.workflow.model import Result

TIMED_OUT = "it took longer than its timeout-minutes"  # the reason of such a job, whose result is `cancelled`

# The machine would not begin the job, or its hook failed, or it failed before any of the job's commands, or later.
Retry: TypeAlias = Literal["refused", "hook", "setup", "interrupted"]


class JobQueued(NamedTuple):
    """A leg has been created. This is its first event."""

    job: str
    name: str
    matrix: Mapping[str, Any] | None
    needs: Sequence[str]
    runs_on: Sequence[str]
    may_fail: bool
    environment: str = ""
    group: str = ""  # of machines


class Waiting(NamedTuple):
    """A job waits, until it starts or waits for another reason. With no job's key, the run waits for its next job."""

    reason: str


class JobStarted(NamedTuple):
    """A job has started on a machine."""

    machine: str
    isolation: str
    devices: Sequence[Mapping[str, Any]]  # each with its id, kind, model, driver and firmware


class JobRetried(NamedTuple):
    """A job starts again. Its steps so far are void, since a device or the machine was to blame for their end."""

    reason: str = ""
    uses_retry: bool = True  # whether one with a reason counts towards the server's `retries`


class JobCarried(NamedTuple):
    """A job is carried over from an earlier attempt, with its result. That attempt's events follow."""

    log: str


class StepStarted(NamedTuple):
    """A step has started."""

    step: int  # from 1, in the order of starting
    name: str


class Annotation(NamedTuple):
    """An error, a warning or a notice about a step or a job."""

    step: int  # 0 for the job itself
    level: str  # error, warning or notice
    message: str
    title: str | None = None
    file: str | None = None
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        place = self.file and ":".join(str(part) for part in (self.file, self.line, self.line and self.column) if part)
        return ": ".join(filter(None, [place, self.title, self.message]))


class StepFinished(NamedTuple):
    """A step has finished or was skipped."""

    step: int
    name: str
    outcome: Result
    conclusion: Result  # the outcome after continue-on-error
    seconds: float
    summary: str = ""
    reason: str | None = None  # why it was skipped, if the user asked for that
    reused: bool = False  # a snapshot stood in for it
    why_not_reused: str | None = None  # for a set-up step of a warm run
    cache_hits: int | None = None  # of the warm compiler cache
    cache_misses: int | None = None
    cpu_seconds: float | None = None
    peak_memory_bytes: int | None = None


class JobJudged(NamedTuple):
    """A job fails whatever its steps do, as when a metric is past its threshold."""

    reason: str


class JobFinished(NamedTuple):
    """A job has finished or was skipped."""

    result: Result
    outputs: Mapping[str, str]
    reason: str | None = None
    url: str | None = None  # of its environment
    fault: str | None = None  # "device", "memory" or "machine", if a failure was not the code's
    kept: bool = False  # whether its files were, for a shell
    left_out: bool = False  # it was skipped for lack of a machine or because of a job that it needs, not by its `if`
    retry: Retry | None = None  # why a server may try the job again, if the fault is the machine's


class Style(IntEnum):
    """The kind of a line in a log."""

    TEXT = 0  # as a process printed it
    NOTE = 1  # from bringup
    GROUP = 2
    END_GROUP = 3
    DEBUG = 4
    NOTICE = 5
    WARNING = 6
    ERROR = 7


class Output(NamedTuple):
    """A piece of output, which goes to the log and not the database.

    It is whole lines, but for a line too long to hold.
    """

    step: int
    style: Style
    data: bytes


class Findings(NamedTuple):
    """A batch of results of tests and benchmarks, as JSON. They go to tables of their own."""

    step: int
    data: Mapping[str, Any]


Recorded: TypeAlias = (
    JobQueued
    | Waiting
    | JobStarted
    | JobRetried
    | JobCarried
    | StepStarted
    | Annotation
    | StepFinished
    | JobJudged
    | JobFinished
)
Event: TypeAlias = Recorded | Output | Findings
RECORDED_KINDS = {kind.__name__: kind for kind in get_args(Recorded)}  # by the name that is stored
