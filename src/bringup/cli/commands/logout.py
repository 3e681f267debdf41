"""Log out of the server of 'bringup login', so that commands work in this home again.

The server revokes the token, unless an admin made it.
"""

from __future__ import annotations

import argparse
import os
import sys

from bringup.cli.views.text import printable
from bringup.client.api import ApiClient
from bringup.client.saved_login import login_file, read_login
from bringup.config.home import Home
from bringup.errors import BringupError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup logout`, which has none."""


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup logout`, and return its exit code."""
    home = Home.from_environment()
    if not (login := read_login(home)):
        print("You are not logged in.")
        return 0
    os.unlink(login_file(home))
    try:
        ApiClient(login.url, login.token).log_out()
    except BringupError as error:
        print(f"The token is deleted here, but could not be revoked: {printable(error.cause)}.", file=sys.stderr)
    print(f"You are logged out of {login.url}.")
    return 0
