"""Gather the tests, coverage and metrics of a run for its page."""

from collections import Counter
from functools import lru_cache
from typing import Any, Literal

from bringup.insight.comparison import MOVED, ComparedMetric
from bringup.insight.diagnosis import TestFailure, findings_of_run
from bringup.reports.metrics import STEP_PREFIX
from bringup.store.database import Database
from bringup.store.executions import newest_execution_id
from bringup.store.records import JobRecord, RunRecord
from bringup.tuples import NamedTuple


class FailedTest(NamedTuple):
    """A test failure, with the jobs that had it."""

    failure: TestFailure
    jobs: list[JobRecord]  # in which it failed alike


class RunResults:
    """This gives templates the tests, coverage and metrics of each job of a run."""

    def __init__(self, database: Database, run: RunRecord) -> None:
        self.jobs = {run.jobs[key]: found for key, found in findings_of_run(database, run).items()}

    def of_kind(self, kind: Literal["tests", "coverage", "metrics"]) -> list[tuple[JobRecord, Any]]:
        """Return the results of one kind, such as "tests", for each job that has them."""
        return [(job, found[kind]) for job, found in self.jobs.items() if kind in found]

    def failed_tests(self) -> list[FailedTest]:
        """Return the failed tests: the new ones first, and last those that passed on their tool's retry."""
        failed: dict[tuple[str, str], FailedTest] = {}
        for job, tests in self.of_kind("tests"):
            for one in tests["failures"]:
                failed.setdefault((one["name"], one["remark"]), FailedTest(one, [])).jobs.append(job)
        return sorted(failed.values(), key=lambda one: (one.failure["outcome"], "new" not in one.failure["marks"]))

    def metrics(self) -> list[tuple[JobRecord, ComparedMetric]]:
        """Return the metrics, the changed ones first and worse before better.

        Step times are included only if they changed.
        """
        ranks = [*MOVED, "steady", None]
        shown = [
            (job, one)
            for job, metrics in self.of_kind("metrics")
            for one in metrics
            if one["verdict"] in MOVED or not one["metric"].startswith(STEP_PREFIX)
        ]
        return sorted(shown, key=lambda pair: ranks.index(pair[1]["verdict"]))

    def explains(self, job: JobRecord, step: int) -> bool:
        """Tell whether a step's failed tests have output, which says more than the end of its log."""
        tests = self.jobs.get(job, {}).get("tests")
        failures = tests["failures"] if tests else []
        return any(one["step"] == step and one["outcome"] == "failed" and one["output"] for one in failures)

    def mark_counts(self) -> list[tuple[str, int]]:
        """Count the failed tests of all jobs by their first mark, the new ones first."""
        counts = sum((Counter(found.get("mark_counts")) for found in self.jobs.values()), Counter[str]())
        return sorted(counts.items(), key=lambda pair: pair[0] != "new")

    def failure_count(self) -> int:
        """Count the failed tests of all jobs."""
        return sum(tests["failed"] for _, tests in self.of_kind("tests"))


def results_of(database: Database, run: RunRecord) -> RunResults:
    """Return the results of a run. They change only when its record does, or when its base commit gets results."""
    return _cached_results(database, run, newest_execution_id(database))


@lru_cache(2)
def _cached_results(database: Database, run: RunRecord, _newest_execution: int) -> RunResults:
    return RunResults(database, run)
