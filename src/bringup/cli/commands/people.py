"""List the people who have signed in to the server, sign one out, or remove one.

Their roles follow their rights at GitHub or Gitea, so to keep someone out, take those away.
"""

from __future__ import annotations

import argparse
from collections import Counter
from typing import Any

from bringup.cli.options.subcommands import Columns, Subcommands, print_list, run_subcommand
from bringup.cli.views.text import moment, printable
from bringup.client.api import ApiClient, path

_NAMED_REPOS = 3

main = run_subcommand


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup people`."""
    verbs = Subcommands(parser)
    verbs.add("list", _list, "list the people who have signed in")
    signing_out = verbs.add("sign-out", _sign_out, "end a person's logins, streams and shells")
    removing = verbs.add("remove", _remove, "sign a person out, and free their name for another account")
    for verb in signing_out, removing:
        verb.add_argument("name", metavar="NAME")


def _list(api: ApiClient, arguments: argparse.Namespace) -> None:
    columns: Columns = {
        "NAME": lambda person: person["name"],
        "ACCOUNT": lambda person: person["account_id"],
        "SIGNED IN": lambda person: moment(person["signed_in"]),
        "LOGINS": lambda person: person["logins"],
        "ROLES": _roles,
    }
    print_list(api.get("people"), columns, arguments, "Nobody has signed in.")


def _roles(person: dict[str, Any]) -> str:
    if person["is_admin"]:
        return "admin of the server"
    roles = person["roles"] or {}
    if len(roles) <= _NAMED_REPOS:
        return ", ".join(f"{role} of {repository}" for repository, role in roles.items())
    return ", ".join(f"{role} of {count}" for role, count in Counter(roles.values()).items())


def _sign_out(api: ApiClient, arguments: argparse.Namespace) -> None:
    api.call("POST", path("people", arguments.name, "sign-out"))
    print(f"{printable(arguments.name)} is signed out.")


def _remove(api: ApiClient, arguments: argparse.Namespace) -> None:
    api.call("DELETE", path("people", arguments.name))
    print(f"{printable(arguments.name)} is removed.")
