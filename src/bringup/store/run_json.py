"""Define the JSON of runs and of the queue, for the command line, the server and its client.

The `Base…` shapes are what any run's record gives. A server adds to them, and so does `bringup run --json`.
The server's shapes are also the models of the OpenAPI document, so their names and descriptions are public.
A plain run imports this module only for type checking, since defining the classes takes time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from typing_extensions import ReadOnly, TypedDict  # before Python 3.12, pydantic takes no other TypedDict

from bringup.workflow.model import Result


@dataclass(frozen=True)
class Doc:
    """The description of a field in the OpenAPI document. Unlike a docstring, a subclass inherits it."""

    text: str

    def __get_pydantic_json_schema__(self, schema: object, handler: Callable[[object], dict[str, object]]) -> object:
        return handler(schema) | {"description": self.text}


Time = Annotated[float, Doc("The time, in seconds since 1970.")]


class Step(TypedDict):
    """A step of a job."""

    name: str
    outcome: Result | None
    conclusion: Annotated[Result | None, Doc("The outcome after continue-on-error.")]
    seconds: float | None
    summary: Annotated[str | None, Doc("The summary in Markdown, as the step wrote it.")]
    reason: Annotated[str | None, Doc("Why it was skipped, if --skip-step or config.toml asked for that.")]
    reused: Annotated[bool, Doc("Whether a snapshot of an earlier run stood in for it.")]
    why_not_reused: Annotated[str | None, Doc("Why a set-up step of a warm run had to run.")]
    cache_hits: Annotated[int | None, Doc("How many compilations the warm compiler cache answered.")]
    cache_misses: int | None
    cpu_seconds: float | None
    peak_memory_bytes: int | None


class Wait(TypedDict):
    """A time in which a job, or a whole run, waited for one reason."""

    reason: str
    since: Time
    seconds: Annotated[float | None, Doc("It is null while the wait lasts.")]


class Annotation(TypedDict):
    """An error, a warning or a notice of a job."""

    step: int
    level: str
    message: str
    title: str | None
    file: str | None
    line: int | None
    column: int | None


class BaseJob(TypedDict):
    """A job, as its record has it."""

    workflow: str
    job: str
    name: str
    matrix: dict[str, object]
    result: Result | None
    reason: str | None
    fault: Annotated[str | None, Doc("What was to blame, if the code was not: device, memory or machine.")]
    interruptions: Annotated[list[dict[str, str]], Doc("The `fault` and `reason` of each earlier try that was lost.")]
    machine: str | None
    isolation: str | None
    devices: list[dict[str, object]]
    may_fail: bool
    environment: str | None
    outputs: dict[str, str]
    seconds: float | None
    waits: list[Wait]
    steps: list[Step]
    annotations: list[Annotation]


class JobWithFindings(BaseJob):
    """A job as `bringup run --json` prints it."""

    tests: object
    coverage: object
    metrics: object


class Job(BaseJob):
    """A job of a run, or one leg of a job's matrix."""

    key: Annotated[str, Doc("It tells the job from the run's others, and from the other legs of its matrix.")]
    needs: list[str]
    waiting: Annotated[str | None, Doc("Why it has not started.")]


class BaseRunSummary(TypedDict):
    """One attempt of a run without its jobs, as its record has it."""

    id: str
    status: Literal["in_progress", "completed"]
    result: Result | None
    reason: str | None
    attempt: int
    resumed: bool
    repository: str
    workflow: str
    name: str
    event: str
    ref: str
    sha: str
    created: Time
    seconds: float | None


class BaseRun(BaseRunSummary):
    """One attempt of a run with its jobs, as its record has it."""

    jobs: ReadOnly[Sequence[BaseJob]]


class RunSummary(BaseRunSummary):
    """One attempt of a run, without its jobs."""

    number: int
    repo: Annotated[str | None, Doc("The repository's name on this server, if it has one.")]
    origin: Literal["repository", "fork", "upload", "local"]
    actor: str | None
    title: str
    branch: str
    head_sha: Annotated[str, Doc("The commit that was pushed, where a pull request runs a merge.")]
    pull: int | None
    awaits_approval: Annotated[bool, Doc("Whether it runs a fork's commit that nobody has reviewed yet.")]
    url: Annotated[str, Doc("The address of its page.")]


class Review(TypedDict):
    """An approval or a rejection of a fork's commit, or of the jobs that wait for an environment."""

    environment: Annotated[str, Doc("It is empty for a fork's commit.")]
    approved: bool
    reviewer: str
    created: Time


class PendingReview(TypedDict):
    """An environment whose jobs wait for the approval of one of its reviewers."""

    environment: str
    reviewers: list[str]


class Run(RunSummary):
    """One attempt of a run, with its jobs and reviews."""

    waiting: Annotated[str | None, Doc("Why it, or a workflow that it calls, waits as a whole.")]
    reviews: list[Review]
    pending_reviews: list[PendingReview]
    jobs: list[Job]


class Event(TypedDict):
    """Something that happened to a job, such as the start of a step."""

    sequence: int
    job: Annotated[str, Doc("The job's key.")]
    time: Time
    kind: str
    data: dict[str, object]


class Borrower(TypedDict):
    """The person who has borrowed a device, or waits for one."""

    borrowing: Annotated[str, Doc("The id of the borrowing.")]
    name: str
    until: Annotated[Time | None, Doc("Null until its time has begun.")]


class QueuedJob(TypedDict):
    """A job in the queue. One of a repository that the caller may not see has an empty `run`, and no other names."""

    run: str
    repository: str
    workflow: str
    key: str
    name: str
    labels: list[str]
    since: Time
    reason: Annotated[str | None, Doc("Why it waits.")]
    moved_up: bool
    borrower: Annotated[Borrower | None, Doc("Null unless the job is a borrowing.")]


class RunningJob(QueuedJob):
    """A job that has been placed on a machine."""

    machine: str | None
    devices: list[str]


class Queue(TypedDict):
    """The jobs that wait, and those that run."""

    waiting: list[QueuedJob]
    running: list[RunningJob]
