"""Add up the events of a run into its record. A live run and a stored one look the same."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from bringup.store.events import (
    TIMED_OUT,
    Annotation,
    JobCarried,
    JobFinished,
    JobJudged,
    JobQueued,
    JobRetried,
    JobStarted,
    Recorded,
    StepFinished,
    StepStarted,
    Waiting,
)
from bringup.tuples import NamedTuple
from bringup.workflow.model import Result

if TYPE_CHECKING:
    from bringup.store import run_json

BORROW_EVENT = "borrow"  # of the run of a borrowing; no workflow can have it as a trigger
BORROW_STEP = "Borrowed shell"  # the last step of that run's one job
NO_REPOSITORY = "~none/workspace"  # of a borrowing with no checkout; no repository can have this name

_ATTEMPTS, _LEGS = 1000, 100_000  # that a job's id has room for
_SHORTEST_WAIT_SECONDS = 0.5  # that stays in the record


class StepRecord(NamedTuple):
    """This is a step that has started, and its end once it has one."""

    name: str
    started: float
    end: StepFinished | None = None

    def as_json(self) -> run_json.Step:
        """Return its JSON."""
        return {
            "name": self.name,
            "outcome": self.end and self.end.outcome,
            "conclusion": self.end and self.end.conclusion,
            "seconds": self.end and round(self.end.seconds, 3),
            "summary": (self.end and self.end.summary) or None,
            "reason": self.end and self.end.reason,
            "reused": bool(self.end and self.end.reused),
            "why_not_reused": self.end and self.end.why_not_reused,
            "cache_hits": self.end and self.end.cache_hits,
            "cache_misses": self.end and self.end.cache_misses,
            "cpu_seconds": self.end and self.end.cpu_seconds,
            "peak_memory_bytes": self.end and self.end.peak_memory_bytes,
        }


class WaitRecord(NamedTuple):
    """This is a time in which a job or a run waited for one reason."""

    reason: str
    since: float
    until: float | None = None

    def as_json(self) -> run_json.Wait:
        """Return its JSON."""
        return {"reason": self.reason, "since": round(self.since, 3), "seconds": _seconds(self.since, self.until)}


class JobRecord:
    """This is one leg of a job, as its events describe it."""

    def __init__(self, key: str, queued: JobQueued, index: int, log: str, time: float) -> None:
        self.index = index  # among the run's jobs
        self.log = log  # the name of its file among the run's logs
        self.history: list[tuple[Recorded, float]] = []
        self.void_steps: dict[int, StepRecord] = {}
        self.key = key
        self.leg = queued
        self.start: JobStarted | None = None
        self.end: JobFinished | None = None
        self.queued = time
        self.started: float | None = None
        self.finished: float | None = None
        self.waits: list[WaitRecord] = []
        self.steps: dict[int, StepRecord] = {}
        self.annotations: list[Annotation] = []
        self.judged: str | None = None
        self.retries = 0

    @property
    def result(self) -> Result | None:
        """Return its result, or None until it has ended."""
        return self.end and self.end.result

    @property
    def interruptions(self) -> list[str]:
        """Return why each earlier try was lost to its machine."""
        return [event.reason for event, _ in self.history if isinstance(event, JobRetried) and event.reason]

    @property
    def borrow_step(self) -> StepRecord | None:
        """Return the step in which a borrowing's job holds its shell, from any try, once that has started."""
        return next((step for step in (self.void_steps | self.steps).values() if step.name == BORROW_STEP), None)

    def is_named(self, name: str | None) -> bool:
        """Tell whether a name is its id, its name or its key. None matches every job."""
        return name in (None, self.leg.job, self.leg.job.rpartition("/")[2], self.leg.name, self.key)

    def apply(self, event: Recorded, time: float) -> None:
        """Add an event."""
        self.history.append((event, time))
        if isinstance(event, Waiting | JobStarted | JobFinished):
            _end_wait(self.waits, time)
        match event:
            case Waiting(reason):
                self.waits.append(WaitRecord(reason, time))
            case JobCarried(log):
                self.log = log
            case JobRetried():
                self.void_steps, self.steps = self.void_steps | self.steps, {}
                self.start = self.started = self.judged = None
                self.retries += 1
                self.annotations = [annotation for annotation in self.annotations if not annotation.step]
            case JobStarted():
                self.start, self.started = event, time
            case StepStarted(step, name):
                self.steps[step] = StepRecord(name, time)
            case Annotation():
                self.annotations.append(event)
            case StepFinished(step, name):
                self.steps[step] = StepRecord(name, time - event.seconds, event)
            case JobJudged(reason):
                self.judged = reason
            case JobFinished():
                self.end, self.finished = event, time
                for number, cut_short in self.steps.items():
                    if not cut_short.end:
                        seconds = time - cut_short.started
                        self.apply(StepFinished(number, cut_short.name, "cancelled", "cancelled", seconds), time)

    def as_json(self, workflow: str) -> run_json.BaseJob:
        """Return its JSON. `workflow` is that of its run."""
        return {
            "workflow": workflow,
            "job": self.leg.job,
            "name": self.leg.name,
            "matrix": finite(self.leg.matrix or {}),
            "result": self.result,
            "reason": self.end and self.end.reason,
            "fault": self.end and self.end.fault,
            "interruptions": [{"fault": "machine", "reason": reason} for reason in self.interruptions],
            "machine": self.start and self.start.machine,
            "isolation": self.start and self.start.isolation,
            "devices": list(map(dict, self.start.devices)) if self.start else [],
            "may_fail": self.leg.may_fail,
            "environment": self.leg.environment or None,
            "outputs": dict(self.end.outputs) if self.end else {},
            "seconds": _seconds(self.started, self.finished),
            "waits": [wait.as_json() for wait in self.waits],
            "steps": [step.as_json() for _, step in sorted(self.steps.items())],
            "annotations": [cast("run_json.Annotation", annotation._asdict()) for annotation in self.annotations],
        }


