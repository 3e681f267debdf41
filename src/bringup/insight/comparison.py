"""Compare the metrics of one job with the recent spread of its base branch, and check their thresholds."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TypedDict

from bringup.insight.trends import percent_change, round_off, verdict_on
from bringup.reports.metrics import STEP_PREFIX
from bringup.store.comparisons import base_position
from bringup.store.database import Database
from bringup.store.events import JobJudged
from bringup.store.executions import JobExecution, execution_of
from bringup.store.metrics import Point, Series, measurements_of, points_before
from bringup.store.records import JobRecord, RunRecord

MOVED = ("worse", "changed", "better")
_SEARCHED_VALUES = 200
_RECENT_COMMITS = 30
_FEWEST_VALUES = 3


class Measurement(TypedDict):
    """The value that a job measured for one series."""

    metric: str
    value: float
    unit: str
    better: str
    device_kind: str
    series: int


class _Comparison(TypedDict):
    verdict: str | None  # "steady" or one of MOVED; all are None if the base has too few values
    percent: float | None
    usual: float | None
    low: float | None
    high: float | None


class ComparedMetric(Measurement, _Comparison):
    """A measurement, and how it compares with the recent values on the `base` branch."""

    base: str


def metrics_of_job(database: Database, run: RunRecord, job: JobRecord) -> list[Measurement]:
    """Return what a job's last try measured, whether or not that is part of any history."""
    execution = execution_of(database, run, job)
    return [_measurement(series, value) for series, value in measurements_of(database, execution)] if execution else []


def compared_metrics(database: Database, run: RunRecord, execution: JobExecution) -> list[ComparedMetric]:
    """Return the metrics of an execution compared with its base branch up to its base commit, those that moved first.

    A run of the base branch is not compared, since change points cover it. Nearly every job has step times, so only a
    pull request pays for comparing those.
    """
    is_pull_request = run.info.event.startswith(("pull_request", "merge_group"))
    metrics: list[ComparedMetric] = []
    position = base_position(database, execution)
    for series, value in measurements_of(database, execution):
        is_compared = execution.branch != execution.base and (
            is_pull_request or not series.name.startswith(STEP_PREFIX)
        )
        base = points_before(database, series, execution, position, _SEARCHED_VALUES) if is_compared else []
        metrics.append(
            {**_measurement(series, value), "base": execution.base, **_comparison(series.better, value, base)}
        )
    ranks = {verdict: rank for rank, verdict in enumerate(MOVED)}
    return sorted(metrics, key=lambda one: (ranks.get(one["verdict"] or "", len(ranks)), -abs(one["percent"] or 0)))


def metrics_summary(metrics: Sequence[ComparedMetric]) -> str:
    """Return one short line, or nothing if none was compared. Step times are mentioned only when they moved."""
    if moved := [one for one in metrics if one["verdict"] in MOVED]:
        first, counts = moved[0], Counter(one["verdict"] for one in moved[1:])
        amount = "" if first["percent"] is None else f" {abs(first['percent']):.1f}%"
        lead = f"{first['metric'][:50]}{amount} {str(first['verdict']).replace('changed', 'different')}"
        return ", ".join([lead, *(f"{count} more {verdict}" for verdict, count in counts.items())])
    steady = sum(one["verdict"] == "steady" and not one["metric"].startswith(STEP_PREFIX) for one in metrics)
    noun = "metric" if steady == 1 else "metrics"
    return f"{steady:,} {noun} steady" if steady else ""


def check_thresholds(metrics: Sequence[ComparedMetric], thresholds: Mapping[str, float]) -> list[JobJudged]:
    """Fail a job whose metrics are worse than its base's by more than `[insight.thresholds]` allows.

    Any worsening of a metric that is usually zero is past every percentage.
    """
    past = [
        (one, allowed)
        for one in metrics
        if one["verdict"] == "worse"
        and (allowed := _threshold(one["metric"], thresholds)) is not None
        and (one["percent"] is None or abs(one["percent"]) > allowed)
    ]
    if not past:
        return []
    (first, percent), *others = past
    amount = "" if first["percent"] is None else f"{abs(first['percent']):.1f}% "
    reason = f"{first['metric']} is {amount}worse than on {first['base']}, past its threshold of {percent:g}%"
    return [JobJudged(f"{reason} (and {len(others)} more)" if others else reason)]


def _threshold(name: str, thresholds: Mapping[str, float]) -> float | None:
    """Return the threshold of the longest pattern that matches.

    Step times vary with caches and networks, so `*` does not match them.
    """
    matching = [
        pattern
        for pattern in thresholds
        if fnmatchcase(name, pattern.replace("[", "[[]"))  # pytest's names have brackets
        and pattern.startswith(STEP_PREFIX.strip()) == name.startswith(STEP_PREFIX)
    ]
    return thresholds[max(matching, key=len)] if matching else None


def _measurement(series: Series, value: float) -> Measurement:
    unit, better, kind = series.unit, series.better, series.device_kind
    return Measurement(metric=series.name, value=value, unit=unit, better=better, device_kind=kind, series=series.id)


def _comparison(better: str, value: float, base: list[Point]) -> _Comparison:
    if sum(len(point.values) for point in base) < _FEWEST_VALUES:
        return _Comparison(verdict=None, percent=None, usual=None, low=None, high=None)
    from bringup.insight.changepoints import find_changes

    since = max(find_changes([point.value for point in base]), default=0)
    recent = [one for point in base[since:][-_RECENT_COMMITS:] for one in point.values]
    usual = statistics.median(recent)
    margin = _margin([abs(one - usual) for one in recent])
    latest = base[-1].value  # it may be at a new level that is too young to be a change point
    is_steady = abs(value - usual) <= margin or abs(value - latest) <= margin < abs(latest - usual)
    return {
        "verdict": "steady" if is_steady else verdict_on(better, usual, value),
        "percent": percent_change(usual, value),
        "usual": usual,
        "low": round_off(usual - margin),
        "high": round_off(usual + margin),
    }


def _margin(deviations: list[float]) -> float:
    """Return three standard deviations, estimated from the nearest four fifths of the values, and more if few."""
    sigma = sorted(deviations)[round(0.8 * (len(deviations) - 1))] / 1.28
    return 3 * sigma * (1 + 3 / len(deviations))
