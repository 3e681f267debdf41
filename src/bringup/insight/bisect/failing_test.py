"""The symptom of one broken test."""

from __future__ import annotations

from collections.abc import Sequence
from sqlite3 import Row

from bringup.errors import quoted
from bringup.insight.bisect.symptoms import Reading, only_match, silence, unknown_name
from bringup.insight.trials import storable, trial_of
from bringup.reports.outcomes import FAILED
from bringup.store.database import Database
from bringup.store.records import RunRecord

_RESULTS = "results JOIN tests ON tests.id = test JOIN trials ON trials.id = trial"


class FailingTest:
    is_measured = False

    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._wanted = self._name = storable(name)
        self._suites: dict[int, str] = {}  # by the legs where the bad end fails it

    def focus(self, good: Sequence[RunRecord], bad: Sequence[RunRecord]) -> None:
        if self._suites:
            return
        names = {name for (name,) in self._rows(f"SELECT tests.name FROM {_RESULTS} WHERE", bad)}
        match = only_match("test", self._wanted, names)
        if names and not match and not self._rows("SELECT 1 FROM quiet_suites WHERE", bad):
            raise unknown_name("test", self._wanted, names)
        self._name = match or self._wanted
        failed = f"{_RESULTS} LEFT JOIN failures USING (trial, test) WHERE tests.name = ? AND outcome & {FAILED}"
        self._suites = dict(map(tuple, self._rows(f"SELECT leg, suite FROM {failed} AND", bad, self._name)))

    def read(self, run: RunRecord) -> Reading:
        """A suite that names only its failures has passed each test that it does not name."""
        named = self._rows(f"SELECT leg, outcome FROM {_RESULTS} WHERE tests.name = ? AND", [run], self._name)
        if any(outcome & FAILED for _, outcome in named):
            return Reading(1, "the test fails")
        if any(outcome and (leg in self._suites or not self._suites) for leg, outcome in named):
            return Reading(0)
        quiet = self._rows("SELECT leg, suite FROM quiet_suites JOIN trials ON id = trial WHERE", [run])
        if not named and any(self._suites.get(leg) == suite or not self._suites for leg, suite in quiet):
            return Reading(0, "it is not among the failures")
        return silence(run, "the test did not run")

    def describe(self) -> str:
        return f"the test {quoted(self._name)} fails"

    def _rows(self, sql: str, runs: Sequence[RunRecord], *parameters: object) -> list[Row]:
        trials = (trial_of(self._database, run, job) for run in runs for job in run.jobs.values())
        ids = ", ".join(str(trial.id) for trial in trials if trial)
        return self._database.query(f"{sql} trial IN ({ids})", *parameters)
