"""List the tests of a repository, and the history of each. No query holds the database for long."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from bringup.errors import BringupError, NotFound, did_you_mean, quoted
from bringup.insight.flakiness import flaky_failures
from bringup.insight.streaks import FailureStreak, current_streaks, describe_streaks
from bringup.reports.results import FAILED, WORDS
from bringup.store.database import Database
from bringup.store.history_json import Grid, GridCell, GridRow, Outcome, TestHistory, TestResult, TestSummary
from bringup.store.repository_filter import Repositories, chosen_repositories
from bringup.store.test_results import (
    ResultFilter,
    StoredResult,
    StoredResults,
    StoredTest,
    failed_test_names,
    find_tests,
    last_failure_output,
    matching_tests,
)

RECENT = 20
MAX_GRID_TESTS = 2000  # on a server
_GRID_RESULTS = 200  # of each test


class TestQuery(NamedTuple):
    """The filters of a view of tests."""

    name: str = ""
    repository: str | None = None
    branch: str | None = None
    device: str = ""
    limit: int | None = None
    offset: int = 0
    visible: Repositories = None  # those that the caller of a server may see

    @property
    def repositories(self) -> Repositories:
        """Return the repositories that are searched."""
        return chosen_repositories(self.repository, self.visible)

    @property
    def result_filter(self) -> ResultFilter:
        """Return the filter for the results that were asked for."""
        return ResultFilter(self.branch or None, self.device)


def list_tests(database: Database, query: TestQuery) -> list[TestSummary]:
    """Return a summary of each matching test, the latest to fail first.

    `recent` and `durations` are the oldest first, and `seconds` is the median duration.
    """
    return [summary for _, summary in islice(tests_from(database, query), query.limit)]


def tests_from(database: Database, query: TestQuery) -> Iterator[tuple[int, TestSummary]]:
    """Yield the summaries of `list_tests` from the query's offset on, each with its own. Skipped tests cost little."""
    results = StoredResults(database)
    tests = matching_tests(database, query.name, query.repositories, query.result_filter)
    for index, test in islice(enumerate(tests), query.offset, None):
        summary = _summary(database, results, test, query.result_filter)
        if summary["recent"]:  # one that only a fork has had is not in history
            yield index, summary


def history_of(database: Database, query: TestQuery) -> TestHistory:
    """Return a test's summary with its `results`, the newest commit first, and the `output` of its last failure."""
    test, results, chosen = (
        _find(database, query.name, query.repositories),
        StoredResults(database),
        query.result_filter,
    )
    summary = _summary(database, results, test, chosen)
    of_state = chosen._replace(branch=chosen.branch or "") if summary["failing"] and summary["branch"] else chosen
    return {
        **summary,
        "output": last_failure_output(database, test.id, of_state),
        "results": [_result(one) for one in reversed(results.latest(test.id, chosen, query.limit or -1, query.offset))],
    }


def device_grid(database: Database, query: TestQuery) -> Grid:
    """Return the `places` where tests have run, and for each of the `tests` its recent results in each place."""
    results = StoredResults(database)
    rows: Iterator[GridRow] = (
        {"name": test.name, "repository": test.repository, "cells": cells}
        for test in matching_tests(database, query.name, query.repositories, query.result_filter)
        if (cells := _cells(results, test, query.result_filter))
    )
    tests = list(islice(rows, query.limit))
    return {"places": sorted({place for test in tests for place in test["cells"]}), "tests": tests}


def _find(database: Database, name: str, repositories: Repositories) -> StoredTest:
    """Find a test by its name, or by a part that no other name has."""
    found = find_tests(database, name, repositories)
    if len(found) == 1:
        return found[0]
    if not found:
        remedy = did_you_mean(name, failed_test_names(database, repositories)) or "'bringup tests' lists them"
        raise NotFound(f"there is no test {quoted(name)}", remedy)
    if len({test.name for test in found}) == 1:
        owners = ", ".join(test.repository for test in found)
        raise BringupError(f"{owners} each have a test {quoted(found[0].name)}", "choose with --repository")
    examples = " or ".join(quoted(test.name) for test in found[:2])
    raise BringupError(f"several tests have {quoted(name)} in their names", f"name one, such as {examples}")


def _recent(results: StoredResults, test: StoredTest, asked: ResultFilter) -> tuple[ResultFilter, list[StoredResult]]:
    """Return the filter that a test's state goes by, with its recent results.

    If no branch was asked for, that is the default branch. A test that has not run there goes by all its results.
    """
    on_branch = asked._replace(branch=asked.branch or "")
    if (recent := results.latest(test.id, on_branch, RECENT)) or asked.branch:
        return on_branch, recent
    return asked, results.latest(test.id, asked, RECENT)


def _streaks(
    results: StoredResults, test: StoredTest, chosen: ResultFilter, recent: list[StoredResult]
) -> list[FailureStreak]:
    return current_streaks(results, test, chosen, max(one.execution.time for one in recent)) if recent else []


def _summary(database: Database, results: StoredResults, test: StoredTest, asked: ResultFilter) -> TestSummary:
    runs, failures = results.count(test.id, asked)
    chosen, recent = _recent(results, test, asked)
    streaks = _streaks(results, test, chosen, recent)
    latest = results.latest_with_quiet_passes(test, chosen, _GRID_RESULTS) if streaks else []
    failing = {execution.id for streak in streaks for execution in streak.failures}
    recent.sort(key=lambda one: (one.execution.position, one.execution.id in failing))  # whichever leg ended last
    outcomes = [WORDS[one.outcome] for one in recent]
    durations = [one.seconds for one in recent if one.outcome and one.seconds is not None]
    return {
        "name": test.name,
        "repository": test.repository,
        "runs": runs,
        "failures": failures,
        "flaky": bool(failures and flaky_failures(results.around_failures(test.id))),
        "seconds": round(statistics.median(durations), 6) if durations else None,
        "recent": outcomes,
        "durations": durations,
        "branch": recent[-1].execution.base if chosen.branch == "" and recent else chosen.branch,
        "state": _state(outcomes, streaks),
        "failing": describe_streaks(database, test, chosen, streaks, latest),
    }


def _state(outcomes: list[Outcome], streaks: list[FailureStreak]) -> Outcome | None:
    if streaks:
        return "failed"
    return outcomes[-1] if outcomes and outcomes[-1] != "failed" else None


def _result(one: StoredResult) -> TestResult:
    return {"outcome": WORDS[one.outcome], "seconds": one.seconds, "inferred": one.inferred, **one.execution.as_json()}


def _cells(results: StoredResults, test: StoredTest, asked: ResultFilter) -> dict[str, GridCell]:
    chosen, recent = _recent(results, test, asked)
    cells: dict[str, GridCell] = {}
    for one in results.latest_with_quiet_passes(test, chosen, _GRID_RESULTS) if recent else ():
        cell = cells.setdefault(one.execution.place, {"runs": 0, "failures": 0, "latest": "skipped"})
        cell["runs"] += bool(one.outcome)
        cell["failures"] += bool(one.outcome & FAILED)
        cell["latest"] = WORDS[one.outcome]
    for streak in _streaks(results, test, chosen, recent):  # which another leg's pass in that place does not end
        for place, count in Counter(execution.place for execution in streak.failures).items():
            cells.setdefault(place, {"runs": count, "failures": count, "latest": "failed"})["latest"] = "failed"
    return cells
