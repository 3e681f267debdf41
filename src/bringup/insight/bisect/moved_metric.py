"""The symptom of a metric that has moved, in either direction."""

from __future__ import annotations

from collections.abc import Sequence
from sqlite3 import Row

from bringup.errors import BringupError, quoted
from bringup.insight.bisect.symptoms import Reading, only_match, silence, unknown_name
from bringup.insight.trials import trial_of
from bringup.store.database import Database
from bringup.store.records import RunRecord


class MovedMetric:
    is_measured = True

    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._name = name
        self._series: int | None = None  # which is of one leg on one kind of device

    def focus(self, good: Sequence[RunRecord], bad: Sequence[RunRecord]) -> None:
        if self._series or not (rows := next(filter(None, map(self._measurements, bad)), None)):
            return
        names = {row["name"] for row in rows}
        if not (match := only_match("metric", self._name, names)):
            if any(run.result == "success" for run in bad):
                raise unknown_name("metric", self._name, names)
            return
        series = [row["id"] for row in rows if row["name"] == match]
        if len(series) > 1:
            raise BringupError(f"{len(series)} jobs measure {quoted(match)}", "choose one with --job and --matrix")
        self._name, self._series = match, series[0]

    def read(self, run: RunRecord) -> Reading:
        named = [row for row in self._measurements(run) if row["name"] == self._name]
        for row in named:
            if self._series in (None, row["id"]):
                return Reading(row["value"], f"{row['value']:.6g} {row['unit']}".rstrip())
        return silence(run, "it was measured on another kind of device" if named else "the metric is absent")

    def describe(self) -> str:
        return f"the metric {quoted(self._name)} has moved"

    def _measurements(self, run: RunRecord) -> list[Row]:
        trials = filter(None, (trial_of(self._database, run, job) for job in run.jobs.values()))
        sql = "SELECT id, name, unit, value FROM measurements JOIN series ON id = series WHERE trial = ?"
        return [row for trial in trials for row in self._database.query(sql, trial.id)]
