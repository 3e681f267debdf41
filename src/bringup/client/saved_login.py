"""Keep the server and the token of `bringup login` in the home, which no sandbox shows."""

from __future__ import annotations

import json
import os
import re

from bringup.config.home import Home
from bringup.errors import BringupError
from bringup.system.files import write_private
from bringup.tuples import NamedTuple

_FORMAT = 1


class SavedLogin(NamedTuple):
    """This is a server's address, with a token for it."""

    url: str
    token: str


def login_file(home: Home) -> str:
    """Return the path of the file that holds the login."""
    return os.path.join(home.path, "login.json")


def read_login(home: Home) -> SavedLogin | None:
    """Return the saved login, or None if there is none."""
    path = login_file(home)
    try:
        with open(path, "rb") as file:
            fields = json.load(file)
        login = SavedLogin(fields["url"], fields["token"])
        if fields["format"] == _FORMAT and all(re.fullmatch("[!-~]+", text) for text in login):
            return login
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError):
        pass
    raise BringupError(f"{path} is damaged, or from a newer bringup", "delete it, and run 'bringup login' again")


def save_login(home: Home, login: SavedLogin) -> None:
    """Save a login in place of any other, for this user alone to read."""
    home.folder()
    write_private(login_file(home), json.dumps({"format": _FORMAT, **login._asdict()}) + "\n")
