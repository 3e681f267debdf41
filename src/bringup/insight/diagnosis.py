"""Answer "is this failure mine?" for the failed tests of a run."""

from __future__ import annotations

from contextlib import suppress
from typing import TypedDict

from bringup.insight.comparison import ComparedMetric, compared_metrics, metrics_summary
from bringup.insight.coverage import coverage_of
from bringup.insight.flakiness import sole_place
from bringup.insight.marks import FLAKY, FailureMarker, MarkedFailures, Marks, late_remark
from bringup.reports.results import PASSED, WORDS
from bringup.store.comparisons import base_executions, keep_comparison, kept_comparison, late_base_executions
from bringup.store.coverage import has_coverage, latest_with_coverage
from bringup.store.database import Database, DatabaseUnavailable
from bringup.store.executions import JobExecution, execution_of, executions_of_same_code
from bringup.store.history_json import ComparedCoverage, Coverage
from bringup.store.records import JobRecord, RunRecord
from bringup.store.repository_filter import Repositories
from bringup.store.test_failures import StoredFailure, failures_of, has_failures, ran_quietly
from bringup.store.test_results import StoredResult, StoredResults


class TestFailure(TypedDict):
    """A test that failed in a job, with marks such as "new" or "flaky"."""

    name: str
    outcome: str
    seconds: float | None
    step: int | None
    marks: list[str]
    remark: str
    output: str


class TestFindings(TypedDict):
    """The counts of a job's tests, and its first failures, with the new ones first."""

    passed: int
    failed: int
    skipped: int
    failures: list[TestFailure]


class JobFindings(TypedDict, total=False):
    """What a job found. Each key is there only if the job has something for it."""

    tests: TestFindings
    mark_counts: dict[str, int]  # how many of all the failed tests have each first mark
    coverage: ComparedCoverage
    metrics: list[ComparedMetric]
    summary: str


class BaseComparison(TypedDict):
    """How an execution compared with its base."""

    failures: MarkedFailures
    coverage: ComparedCoverage | None


def comparison_with_base(database: Database, execution: JobExecution, *, keep: bool) -> BaseComparison:
    """Return the comparison that was kept for an execution, or make it. Keep it only once all findings are stored."""
    comparison: BaseComparison | None = kept_comparison(database, execution)
    if comparison:
        return comparison
    if not (has_failures(database, execution) or has_coverage(database, execution)):
        return {"failures": {"counts": {}, "listed": []}, "coverage": None}
    bases = base_executions(database, execution)
    failures, coverage = FailureMarker(database, execution, bases).mark(), coverage_of(database, execution, bases)
    comparison = {"failures": failures, "coverage": coverage}
    if keep:
        with suppress(DatabaseUnavailable):  # a run can be read while the disk is full
            keep_comparison(database, execution, comparison)
    return comparison


def latest_coverage(database: Database, repositories: Repositories = None, branch: str | None = None) -> list[Coverage]:
    """Return the latest coverage of each leg that has any."""
    return [
        {"repository": execution.repository, **execution.as_json(), **found}
        for execution in latest_with_coverage(database, repositories, branch)
        if (found := comparison_with_base(database, execution, keep=False)["coverage"])
    ]


def findings_of_run(database: Database, run: RunRecord) -> dict[str, JobFindings]:
    """Return the findings by the key of each job that has any."""
    found = {job.key: findings_of_job(database, run, job) for job in run.jobs.values()}
    return {key: findings for key, findings in found.items() if findings}


def findings_of_job(database: Database, run: RunRecord, job: JobRecord) -> JobFindings:
    """Return a job's `tests`, `coverage` and `metrics`, each only if it has some, and a one-line `summary`."""
    if not (execution := execution_of(database, run, job)):
        return {}
    comparison = comparison_with_base(database, execution, keep=bool(job.end))
    found: JobFindings = {}
    passed, failed, skipped = execution.passed, execution.failed, execution.skipped
    if passed or failed or skipped:
        has_attempt_ended = bool(run.result) or execution.attempt < run.attempt
        failures = _failures(database, execution, dict(comparison["failures"]["listed"]), has_attempt_ended)
        found["mark_counts"] = comparison["failures"]["counts"]
        found["tests"] = TestFindings(passed=passed, failed=failed, skipped=skipped, failures=failures)
    if coverage := comparison["coverage"]:
        found["coverage"] = coverage
    if metrics := compared_metrics(database, run, execution):
        found["metrics"] = metrics
    if summary := _summary(found):
        found["summary"] = summary
    return found


def _summary(findings: JobFindings) -> str:
    """Return a summary within the 140 characters of a commit status."""
    parts = []
    if tests := findings.get("tests"):
        counts = ", ".join(f"{count:,} {mark}" for mark, count in findings["mark_counts"].items())
        if tests["failed"]:
            parts.append(f"{tests['failed']:,} failed ({counts})")
        parts += [f"{tests[word]:,} {word}" for word in ("passed", "skipped") if tests[word]]
    if coverage := findings.get("coverage"):
        change = "" if coverage["change"] is None else f" ({coverage['change']:+.1f})"
        parts.append(f"coverage {coverage['percent']:.1f}%{change}")
    if metrics := metrics_summary(findings.get("metrics", [])):
        parts.append(metrics)
    return ", ".join(parts)[:140]


def _failures(
    database: Database, execution: JobExecution, marks: dict[int, Marks], has_attempt_ended: bool
) -> list[TestFailure]:
    """Describe the marked failures. Whether one has a single device or machine is known once all legs have ended."""
    siblings = _siblings(database, execution) if marks and has_attempt_ended else []
    late_bases = late_base_executions(database, execution) if marks else []
    failures: list[TestFailure] = []
    for failure in failures_of(database, execution, list(marks)):
        own = marks[failure.test]
        if siblings and FLAKY not in own:
            own = own | _place_mark(database, execution, failure, siblings)
        late = (
            late_remark(execution, own, StoredResults(database).among(failure.test, late_bases)) if late_bases else ""
        )
        failures.append(
            {
                "name": failure.name,
                "outcome": WORDS[failure.outcome],
                "seconds": failure.seconds,
                "step": failure.step or None,
                "marks": list(own),
                "remark": "; ".join(filter(None, [*own.values(), late])),
                "output": failure.output,
            }
        )
    return failures


def _place_mark(
    database: Database, execution: JobExecution, failure: StoredFailure, siblings: list[JobExecution]
) -> Marks:
    named = StoredResults(database).among(failure.test, siblings)
    unnamed = [other for other in siblings if all(one.execution.id != other.id for one in named)]
    quiet = [StoredResult(other, PASSED) for other in ran_quietly(database, failure.suite, unnamed)]
    place = sole_place(execution, [StoredResult(execution, failure.outcome), *named, *quiet])
    return {f"one {place[0]}": f"fails only on {place[1]}"} if place else {}


def _siblings(database: Database, execution: JobExecution) -> list[JobExecution]:
    """Return the comparable executions of the same code.

    Another leg counts only if it asks for other hardware; else its matrix may be the cause.
    """
    return [
        other
        for other in executions_of_same_code(database, execution)
        if other.repository == execution.repository
        and (other.runs_on != execution.runs_on or (other.leg, other.settings) == (execution.leg, execution.settings))
    ]
