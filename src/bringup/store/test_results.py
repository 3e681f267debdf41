"""Look up the results of tests."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from typing import NamedTuple

from bringup.reports.results import FAILED, PASSED
from bringup.store.database import Database, contains
from bringup.store.executions import JobExecution, id_list, select_executions, storable
from bringup.store.repository_filter import Repositories, as_parameter, is_among
from bringup.units import DAY

_FLAKE_DAYS = 30
_COUNTED_RESULTS = 1000
_COMMITS = 200
_PAGE = 1000
_FEW_EXECUTIONS = 2000  # that a filter chooses, which are then looked up by id
_ORDERING_FAILURES = 50  # of a test, among which its newest commit is looked for
_EXECUTIONS_PER_LEG = 10  # in which failing tests are looked for, since each may have had another device
_QUIET_EXECUTIONS = 2000  # of a suite, in which its legs are looked for

_MATCHING = f"{contains('name', '?1')} AND {is_among('repository', '?2')}"
# In these conditions ?1 is the test, ?2 the branch and ?3 the device.
_IS_NAMED = "EXISTS (SELECT 1 FROM results WHERE trial = id AND test = ?1)"
_LEGS_OF_TEST = "SELECT leg FROM tests_of_legs WHERE test = ?1"
_ON_BRANCH = (  # another branch's results include those of its uncommitted work, and a pull request has only its ref
    "CASE WHEN ?2 IN ('', base) THEN on_default_branch ELSE ref IN ('refs/heads/' || ?2, 'refs/' || ?2, ?2) END"
)
_ON_DEVICE = (
    "(?3 = machine OR ?3 = device_kind OR instr(?3, devices) AND ?3 IN (devices, devices || ' of ' || machine)"
    " OR instr(devices, ?3) AND instr(', ' || devices || ', ', ', ' || ?3 || ', '))"
)
_CHOSEN = f"counts AND (?2 IS NULL OR {_ON_BRANCH}) AND (?3 = '' OR {_ON_DEVICE})"
_NEWEST = "ORDER BY position DESC, id DESC LIMIT ?4 OFFSET ?5"
_IS_QUIET = "EXISTS (SELECT 1 FROM quiet_suites WHERE trial = id AND suite IN (SELECT value FROM json_each(?6)))"
_FAILURES = "FROM failures JOIN trials ON id = trial WHERE test = ?1 AND counts"
_LEGS_OF_SUITE = (
    "SELECT DISTINCT leg, runs_on FROM trials CROSS JOIN legs ON legs.id = leg WHERE repository = ?2"
    f" AND trials.id IN (SELECT trial FROM quiet_suites WHERE suite = ?1 ORDER BY trial DESC LIMIT {_QUIET_EXECUTIONS})"
)


class StoredTest(NamedTuple):
    """A test of a repository."""

    id: int
    repository: str
    name: str


class StoredResult(NamedTuple):
    """The result of a test in one execution."""

    execution: JobExecution
    outcome: int
    seconds: float | None = None
    inferred: bool = False


class ResultFilter(NamedTuple):
    """This chooses among the results of a test."""

    branch: str | None = None  # None for all, and "" for the default branch
    device: str = ""  # an id, a kind or a machine


class StoredResults:
    """This looks up results by the id of their test. It caches executions, so make one for each request."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._executions: dict[int, JobExecution] = {}
        self._legs_of_suite: dict[tuple[str, str], dict[int, str]] = {}
        self._suites_of_test: dict[int, list[tuple[str, str]]] = {}
        self._ids_of_filter: dict[ResultFilter, list[int]] = {}

    def latest(self, test: int, chosen: ResultFilter, limit: int, offset: int = 0) -> list[StoredResult]:
        """Return the results of a test at the newest commits, the oldest first."""
        return self._select(self._latest(_LEGS_OF_TEST, chosen, _IS_NAMED), test, *chosen, limit, offset)

    def latest_with_quiet_passes(
        self, test: StoredTest, chosen: ResultFilter, limit: int, leg: int | None = None
    ) -> list[StoredResult]:
        """Return the results at the newest commits, and a pass wherever a suite in which it has failed ran quietly."""
        legs = ", ".join(map(str, [leg] if leg else self._legs(test)))
        return self._with_quiet_passes(
            self._latest(legs, chosen, f"({_IS_NAMED} OR {_IS_QUIET})"), test.id, chosen, limit
        )

    def around_last_pass(
        self, test: int, chosen: ResultFilter, failure: JobExecution, limit: int
    ) -> list[StoredResult]:
        """Return the results on each side of the last one in a failure's leg, up to its commit, that did not fail."""
        has_test = f"leg = {failure.leg} AND {_CHOSEN} AND ({_IS_NAMED} OR {_IS_QUIET})"
        of_leg = f"FROM trials WHERE {has_test}"
        has_failed = f"EXISTS (SELECT 1 FROM results WHERE trial = id AND test = ?1 AND outcome = {FAILED})"
        own = f"(SELECT position FROM trials WHERE id = {failure.id})"
        not_failed = f"position <= {own} AND NOT {has_failed}"  # first, since that rules out a long streak's rows
        passes = f"SELECT position FROM trials WHERE {not_failed} AND {has_test} ORDER BY position DESC"
        last = "(SELECT position FROM last_pass)"
        among = (
            f"(WITH last_pass (position) AS (SELECT coalesce(({passes} LIMIT 1), -1))"
            f" SELECT * FROM (SELECT id {of_leg} AND position <= {last} {_NEWEST}) UNION ALL"
            f" SELECT * FROM (SELECT id {of_leg} AND position > {last} ORDER BY position, id LIMIT ?4))"
        )
        return self._with_quiet_passes(among, test, chosen, limit)

    def legs_that_failed(self, test: int, chosen: ResultFilter, since: float) -> list[int]:
        """Return the legs in which a test has failed since that time."""
        sql = f"SELECT DISTINCT leg {_FAILURES} AND {_CHOSEN} AND time >= ?4"
        return [row["leg"] for row in self._database.query(sql, test, *map(storable, chosen), since)]

    def has_succeeded_without(self, test: int, chosen: ResultFilter, failure: JobExecution) -> bool:
        """Tell whether a failure's job has succeeded on a later commit, and no later commit has had that test."""
        later = f"SELECT 1 FROM trials WHERE leg = ?4 AND position > ?5 AND {_CHOSEN}"
        sql = f"SELECT 1 WHERE NOT EXISTS ({later} AND {_IS_NAMED}) AND EXISTS ({later} AND succeeded)"
        return bool(self._database.query(sql, test, *map(storable, chosen), failure.leg, failure.position))

    def around_failures(self, test: int, last_execution: int = 2**62) -> list[StoredResult]:
        """Return a test's results on the commits where it failed, in the month up to its latest failure."""
        failures = f"{_FAILURES} AND trial <= ?2"
        recent = f"time >= (SELECT time {failures} ORDER BY trial DESC LIMIT 1) - {_FLAKE_DAYS * DAY}"
        commits = f"SELECT sha {failures} AND {recent} ORDER BY trial DESC LIMIT {_COMMITS}"
        among = f"(SELECT id FROM trials WHERE sha IN ({commits}) AND counts AND id <= ?2)"
        return self._select(among, test, last_execution)

    def among(self, test: int, executions: list[JobExecution]) -> list[StoredResult]:
        """Return a test's results in these executions, the oldest commit first."""
        self._executions |= {execution.id: execution for execution in executions}
        return self._select(f"({id_list(executions)})", test)

    def count(self, test: int, chosen: ResultFilter) -> tuple[int, int]:
        """Return how often a test ran, and how often it failed, among its latest results."""
        sql = "SELECT count(*) AS runs, total(outcome >> 1) AS failures FROM results WHERE test = ?1 AND outcome"
        sql += f" AND trial IN {self._latest(_LEGS_OF_TEST, chosen, _IS_NAMED)}"
        (row,) = self._database.query(sql, test, *map(storable, chosen), _COUNTED_RESULTS, 0)
        return row["runs"], int(row["failures"])

    def count_failed_commits(self, test: int, chosen: ResultFilter, first: Collection[JobExecution]) -> int:
        """Return on how many commits a test has failed in the legs and places of these executions, from each on."""
        starts = f"SELECT leg, machine, devices, position FROM trials WHERE id IN ({id_list(first)})"
        sql = (
            f"WITH starts (start_leg, start_machine, start_devices, start) AS ({starts})"
            " SELECT count(DISTINCT sha) AS commits FROM starts CROSS JOIN trials"
            " CROSS JOIN results ON trial = id AND test = ?1 WHERE leg = start_leg AND position >= start"
            f" AND machine = start_machine AND devices = start_devices AND outcome = {FAILED} AND {_CHOSEN}"
        )
        return int(self._database.query(sql, test, *map(storable, chosen))[0]["commits"])

    def _latest(self, legs: str, chosen: ResultFilter, condition: str) -> str:
        """Return the SQL for the ids of the chosen executions in these legs, the newest commit first.

        A branch or a device that has few executions is searched for once, and not again for each test.
        """
        among = f"leg IN ({legs})"
        if chosen.branch or chosen.device:
            if (key := chosen._replace(branch=chosen.branch or None)) not in self._ids_of_filter:
                sql = f"SELECT id FROM trials WHERE {_CHOSEN} ORDER BY id DESC LIMIT ?1"
                rows = self._database.query(sql, _FEW_EXECUTIONS, *map(storable, key))
                self._ids_of_filter[key] = [row["id"] for row in rows]
            if len(ids := self._ids_of_filter[key]) < _FEW_EXECUTIONS:
                among = f"id IN ({', '.join(map(str, ids))}) AND +{among}"
        return f"(SELECT id FROM trials WHERE {among} AND {_CHOSEN} AND {condition} {_NEWEST})"

    def _suites(self, test: int) -> list[tuple[str, str]]:
        """Return the suites in which a test has failed, each with the labels of that job."""
        if test not in self._suites_of_test:
            rows = self._database.query(f"SELECT DISTINCT suite, runs_on {_FAILURES}", test)
            self._suites_of_test[test] = [(row["suite"], row["runs_on"]) for row in rows]
        return self._suites_of_test[test]

    def _with_quiet_passes(self, among: str, test: int, chosen: ResultFilter, limit: int) -> list[StoredResult]:
        sql = (
            f"SELECT id AS trial, coalesce(outcome, {PASSED}) AS outcome, seconds, coalesce(inferred, 1) AS inferred"
            f" FROM trials LEFT JOIN results ON trial = id AND test = ?1 WHERE id IN {among}"
        )
        return self._results(sql, test, *chosen, limit, 0, json.dumps([suite for suite, _ in self._suites(test)]))

    def _legs(self, test: StoredTest) -> set[int]:
        """Return the legs that have named a test, and those that run its suites quietly on other hardware.

        One that asks for the same hardware may be another shard, which never runs that test.
        """
        legs = {row["leg"] for row in self._database.query(_LEGS_OF_TEST, test.id)}
        runs_on = {labels for _, labels in self._suites(test.id)}
        for suite, _ in self._suites(test.id):
            if (key := (suite, test.repository)) not in self._legs_of_suite:
                self._legs_of_suite[key] = dict(self._database.query(_LEGS_OF_SUITE, *key))
            legs |= {leg for leg, labels in self._legs_of_suite[key].items() if labels not in runs_on}
        return legs

    def _select(self, among: str, *parameters: object) -> list[StoredResult]:
        sql = f"SELECT trial, outcome, seconds, inferred FROM results WHERE test = ?1 AND trial IN {among}"
        return self._results(sql, *parameters)

    def _results(self, sql: str, *parameters: object) -> list[StoredResult]:
        rows = self._database.query(sql, *map(storable, parameters))
        if ids := ", ".join(str(row["trial"]) for row in rows if row["trial"] not in self._executions):
            self._executions |= {one.id: one for one in select_executions(self._database, f"trials.id IN ({ids})")}
        results = (
            StoredResult(self._executions[row["trial"]], row["outcome"], row["seconds"], bool(row["inferred"]))
            for row in rows
            if row["trial"] in self._executions  # unless it has just expired
        )
        return sorted(results, key=lambda result: result.execution.order)


