"""Define the views of `bringup tests` and `bringup perf` by name, and turn the result of each into a flat table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from bringup.insight.diagnosis import latest_coverage
from bringup.insight.history import TestQuery, device_grid, history_of, list_tests
from bringup.insight.trends import MetricQuery, list_changes, list_metrics, metric_history
from bringup.store.database import Database

Records = Sequence[Mapping[str, Any]]

TEST_VIEWS: dict[str, Callable[[Database, TestQuery], Any]] = {
    "list": list_tests,
    "history": history_of,
    "grid": device_grid,
    "coverage": lambda database, query: latest_coverage(database, query.repositories, query.branch),
}

_TEST_COLUMNS = {
    "list": "name repository runs failures flaky seconds branch state failing",
    "history": "name outcome seconds inferred run attempt time workflow job ref sha modified machine devices",
    "grid": "name repository place runs failures latest",
    "coverage": "repository workflow job run sha lines covered percent base change",
}
METRIC_VIEWS: dict[str, Callable[[Database, MetricQuery], Records]] = {
    "list": list_metrics,
    "history": metric_history,
    "changes": list_changes,
}

_METRIC_COLUMNS = {
    "list": "metric value commit commits",
    "history": "commit metric value",
    "changes": "metric commit before after percent verdict",
}
_SERIES_COLUMNS = "unit better device_kind repository workflow job"


def table_of_tests(view: str, answer: Any) -> tuple[Sequence[str], Records]:
    """Return the columns and the records for `as_csv`."""
    if view == "history":
        answer = [
            {"name": answer["name"], **result, "time": datetime.fromtimestamp(int(result["time"]), UTC).isoformat()}
            for result in answer["results"]
        ]
    elif view == "list":
        answer = list(map(flat_summary, answer))
    elif view == "grid":
        answer = [{**test, "place": place, **cell} for test in answer["tests"] for place, cell in test["cells"].items()]
    return _TEST_COLUMNS[view].split(), [{**one, "run": int(one["run"])} if "run" in one else one for one in answer]


def flat_summary(test: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a test's summary with its streaks in words, for one cell of a table. An older server has none."""
    failing = "; ".join(streak["text"] for streak in test.get("failing", ()))
    return {"branch": None, "state": None, **test, "failing": failing}


def table_of_metrics(view: str, answer: Records) -> tuple[Sequence[str], Records]:
    """Return the columns and the records for `as_csv`. A history can be imported as it is."""
    if view == "history":
        answer = [
            {**series, "commit": point["commit"], "value": value}
            for series in answer
            for point in series["points"]
            for value in point["values"]
        ]
    return f"{_METRIC_COLUMNS[view]} {_SERIES_COLUMNS}".split(), [{**one, "job": leg_name(one)} for one in answer]


def leg_name(series: Mapping[str, Any]) -> str:
    """Return the job and the matrix of a series in words, or nothing if it was imported."""
    matrix = ", ".join(map(str, series["matrix"].values()))
    return f"{series['job']} ({matrix})" if matrix else series["job"] or ""


def amount(value: float, unit: str) -> str:
    """Format a value for people: four digits, and nanoseconds and rates in a unit that suits their size."""
    larger = {"ns": ["µs", "ms", "s"], "B/s": ["kB/s", "MB/s", "GB/s", "TB/s"]}.get(unit, [])
    while larger and abs(value) >= 1000:
        value, unit = value / 1000, larger.pop(0)
    return (f"{value:,.0f} {unit}" if 1000 <= abs(value) < 1e15 else f"{value:.4g} {unit}").rstrip()
