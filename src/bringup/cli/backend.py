"""Choose where a command works: in this home, or on a server.

No other module of the command line makes this choice. The rule is:

- A command works on the server of BRINGUP_URL, or else on that of `bringup login`. With neither, or with
  BRINGUP_URL=local, it works in this home (`open_backend`).
- After a login, a command on one run takes this home's if that is newer than the server's (`find_run`).
- What only a server can do goes to the server of this home if no other is chosen (`open_server`). That covers
  the commands that manage a server, and any change to a run that the server made (`find_run_to_change`).
- Devices and warm files are those of this home's server and its agents while it runs (`backend_for_machines`).

`bringup run` is always local, and does not import this module.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from bringup.cli.local_backend import LocalBackend
from bringup.cli.views.text import print_note
from bringup.client.api import path
from bringup.client.discovery import chosen_url, find_server, login_url
from bringup.client.errors import ServerRefused
from bringup.client.remote import RemoteBackend
from bringup.config.home import Home
from bringup.errors import BringupError, NotFound
from bringup.git.command import Git
from bringup.git.repository import open_repository
from bringup.git.urls import identity
from bringup.store.database import Database
from bringup.store.owners import is_serving
from bringup.store.records import RunRecord
from bringup.units import DAY

Backend: TypeAlias = LocalBackend | RemoteBackend  # they have the same methods for runs, stored files and devices

_CONNECT_SECONDS = 3  # for which a command on a local run waits for the server of the login


def open_backend() -> Backend:
    """Return the server of BRINGUP_URL or of the login, and otherwise this home."""
    return open_server() if chosen_url() else LocalBackend()


def open_server() -> RemoteBackend:
    """Return the server of BRINGUP_URL or of the login, and otherwise the server that runs in this home."""
    return RemoteBackend(find_server())


def backend_for_machines(backend: Backend) -> Backend:
    """Return the server of this home in place of the home if it runs, since only it reaches the agents."""
    return open_server() if isinstance(backend, LocalBackend) and is_serving(Home.from_environment()) else backend


def find_run_to_change(text: str | None) -> tuple[RunRecord, Backend]:
    """Return a run and the backend that may change it, which is the server for every run that a server made."""
    run, backend = find_run(text)
    if isinstance(backend, LocalBackend) and backend.is_served(run):
        server = open_server()
        return server.load(run.id), server
    return run, backend


def find_run(text: str | None, attempt: int | None = None) -> tuple[RunRecord, Backend]:
    """Return the run whose id is `text`, or the latest run if no id was given, and the backend that has it."""
    if text is not None and (not text.isdecimal() or len(text) > 15):
        raise BringupError(f"there is no run '{text}'", "'bringup runs' lists their ids")
    run_id = None if text is None else int(text)
    if url := login_url():
        local = LocalBackend()
        if (run := _local_run(local, run_id)) and _is_newer_than_servers(run, by_id=run_id is not None):
            print(f"This is run {run.id} of this machine. For the server's, set BRINGUP_URL={url}.", file=sys.stderr)
            return local.load(run.id, attempt), local
    backend = open_backend()
    return backend.load(_default_run(backend) if run_id is None else run_id, attempt), backend


def _local_run(local: LocalBackend, run_id: int | None) -> RunRecord | None:
    """Return this home's run with an id, or else this checkout's latest, unless a server made it."""
    try:
        runs = local.latest(1, current_repository(local)) if run_id is None else [local.load(run_id)]
    except NotFound:
        return None
    return runs[0] if runs and not local.is_served(runs[0]) else None


def _is_newer_than_servers(run: RunRecord, *, by_id: bool) -> bool:
    """Tell whether a local run is newer than the server's of that id, or else than the user's own latest there.

    If the server does not answer, only a run of the last day counts, since an old one is seldom what is meant.
    """
    api, last_active = find_server(), run.finished or run.created
    api.connect_seconds = _CONNECT_SECONDS
    try:
        if by_id:
            found = [api.get(path("runs", run.id))]
        else:
            repo = repo_of_checkout(api.get("repos"))
            name = repo["name"] if repo else run.info.repository
            found = api.get("runs", repo=name, actor=api.get("me")["name"], limit=1)
    except BringupError as error:
        is_absent = isinstance(error, ServerRefused) and error.status == 404
        return is_absent or last_active > time.time() - DAY
    return not found or last_active > float(found[0]["created"])


def _default_run(backend: Backend) -> int:
    """Return the id of the latest run of this checkout's repository, or the latest of all if it has none."""
    repository = current_repository(backend)
    if repository and (own := backend.latest(1, repository)):
        return own[0].id
    if not (latest := backend.latest(1)):
        raise BringupError("there are no runs yet", f"start one with {starting_command(backend)}")
    if repository:
        note = f"{repository} has no runs; this is run {latest[0].id}, of {latest[0].info.repository}."
        print_note(note)
    return latest[0].id


def starting_command(backend: Backend) -> str:
    """Return the command that starts a run on this backend, in quotes."""
    return "'bringup submit'" if isinstance(backend, RemoteBackend) else "'bringup run'"


def query_history(
    backend: Backend, locally: Callable[[Database], Any], route: str, body: bytes | None = None, /, **query: object
) -> Any:
    """Query the history of tests or metrics, with `locally` in this home or with `route` on a server.

    Both give the same plain data. A request with a body is a POST.
    """
    if isinstance(backend, LocalBackend):
        return locally(backend.database)
    return backend.api.call("GET" if body is None else "POST", route, body, **query)


def current_repository(backend: Backend) -> str | None:
    """Return the owner/name of the current checkout, or None if there is none or the server does not have it."""
    if isinstance(backend, RemoteBackend):
        repo = repo_of_checkout(backend.api.get("repos"))
        return str(repo["full_name"]) if repo else None
    try:
        return open_repository(os.getcwd()).name
    except (BringupError, FileNotFoundError):
        return None


def repo_of_checkout(repos: Sequence[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    """Return the server's repository that the current folder is a checkout of."""
    with suppress(BringupError):
        checkout = open_repository(os.getcwd())
        urls = {checkout.root, Git(checkout.root).ask("config", "remote.origin.url")}
        exact = [repo for repo in repos if _location(repo["url"]) in map(_location, filter(None, urls))]
        if found := exact or [repo for repo in repos if repo["full_name"].lower() == checkout.name.lower()]:
            return found[0]
    return None


def _location(url: str) -> str:
    folder = url.removeprefix("file://")
    return os.path.realpath(folder).removesuffix("/.git") if folder.startswith("/") else identity(url)