def matching_tests(
    database: Database, containing: str, repositories: Repositories, chosen: ResultFilter
) -> Iterator[StoredTest]:
    """Yield the tests with that text in their names, first those that failed at the newest commits of the branch.

    Then come those that failed only on other branches, and then the others by name. They are read in pages, so that no
    query holds the database for long.
    """
    match = containing, as_parameter(repositories)
    failures = "FROM failures JOIN trials ON trials.id = trial WHERE test = tests.id"
    on_branch = f"SELECT position {failures} AND {_CHOSEN} ORDER BY trial DESC LIMIT {_ORDERING_FAILURES}"
    anywhere = f"SELECT trial {failures} AND counts ORDER BY trial DESC LIMIT 1"
    failed = _select_tests(
        database,
        f"(SELECT *, (SELECT max(position) FROM ({on_branch})) AS newest, ({anywhere}) AS latest FROM tests"
        f" WHERE id IN (SELECT test FROM failures) AND {contains('name', '?1')}"
        f" AND {is_among('repository', '?4')})"
        " WHERE latest ORDER BY newest DESC, CASE WHEN newest IS NULL THEN latest END DESC, name",
        *(containing, chosen.branch or "", chosen.device, as_parameter(repositories)),
    )
    yield from failed
    seen, after = {test.id for test in failed}, ("", "")
    source = f"tests WHERE {_MATCHING} AND (name, repository) > (?3, ?4) ORDER BY name, repository LIMIT ?5"
    while page := _select_tests(database, source, *match, *after, _PAGE):
        yield from (test for test in page if test.id not in seen)
        after = page[-1].name, page[-1].repository


