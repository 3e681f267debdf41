"""Show metrics over commits, and where they changed.

Metrics come from Google Benchmark, pytest-benchmark, tt-metal's profiler, CSV files, `::metric` and the times of steps.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from bringup.cli.backend import Backend, open_backend, query_history
from bringup.cli.options.history_flags import (
    OTHER_REPOSITORIES,
    add_format_flags,
    add_history_flags,
    default_repository,
    row_limit,
)
from bringup.cli.views.perf import print_changes, print_histories, print_metrics
from bringup.cli.views.text import print_json, printable
from bringup.errors import BringupError, explained
from bringup.insight.export import as_csv
from bringup.insight.trends import MetricQuery
from bringup.insight.views import METRIC_VIEWS, table_of_metrics
from bringup.reports.metric_csv import read_history
from bringup.reports.metrics import ImportedMetric
from bringup.store.database import Database
from bringup.store.metrics import import_history
from bringup.units import counted

_MAX_FILE_MIB = 64
_PRINTERS: dict[str, Callable[[Any], None]] = {
    "list": print_metrics,
    "history": print_histories,
    "changes": print_changes,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup perf`."""
    parser.set_defaults(
        view="list", name="", repository=None, all_repositories=False, branch=None, limit=None, json=False, csv=False
    )
    _add_flags(parser)
    views = parser.add_subparsers(dest="view", metavar="COMMAND")
    for view, count, text in (
        ("list", "?", "show each metric's latest value and recent trend (the default)"),
        ("history", None, "show one metric's value at each commit"),
        ("changes", "?", "show the commits at which metrics moved to a new level"),
    ):
        command = views.add_parser(view, help=text, description=text)
        command.add_argument("name", nargs=count, default="", metavar="NAME", help="any part of a metric's name")
        _add_flags(command)
    text = "add a history from CSV with the columns commit, metric and value, the oldest first"
    command = views.add_parser("import", help=text, description=text, argument_default=argparse.SUPPRESS)
    command.add_argument("file", metavar="FILE")
    command.add_argument("--repository", metavar="OWNER/NAME", help="add the history to this repository")
    command.add_argument("--json", action="store_true", help="print how many values were added as JSON")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup perf`, and return its exit code."""
    if arguments.view == "import":
        _import(arguments.file, arguments.repository or "", as_json=arguments.json)
        return 0
    view = arguments.view = arguments.view or "list"
    limit = row_limit(arguments)
    if arguments.json and arguments.csv:
        raise BringupError("--json and --csv do not go together", "choose one")
    if view == "changes":
        limit = arguments.limit
    query = MetricQuery(arguments.name, arguments.repository, arguments.branch, limit)
    backend = open_backend()
    repository = default_repository(backend, arguments)
    result = _fetch_within(backend, repository, view, query) if repository else _fetch(backend, view, query)
    _print_result(result, query, arguments)
    if repository and not result:
        print(printable(f"That is for {repository}; {OTHER_REPOSITORIES}"))
    return 0


def _fetch(backend: Backend, view: str, query: MetricQuery) -> list[Any]:
    route = "perf" if view == "list" else f"perf/{view}"
    parameters = {"name": query.name, "repo": query.repository, "branch": query.branch, "limit": query.limit}
    return list(query_history(backend, lambda database: METRIC_VIEWS[view](database, query), route, **parameters))


def _fetch_within(backend: Backend, repository: str, view: str, query: MetricQuery) -> list[Any]:
    """Fetch the metrics of a repository, and those that were imported without one."""
    if view == "history":  # whose name must pick one metric, and whose limit counts commits
        with suppress(BringupError):
            if own := _fetch(backend, view, query._replace(repository=repository)):
                return own
        return [one for one in _fetch(backend, view, query) if one["repository"] in (repository, "", None)]
    result = _fetch(backend, view, query._replace(limit=None))
    return [one for one in result if one["repository"] in (repository, "", None)][: query.limit]


def _print_result(result: Sequence[Any], query: MetricQuery, arguments: argparse.Namespace) -> None:
    if arguments.json:
        print_json(result)
    elif arguments.csv:
        sys.stdout.buffer.write(as_csv(*table_of_metrics(arguments.view, result)).encode())
    elif result:
        _PRINTERS[arguments.view](result)
        if arguments.view == "list" and len(result) == query.limit:
            print(f"These are the first {query.limit}; --limit shows more.")
    elif arguments.view == "changes":
        print("No metric has changed.")
    elif arguments.view == "list" and (query.name or query.repository or query.branch):
        print("Nothing matches.")
    else:
        print("No history yet. It comes from jobs that succeed on committed code of a branch, and from 'perf import'.")


def _add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags with no defaults, so that one that is given before the subcommand stays."""
    flags = parser.add_argument_group(argument_default=argparse.SUPPRESS)
    add_history_flags(flags)
    flags.add_argument("--branch", metavar="NAME", help="show this branch's commits (default: the default branch)")
    add_format_flags(flags)


def _import(path: str, repository: str, *, as_json: bool) -> None:
    data, rows = _read(path)

    def import_here(database: Database) -> dict[str, int]:
        return {"added": import_history(database, rows, repository)}

    result = query_history(open_backend(), import_here, "perf/import", data, repo=repository)
    if as_json:
        print_json(result)
    else:
        added, metrics = result["added"], len({row.metric.name for row in rows})
        known = f"; {len(rows) - added} were there already" if added < len(rows) else ""
        print(f"Imported {counted(added, 'value')} of {counted(metrics, 'metric')}{known}.")


def _read(path: str) -> tuple[bytes, list[ImportedMetric]]:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_MIB * 2**20 + 1)
        if len(data) > _MAX_FILE_MIB * 2**20:
            raise BringupError(f"it is larger than {_MAX_FILE_MIB} MiB", "split it")
        return data, read_history(data)
    except OSError as error:
        raise BringupError(f"cannot read {explained(error)}") from None
    except BringupError as error:
        raise BringupError(f"nothing is imported from {path}: {error.cause}", error.remedy) from None
