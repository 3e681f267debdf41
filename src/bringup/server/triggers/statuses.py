"""Work out the statuses of one attempt of a run."""

import re
import zlib
from collections.abc import Mapping, Sequence

from bringup.schedule.selection import job_of
from bringup.store.disabled_workflows import MissedRun
from bringup.store.records import JobRecord, RunRecord
from bringup.store.statuses import NO_RUN, PASSING, PENDING, State, Status
from bringup.tuples import NamedTuple
from bringup.workflow.model import Job, Workflow
from bringup.workflow.nodes import Scalar, Template

# The events that are about a commit. A merge queue requires the same names as the pull request does.
SHOWN_AS = {
    **{event: event for event in ("push", "pull_request", "pull_request_target", "workflow_dispatch", "release")},
    "merge_group": "pull_request",
}
_MAX_CONTEXT, _MAX_DESCRIPTION = 255, 140
_LEAST_ENDING = 40  # a long reason gives way to the summary, down to this


class AttemptStatuses(NamedTuple):
    """The statuses that an attempt would have if no other run were of its commit."""

    workflow: str  # its path
    ref: str
    inputs: Mapping[str, object]
    whole: Status  # needed since jobs are not known until the run starts and their needs have ended
    jobs: list[Status]
    upcoming: tuple[str, ...]  # how the contexts begin of the jobs that still wait for their needs
    possible: tuple[str, ...]  # the same for jobs that it may yet get: named by an expression, or in a called workflow
    unexpanded: Mapping[str, Status] = {}  # the jobs that ended before they got their legs, by how those would begin
    base: str = ""  # the base branch of its pull request
    is_unapproved: bool = False  # it is of a fork, and waits for approval or never got it


def statuses_of(
    run: RunRecord,
    workflow: Workflow | None,
    inputs: Mapping[str, object],
    summaries: Mapping[str, str],
    *,
    awaits_approval: bool,
) -> AttemptStatuses:
    """Return a status for each job, and one for the whole run. There is no `workflow` if its file is invalid."""
    name, event = workflow.name if workflow else run.info.workflow, SHOWN_AS[run.info.event]

    def status(context: str, state: State, description: str, job: str = "") -> Status:
        return Status(_context(f"{context} ({event})"), state, description_of(description), run.id, run.attempt, job)

    whole = status(name, *_state_of_run(run, awaits_approval=awaits_approval))
    left_out = run.left_out_jobs()
    jobs = [
        status(f"{name} / {job.leg.name}", _state_of_job(job), _describe(job, _summary(job, summaries, left_out)), key)
        for key, job in run.jobs.items()
    ]
    upcoming, possible = _future_contexts(run, workflow) if workflow and not run.result else ([], [])
    unexpanded = _unexpanded_jobs(run, workflow, whole, jobs) if workflow else {}
    return AttemptStatuses(
        run.info.workflow, run.info.ref, inputs, whole, jobs, tuple(upcoming), tuple(possible), unexpanded
    )


def statuses_of_missed_run(missed: MissedRun) -> AttemptStatuses:
    """Return a pending status for a disabled workflow, so that the other workflows cannot turn the commit green."""
    context = _context(f"{missed.name} ({SHOWN_AS[missed.event]})")
    whole = Status(context, "pending", "Not run: the workflow was disabled", NO_RUN, 0)
    return AttemptStatuses(missed.path, "", {}, whole, [], (), possible=(_sanitize(f"{missed.name} /"),))


def description_of(text: str) -> str:
    """Return a text as a forge accepts it for the description of a status."""
    return _shortened(_sanitize(text), _MAX_DESCRIPTION)


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _state_of_run(run: RunRecord, *, awaits_approval: bool) -> tuple[State, str]:
    if not run.result:
        return "pending", "Waiting for approval" if awaits_approval else "In progress"
    ending = _ending(run.result, run.reason, run.created, run.finished)
    if not (left_out := run.left_out_jobs()):
        return run.result, ending
    if run.result == "skipped":
        return "left_out", _describe(left_out[0], "")
    names = ", ".join(job.leg.name for job in left_out)
    return run.result, f"{ending} · {len(left_out)} of {len(run.jobs)} jobs not run: {names}"


