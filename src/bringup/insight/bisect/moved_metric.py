"""Bisect a metric that has moved, in either direction."""

from __future__ import annotations

from collections.abc import Sequence

from bringup.errors import BringupError, quoted
from bringup.insight.bisect.evidence import Evidence
from bringup.insight.bisect.symptoms import Observation, inconclusive, only_match, unknown_name
from bringup.store.records import RunRecord


class MovedMetric:
    """This reads from a run the value of a metric that has moved."""

    is_measured = True

    def __init__(self, evidence: Evidence, name: str) -> None:
        self._evidence = evidence
        self._name = name
        self._series: int | None = None  # which is of one leg on one kind of device

    def calibrate(self, good: Sequence[RunRecord], bad: Sequence[RunRecord]) -> None:
        """Find the metric's full name and its one series."""
        if self._series or not bad:
            return
        rows = list(self._evidence.metrics(bad[-1]))
        names = {row["metric"] for row in rows}
        if not (match := only_match("metric", self._name, names)):
            if names and bad[-1].result == "success":
                raise unknown_name("metric", self._name, names)
            return
        series = [row["series"] for row in rows if row["metric"] == match]
        if len(series) > 1:
            raise BringupError(f"{len(series)} jobs measure {quoted(match)}", "choose one with --job and --matrix")
        self._name, self._series = match, series[0]

    def read(self, run: RunRecord) -> Observation:
        """Return the value that a run measured."""
        named = [row for row in self._evidence.metrics(run) if row["metric"] == self._name]
        for row in named:
            if self._series in (None, row["series"]):
                return Observation(row["value"], f"{row['value']:.6g} {row['unit']}".rstrip())
        return inconclusive(run, "it was measured on another kind of device" if named else "the metric is absent")

    def describe(self) -> str:
        """Say which metric has moved."""
        return f"the metric {quoted(self._name)} has moved"
