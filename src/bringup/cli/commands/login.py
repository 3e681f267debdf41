"""Log in to a server, so that commands find it with no BRINGUP_URL and no BRINGUP_TOKEN.

  bringup login https://ci.example.com                        confirm a code in a browser, on any machine
  bringup login https://ci.example.com --with-token < FILE    use a token that an admin made

Commands such as 'runs' and 'logs' then work on that server. 'bringup run' stays on this machine, and 'shell', 'logs'
and the like still find its runs. With BRINGUP_URL=local every command works in this home.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from contextlib import suppress
from functools import partial

from bringup.cli.options.subcommands import read_secret_value
from bringup.cli.views.text import printable
from bringup.client.api import ApiClient
from bringup.client.discovery import checked_token, checked_url, chosen_url
from bringup.client.errors import TokenRefused
from bringup.client.saved_login import SavedLogin, read_login, save_login
from bringup.config.home import Home
from bringup.errors import BringupError

_POLL_SECONDS = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup login`."""
    text = "the server's address (default: $BRINGUP_URL, or that of the last login)"
    parser.add_argument("url", metavar="URL", nargs="?", help=text)
    parser.add_argument("--with-token", action="store_true", help="read a token from stdin, and use no browser")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup login`, and return its exit code."""
    home = Home.from_environment()
    home.folder()  # before anyone types a code, in case it cannot be made
    url = checked_url(arguments.url, "that") if arguments.url else chosen_url()
    if not url:
        raise BringupError("no server is named", "give its address, as in 'bringup login https://ci.example.com'")
    previous = read_login(home)
    if arguments.with_token:
        token = checked_token(read_secret_value(None, "Token"), "the token")
    else:
        token = _token_by_code(ApiClient(url, ""))
    api = ApiClient(url, token)
    name = api.get("me")["name"]
    save_login(home, SavedLogin(url, token))
    if previous and previous.url != url:  # on the same server, open shells and borrowings would end with it
        with suppress(BringupError):  # that server may be gone, and the token expires anyway
            ApiClient(previous.url, previous.token).log_out()
    print(f"You are logged in to {url} as {printable(name)}.")
    if os.environ.get("BRINGUP_TOKEN", "").strip():
        print("BRINGUP_TOKEN is set, and is used in place of this login until you unset it.", file=sys.stderr)
    elif chosen_url() != url:
        print("BRINGUP_URL is set, and is used in place of this login until you unset it.", file=sys.stderr)
    return 0


def _token_by_code(api: ApiClient) -> str:
    try:
        login = api.call("POST", "login")
    except TokenRefused:  # this route takes none, so the server does not have it
        cause = f"{api.url} runs an older bringup, to which nobody can sign in"
        raise BringupError(cause, "have it upgraded, or use a token with 'bringup login --with-token'") from None
    print(f"Open {printable(login['url'])} in a browser, on any machine,", file=sys.stderr)
    print(f"and type the code {printable(login['code'])} within {login['seconds'] // 60} minutes.", file=sys.stderr)
    poll = partial(api.call, "POST", "login/token", {"secret": login["secret"]})
    while not (token := api.with_retries(poll)["token"]):
        time.sleep(_POLL_SECONDS)
    return str(token)
