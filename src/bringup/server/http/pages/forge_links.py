"""Redirect the links to runs that workflows build in GitHub's form."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Response
from fastapi.responses import RedirectResponse

from bringup.errors import NotFound
from bringup.server.http.context import MAX_ID, Id, TheRunId, TheServer
from bringup.server.http.pages.cache import load_run
from bringup.server.http.pages.formats import link
from bringup.store.records import split_job_id
from bringup.store.run_search import repository_of

router = APIRouter(prefix="/{owner}/{name}/actions/runs/{run}")


def _own_run(owner: str, name: str, run: TheRunId, server: TheServer) -> int:
    """Return the run's id if it is of the repository that the link names."""
    if repository_of(server.database, run, None).lower() != f"{owner}/{name}".lower():
        raise NotFound(f"that repository has no run {run}")
    return run


OwnRunId = Annotated[int, Depends(_own_run)]


@router.get("")
@router.get("/artifacts/{artifact}")
def redirect_to_run(run: OwnRunId) -> Response:
    """Lead to a run's page, which also has its artifacts."""
    return RedirectResponse(link("runs", run), 302)


@router.get("/attempts/{attempt}")
def redirect_to_attempt(run: OwnRunId, attempt: Annotated[int, Path(ge=1, le=MAX_ID)]) -> Response:
    """Lead to the page of an attempt."""
    return RedirectResponse(link("runs", run, attempt=attempt), 302)


@router.get("/job/{job_id}")
def redirect_to_job(run: OwnRunId, job_id: Id, server: TheServer) -> Response:
    """Lead to the page of the job that has this `job.check_run_id`."""
    job_run, attempt, index = split_job_id(job_id)
    keys = list(load_run(server, run, attempt).jobs) if job_run == run else []
    if index >= len(keys):
        raise NotFound(f"run {run} has no job {job_id}")
    return RedirectResponse(link("runs", run, "jobs", keys[index], attempt=attempt), 302)
