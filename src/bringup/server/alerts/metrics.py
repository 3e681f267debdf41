"""Raise an alert when a metric of the default branch steps to a new level."""

import time
from collections import defaultdict
from urllib.parse import urlencode

from bringup.insight.views import amount
from bringup.reports.metrics import STEP_PREFIX
from bringup.server.alerts.text import listed
from bringup.server.core import Server
from bringup.server.reports.trends import SeriesVersion, trends_in
from bringup.store.alert_checks import LAST_RUN_BEFORE_ALERTS
from bringup.store.alerts import Alert
from bringup.store.executions import execution_of
from bringup.store.history_json import MetricChange
from bringup.store.metrics import Series, measurements_of, points_of, version_of
from bringup.store.records import RunRecord
from bringup.store.repos import RepoRecord
from bringup.units import DAY, counted

_MIN_PERCENT = 1
_NEAR_COMMITS = 3  # by which later values may move a change point


def check_metrics(server: Server, repo: RepoRecord, run: RunRecord) -> None:
    """Raise an alert for each commit at which the metrics of an ended attempt now show a new change."""
    by_commit: dict[str, list[MetricChange]] = defaultdict(list)
    for series in _measured_series(server, run):
        server.stop.check()
        if change := _new_change(server, series):
            by_commit[change["commit"]].append(change)
    for commit, changes in by_commit.items():
        alert = _alert(server, repo, changes)
        with server.database.transaction():
            for change in changes:
                server.alerts.store.set_state(f"metric {change['series']}", f"{commit} {_direction(change)}")
            server.alerts.add(f"metrics {repo.id} {commit}", f"{run.id} {run.attempt}", alert, time.time() + DAY)


def _measured_series(server: Server, run: RunRecord) -> list[Series]:
    """Return the series that a run added to, but for the times of steps, which caches and networks move."""
    executions = filter(None, (execution_of(server.database, run, job) for job in run.jobs.values()))
    measured = (series for execution in executions for series, _ in measurements_of(server.database, execution))
    return [series for series in dict.fromkeys(measured) if not series.name.startswith(STEP_PREFIX)]


def _new_change(server: Server, series: Series) -> MetricChange | None:
    """Return the latest change of a series, unless it is small, was reported, or is from before there were alerts."""
    if not (version := version_of(server.database, series)):
        return None
    trend, store = trends_in(server.database).of(SeriesVersion(series, version)), server.alerts.store
    if not trend.changes:
        return None
    change = trend.changes[-1]
    is_small = change["percent"] is not None and abs(change["percent"]) < _MIN_PERCENT
    is_past = trend.runs.get(change["commit"], 0) <= int(store.state(LAST_RUN_BEFORE_ALERTS) or 0)
    if is_small or is_past:
        return None
    reported = store.state(f"metric {series.id}")
    return None if reported and _is_reported(server, series, trend.changes, *reported.split()) else change


def _is_reported(server: Server, series: Series, changes: list[MetricChange], commit: str, direction: str) -> bool:
    """Tell whether the last of the changes is the one that was reported at a commit, or comes before that."""
    if changes[-1]["commit"] == commit:
        return True
    indexes = {point.commit: index for index, point in enumerate(points_of(server.database, series))}
    if commit not in indexes:
        return False
    distances = [indexes.get(change["commit"], 0) - indexes[commit] for change in changes]
    if distances[-1] < 0:
        return True
    has_own_change = any(distance >= -_NEAR_COMMITS for distance in distances[:-1])
    return _direction(changes[-1]) == direction and not has_own_change  # so the reported one has only moved


def _direction(change: MetricChange) -> str:
    return "up" if change["after"] > change["before"] else "down"


def _alert(server: Server, repo: RepoRecord, changes: list[MetricChange]) -> Alert:
    changes = sorted(changes, key=lambda change: (change["verdict"] != "worse", -abs(change["percent"] or 0)))
    first, verdicts = changes[0], {change["verdict"] for change in changes}
    what = first["metric"] if len(changes) == 1 else counted(len(changes), "metric")
    how = f"got {first['verdict']}" if verdicts in ({"worse"}, {"better"}) else "changed"
    title = f"{repo.name}: performance change at commit {first['commit'][:12]}: {what} {how}"
    details = listed([_described(change) for change in changes])
    body = f"Since commit {first['previous_commit'][:12]}: {details}."
    query = urlencode({"name": first["metric"], "repo": repo.name})
    mask = server.resource_provider.masker(repo).hide_text
    return Alert("warning" if "worse" in verdicts else "info", mask(title), mask(body), f"/performance/metric?{query}")


def _described(change: MetricChange) -> str:
    before, after = amount(change["before"], change["unit"]), amount(change["after"], change["unit"])
    percent = "" if change["percent"] is None else f" ({change['percent']:+.1f}%)"
    return f"{change['metric']} of the job {change['job']} went from {before} to {after}{percent}"
