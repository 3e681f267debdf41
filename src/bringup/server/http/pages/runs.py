"""Render the list of runs."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from bringup.server.http.context import TheCaller, TheServer
from bringup.server.http.pages.cache import Number
from bringup.server.http.pages.overview import run_state
from bringup.server.http.pages.rendering import page
from bringup.server.runs.queries import RESULTS, find_runs
from bringup.store.attempts import workflow_paths
from bringup.store.run_search import RunFilter

router = APIRouter()

_PAGE_LENGTH = 30


@router.get("/login")
@router.get("/logout")
async def logged_in(_: TheCaller) -> Response:
    """Lead to the list of runs. Whoever is not logged in has been given the login form instead."""
    return RedirectResponse("/", 303)


@router.get("/")
def runs_page(request: Request, caller: TheCaller, server: TheServer, before: Number = 0) -> Response:
    """List the runs that pass the filters in the query."""
    wanted = RunFilter(*(request.query_params.get(field, "").strip() for field in RunFilter._fields))
    runs = find_runs(server, wanted, caller.visible, before=before, limit=_PAGE_LENGTH + 1)
    return page(
        request,
        "runs.html",
        runs=[{**run, "state": run_state(server, run)} for run in runs[:_PAGE_LENGTH]],
        has_older=len(runs) > _PAGE_LENGTH,
        before=before,
        wanted=wanted._replace(repo=wanted.repo and server.repos.named(wanted.repo, caller.visible).name),
        repos=server.repos.all(caller.visible),
        workflows=workflow_paths(server.database, caller.visible),
        results=RESULTS,
    )
