"""Set, list or remove the secrets of repositories on the server. A secret's value cannot be read back.

  bringup secret set NPM_TOKEN                         asks for the value
  gh auth token | bringup secret set GH_PAT --repo compiler
  bringup secret set SSH_KEY --file id_ed25519 --protected
  bringup secret set NPM_TOKEN --repo compiler --repo runtime
  bringup secret set NPM_TOKEN --all-repos             also for those that are added later

A fork's pull request gets no secret. Uploaded and resumed runs get no protected one, and none of an environment.
"""

from __future__ import annotations

import argparse

from bringup.cli.options.subcommands import Columns, read_secret_value, run_subcommand
from bringup.cli.options.values import ValueSubcommands
from bringup.errors import BringupError

_COLUMNS: Columns = {"PROTECTED": lambda secret: "yes" if secret["protected"] else "no"}

main = run_subcommand


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup secret`."""
    verb = ValueSubcommands("secret", _COLUMNS, _read_body).add_to(parser)
    verb.set_defaults(on_surplus="other users can see a command line, so give the value at the prompt or on stdin")
    verb.add_argument("--file", metavar="FILE", help="read the value from this file (default: a prompt, or stdin)")
    text = "withhold it from uploaded and resumed runs (default: unchanged, and off for a new secret)"
    verb.add_argument("--protected", action=argparse.BooleanOptionalAction, help=text)


def _read_body(arguments: argparse.Namespace) -> dict[str, object]:
    if not (value := read_secret_value(arguments.file, f"The value of {arguments.name}")):
        raise BringupError("the value is empty", "'bringup secret remove' removes a secret")
    return {"value": value, "protected": arguments.protected}
