"""Check workflows and actions. What GitHub would reject is an error, and a likely mistake is a warning.

Nothing is run or fetched. '# bringup: ignore[CODE]' on or above a line silences a warning.
The exit code is 2 if there is an error, and otherwise 0.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import closing, suppress

from bringup.check.checker import check_action, check_workflow
from bringup.check.rules import unsupported
from bringup.cli.offline_actions import FetchedRepos, OfflineLoader, find_root
from bringup.cli.views.errors import describe
from bringup.cli.views.text import Painter, print_json, printable
from bringup.config.text_files import read_source
from bringup.errors import BringupError
from bringup.git.repository import open_repository
from bringup.runs.workflow_files import WORKFLOWS, yaml_files
from bringup.units import counted
from bringup.workflow.action import FILE_NAMES
from bringup.workflow.source import Position, Problem, SourceFile, WorkflowError, in_order

_IN_A_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_A_PROPERTY = _IN_A_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup check`."""
    text = f"a workflow, an action.yml, or a folder of them (default: {WORKFLOWS})"
    parser.add_argument("files", nargs="*", metavar="FILE", help=text)
    text = "choose the output; 'github' writes annotations, for use in a workflow (default: text)"
    parser.add_argument("--format", choices=("text", "json", "github"), default="text", help=text)
    parser.add_argument("--json", action="store_const", const="json", dest="format", help="same as --format json")
    parser.add_argument("--strict", action="store_true", help="exit with 1 if there are warnings")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup check`, and return its exit code."""
    paths = _paths(arguments.files)
    repository = None
    with suppress(BringupError):  # the files need not be in one
        repository = open_repository(os.path.dirname(next(iter(paths), "")) or ".")
    with closing(FetchedRepos(repository)) as fetched:
        problems = in_order(problem for path in paths.values() for problem in _check(path, paths, fetched))
    errors = sum(problem.severity == "error" for problem in problems)
    if arguments.format == "json":
        print_json([_as_json(problem) for problem in problems])
    else:
        if arguments.format == "text":
            _print_text(problems)
        else:
            for problem in problems:
                print(_annotation(problem))
        found = f"{counted(errors, 'error')} and {counted(len(problems) - errors, 'warning')}"
        print(f"{found if problems else 'No problems'} in {counted(len(paths), 'file')}.")
    return 2 if errors else int(arguments.strict and bool(problems))


def _paths(names: Sequence[str]) -> dict[str, str]:
    """Return the files as the user spells them, by their real paths."""
    if not names:
        folder = os.path.normpath(os.path.join(find_root(".") or ".", WORKFLOWS))
        if not os.path.isdir(folder):
            raise BringupError(f"there is no folder {folder}", "name the files to check")
        names = [folder]
    paths: dict[str, str] = {}
    for name in names:
        is_listable = os.path.isdir(name) and os.access(name, os.R_OK)
        for path in yaml_files(name) if is_listable else [name]:
            paths.setdefault(os.path.realpath(path), path)
    return paths


def _check(path: str, paths: dict[str, str], fetched: FetchedRepos) -> list[Problem]:
    try:
        source = read_source(path, path)
    except WorkflowError as error:
        return error.problems
    except BringupError as error:
        return [Problem(Position(SourceFile(path, "")), "error", "unreadable", str(error))]
    folder, name = os.path.split(path)
    loader = OfflineLoader(find_root(folder or "."), paths, fetched)
    if name in FILE_NAMES and not os.path.abspath(folder).endswith(WORKFLOWS):
        return check_action(source, loader.find_action)
    return check_workflow(source, loader.load_callee, loader.find_action, fetched.can_inherit_secrets)


def _print_text(problems: Sequence[Problem]) -> None:
    """Print each problem with its line. What bringup cannot give is told once, since many files may ask for it."""
    paint = Painter(sys.stdout)
    groups: dict[object, list[Problem]] = {}
    for problem in problems:
        groups.setdefault(problem.message if problem.code == unsupported.CODE else problem, []).append(problem)
    for first, *repeats in groups.values():
        print(describe(first, paint))
        for repeat in repeats:
            print(paint(f"      also at {printable(str(repeat.at))}", "dim"))
        print()


def _as_json(problem: Problem) -> dict[str, object]:
    at, severity, code, message = problem
    place = {"path": at.source.path, "line": at.line, "column": at.column}
    return {**place, "severity": severity, "code": code, "message": message}


def _annotation(problem: Problem) -> str:
    at, severity, code, message = problem
    place = f"file={at.source.path.translate(_IN_A_PROPERTY)},line={at.line},col={at.column}"
    return printable(f"::{severity} {place},title={code}::{message.translate(_IN_A_MESSAGE)}")
