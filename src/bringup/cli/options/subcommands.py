"""Provide what the commands that manage a server share: subcommands, --repo, secret values and lists."""

from __future__ import annotations

import argparse
import getpass
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bringup.cli.backend import open_server, repo_of_checkout
from bringup.cli.views.text import print_json, print_table
from bringup.client.api import ApiClient, path
from bringup.errors import BringupError, one_of

MAX_VALUE_KIB = 48  # as on GitHub

Action = Callable[[ApiClient, argparse.Namespace], None]
Columns = Mapping[str, Callable[[Any], object]]


def add_subcommand(
    subparsers: argparse._SubParsersAction[argparse.ArgumentParser], name: str, summary: str
) -> argparse.ArgumentParser:
    """Add a subcommand whose summary is also its description, and return its parser."""
    return subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)


class Subcommands:
    """This declares the subcommands of a command, each of which calls the server."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._verbs = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(self, name: str, action: Action, summary: str) -> argparse.ArgumentParser:
        """Add a subcommand and return its parser. A `list` also gets --json."""
        verb = add_subcommand(self._verbs, name, summary)
        verb.set_defaults(action=action)
        if name == "list":
            add_json_flag(verb)
        return verb


def run_subcommand(arguments: argparse.Namespace) -> int:
    """Run the chosen subcommand against the server, and return the exit code."""
    arguments.action(open_server().api, arguments)
    return 0


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    """Add --json to a command that prints a list."""
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def print_list(items: Sequence[Any], columns: Columns, arguments: argparse.Namespace, if_none: str) -> None:
    """Print items as JSON or as a table, or print `if_none` for an empty table."""
    if arguments.json:
        print_json(items)
    elif items:
        print_table([list(columns), *([str(cell(item) or "-") for cell in columns.values()] for item in items)])
    else:
        print(if_none)


def filled_columns(columns: Columns, items: Sequence[Any]) -> Columns:
    """Return the columns in which any of the items has something to show."""
    return {heading: cell for heading, cell in columns.items() if any(map(cell, items))}


def split_labels(values: Sequence[str]) -> list[str]:
    """Return the labels in the values of --label, which commas may separate."""
    return [label.strip() for labels in values for label in labels.split(",") if label.strip()]


def add_repo_flag(parser: argparse._ActionsContainer) -> None:
    """Add --repo."""
    parser.add_argument("--repo", metavar="NAME", help="use this repository of the server (default: this checkout's)")


def chosen_repo(api: ApiClient, name: str | None) -> str:
    """Return the name of the server's repository: the given one, or that of the current checkout."""
    if name:
        return name
    repos = api.get("repos")
    if repo := repo_of_checkout(repos):
        return str(repo["name"])
    if not repos:
        raise BringupError("the server has no repository", "add one with 'bringup repo add NAME GIT_URL'")
    remedy = f"name one with --repo; {one_of('', [repo['name'] for repo in repos])}"
    raise BringupError("this folder is not a checkout of any of the server's repositories", remedy)


def read_secret_value(file: str | None, prompt: str) -> str:
    """Read a value from a file, or else from stdin, which a terminal does not echo.

    One line end is dropped from a single line.
    """
    if file in (None, "-") and sys.stdin.isatty():
        try:
            return getpass.getpass(f"{prompt}: ")
        except EOFError:
            raise BringupError("no value was given") from None
    try:
        with open(0 if file in (None, "-") else file or "", "rb") as source:
            data = source.read(MAX_VALUE_KIB * 1024 + 3)
        if len(data) > MAX_VALUE_KIB * 1024 + 2:
            raise BringupError(f"the value is larger than {MAX_VALUE_KIB} KiB")
        text = data.decode("utf-8-sig")
    except OSError as error:  # what was given as the file's name may be the secret itself
        raise BringupError(f"cannot read the file: {(error.strerror or '').lower()}") from None
    except UnicodeDecodeError:
        raise BringupError("the value is not text in UTF-8", "encode it with base64") from None
    line = text.removesuffix("\n").removesuffix("\r")
    return text if "\n" in line else line


def drain_machine(api: ApiClient, name: str, reason: str | None, *, undo: bool) -> None:
    """Have the server give a machine no more jobs, or with `undo` give it jobs again."""
    state = api.call(
        "DELETE" if undo else "PUT", path("machines", name, "drain"), {"reason": reason} if reason else None
    )
    doing = "is given no more jobs" if state["draining"] else "is given jobs again"
    print(f"{name} {doing}; it has {state['running']} running.", flush=True)
