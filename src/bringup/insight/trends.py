"""List metrics over commits, and where they changed."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from bringup.errors import BringupError, NotFound, did_you_mean, quoted
from bringup.store.database import Database
from bringup.store.history_json import MetricChange, MetricHistory, MetricPoint, MetricSummary, Verdict
from bringup.store.metrics import Point, Series, matching_series, metric_names, points_of
from bringup.store.repository_filter import Repositories, chosen_repositories

RECENT = 30


class MetricQuery(NamedTuple):
    """The filters of a view of metrics."""

    name: str = ""
    repository: str | None = None
    branch: str | None = None
    limit: int | None = None
    visible: Repositories = None  # those that the caller of a server may see

    @property
    def repositories(self) -> Repositories:
        """Return the repositories that are searched."""
        return chosen_repositories(self.repository, self.visible)


def list_metrics(database: Database, query: MetricQuery) -> list[MetricSummary]:
    """Return a summary of each series, by name. `recent` has the values of its last commits, the oldest first."""
    measured = _with_points(database, matching_series(database, query.name, query.repositories), query.branch)
    return [_summary(series, points) for series, points in islice(measured, query.limit)]


def list_changes(database: Database, query: MetricQuery) -> list[MetricChange]:
    """Return the change points by metric, the oldest first. `commit` is the first measured at the new level."""
    measured = _with_points(database, matching_series(database, query.name, query.repositories), query.branch)
    return list(islice((change for series, points in measured for change in _changes(series, points)), query.limit))


def metric_history(database: Database, query: MetricQuery) -> list[MetricHistory]:
    """Return the `series_history` of each series of one metric, given by its name or a part of that."""
    name = query.name
    found = matching_series(database, name, query.repositories)
    found = [series for series in found if series.name == name] or found
    names = list(dict.fromkeys(series.name for series in found))
    if not names:
        remedy = did_you_mean(name, metric_names(database, query.repositories))
        raise NotFound(f"there is no metric {quoted(name)}", remedy or "'bringup perf' lists them")
    if len(names) > 1:
        examples = " or ".join(map(quoted, names[:2]))
        raise BringupError(f"several metrics have {quoted(name)} in their names", f"name one, such as {examples}")
    return [_history(series, points, query.limit) for series, points in _with_points(database, found, query.branch)]


def series_history(database: Database, series: Series) -> MetricHistory | None:
    """Return the summary of a series with its `changes` and its `points`, the oldest first."""
    points = points_of(database, series)
    return _history(series, points, None) if points else None


def round_off(value: float) -> float:
    """Round off the last digits, which arithmetic leaves."""
    return float(f"{value:.15g}")


def percent_change(before: float, after: float) -> float | None:
    """Return a change in percent, or None if it starts from zero."""
    return round(100 * (after - before) / abs(before), 2) if before else None


def verdict_on(better: str, before: float, after: float) -> Verdict:
    """Return whether a change is "better" or "worse", or just "changed" if neither way is better."""
    if better == "neither":
        return "changed"
    return "better" if (after > before) == (better == "higher") else "worse"


def _with_points(database: Database, chosen: list[Series], branch: str | None) -> Iterator[tuple[Series, list[Point]]]:
    return ((series, points) for series in chosen if (points := points_of(database, series, branch)))


def _summary(series: Series, points: list[Point]) -> MetricSummary:
    recent = [point.value for point in points[-RECENT:]]
    return {
        **series.as_json(),
        "commits": len(points),
        "commit": points[-1].commit,
        "value": recent[-1],
        "recent": recent,
    }


def _history(series: Series, points: list[Point], limit: int | None) -> MetricHistory:
    shown: list[MetricPoint] = [
        {"commit": one.commit, "value": one.value, "values": one.values, "run": str(one.run) if one.run else None}
        for one in points[-(limit or len(points)) :]
    ]
    return {**_summary(series, points), "changes": list(_changes(series, points)), "points": shown}


def _changes(series: Series, points: list[Point]) -> Iterator[MetricChange]:
    from bringup.insight.changepoints import find_changes

    values = [point.value for point in points]
    starts = find_changes(values)
    levels = [_level(values[start:end]) for start, end in pairwise([0, *starts, len(values)])]
    for start, (before, after) in zip(starts, pairwise(levels), strict=True):
        yield {
            "metric": series.name,
            "commit": points[start].commit,
            "before": before,
            "after": after,
            "percent": percent_change(before, after),
            "verdict": verdict_on(series.better, before, after),
            "previous_commit": points[start - 1].commit,
            **series.as_json(),
        }


def _level(values: Sequence[float]) -> float:
    """Return the mean of the middle half: no outlier moves it, and unlike the median it moves with rounded values."""
    quarter = (len(values) + 1) // 4
    return round_off(statistics.fmean(sorted(values)[quarter : len(values) - quarter]))
