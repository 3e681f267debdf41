"""Render the performance pages: all metrics with their recent changes, and the plots of one."""

import time
from itertools import chain

from fastapi import APIRouter, Request, Response

from bringup.insight.trends import MetricQuery, metric_history
from bringup.insight.views import amount
from bringup.reports.metrics import STEP_PREFIX
from bringup.server.http.context import TheCaller, TheServer
from bringup.server.http.pages.cache import Number
from bringup.server.http.pages.commits import Commits, bisect_command, short
from bringup.server.http.pages.formats import link
from bringup.server.http.pages.plots import Dot, Plot
from bringup.server.http.pages.rendering import page
from bringup.server.reports.trends import SeriesVersion, Trends, trends_in
from bringup.store.history_json import MetricChange, MetricHistory
from bringup.store.repository_filter import chosen_repositories
from bringup.tuples import NamedTuple

router = APIRouter(prefix="/performance")


_PAGE_LENGTH = 50
_RECENT_CHANGES = 10
_SEARCH_SECONDS = 1.0  # for one request; the page asks again until every series has been searched
_PLOTS = 20
_PLOTTED_COMMITS = 400


class Change(NamedTuple):
    """A change point of a metric, with its run."""

    about: MetricChange
    run: int | None
    dot: int | None = None  # its index, if it is on the plot


@router.get("")
def performance_page(
    request: Request, caller: TheCaller, server: TheServer, name: str = "", repo: str = "", offset: Number = 0
) -> Response:
    """List the metrics, with their most recent changes."""
    trends, name, repository = trends_in(server.database), name.strip(), server.repos.full_name(repo, caller.visible)
    found = trends.find(name, chosen_repositories(repository, caller.visible))
    found.sort(key=lambda one: one.series.name.startswith(STEP_PREFIX))
    rows = [(one.series.as_json(), trends.of(one)) for one in found[offset : offset + _PAGE_LENGTH]]
    deadline = time.monotonic() + _SEARCH_SECONDS
    changes = [_changes_in(trends, one) for one in found if trends.is_known(one) or time.monotonic() < deadline]
    # An imported history has no runs to date it by, and comes last.
    latest = sorted(chain.from_iterable(changes), key=lambda change: -(change.run or 0))
    return page(
        request,
        "performance.html",
        rows=rows,
        changes=latest[:_RECENT_CHANGES],
        unsearched=len(found) - len(changes),
        commits=Commits(server),
        wanted={"name": name, "repo": repository},
        repos=server.repos.all(caller.visible),
        offset=offset,
        length=_PAGE_LENGTH,
        count=len(found),
    )


@router.get("/metric")
def metric_page(
    request: Request, caller: TheCaller, server: TheServer, name: str, repo: str = "", branch: str = ""
) -> Response:
    """Plot the history of a metric."""
    repository = server.repos.full_name(repo, caller.visible)
    query = MetricQuery(name, repository, branch or None, _PLOTTED_COMMITS, caller.visible)
    histories = metric_history(server.database, query)
    return page(
        request,
        "metric.html",
        plots=[(history, _plot(history), _plotted_changes(history)) for history in histories[:_PLOTS]],
        count=len(histories),
        commits=Commits(server),
        bisect_command=bisect_command,
        wanted={"name": histories[0]["metric"] if histories else name, "repo": repository, "branch": branch},
    )


def _changes_in(trends: Trends, version: SeriesVersion) -> list[Change]:
    trend = trends.of(version)
    return [Change(change, trend.runs.get(change["commit"])) for change in reversed(trend.changes)]


def _plot(history: MetricHistory) -> Plot:
    dots = []
    for point in history["points"]:
        commit, run = short(point["commit"]), point["run"]
        title = f"{amount(point['value'], history['unit'])} · {commit}" + (f" · run {run}" if run else "")
        dots.append(Dot(point["value"], commit[:12], title, link("runs", run) if run else ""))
    return Plot(dots)


def _plotted_changes(history: MetricHistory) -> list[Change]:
    """Return the changes of a history, the oldest first."""
    places = {point["commit"]: (point["run"], index) for index, point in enumerate(history["points"])}
    return [Change(change, *places.get(change["commit"], (None, None))) for change in history["changes"]]
