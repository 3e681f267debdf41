"""Find the server and the token for it: in the environment, in the saved login, or from the server of this home."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from urllib.parse import urlsplit

from bringup.client.api import ApiClient
from bringup.client.saved_login import read_login
from bringup.config.home import Home
from bringup.errors import BringupError
from bringup.store.owners import is_serving

LOCAL = "local"  # as BRINGUP_URL, it means this home in spite of a login


def chosen_url() -> str:
    """Return the address in BRINGUP_URL or else that of the login, or "" if commands work in this home."""
    return login_url() or _given_url()


def login_url() -> str:
    """Return the address of the login, or "" if there is none or the environment overrides it."""
    if os.environ.get("BRINGUP_URL", "").strip() or _given_token():  # which is not meant for the login's server
        return ""
    login = read_login(Home.from_environment())
    return login.url if login else ""


def find_server() -> ApiClient:
    """Return a client for the server."""
    if (url := chosen_url()) and not _given_token():
        login = read_login(Home.from_environment())
        if login and login.url == url:
            return ApiClient(login.url, login.token)
    return ApiClient(*find_credentials())


def find_credentials() -> tuple[str, str]:
    """Return the server's address and the token, but never those of a login, which an agent cannot use."""
    url, token = _given_url(), checked_token(_given_token(), "BRINGUP_TOKEN")
    if url and token:
        return url, token
    home = Home.from_environment()
    own = _own_url(home)
    if url and own not in (url, url.replace("://localhost:", "://127.0.0.1:")):
        remedy = "run 'bringup login', or have an admin make one with 'bringup token create'"
        raise BringupError("BRINGUP_URL is set and BRINGUP_TOKEN is not", remedy)
    if not (own and is_serving(home)):  # its port may be anyone's by now
        cause = f"no server runs in {home.path}"
        remedy = "start one with 'bringup serve', run 'bringup login URL', or set BRINGUP_URL and BRINGUP_TOKEN"
        raise BringupError(cause, remedy)
    return own, token or _own_token(home)


def checked_token(text: str, source: str) -> str:
    """Return a token without the spaces around it. `source` says where it came from."""
    if not re.fullmatch("[!-~]*", token := text.strip()):
        raise BringupError(f"{source} holds a character that no token has", "copy it again")
    return token


def checked_url(text: str, source: str) -> str:
    """Return a server's address without a final slash. `source` says where it came from."""
    url = text.strip().rstrip("/")
    with suppress(ValueError):
        if re.fullmatch(r"https?://[!-~]+", url) and not re.search("[@?#]", url):
            parts = urlsplit(url)
            if (parts.hostname or "").encode("idna") and parts.port != 0:
                return url
    raise BringupError(f"{source} is not the address of a server", "write it as https://HOST or http://HOST:PORT")


def _given_url() -> str:
    url = os.environ.get("BRINGUP_URL", "").strip()
    return "" if url in ("", LOCAL) else checked_url(url, "BRINGUP_URL")


def _given_token() -> str:
    return os.environ.get("BRINGUP_TOKEN", "").strip()


def _own_url(home: Home) -> str:
    try:
        with open(os.path.join(home.path, "server.json"), "rb") as file:
            return str(json.load(file)["url"])
    except (OSError, ValueError, KeyError, TypeError):
        return ""


def _own_token(home: Home) -> str:
    name = os.path.join(home.path, "token")
    with suppress(OSError), open(name, errors="replace") as file:
        if re.fullmatch("[!-~]+", token := file.read(1000).strip()):
            return token
    raise BringupError(f"cannot read a token from {name}", "set BRINGUP_TOKEN")
