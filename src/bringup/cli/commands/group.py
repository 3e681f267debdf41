"""List the groups of machines, or reserve one for repositories.

  bringup group reserve npu-rack --repo compiler --repo runtime

A machine joins a group with 'bringup agent --group NAME', and a job names it with 'runs-on: {group: NAME}'.
The machines of a reserved group take no job of another repository, whether or not the job names the group.
"""

from __future__ import annotations

import argparse

from bringup.cli.options.subcommands import Columns, Subcommands, print_list, run_subcommand
from bringup.client.api import ApiClient, path
from bringup.config.model import check_group_name

_COLUMNS: Columns = {
    "NAME": lambda group: group["name"],
    "REPOSITORIES": lambda group: "all" if group["repos"] is None else ",".join(group["repos"]) or "none",
    "MACHINES": lambda group: ",".join(group["machines"]),
}

main = run_subcommand


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup group`."""
    verbs = Subcommands(parser)
    verbs.add("list", _list, "list the groups, with their machines and repositories")
    reserving = verbs.add("reserve", _reserve, "reserve a group for these repositories, in place of those that it had")
    reserving.add_argument("name", metavar="GROUP")
    text = "let this repository use the group; repeat the flag for more"
    reserving.add_argument("--repo", metavar="NAME", action="extend", nargs="+", required=True, help=text)
    releasing = verbs.add("release", _release, "open a group to all repositories")
    releasing.add_argument("name", metavar="GROUP")


def _list(api: ApiClient, arguments: argparse.Namespace) -> None:
    print_list(api.get("groups"), _COLUMNS, arguments, "There are no groups. 'bringup agent --group NAME' adds one.")


def _reserve(api: ApiClient, arguments: argparse.Namespace) -> None:
    check_group_name(arguments.name)
    group = api.call("PUT", path("groups", arguments.name, "reservation"), {"repos": arguments.repo})
    print(f"The group {arguments.name} is reserved for {', '.join(group['repos'])}.")
    print(f"Its machines are: {', '.join(group['machines']) or 'none yet'}.")
    print("Another machine needs a token from 'bringup token create --role agent --group NAME' to join it.")


def _release(api: ApiClient, arguments: argparse.Namespace) -> None:
    check_group_name(arguments.name)
    api.call("DELETE", path("groups", arguments.name, "reservation"))
    print(f"The group {arguments.name} is open to all repositories.")
