"""Set, list or remove a repository's environments on the server.

  bringup environment set production --branch main --branch 'release/*' --reviewer ada
  bringup secret set DEPLOY_KEY --environment production

'set' replaces all the rules of an environment, and keeps its secrets and variables.
"""

from __future__ import annotations

import argparse

from bringup.cli.options.subcommands import Columns, Subcommands, add_repo_flag, chosen_repo, print_list, run_subcommand
from bringup.cli.views.text import printable
from bringup.client.api import ApiClient, path

_COLUMNS: Columns = {
    "NAME": lambda one: one["name"],
    "BRANCHES": lambda one: ", ".join(one["branches"]) or "any",
    "REVIEWERS": lambda one: ", ".join(one["reviewers"]),
}

main = run_subcommand


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup environment`."""
    verbs = Subcommands(parser)
    setting = verbs.add("set", _set, "make an environment, or replace its rules")
    listing = verbs.add("list", _list, "list the environments")
    removing = verbs.add("remove", _remove, "remove an environment, with its secrets and variables")
    for verb in setting, removing:
        verb.add_argument("name", metavar="NAME")
    for verb in setting, listing, removing:
        add_repo_flag(verb)
    text = "allow only these branches, or tags as refs/tags/PATTERN (repeatable; default: any ref)"
    setting.add_argument("--branch", metavar="PATTERN", action="append", default=[], help=text)
    text = "add a reviewer, by a person's or a token's name; one of them must approve (repeatable)"
    setting.add_argument("--reviewer", metavar="NAME", action="append", default=[], help=text)


def _set(api: ApiClient, arguments: argparse.Namespace) -> None:
    repo, rules = chosen_repo(api, arguments.repo), {"branches": arguments.branch, "reviewers": arguments.reviewer}
    api.call("PUT", path("repos", repo, "environments", arguments.name), rules)
    refs = " or ".join(arguments.branch) or "any ref"
    review = f"once {' or '.join(arguments.reviewer)} approves" if arguments.reviewer else "with no review"
    print(printable(f"The environment {arguments.name} of {repo} takes jobs from {refs}, {review}."))


def _list(api: ApiClient, arguments: argparse.Namespace) -> None:
    repo = chosen_repo(api, arguments.repo)
    found = api.get(path("repos", repo, "environments"))
    print_list(found, _COLUMNS, arguments, printable(f"There are no environments in {repo}."))


def _remove(api: ApiClient, arguments: argparse.Namespace) -> None:
    repo = chosen_repo(api, arguments.repo)
    api.call("DELETE", path("repos", repo, "environments", arguments.name))
    print(printable(f"The environment {arguments.name} of {repo} is removed, with its secrets and variables."))
