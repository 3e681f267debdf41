"""Give symptoms the tests and metrics of a run, from the database or from a server."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, Protocol

from bringup.insight.comparison import metrics_of_job
from bringup.reports.results import FAILED, PASSED
from bringup.store.database import Database
from bringup.store.executions import execution_of
from bringup.store.records import RunRecord
from bringup.store.test_failures import TestOutcome, outcomes_of


class Evidence(Protocol):
    """This gives the tests and metrics of runs."""

    def results(self, run: RunRecord, containing: str) -> Iterator[TestOutcome]:
        """Yield at least the outcomes of the tests with that text in their names."""

    def metrics(self, run: RunRecord) -> Iterator[Mapping[str, Any]]:
        """Yield each measurement, with its `metric`, `value`, `unit` and `series`."""


class StoredEvidence:
    """This reads tests and metrics from the local database."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._outcomes_of = cache(outcomes_of)  # every run is read again after each round

    def results(self, run: RunRecord, containing: str) -> Iterator[TestOutcome]:
        """Yield the outcomes of the tests with that text in their names, and a pass for each quiet suite."""
        for execution in filter(None, (execution_of(self._database, run, job) for job in run.jobs.values())):
            yield from self._outcomes_of(self._database, execution, containing)

    def metrics(self, run: RunRecord) -> Iterator[Mapping[str, Any]]:
        """Yield the measurements of all jobs."""
        for job in run.jobs.values():
            yield from metrics_of_job(self._database, run, job)


class ReportedEvidence:
    """This reads tests and metrics from the reports of a server, which name only the tests that failed."""

    def __init__(self, findings: Callable[[RunRecord], Mapping[str, Any]]) -> None:
        self._findings = cache(findings)

    def results(self, run: RunRecord, containing: str) -> Iterator[TestOutcome]:
        """Yield each job's failures, and one pass for its other tests if no failure is left out."""
        for key, found in self._findings(run).items():
            if tests := found.get("tests"):
                yield from (TestOutcome(key, "", failure["name"], FAILED) for failure in tests["failures"])
                if tests["failed"] <= len(tests["failures"]):
                    yield TestOutcome(key, "", None, PASSED)

    def metrics(self, run: RunRecord) -> Iterator[Mapping[str, Any]]:
        """Yield the measurements of all jobs."""
        for found in self._findings(run).values():
            yield from found.get("metrics", ())
