"""Show the history of tests, with their flakiness and durations, starting with the latest to fail.

A test's state is that at the newest commit of the default branch, on each device. Results come from what jobs print
and leave behind: lit, Bazel, ctest, GoogleTest, pytest, unittest, Julia, JUnit XML and lcov.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from typing import Any

from bringup.cli.backend import open_backend, query_history
from bringup.cli.options.history_flags import (
    OTHER_REPOSITORIES,
    add_format_flags,
    add_history_flags,
    default_repository,
    row_limit,
)
from bringup.cli.views.tests import print_coverage, print_grid, print_history, print_tests
from bringup.cli.views.text import print_json, printable
from bringup.errors import BringupError
from bringup.insight.export import as_csv
from bringup.insight.history import TestQuery
from bringup.insight.views import TEST_VIEWS, table_of_tests

_NO_COVERAGE = "No run has left any coverage yet."
_NO_TESTS = "No run has named a test yet. To name those that pass, pytest needs -v, and lit must be without -s."
_PRINTERS: dict[str, Callable[[Any], None]] = {
    "list": print_tests,
    "history": print_history,
    "grid": print_grid,
    "coverage": print_coverage,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup tests`."""
    parser.add_argument("name", nargs="?", default="", metavar="NAME", help="show only tests with this in their names")
    views = parser.add_mutually_exclusive_group()
    for view, text in (
        ("history", "show every result of the one test that NAME picks"),
        ("grid", "show tests by device or machine"),
        ("coverage", "show each job's latest coverage, and its change against its base commit"),
    ):
        views.add_argument(f"--{view}", dest="view", action="store_const", const=view, help=text)
    parser.set_defaults(view="list")
    parser.add_argument("--branch", help="show only the results of this branch, or of a ref such as pull/7/merge")
    parser.add_argument("--device", default="", help="show only the results of this device, kind of device or machine")
    text = "with --history, leave out the N newest results"
    parser.add_argument("--offset", metavar="N", type=int, default=0, help=text)
    add_history_flags(parser)
    add_format_flags(parser.add_mutually_exclusive_group())


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup tests`, and return its exit code."""
    view, limit = arguments.view, row_limit(arguments)
    if view == "history" and not arguments.name:
        raise BringupError("--history needs the name of a test", "'bringup tests' lists them")
    if not 0 <= arguments.offset < 2**62:
        raise BringupError(f"--offset cannot be {arguments.offset}", "give a count from 0")
    if arguments.offset and view != "history":
        raise BringupError("--offset needs --history", "for more rows of this table, use --limit")
    if arguments.device and view == "coverage":
        raise BringupError("--device and --coverage do not go together", "choose one")
    backend = open_backend()
    repository = default_repository(backend, arguments) or arguments.repository
    query = TestQuery(arguments.name, repository, arguments.branch, arguments.device, limit, arguments.offset)
    route = "tests" if view == "list" else f"tests/{view}"
    parameters = {"name": query.name, "repo": query.repository, "limit": limit}
    parameters |= {"branch": query.branch, "device": query.device or None, "offset": query.offset or None}
    result = query_history(backend, lambda database: TEST_VIEWS[view](database, query), route, **parameters)
    _print_result(result, query, arguments)
    return 0


def _print_result(result: Any, query: TestQuery, arguments: argparse.Namespace) -> None:
    columns, records = table_of_tests(arguments.view, result)
    if arguments.json:
        print_json(result)
    elif arguments.csv:
        sys.stdout.buffer.write(as_csv(columns, records).encode())
    elif not records:
        nothing_yet = _NO_COVERAGE if arguments.view == "coverage" else _NO_TESTS
        is_narrowed = query.name or query.branch or query.device or arguments.repository
        print("Nothing matches." if is_narrowed else nothing_yet)
        if query.repository and not arguments.repository:
            print(printable(f"That is for {query.repository}; {OTHER_REPOSITORIES}"))
    else:
        _PRINTERS[arguments.view](result)
        if arguments.view == "history" and len(records) == query.limit:
            print(f"--offset {query.offset + len(records)} shows older results.")
        elif arguments.view == "list" and len(records) == query.limit:
            print(f"These are the first {query.limit}; --limit shows more.")