def count_tests(database: Database, containing: str, repositories: Repositories) -> int:
    """Return how many tests have that text in their names."""
    sql = f"SELECT count(*) AS n FROM tests WHERE {_MATCHING}"
    return int(database.query(sql, containing, as_parameter(repositories))[0]["n"])


def find_tests(database: Database, name: str, repositories: Repositories) -> list[StoredTest]:
    """Return the tests with that very name, or else a few whose names contain it."""
    match = name, as_parameter(repositories)
    exact = _select_tests(database, f"tests WHERE name = ?1 AND {is_among('repository', '?2')}", *match)
    return exact or _select_tests(database, f"tests WHERE {_MATCHING} LIMIT 4", *match)


def failed_test_names(database: Database, repositories: Repositories) -> list[str]:
    """Return the names of some of the tests that have ever failed."""
    sql = f"SELECT name FROM tests WHERE id IN (SELECT test FROM failures) AND {is_among('repository', '?1')} LIMIT ?2"
    return [row["name"] for row in database.query(sql, as_parameter(repositories), _PAGE)]


def last_failure_output(database: Database, test: int, chosen: ResultFilter) -> str | None:
    """Return what a test printed at the newest commit where it failed."""
    last = f"SELECT trial {_FAILURES} AND {_CHOSEN} ORDER BY position DESC, trial DESC LIMIT 1"
    sql = f"SELECT output FROM failures WHERE test = ?1 AND trial = ({last})"
    return next((row["output"] for row in database.query(sql, test, *map(storable, chosen))), None)


def failing_on_default_branch(database: Database, repository: str, limit: int) -> list[StoredTest]:
    """Return some of the tests that failed in a leg at the newest commits of the default branch, the latest first."""
    newest = (
        "SELECT trials.id FROM legs CROSS JOIN trials WHERE repository = ? AND trials.id IN (SELECT id FROM trials"
        " WHERE leg = legs.id AND counts AND on_default_branch AND (passed OR failed)"
        f" ORDER BY position DESC, id DESC LIMIT {_EXECUTIONS_PER_LEG})"
    )
    source = f"failures JOIN results USING (trial, test) JOIN tests ON id = test WHERE trial IN ({newest})"
    source += " AND outcome = ? GROUP BY test ORDER BY max(trial) DESC LIMIT ?"
    return _select_tests(database, source, repository, FAILED, limit)


def _select_tests(database: Database, source: str, *parameters: object) -> list[StoredTest]:
    rows = database.query(f"SELECT id, repository, name FROM {source}", *map(storable, parameters))
    return [StoredTest(**row) for row in rows]
