"""Keep what jobs have left on a machine from passing to another repository with the same name.

A machine keeps tools, persistent folders and warm files by a repository's name. An agent may be away when a repository
is removed, or when its server gets a new database. So each machine notes which registration a name last stood for,
on each server that it works for.
"""

from __future__ import annotations

import json
import os
from urllib.parse import quote

from bringup.config.home import Home
from bringup.isolation.sandbox.layers import persistent_folders
from bringup.isolation.tool_cache import tool_folders
from bringup.system.files import read_or_empty, write_private
from bringup.system.locks import locked
from bringup.system.removal import discard_tree
from bringup.warm.folders import warm_root

_FORMAT = 1
OWN_SERVER = "local"  # in place of a URL, for the server that has this home


def claim_repository_files(home: Home, server: str, name: str, registration: str) -> None:
    """Remove the files that are kept under a repository's name, if the server has given it to another repository."""
    path = os.path.join(home.folder("registrations"), quote(name.lower(), safe=""))
    if _registrations(path).get(server) == registration:
        return
    with locked(f"{path}+lock"):
        known = _registrations(path)
        # With no entry, the files are from `bringup run`, an earlier release or another server, and are shared.
        if server in known and registration not in known.values():
            remove_repository_files(home, name)
        write_private(path, json.dumps({"format": _FORMAT, "servers": {**known, server: registration}}))


def remove_repository_files(home: Home, name: str) -> None:
    """Remove a repository's tools, persistent folders and warm files from this machine."""
    for folder in *tool_folders(home, name), persistent_folders(home, name), warm_root(home, name):
        discard_tree(folder, home.folder("trash"))


def _registrations(path: str) -> dict[str, str]:
    """Return what a name last stood for on each server."""
    try:
        return dict(json.loads(read_or_empty(path))["servers"])
    except ValueError:  # there is no such file yet
        return {}
