"""Render the pages of tests: the list, the history of one, the grid by device, and coverage."""

from collections.abc import Sequence
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from bringup.insight.coverage import coverage_over_commits
from bringup.insight.history import MAX_GRID_TESTS, TestQuery, device_grid, history_of, tests_from
from bringup.server.core import Server
from bringup.server.http.context import TheCaller, TheServer
from bringup.server.http.pages.cache import Number
from bringup.server.http.pages.commits import Commits
from bringup.server.http.pages.formats import OUTCOME_STATES, link, test_time
from bringup.server.http.pages.plots import Dot, Plot
from bringup.server.http.pages.rendering import page
from bringup.store.executions import recent_branches_and_devices
from bringup.store.history_json import CoveragePoint, Execution, TestResult

router = APIRouter(prefix="/tests")

_PAGE_LENGTH = 50
_RESULTS = 100  # on a page of one test's history
_PLOTS = 20


def _query(
    caller: TheCaller, server: TheServer, name: str = "", repo: str = "", branch: str = "", device: str = ""
) -> TestQuery:
    repository = server.repos.full_name(repo, caller.visible)
    return TestQuery(name.strip(), repository, branch.strip(), device.strip(), visible=caller.visible)


TheQuery = Annotated[TestQuery, Depends(_query)]


@router.get("")
def tests_page(request: Request, server: TheServer, query: TheQuery, offset: Number = 0) -> Response:
    """List the tests that match a name."""
    found = list(islice(tests_from(server.database, query._replace(offset=offset)), _PAGE_LENGTH + 1))
    return page(
        request,
        "tests.html",
        tests=[test for _, test in found[:_PAGE_LENGTH]],
        offset=offset,
        next_offset=found[-1][0] if len(found) > _PAGE_LENGTH else None,
        length=_PAGE_LENGTH,
        **_filters(server, query),
    )


@router.get("/grid")
def grid_page(request: Request, server: TheServer, query: TheQuery) -> Response:
    """Show the results of tests by device."""
    grid = device_grid(server.database, query._replace(limit=_PAGE_LENGTH))
    filters = _filters(server, query)
    return page(request, "tests_grid.html", grid=grid, length=_PAGE_LENGTH, exported=MAX_GRID_TESTS, **filters)


@router.get("/history")
def history_page(request: Request, server: TheServer, name: str, query: TheQuery, offset: Number = 0) -> Response:
    """Show the results and durations of one test."""
    test = history_of(server.database, query._replace(name=name, limit=_RESULTS + 1, offset=offset))
    legs: dict[tuple[str, str], list[Dot]] = {}
    for result in reversed(test["results"][:_RESULTS]):
        if result["seconds"] is not None and result["outcome"] != "skipped":
            legs.setdefault((result["job"], result["workflow"]), []).append(_duration(result, result["seconds"]))
    return page(
        request,
        "test.html",
        test=test,
        plots={leg: Plot(legs[leg], least_span=0.5) for leg in sorted(legs)[:_PLOTS]},
        commits=Commits(server),
        offset=offset,
        next_offset=offset + _RESULTS if len(test["results"]) > _RESULTS else None,
        length=_RESULTS,
        **_filters(server, query._replace(name=test["name"], repository=test["repository"])),
    )


@router.get("/coverage")
def coverage_page(request: Request, server: TheServer, query: TheQuery) -> Response:
    """Plot coverage over commits."""
    legs = coverage_over_commits(server.database, query.repositories, query.branch or None)
    return page(
        request,
        "tests_coverage.html",
        legs=[(leg, _coverage(leg["points"])) for leg in legs],
        wanted={"repo": query.repository, "branch": query.branch},
        repos=server.repos.all(query.visible),
    )


def _filters(server: Server, query: TestQuery) -> dict[str, Any]:
    """Return the values of a page's filters, and what their fields suggest."""
    branches, devices = recent_branches_and_devices(server.database, query.repositories)
    wanted = {"name": query.name, "repo": query.repository, "branch": query.branch, "device": query.device}
    suggested = {"branch": branches, "device": devices}
    return {"wanted": wanted, "repos": server.repos.all(query.visible), "suggested": suggested}


def _duration(result: TestResult, seconds: float) -> Dot:
    tone = "" if result["outcome"] == "passed" else OUTCOME_STATES[result["outcome"]]
    return _dot(result, seconds, f"{result['outcome']} in {test_time(seconds)}")._replace(tone=tone)


def _coverage(points: Sequence[CoveragePoint]) -> Plot:
    return Plot([_dot(point, point["percent"], f"{point['percent']:.2f}%") for point in points], least_span=0.02)


def _dot(execution: Execution, value: float, text: str) -> Dot:
    commit, url = execution["sha"][:7], link("runs", execution["run"], attempt=execution["attempt"])
    return Dot(value, commit, f"{text} · {commit} · run {execution['run']}", url)