class RunInfo(NamedTuple):
    """This is what is known of a run before it starts."""

    repository: str
    workflow: str
    name: str
    event: str
    ref: str
    sha: str

    @property
    def is_borrowing(self) -> bool:
        """Tell whether the run holds a device for `bringup borrow`."""
        return self.event == BORROW_EVENT


class RunRecord:
    """This is one attempt of a run, with its jobs."""

    def __init__(
        self, run_id: int, number: int, attempt: int, info: RunInfo, created: float, resumed: bool = False
    ) -> None:
        self.attempt = attempt
        self.resumed = resumed
        self.id = run_id
        self.number = number
        self.info = info
        self.created = created
        self.finished: float | None = None
        self.result: Result | None = None
        self.reason: str | None = None
        self.jobs: dict[str, JobRecord] = {}
        self.waits: list[WaitRecord] = []  # of the run, or of a workflow that it calls, as a whole
        self.sequence = 0  # how many events it has had

    def apply(self, key: str, event: Recorded, time: float) -> None:
        """Add an event of the job with this key."""
        self.sequence += 1
        if isinstance(event, Waiting) and key not in self.jobs:
            _end_wait(self.waits, time)
            self.waits.append(WaitRecord(event.reason, time))
        elif isinstance(event, JobQueued):
            _end_wait(self.waits, time)
            index = len(self.jobs)
            self.jobs[key] = JobRecord(key, event, index, f"{self.attempt}-{index + 1}.log.zst", time)
        else:
            self.jobs[key].apply(event, time)

    def failed_jobs(self) -> list[JobRecord]:
        """Return the jobs that failed or timed out, and were not allowed to."""
        required = [job for job in self.jobs.values() if not job.leg.may_fail]
        return [job for job in required if job.end and (job.end.result == "failure" or job.end.reason == TIMED_OUT)]

    def left_out_jobs(self) -> list[JobRecord]:
        """Return the jobs that were skipped although their own `if` did not rule them out."""
        return [job for job in self.jobs.values() if job.end and job.end.left_out]

    def used_warm_files(self) -> bool:
        """Tell whether a snapshot stood in for any step, or the compiler cache for any compilation."""
        ends = (step.end for job in self.jobs.values() for step in job.steps.values() if step.end)
        return any(end.reused or end.cache_hits for end in ends)

    @property
    def first_job_id(self) -> int:
        """Return its first job's id in GitHub's API. The others follow in the order of `jobs`."""
        return (self.id * _ATTEMPTS + self.attempt) * _LEGS

    def kept_job_machines(self) -> dict[str, str]:
        """Return the names of the machines that kept a failed job's files, by the jobs' keys."""
        return {key: job.start.machine for key, job in self.jobs.items() if job.start and job.end and job.end.kept}

    def summary_json(self) -> run_json.BaseRunSummary:
        """Return its JSON without the jobs."""
        return {
            "id": str(self.id),
            "status": "completed" if self.result else "in_progress",
            "result": self.result,
            "reason": self.reason,
            "attempt": self.attempt,
            "resumed": self.resumed,
            "repository": self.info.repository,
            "workflow": self.info.workflow,
            "name": self.info.name,
            "event": self.info.event,
            "ref": self.info.ref,
            "sha": self.info.sha,
            "created": round(self.created, 3),
            "seconds": _seconds(self.created, self.finished),
        }

    def as_json(self) -> run_json.BaseRun:
        """Return its JSON with the jobs."""
        return {**self.summary_json(), "jobs": [job.as_json(self.info.workflow) for job in self.jobs.values()]}

    def server_jobs_json(self, waiting: Mapping[str, str | None]) -> list[run_json.Job]:
        """Return the jobs' JSON as a server gives it. `waiting` has why each job waits, by its key."""
        return [
            {
                **job.as_json(self.info.workflow),
                "key": key,
                "needs": list(job.leg.needs),
                "waiting": waiting.get(key),
            }
            for key, job in self.jobs.items()
        ]


def split_job_id(job_id: int) -> tuple[int, int, int]:
    """Return the run's id, the attempt and the place among its jobs that a job's id in GitHub's API stands for."""
    return *divmod(job_id // _LEGS, _ATTEMPTS), job_id % _LEGS


def finite(value: Any) -> Any:
    """Turn infinity and NaN into text, since a matrix may hold them and JSON may not."""
    if isinstance(value, Mapping):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _end_wait(waits: list[WaitRecord], time: float) -> None:
    if waits and waits[-1].until is None:
        wait = waits.pop()
        if time - wait.since >= _SHORTEST_WAIT_SECONDS:
            waits.append(wait._replace(until=time))


def _seconds(start: float | None, end: float | None) -> float | None:
    return round(end - start, 3) if start and end else None
