"""List runs, look at one, and act on it."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from bringup.insight.diagnosis import findings_of_run
from bringup.insight.timing import timing_of
from bringup.server.http.api.models import Before, Limit, Line, RequestModel, ResponseModel, raw_json_response
from bringup.server.http.context import (
    RunDeveloper,
    TheCaller,
    TheRunId,
    TheServer,
    audit,
)
from bringup.server.runs.queries import RESULTS, describe_run, find_runs
from bringup.store.attempts import events_after
from bringup.store.records import RunRecord
from bringup.store.run_json import Event, Run, RunSummary
from bringup.store.run_search import RunFilter
from bringup.store.timing_json import RunTiming

router = APIRouter(prefix="/runs", tags=["runs"])


class Cancel(RequestModel):
    """This says how to cancel a run."""

    force: bool = False
    """Kill its processes at once, and run no clean-up steps."""


class Rerun(RequestModel):
    """This says which jobs to run again."""

    failed: bool = False
    """Only the jobs that did not succeed, and those that need them."""
    jobs: Annotated[list[Line], Field(max_length=256)] = []
    """Only these jobs or legs, by their ids, keys or names, and those that need them."""
    warm: bool | None = None
    """Whether to use the warm caches and snapshots. By default the attempt does as the first did."""


class Resume(RequestModel):
    """This says from which step to resume."""

    step: Line | None = None
    """The id or name of the step to go on from, if not the one that failed."""


class Decision(RequestModel):
    """This is a reviewer's approval or rejection."""

    approved: bool
    environment: Line = ""
    """By default, all that the run waits for and that the caller may review."""


class Decided(ResponseModel):
    """This lists what a review has decided."""

    decided: list[str]


def _run(
    run: TheRunId, server: TheServer, attempt: Annotated[int | None, Query(description="by default the latest")] = None
) -> RunRecord:
    return server.operations.load(run, attempt)


TheRun = Annotated[RunRecord, Depends(_run)]


@router.get("", response_model=list[RunSummary])
def list_runs(
    caller: TheCaller,
    server: TheServer,
    repo: str = "",
    workflow: Annotated[str, Query(description="its path, or the name of its file")] = "",
    branch: str = "",
    event: str = "",
    actor: str = "",
    result: Annotated[str, Query(description=", ".join(RESULTS))] = "",
    commit: Annotated[str, Query(description="its id, or the start of that")] = "",
    before: Before = None,
    limit: Limit = 50,
) -> Response:
    """List runs without their jobs, the newest first."""
    wanted = RunFilter(repo, workflow, branch, event, actor, result, commit)
    return raw_json_response(find_runs(server, wanted, caller.visible, before=before, limit=limit))


@router.get("/{run}", response_model=Run)
def get_run(record: TheRun, server: TheServer) -> Response:
    """Describe an attempt of a run, with its jobs."""
    return raw_json_response(describe_run(server, record))


@router.get("/{run}/events", response_model=list[Event])
def list_events(record: TheRun, server: TheServer, after: Annotated[int, Query(ge=-1, le=2**53)] = -1) -> Response:
    """List what has happened in an attempt, in order. To follow it, give the last `sequence` as `after`."""
    return raw_json_response(events_after(server.database, record, after))


@router.get("/{run}/findings", response_model=dict[str, dict[str, object]])
def get_findings(record: TheRun, server: TheServer) -> Response:
    """Return the tests and the coverage of each job that has any, by its key."""
    return raw_json_response(findings_of_run(server.database, record))


@router.get("/{run}/timing", response_model=RunTiming | None)
def get_run_timing(record: TheRun, server: TheServer) -> Response:
    """Tell where the time of an attempt went: its critical path, and what was slower than usual. Null until it ends."""
    return raw_json_response(timing_of(server.database, record))


@router.post("/{run}/cancel", response_model=Run)
def cancel_run(
    by: RunDeveloper, run: TheRunId, server: TheServer, request: Request, body: Cancel | None = None
) -> Response:
    """Cancel a run. It answers before the jobs have ended. A run that has ended stays as it is."""
    force = bool(body and body.force)
    server.operations.cancel(run, by, force=force)
    audit(request, "run.cancel", f"run {run}, by force" if force else f"run {run}")
    return get_run(server.operations.load(run), server)


@router.post("/{run}/rerun", response_model=Run)
def rerun_run(
    by: RunDeveloper, run: TheRunId, server: TheServer, request: Request, body: Rerun | None = None
) -> Response:
    """Start a new attempt of a run that has ended."""
    body = body or Rerun()
    again = server.operations.rerun(run, by, only_failed=body.failed, jobs=body.jobs, warm=body.warm)
    chosen = f": {', '.join(body.jobs)}" if body.jobs else ""
    audit(request, "run.rerun", f"run {run}, attempt {again.attempt}{chosen}")
    return get_run(server.operations.load(run, again.attempt), server)


@router.post("/{run}/resume", response_model=Run)
def resume_run(
    by: RunDeveloper, run: TheRunId, server: TheServer, request: Request, body: Resume | None = None
) -> Response:
    """Start a new attempt in the kept files of the jobs that failed. It gets no protected secrets."""
    again = server.operations.resume(run, by, first_step=body.step if body else None)
    audit(request, "run.resume", f"run {run}, attempt {again.attempt}")
    return get_run(server.operations.load(run, again.attempt), server)


@router.post("/{run}/review")
def review_run(by: RunDeveloper, run: TheRunId, decision: Decision, server: TheServer, request: Request) -> Decided:
    """Approve or reject a fork's commit, or the jobs that wait for an environment."""
    decided = server.operations.review(run, by, approved=decision.approved, environment=decision.environment)
    audit(request, "run.approve" if decision.approved else "run.reject", f"run {run}: {', '.join(decided)}")
    return Decided(decided=decided)
