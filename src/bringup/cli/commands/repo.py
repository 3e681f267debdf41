"""Add, list, change or remove the repositories that the server runs workflows for.

  bringup repo add compiler https://github.com/lab/compiler --token          asks for the token
  gh auth token | bringup repo add compiler https://github.com/lab/compiler --token
  bringup repo add compiler https://git.lab/ml/compiler --forge gitea --token-file token.txt
  bringup repo add compiler https://github.com/lab/compiler --app-id 1234 --app-key-file app.pem
  bringup repo add trial .                                                   a folder on the server's machine
  bringup repo set compiler --webhook --poll 600
  bringup repo set compiler --share-with runtime models                      their jobs may read its artifacts

Credentials let the server fetch a private repository, see pull requests and send statuses.
"""

from __future__ import annotations

import argparse
import os
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from bringup.cli.options.subcommands import Columns, Subcommands, print_list, read_secret_value, run_subcommand
from bringup.cli.views.text import printable
from bringup.client.api import ApiClient, path
from bringup.errors import BringupError

_COLUMNS: Columns = {
    "NAME": lambda repo: repo["name"],
    "URL": lambda repo: repo["url"],
    "FORGE": lambda repo: repo["forge"],
    "POLLED": lambda repo: f"every {repo['poll_seconds']:g}s" if repo["poll_seconds"] else "never",
    "STATE": lambda repo: "; ".join(f"{one['of']}: {one['message']}" for one in repo["health"]["errors"]) or "ok",
    "SHARED WITH": lambda repo: "all" if repo.get("shared_with") == "all" else ", ".join(repo.get("shared_with", ())),
}
_APP_PERMISSIONS = (
    "write Checks and Commit statuses; read Contents, Pull requests and Merge queues; and whatever jobs' tokens need"
)