def _state_of_job(job: JobRecord) -> State:
    if not job.end:
        return "pending" if job.start else "queued"
    return "left_out" if job.end.left_out else job.end.result


def _describe(job: JobRecord, summary: str) -> str:
    if not job.end:
        return "In progress" if job.start else "Queued"
    if job.end.left_out:
        return f"Not run: {job.end.reason}"
    ending = _ending(job.end.result, job.end.reason, job.started, job.finished)
    if not summary:
        return ending
    room = max(_MAX_DESCRIPTION - len(summary) - len(" · "), _LEAST_ENDING)
    return f"{_shortened(ending, room)} · {summary}"


def _summary(job: JobRecord, summaries: Mapping[str, str], left_out: Sequence[JobRecord]) -> str:
    """Return the line about a job's tests and metrics, after the legs that it passed without although it needs them."""
    needs = tuple(f"{need}/" for need in job.leg.needs) if job.result == "success" else ()
    missing = ", ".join(other.leg.name for other in left_out if f"{other.leg.job}/".startswith(needs))
    return " · ".join(filter(None, [missing and f"needs not run: {missing}", summaries.get(job.key)]))


def _ending(result: str, reason: str | None, started: float | None, finished: float | None) -> str:
    minutes, seconds = divmod(round(finished - started) if started and finished else 0, 60)
    took = f"{minutes}m {seconds}s" if minutes else f"{seconds}s"
    why = f": {reason}" if reason else ""
    failing = f"Failing after {took}" if minutes or seconds or not reason else "Failing"
    texts = {"success": f"Successful in {took}", "failure": failing + why, "cancelled": f"Cancelled{why}"}
    return texts.get(result, "Skipped")


def _future_contexts(run: RunRecord, workflow: Workflow) -> tuple[list[str], list[str]]:
    """Return how the contexts begin of the jobs that a run will get, and of those that it may get."""
    known = {job_of(key) for key in run.jobs}
    begun = {job_of(key) for key, job in run.jobs.items() if job.start}
    upcoming, possible = [], []
    for job in workflow.jobs.values():
        starts = _context_starts(workflow, job)
        if job.id not in known and starts:
            upcoming += starts
        elif job.id not in known or job.call or (job.strategy and job.id not in begun):  # legs are stored one by one
            possible += starts or [_sanitize(f"{workflow.name} /")]
    return upcoming, possible


def _unexpanded_jobs(run: RunRecord, workflow: Workflow, whole: Status, jobs: Sequence[Status]) -> dict[str, Status]:
    """Return the status of each job that ended without its legs and did not pass, by how their contexts would begin."""
    known = {job_of(key) for key in run.jobs}
    by_key = {status.job: status for status in jobs}
    unexpanded: dict[str, Status] = {}
    for job in workflow.jobs.values():
        if run.result and job.id not in known:  # as in a fork's run that was rejected
            status = whole
        elif (job.strategy or job.call) and job.id in by_key:
            status = by_key[job.id]
        else:
            continue
        if status.state not in (*PASSING, *PENDING):
            unexpanded |= dict.fromkeys(_context_starts(workflow, job), status)
    return unexpanded


def _context_starts(workflow: Workflow, job: Job) -> list[str]:
    """Return the ways in which a job's contexts can begin, or none if its name begins with an expression."""
    if not isinstance(job.name, Template):
        name = (isinstance(job.name, Scalar) and job.name.value) or job.id
        return [_sanitize(f"{workflow.name} / {name} {follows}") for follows in "(/"]
    written = _sanitize(job.name.text.partition("${{")[0])
    return [_sanitize(f"{workflow.name} / {written}")] if written else []


def _context(text: str) -> str:
    context = _sanitize(text)
    if len(context) <= _MAX_CONTEXT:
        return context
    return f"{context[: _MAX_CONTEXT - 9]}…{zlib.crc32(context.encode()):08x}"


def _sanitize(text: str) -> str:
    """Replace control characters, and those that GitHub refuses since they take four bytes, as most emoji do."""
    return " ".join(re.sub("[\x00-\x1f\ud800-\udfff\U00010000-\U0010ffff]", " ", text).split())
