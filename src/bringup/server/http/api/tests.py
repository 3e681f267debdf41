"""Serve the history of tests and of coverage. Each view of `bringup tests` is a route."""

from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from bringup.errors import BringupError
from bringup.insight.coverage import coverage_over_commits
from bringup.insight.history import MAX_GRID_TESTS, TestQuery, tests_from
from bringup.insight.views import TEST_VIEWS, flat_summary, table_of_tests
from bringup.server.core import Server
from bringup.server.http.api.exports import ALSO_CSV, Branch, Count, Format, Name, Part, exported, streamed
from bringup.server.http.api.storage import Repository
from bringup.server.http.context import TheCaller, TheServer
from bringup.store.history_json import Coverage, CoverageHistory, Grid, TestHistory, TestSummary
from bringup.store.test_results import count_tests

router = APIRouter(prefix="/tests", tags=["tests"], responses=ALSO_CSV)

_COVERAGE_COLUMNS = ("repository", "workflow", "job", "branch", "run", "sha", "lines", "covered", "percent")

Device = Annotated[str, Query(description="the id or the kind of a device, or a machine")]
Offset = Annotated[int, Query(ge=0, le=2**62, description="leave out this many of the newest results")]
AnyBranch = Annotated[str, Query(description="a branch, or a ref such as pull/7/merge")]


def _repo_query(caller: TheCaller, server: TheServer, repo: Repository = "") -> TestQuery:
    return TestQuery(repository=server.repos.full_name(repo, caller.visible), visible=caller.visible)


OfRepo = Annotated[TestQuery, Depends(_repo_query)]


@router.get("", response_model=list[TestSummary])
def list_tests(
    server: TheServer,
    of_repo: OfRepo,
    name: Part = "",
    branch: AnyBranch = "",
    device: Device = "",
    limit: Count = None,
    format: Format = "json",
) -> Response:
    """List tests. Those that failed at the newest commits of the branch come first."""
    query = of_repo._replace(name=name, branch=branch, device=device)
    tests = (flat_summary(test) if format == "csv" else test for _, test in tests_from(server.database, query))
    columns, _ = table_of_tests("list", [])
    return streamed(format, "tests", columns, islice(tests, limit))


@router.get("/history", response_model=TestHistory)
def get_test_history(
    server: TheServer,
    of_repo: OfRepo,
    name: Name,
    branch: AnyBranch = "",
    device: Device = "",
    limit: Count = None,
    offset: Offset = 0,
    format: Format = "json",
) -> Response:
    """Return the results of one test."""
    query = of_repo._replace(name=name, branch=branch, device=device, limit=limit, offset=offset)
    return _view(server, "history", query, format)


@router.get("/grid", response_model=Grid)
def get_test_grid(
    server: TheServer,
    of_repo: OfRepo,
    name: Part = "",
    branch: AnyBranch = "",
    device: Device = "",
    limit: Count = None,
    format: Format = "json",
) -> Response:
    """Return results by device, over the last 200 results of each test, for at most 2,000 tests."""
    query = of_repo._replace(name=name, branch=branch, device=device, limit=limit)
    count = count_tests(server.database, name, query.repositories)
    if min(count, limit or count) > MAX_GRID_TESTS:
        cause = f"a server's grid holds {MAX_GRID_TESTS:,} tests, and {count:,} match"
        raise BringupError(cause, "give a part of their names, or a lower limit")
    return _view(server, "grid", query, format)


@router.get("/coverage", response_model=list[Coverage])
def get_coverage(server: TheServer, of_repo: OfRepo, branch: AnyBranch = "", format: Format = "json") -> Response:
    """Return the latest coverage of each job, against the commit that it was built on."""
    return _view(server, "coverage", of_repo._replace(branch=branch), format)


@router.get("/coverage/history", response_model=list[CoverageHistory])
def get_coverage_history(server: TheServer, of_repo: OfRepo, branch: Branch = "", format: Format = "json") -> Response:
    """Return the coverage of each job's last 200 runs on a branch."""
    legs = coverage_over_commits(server.database, of_repo.repositories, branch or None)
    records = ({**leg, **point, "run": int(point["run"])} for leg in legs for point in leg["points"])
    return exported(format, "coverage", legs, lambda: (_COVERAGE_COLUMNS, records))


def _view(server: Server, view: str, query: TestQuery, form: str) -> Response:
    answer = TEST_VIEWS[view](server.database, query)
    return exported(form, f"tests-{view}", answer, lambda: table_of_tests(view, answer))