main = run_subcommand


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup repo`."""
    verbs = Subcommands(parser)
    adding = verbs.add("add", _add, "add a repository")
    verbs.add("list", _list, "list the repositories, and what is wrong with each")
    setting = verbs.add("set", _set, "change a repository; what is left out stays")
    removing = verbs.add("remove", _remove, "cancel its runs, and remove it with its secrets, environments and caches")
    for verb in adding, setting, removing:
        verb.add_argument("name", metavar="NAME", help="the repository's name on the server")
    adding.add_argument("url", metavar="GIT_URL", help="its URL, as for 'git clone' on the server's machine")
    for verb in adding, setting:
        _add_settings(verb)
    setting.add_argument("--webhook", action="store_true", help="create its webhook at the forge, with its credentials")
    text = "replace the secret of its webhook or of its App's, or the key of its badges (repeatable)"
    setting.add_argument("--rotate", choices=("webhook", "app-webhook", "badges"), action="append", help=text)
    sharing = setting.add_mutually_exclusive_group()
    text = "let the jobs of only these repositories read its artifacts, and use it as a private action"
    sharing.add_argument("--share-with", metavar="NAME", nargs="+", action="extend", help=text)
    sharing.add_argument("--share-with-all", action="store_true", help="let the jobs of every repository do so")
    sharing.add_argument("--share-with-none", action="store_true", help="let no other repository's jobs do so")


def _add_settings(verb: argparse.ArgumentParser) -> None:
    text = "name its forge (default: github for github.com, else git, which has no statuses or pull requests)"
    verb.add_argument("--forge", choices=("github", "gitea", "git"), help=text)
    verb.add_argument("--api-url", metavar="URL", help="use this URL for the forge's API, if it is not the usual one")
    verb.add_argument("--poll", metavar="SECONDS", type=float, help="look for pushes this often, or never with 0")
    verb.set_defaults(on_surplus="--token takes no value, since other users can see a command line")
    credentials = verb.add_argument_group("credentials")
    text = "read the forge's token at a prompt, or from stdin"
    credentials.add_argument("--token", action="store_true", help=text)
    credentials.add_argument("--token-file", metavar="FILE", help="read the token from a file; an empty one means none")
    credentials.add_argument("--app-id", metavar="ID", help="use this GitHub App in place of a token")
    credentials.add_argument("--app-key-file", metavar="FILE", help="read the App's private key, in PEM")


def _add(api: ApiClient, arguments: argparse.Namespace) -> None:
    is_folder = os.path.isdir(arguments.url) or ":" not in arguments.url.partition("/")[0]  # as git tells them apart
    url = os.path.abspath(arguments.url) if is_folder else arguments.url
    repo = api.call("POST", "repos", {"name": arguments.name, "url": url, **_settings(arguments)})
    print(printable("\n".join(_what_comes_next(repo))))


def _what_comes_next(repo: Mapping[str, Any]) -> Iterator[str]:
    name, seconds = repo["name"], repo["poll_seconds"]
    yield f"Added {name}, from {repo['url']}. The next push starts its workflows; what is there now starts none."
    yield f"The server looks for pushes every {seconds:g}s." if seconds else "The server does not poll it."
    yield from (f"Note: {note}" for note in repo["notes"])
    yield from _app_set_up(name, repo["app_webhook"]) if repo.get("app_webhook") else _webhook_set_up(repo)
    yield f"\nTo start a run now: bringup dispatch {name} WORKFLOW, or bringup submit in a checkout"


def _webhook_set_up(repo: Mapping[str, Any]) -> Iterator[str]:
    yield "\nIf a forge hosts it, this webhook brings pushes at once. Its secret is not shown again."
    yield f"  URL           {repo['webhook_url']}\n  Secret        {repo['webhook_secret']}"
    yield "  Content type  application/json"
    if repo["forge"] != "git":
        yield f"Or have the server make it: bringup repo set {repo['name']} --webhook"


def _app_set_up(name: str, webhook: Mapping[str, Any]) -> Iterator[str]:
    if not webhook["secret"]:
        yield f"\nThe App's webhook, {webhook['url']}, serves it too, with the secret that was shown before."
        yield f"If that is lost: bringup repo set {name} --rotate app-webhook"
        return
    yield "\nEnter this in the App's settings, once for all its repositories. The secret is not shown again."
    yield f"  Webhook URL   {webhook['url']}\n  Secret        {webhook['secret']}"
    events = f"those that your workflows use, of {', '.join(webhook['events'])}"
    for label, text in ("Permissions", _APP_PERMISSIONS), ("Events", events):
        yield textwrap.fill(text, 100, initial_indent=f"  {label:14}", subsequent_indent=" " * 16)


def _list(api: ApiClient, arguments: argparse.Namespace) -> None:
    print_list(api.get("repos"), _COLUMNS, arguments, "There are no repositories. Add one with 'bringup repo add'.")


def _set(api: ApiClient, arguments: argparse.Namespace) -> None:
    settings, rotated = _settings(arguments), arguments.rotate or []
    if own := [name for name in rotated if name != "app-webhook"]:
        settings["rotate"] = own
    if "app-webhook" in rotated:
        settings["rotate_app_webhook"] = True
    if arguments.share_with_all:
        settings["shared_with"] = "all"
    elif arguments.share_with or arguments.share_with_none:
        settings["shared_with"] = arguments.share_with or []
    if not (settings or arguments.webhook):
        raise BringupError("say what to change", "see 'bringup repo set --help'")
    if settings:
        repo = api.call("PATCH", path("repos", arguments.name), settings)
        print(f"{repo['name']} is changed.")
        if app_webhook := repo.get("app_webhook"):  # which an older server lacks
            print(printable("\n".join(_app_set_up(arguments.name, app_webhook))))
        if repo["webhook_secret"]:
            print(f"Its webhook's new secret, which is not shown again: {repo['webhook_secret']}")
    if arguments.webhook:
        api.call("PUT", path("repos", arguments.name, "webhook"))
        print(printable(f"The forge has the webhook of {arguments.name}."))


def _remove(api: ApiClient, arguments: argparse.Namespace) -> None:
    api.call("DELETE", path("repos", arguments.name))
    print(printable(f"{arguments.name} is removed, with its secrets, environments and caches. Its runs stay."))


def _settings(arguments: argparse.Namespace) -> dict[str, object]:
    credentials = {"app_id": arguments.app_id} if arguments.app_id else {}
    if arguments.token or arguments.token_file:
        credentials["token"] = read_secret_value(arguments.token_file, "The forge's token")
        if not (credentials["token"] or arguments.token_file):
            raise BringupError("the token is empty", "--token-file /dev/null removes a repository's credentials")
    if arguments.app_key_file:
        credentials["app_key"] = read_secret_value(arguments.app_key_file, "The App's key")
    given = {"forge": arguments.forge, "api_url": arguments.api_url, "poll_seconds": arguments.poll}
    return {name: value for name, value in {**given, "credentials": credentials or None}.items() if value is not None}
