"""Create, list or revoke the server's tokens.

  bringup token create --role developer --name ada --days 90
  bringup token create --role viewer --repo compiler runtime
  bringup token create --role agent --machine npu-box-1 --label npu in-service --group npu-rack

A viewer reads. A developer also starts, cancels and approves runs, and opens shells. An admin also changes
repositories, secrets and tokens. An agent only runs the jobs that it is given.

With --repo the role holds in those repositories alone, and all others are hidden. Such an admin changes their secrets,
variables and environments, and nothing of the server as a whole.
"""

from __future__ import annotations

import argparse
import sys

from bringup.cli.options.subcommands import (
    Columns,
    Subcommands,
    filled_columns,
    print_list,
    run_subcommand,
    split_labels,
)
from bringup.cli.views.text import moment
from bringup.client.api import ApiClient, path

_COLUMNS: Columns = {
    "ID": lambda token: token["id"],
    "NAME": lambda token: token["name"],
    "ROLE": lambda token: token["role"],
    "REPOSITORIES": lambda token: "all" if token.get("repos") is None else ", ".join(token["repos"]) or "none",
    "CREATED": lambda token: moment(token["created"]),
    "EXPIRES": lambda token: moment(token["expires"]) if token["expires"] else "never",
}
_AGENT_COLUMNS: Columns = {
    "MACHINE": lambda token: token.get("machine"),
    "LABELS": lambda token: ",".join(token.get("labels") or ()),
    "GROUP": lambda token: token.get("group"),
}

main = run_subcommand


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup token`."""
    verbs = Subcommands(parser)
    creating = verbs.add("create", _create, "print a new token")
    creating.add_argument("--role", required=True, choices=("viewer", "developer", "admin", "agent"))
    creating.add_argument("--name", default="", help="name its holder in runs and the audit log (default: the role)")
    creating.add_argument(
        "--repo", metavar="NAME", nargs="+", action="extend", help="hold it to these repositories (default: all)"
    )
    creating.add_argument("--machine", metavar="NAME", help="hold an agent's token to this name (default: any)")
    text = "hold an agent's token to these labels, those of its devices and images too (default: any)"
    creating.add_argument("--label", nargs="+", action="extend", help=text)
    text = "hold an agent's token to this group (default: any that is not reserved)"
    creating.add_argument("--group", metavar="NAME", help=text)
    creating.add_argument("--days", metavar="N", type=float, help="let it expire after N days (default: never)")
    verbs.add("list", _list, "list the tokens")
    revoking = verbs.add("revoke", _revoke, "revoke a token, and end its logins and shells")
    revoking.add_argument("id", metavar="ID", type=int)


def _create(api: ApiClient, arguments: argparse.Namespace) -> None:
    body = {"role": arguments.role, "name": arguments.name, "days": arguments.days}
    if arguments.repo:
        body["repos"] = arguments.repo
    labels = split_labels(arguments.label) if arguments.label else None
    limits = {"machine": arguments.machine, "labels": labels, "group": arguments.group}
    body |= {key: value for key, value in limits.items() if value is not None}  # an older server refuses them
    token = api.call("POST", "tokens", body)
    if sys.stderr.isatty():
        print(f"This is token {token['id']}, for {token['name']}. It is not shown again.", file=sys.stderr)
    print(token["token"])


def _list(api: ApiClient, arguments: argparse.Namespace) -> None:
    tokens = api.get("tokens")
    print_list(tokens, {**_COLUMNS, **filled_columns(_AGENT_COLUMNS, tokens)}, arguments, "There are no tokens.")


def _revoke(api: ApiClient, arguments: argparse.Namespace) -> None:
    api.call("DELETE", path("tokens", arguments.id))
    print(f"Token {arguments.id} is revoked.")
