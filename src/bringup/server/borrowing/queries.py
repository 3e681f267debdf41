"""Describe borrowings. Everyone may know who has a device and until when, but not for which repository."""

from typing import Literal

from bringup.server.access import Caller
from bringup.server.core import Server
from bringup.server.http.api.models import ResponseModel
from bringup.store.borrowings import BorrowingRecord
from bringup.store.records import JobRecord, RunRecord
from bringup.store.run_json import Time

State = Literal["waiting", "starting", "active", "ending", "ended"]


class Borrowing(ResponseModel):
    """This is a person's request for a device, and what has become of it."""

    id: str
    """That of its run."""
    owner: str
    is_own: bool
    """Whether the caller is its owner."""
    labels: list[str]
    repository: str | None
    """Null if it has no checkout, or the caller may not see that repository."""
    state: State
    reason: str | None
    """Why it waits, or what cut it short, or what was wrong with its device afterwards."""
    machine: str | None
    devices: list[str]
    minutes: float
    """With its extensions."""
    until: Time | None
    """Null until its time has begun."""
    terminal: bool | None
    """Whether its shell has one. Null until its owner has attached."""


def describe_borrowing(server: Server, record: BorrowingRecord, caller: Caller, *, is_own: bool) -> Borrowing:
    """Describe a borrowing to a caller."""
    run = server.operations.load(record.run)
    job, is_visible = job_of(run), caller.sees(run.info.repository)
    start, state = job.start if job else None, state_of(run)
    reason = _why_waiting(server, run) if state == "waiting" else _why_ended(run)
    return Borrowing(
        id=str(run.id),
        owner=record.owner,
        is_own=is_own,
        labels=list(job.leg.runs_on) if job else [],
        repository=run.info.repository if record.repo and is_visible else None,
        state=state,
        reason=reason if is_own or is_visible else None,
        machine=start.machine if start else None,
        devices=[device["id"] for device in start.devices] if start else [],
        minutes=record.total_seconds / 60,
        until=record.until(job),
        terminal=record.terminal,
    )


def job_of(run: RunRecord) -> JobRecord | None:
    """Return the one job of a borrowing's run, once that is queued."""
    return next(iter(run.jobs.values()), None)


def state_of(run: RunRecord) -> State:
    """Return the state of a borrowing's run."""
    job = job_of(run)
    if run.result:
        return "ended"
    if job and job.borrow_step:
        return "ending" if job.borrow_step.end else "active"
    return "starting" if job and job.start else "waiting"


def _why_waiting(server: Server, run: RunRecord) -> str | None:
    dispatcher = server.dispatcher
    for entry in dispatcher.running():
        if entry.request.run.id == run.id:
            return entry.why_waiting_on_host
    return next((dispatcher.why_waiting(one) for one in dispatcher.waiting() if one.request.run.id == run.id), None)


def _why_ended(run: RunRecord) -> str | None:
    if not ((job := job_of(run)) and job.end):
        return run.reason
    errors = [annotation.message for annotation in job.annotations if annotation.level == "error"]
    return job.end.reason or run.reason or next(iter(errors), None)
