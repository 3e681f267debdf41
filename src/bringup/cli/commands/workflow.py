"""List a repository's workflows on the server, or pause one by disabling it.

  bringup workflow disable nightly.yml --reason "the cards are away until Monday"
  bringup workflow enable nightly.yml

A disabled workflow starts no run, and cannot be dispatched or rerun. Its runs in progress go on, other workflows
can still call it, and 'bringup submit' still runs it. What it has missed is not run when it is enabled.
"""

from __future__ import annotations

import argparse
import os
from typing import Any

from bringup.cli.options.subcommands import Columns, Subcommands, add_repo_flag, chosen_repo, print_list, run_subcommand
from bringup.cli.views.text import moment, printable
from bringup.client.api import ApiClient, path


def _state(workflow: Any) -> str:
    if not (disabled := workflow.get("disabled")):
        return "invalid" if workflow["error"] else "enabled"
    why = f": {disabled['reason']}" if disabled["reason"] else ""
    return f"disabled by {disabled['actor']} at {moment(disabled['since'])}{why}"


_COLUMNS: Columns = {
    "FILE": lambda one: os.path.basename(one["path"]),
    "NAME": lambda one: one["name"],
    "EVENTS": lambda one: ", ".join(one["events"]),
    "STATE": _state,
}

main = run_subcommand


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup workflow`."""
    verbs = Subcommands(parser)
    listing = verbs.add("list", _list, "list the workflows, with who disabled any of them and why")
    disabling = verbs.add("disable", _disable, "pause a workflow on all branches, so that it starts no run")
    enabling = verbs.add("enable", _enable, "let a disabled workflow start runs again")
    for verb in disabling, enabling:
        verb.add_argument("workflow", metavar="WORKFLOW", help="the workflow's name in .github/workflows")
    disabling.add_argument("--reason", metavar="TEXT", default="", help="say why, to those who miss its runs")
    for verb in listing, disabling:
        verb.add_argument("--ref", default="", help="look in this branch or tag (default: the default branch)")
    for verb in listing, disabling, enabling:
        add_repo_flag(verb)


def _list(api: ApiClient, arguments: argparse.Namespace) -> None:
    repo = chosen_repo(api, arguments.repo)
    found = api.get(path("repos", repo, "workflows"), ref=arguments.ref)
    print_list(found, _COLUMNS, arguments, printable(f"There are no workflows in {repo}."))


def _disable(api: ApiClient, arguments: argparse.Namespace) -> None:
    repo, file = chosen_repo(api, arguments.repo), os.path.basename(arguments.workflow)
    body = {"reason": arguments.reason}
    api.call("PUT", path("repos", repo, "workflows", file, "disable"), body, ref=arguments.ref)
    print(printable(f"The workflow {file} of {repo} is disabled. Its runs in progress go on."))


def _enable(api: ApiClient, arguments: argparse.Namespace) -> None:
    repo, file = chosen_repo(api, arguments.repo), os.path.basename(arguments.workflow)
    api.call("PUT", path("repos", repo, "workflows", file, "enable"))
    print(printable(f"The workflow {file} of {repo} is enabled."))
