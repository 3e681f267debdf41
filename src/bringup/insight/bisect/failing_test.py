"""Bisect one broken test."""

from __future__ import annotations

from collections.abc import Sequence

from bringup.errors import quoted
from bringup.insight.bisect.evidence import Evidence
from bringup.insight.bisect.symptoms import Observation, inconclusive, only_match, unknown_name
from bringup.reports.results import FAILED, PASSED
from bringup.store.records import RunRecord
from bringup.store.test_failures import TestOutcome


class FailingTest:
    """This tells whether one test fails in a run."""

    is_measured = False

    def __init__(self, evidence: Evidence, name: str) -> None:
        self._evidence = evidence
        self._name = name
        self._failures: list[TestOutcome] = []  # at the bad end

    def calibrate(self, good: Sequence[RunRecord], bad: Sequence[RunRecord]) -> None:
        """Find the test's full name, and where the bad commit fails it."""
        if self._failures or not bad:
            return
        results = [result for run in bad for result in self._evidence.results(run, self._name)]
        if match := only_match("test", self._name, {result.name for result in results if result.name}):
            self._name = match
            self._failures = [result for result in results if result.name == match and result.outcome & FAILED]
        elif not results and (names := {result.name or "" for result in self._evidence.results(bad[-1], "")}):
            raise unknown_name("test", self._name, names)

    def read(self, run: RunRecord) -> Observation:
        """Tell whether the test fails or passes in a run."""
        results = list(self._evidence.results(run, self._name))
        named = [result for result in results if result.name == self._name]
        if any(result.outcome & FAILED for result in named):
            return Observation(1, "the test fails")
        if any(map(self._is_pass, named or (result for result in results if not result.name))):
            return Observation(0, "" if named else "it is not among the failures")
        return inconclusive(run, "the test did not run")

    def describe(self) -> str:
        """Say which test fails."""
        return f"the test {quoted(self._name)} fails"

    def _is_pass(self, result: TestOutcome) -> bool:
        """Tell whether the test passed in a leg and a suite where the bad commit fails it."""
        places = (one.leg == result.leg and (result.name or one.suite == result.suite) for one in self._failures)
        return result.outcome == PASSED and (not self._failures or any(places))
