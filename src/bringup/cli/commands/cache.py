"""List the entries of the cache, starting with the most recently used, and the files of warm runs, or remove them.

  bringup cache                 list every entry, and sum up the warm caches and snapshots
  bringup cache clear llvm-     remove the entries whose key starts with llvm-
  bringup cache clear --warm    remove the warm caches and snapshots, also those of a server's agents
  bringup cache clear           remove everything

An entry never changes, so clear it to have the next run save its key again. Clearing is safe while jobs run.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from bringup.cli.backend import backend_for_machines, open_backend
from bringup.cli.options.subcommands import add_subcommand
from bringup.cli.views.text import moment, print_json, print_table, printable
from bringup.errors import BringupError
from bringup.store.cache import CacheEntry
from bringup.units import size
from bringup.warm.report import WarmCacheSummary, WarmReport


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup cache`."""
    _add_flags(parser)
    parser.set_defaults(prefix="", repository=None, json=False, warm=False)
    verbs = parser.add_subparsers(dest="verb", title="commands", metavar="COMMAND")
    for name, summary in (("list", "list entries (the default)"), ("clear", "remove entries, and list them")):
        verb = add_subcommand(verbs, name, summary)
        verb.add_argument("prefix", nargs="?", metavar="PREFIX", default="", help="take only keys that start with this")
        _add_flags(verb)


def _add_flags(parser: argparse.ArgumentParser) -> None:
    unset = argparse.SUPPRESS  # or a default after the verb would undo a flag before it
    parser.add_argument("--repository", metavar="OWNER/NAME", default=unset, help="take only this repository's")
    parser.add_argument("--warm", action="store_true", default=unset, help="take only the warm caches and snapshots")
    text = "print the entries as JSON, or with --warm the warm caches"
    parser.add_argument("--json", action="store_true", default=unset, help=text)


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup cache`, and return its exit code."""
    if arguments.warm and arguments.prefix:
        raise BringupError("the warm caches have no keys", "leave out the prefix, or choose with --repository")
    backend, clear = open_backend(), arguments.verb == "clear"
    entries = [] if arguments.warm else backend.cache(arguments.repository, arguments.prefix, clear=clear)
    needs_warm = not arguments.prefix and (arguments.warm or clear or not arguments.json)
    reports = backend_for_machines(backend).warm_files(arguments.repository, clear=clear) if needs_warm else []
    worth_showing = [report for report in reports if report["caches"] or report["error"]]
    if arguments.json:
        print_json(reports if arguments.warm else [entry._asdict() for entry in entries])
    elif entries or worth_showing:
        if entries:
            _print_entries(entries, clear)
        for number, report in enumerate(worth_showing):
            if entries or number:
                print()
            _print_warm_files(report, clear)
    else:
        print("No entry matches." if arguments.prefix or arguments.repository else "The cache is empty.")
    if clear and (missed := [report["machine"] for report in reports if report["error"]]):
        raise BringupError(f"the warm files of {', '.join(missed)} are not removed", "clear again once it is online")
    return 0


def _print_entries(entries: Sequence[CacheEntry], is_removed: bool) -> None:
    print_table([("KEY", "SIZE", "LAST USED", "REPOSITORY", "REF"), *map(_row, entries)])
    total = size(sum(entry.size for entry in entries))
    print(f"Removed {total}." if is_removed else f"{total} in all.")


def _print_warm_files(report: WarmReport, is_removed: bool) -> None:
    machine = printable(report["machine"])
    if report["error"]:
        print(f"The warm files of {machine} are unknown: {printable(report['error'])}")
        return
    print_table([("WARM CACHE", "SIZE", "LAST USED", "REPOSITORY", "ENTRIES"), *map(_warm_row, report["caches"])])
    total, quota = size(sum(cache["size"] for cache in report["caches"])), size(report["quota"] or 0)
    print(f"Removed {total} on {machine}." if is_removed else f"{total} of a quota of {quota} on {machine}.")


def _row(entry: CacheEntry) -> tuple[str, ...]:
    return entry.key, size(entry.size), moment(entry.used), entry.repository, entry.scope.removeprefix("refs/heads/")


def _warm_row(cache: WarmCacheSummary) -> tuple[str, ...]:
    return cache["kind"], size(cache["size"]), moment(cache["used"]), cache["repository"], f"{cache['entries']:,}"
