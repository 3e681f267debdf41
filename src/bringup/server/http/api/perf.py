"""Serve the history of metrics. Each view of `bringup perf` is a route."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool

from bringup.errors import BringupError
from bringup.insight.trends import MetricQuery
from bringup.insight.views import METRIC_VIEWS, table_of_metrics
from bringup.reports.metric_csv import read_history
from bringup.server.core import Server
from bringup.server.http.api.exports import ALSO_CSV, Branch, Count, Format, Part, exported
from bringup.server.http.api.models import ResponseModel
from bringup.server.http.api.storage import Repository
from bringup.server.http.context import (
    MIB,
    AnyDeveloper,
    TheCaller,
    TheServer,
    audit,
    body_limit,
    require_role,
)
from bringup.server.reports.trends import trends_in
from bringup.store.history_json import MetricChange, MetricHistory, MetricSummary
from bringup.store.metrics import import_history

router = APIRouter(prefix="/perf", tags=["metrics"])

_MAX_IMPORT_MIB = 4  # it is stored in one transaction, during which all else waits
_CSV_BODY = {"requestBody": {"required": True, "content": {"text/csv": {}}}}


class Import(ResponseModel):
    """This counts what an import has read and added."""

    values: int
    metrics: int
    added: int
    """The other values were there already."""


def _metric_query(
    caller: TheCaller,
    server: TheServer,
    name: Part = "",
    repo: Repository = "",
    branch: Branch = "",
    limit: Count = None,
) -> MetricQuery:
    return MetricQuery(name, server.repos.full_name(repo, caller.visible), branch or None, limit, caller.visible)


TheMetricQuery = Annotated[MetricQuery, Depends(_metric_query)]


@router.get("", response_model=list[MetricSummary], responses=ALSO_CSV)
def list_metrics(server: TheServer, query: TheMetricQuery, format: Format = "json") -> Response:
    """List the series of metrics, with their latest values."""
    return _exported("list", METRIC_VIEWS["list"](server.database, query), format)


@router.get("/history", response_model=list[MetricHistory], responses=ALSO_CSV)
def get_metric_history(server: TheServer, query: TheMetricQuery, format: Format = "json") -> Response:
    """Return each series of the one metric that `name` picks. `limit` counts its latest commits."""
    return _exported("history", METRIC_VIEWS["history"](server.database, query), format)


@router.get("/changes", response_model=list[MetricChange], responses=ALSO_CSV)
def list_metric_changes(server: TheServer, query: TheMetricQuery, format: Format = "json") -> Response:
    """List the change points by metric, the oldest first."""
    if query.branch:
        return _exported("changes", METRIC_VIEWS["changes"](server.database, query), format)
    trends = trends_in(server.database)
    changes = (one for series in trends.find(query.name, query.repositories) for one in trends.of(series).changes)
    return _exported("changes", list(islice(changes, query.limit)), format)


@router.post("/import", dependencies=[body_limit(_MAX_IMPORT_MIB * MIB)], openapi_extra=_CSV_BODY)
async def import_metrics(
    _: AnyDeveloper, caller: TheCaller, server: TheServer, request: Request, repo: Repository = ""
) -> Import:
    """Import a CSV history, all of it or nothing. It has the columns commit, metric and value, the oldest first."""
    repository = await run_in_threadpool(server.repos.full_name, repo, caller.visible)
    require_role(request, "developer", repository)
    return await run_in_threadpool(_import, server, request, repository or "", await request.body())


def _import(server: Server, request: Request, repository: str, data: bytes) -> Import:
    try:
        rows = read_history(data)
    except BringupError as error:
        raise BringupError(f"nothing is imported: {error.cause}", error.remedy) from None
    added = import_history(server.database, rows, repository)
    audit(request, "perf.import", f"{repository or 'no repository'}: {added} added")
    return Import(values=len(rows), metrics=len({row.metric.name for row in rows}), added=added)


def _exported(view: str, answer: Sequence[Mapping[str, object]], form: str) -> Response:
    return exported(form, f"metrics-{view}", answer, lambda: table_of_metrics(view, answer))
