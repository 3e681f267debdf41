"""Provide the subcommands `set`, `list` and `remove`, which `secret` and `variable` share."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping
from typing import Any

from bringup.cli.options.subcommands import Columns, Subcommands, chosen_repo, print_list
from bringup.cli.views.text import moment, printable
from bringup.client.api import ApiClient, path
from bringup.errors import BringupError

BodyReader = Callable[[argparse.Namespace], Mapping[str, object]]


class ValueSubcommands:
    """These subcommands act on one repository, on each of several, or on what all repositories share."""

    def __init__(self, noun: str, columns: Columns, read_body: BodyReader) -> None:
        self._noun = noun
        self._columns: Columns = {"NAME": lambda one: one["name"], **columns, "SET": lambda one: moment(one["updated"])}
        self._read_body = read_body

    def add_to(self, parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
        """Add the subcommands, and return the parser of `set`."""
        verbs = Subcommands(parser)
        set_verb = verbs.add("set", self._set, f"set a {self._noun}")
        list_verb = verbs.add("list", self._list, f"list the {self._noun}s")
        remove_verb = verbs.add("remove", self._remove, f"remove a {self._noun}")
        for verb in set_verb, remove_verb:
            verb.add_argument("name", metavar="NAME", type=_name)
        for verb in set_verb, list_verb, remove_verb:
            choice = verb.add_mutually_exclusive_group()
            text = "use this repository of the server; repeat it for several (default: this checkout's)"
            choice.add_argument("--repo", metavar="NAME", action="append", help=text)
            text = f"use the {self._noun}s of all repositories, which those added later get too"
            choice.add_argument("--all-repos", action="store_true", help=text)
            verb.add_argument("--environment", metavar="NAME", help="use this environment, not the whole repository")
        return set_verb

    def _set(self, api: ApiClient, arguments: argparse.Namespace) -> None:
        repos, name = list(self._read(api, arguments)), arguments.name.upper()
        body = self._read_body(arguments)
        for repo in repos:
            api.call("PUT", self._path(repo, name), body, environment=arguments.environment)
            print(f"The {self._noun} {name} of {_place(repo, arguments)} is set.")
        for value in api.get(self._path("")) if arguments.all_repos else []:
            if value["name"] == name and value["overridden_in"]:
                print(f"A {self._noun} of their own wins over it in: {printable(', '.join(value['overridden_in']))}.")

    def _list(self, api: ApiClient, arguments: argparse.Namespace) -> None:
        by_repo, columns = self._read(api, arguments), dict(self._columns)
        values = [{**value, "repo": repo or None} for repo, values in by_repo.items() for value in values]
        if arguments.all_repos:
            columns["OVERRIDDEN IN"] = lambda one: ", ".join(one["overridden_in"])
        elif any(value.get("all_repos") for value in values):
            columns["FROM"] = lambda one: "all repositories" if one["all_repos"] else one["repo"]
        if len(by_repo) > 1:
            columns = {"REPO": lambda one: one["repo"], **columns}
        places = " or ".join(_place(repo, arguments) for repo in by_repo)
        preposition = "for" if arguments.all_repos else "in"
        print_list(values, columns, arguments, f"There are no {self._noun}s {preposition} {places}.")

    def _remove(self, api: ApiClient, arguments: argparse.Namespace) -> None:
        name, errors = arguments.name.upper(), []
        for repo in self._read(api, arguments):
            try:
                api.call("DELETE", self._path(repo, name), environment=arguments.environment)
            except BringupError as error:  # a leaked secret must still go from the others
                errors.append(error)
            else:
                print(f"The {self._noun} {name} of {_place(repo, arguments)} is removed.")
        if errors:
            raise BringupError("; ".join(error.cause for error in errors), errors[0].remedy)

    def _read(self, api: ApiClient, arguments: argparse.Namespace) -> dict[str, list[Any]]:
        """Return the values of each chosen repository, with "" for all. So a wrong name fails before any change."""
        if not arguments.all_repos:
            repos = [chosen_repo(api, name) for name in arguments.repo or [None]]
        elif arguments.environment:
            raise BringupError("an environment belongs to one repository", "give --repo in place of --all-repos")
        else:
            repos = [""]
        return {repo: api.get(self._path(repo), environment=arguments.environment) for repo in repos}

    def _path(self, repo: str, *name: str) -> str:
        return path("repos", repo, f"{self._noun}s", *name) if repo else path(f"{self._noun}s", *name)


def _place(repo: str, arguments: argparse.Namespace) -> str:
    if not repo:
        return "all repositories"
    return printable(f"{repo}'s environment {arguments.environment}" if arguments.environment else repo)


def _name(text: str) -> str:
    if not (text.isascii() and text.isidentifier()):  # it may be NAME=SECRET, so it is not repeated
        raise argparse.ArgumentTypeError("use letters, digits and _, and no digit first")
    return text
