"""Run GitHub's jobs on this machine with GitHub's own runner, each in a sandbox and with its own leased device.

examples:
  bringup runner --url https://github.com/lab --token-file token.txt --label ubuntu-22.04
  bringup runner --url https://github.com/lab/compiler --app-id 1234 --app-key-file app.pem

Without --token-file or an App, the token is that in GH_TOKEN or GITHUB_TOKEN.
Devices, further labels and limits come from this machine's config.toml.
Ctrl-C or SIGTERM stops it once its jobs have ended. A second one ends them, and they fail on GitHub.
"""

from __future__ import annotations

import argparse
import logging
import os
import re
import signal
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from bringup import __version__
from bringup.cli.background_output import never_blocking_streams
from bringup.cli.options.run_flags import whole_number
from bringup.cli.options.subcommands import read_secret_value, split_labels
from bringup.cli.service_log import log_to_stderr
from bringup.config.home import Home
from bringup.config.model import load_config
from bringup.errors import BringupError, quoted
from bringup.github_runner.api import RunnersApi, RunnerScope
from bringup.github_runner.history import RunHistory
from bringup.github_runner.installation import RunnerInstallation
from bringup.github_runner.job import JobOptions
from bringup.github_runner.job_spec import runner_machine
from bringup.github_runner.manager import RunnerManager
from bringup.github_runner.pools import RunnerPool
from bringup.github_runner.registrations import MAX_NAME, Registrations
from bringup.github_runner.releases import RunnerReleases
from bringup.store.database import Database
from bringup.system import this_machine
from bringup.system.limits import raise_open_files_limit
from bringup.worker.machine import LocalMachine

_TOKEN_VARIABLES = "GH_TOKEN", "GITHUB_TOKEN"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup runner`."""
    parser.set_defaults(on_surplus="give a token in a file or a variable, never on the command line")
    parser.add_argument("--url", required=True, help="take the jobs of this repository or organization")
    parser.add_argument("--token-file", metavar="FILE", help="read the token from this file, anew for each call")
    parser.add_argument("--app-id", metavar="ID", help="use this GitHub App in place of a token")
    parser.add_argument("--app-key-file", metavar="FILE", help="read the App's private key, in PEM")
    parser.add_argument("--name", help="begin the runners' names with this (default: the host's name)")
    text = "add labels for runs-on; repeat the flag, or separate them with spaces or commas"
    parser.add_argument("--label", action="extend", nargs="+", default=[], help=text)
    parser.add_argument("--group", metavar="NAME", help="put the runners into this runner group of the organization")
    text = "run up to N jobs at once (default: one for each device, or else for each core)"
    parser.add_argument("--jobs", metavar="N", type=whole_number, help=text)
    text = "use the runner that is installed here (default: $RUNNER_PREFIX, or else download the current release)"
    parser.add_argument("--runner-dir", metavar="DIR", default=os.environ.get("RUNNER_PREFIX"), help=text)
    parser.add_argument("--cold", action="store_true", help="give jobs no warm compiler and package caches")
    text = (
        "let untrusted jobs, such as a fork's, use the shared container engine, through which they can read the token"
    )
    parser.add_argument("--untrusted-containers", action="store_true", help=text)


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup runner`, and return its exit code."""
    scope, name, home = RunnerScope.parse(arguments.url), _name(arguments.name), Home.from_environment()
    if arguments.group and not scope.is_organization:
        raise BringupError("only an organization has runner groups", "leave out --group, or give its URL")
    installation = RunnerInstallation.find(arguments.runner_dir) if arguments.runner_dir else None
    api = RunnersApi(scope, _credential_reader(arguments, home), arguments.app_id)
    config = load_config(home)
    config = config._replace(labels=(*split_labels(arguments.label), *(config.labels or ())))
    raise_open_files_limit()
    with never_blocking_streams(), closing(api), closing(Database(home)) as database:
        log_to_stderr(logging.INFO)
        machine = runner_machine(database, config, name)
        registrations = Registrations(home, api, name, arguments.group)
        with closing(RunHistory(database, config)) as history:
            source = installation or RunnerReleases(home, api)
            options = JobOptions(warm=not arguments.cold, untrusted_containers=arguments.untrusted_containers)
            manager = RunnerManager(machine, history, registrations, source, options, arguments.jobs)
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: _request_stop(manager))
            print(f"bringup {__version__} takes jobs from {scope.url} as {name}, each in a sandbox.")
            _print_what_jobs_get(machine, manager.pools)
            manager.serve()
    return 0


def _print_what_jobs_get(machine: LocalMachine, pools: Sequence[RunnerPool]) -> None:
    for pool in pools:
        image = machine.image_for(pool.labels)
        lease = f"leases {pool.need}" if pool.need.is_scarce else "leases nothing"
        print(f"  A job for {pool} {lease}{f', on the image of {image.label}' if image else ''}.", flush=True)
    withheld = machine.hooks.environment.keys() - machine.environment.keys()
    if names := sorted(name for name in withheld if not re.fullmatch("_|SHLVL|BRINGUP_.*", name)):
        print(f"  Jobs lack these variables unless [machine] untrusted_env has them: {' '.join(names)}", flush=True)


def _name(given: str | None) -> str:
    name = this_machine.host_name()[:MAX_NAME] if given is None else given
    if not re.fullmatch(rf"[A-Za-z0-9][A-Za-z0-9._-]{{0,{MAX_NAME - 1}}}", name):
        remedy = f"give a --name of up to {MAX_NAME} letters, digits and . - _"
        raise BringupError(f"a runner cannot be called {quoted(name)}", remedy)
    return name


def _credential_reader(arguments: argparse.Namespace, home: Home) -> Callable[[], str]:
    """Return the function that gives the token or the App's key, and keep both from all that bringup starts."""
    tokens = [os.environ.pop(name, "").strip() for name in _TOKEN_VARIABLES]
    if bool(arguments.app_id) != bool(arguments.app_key_file) or (arguments.app_id and arguments.token_file):
        raise BringupError("give either --token-file, or both --app-id and --app-key-file")
    path = arguments.app_key_file or arguments.token_file
    if not path:
        if not any(tokens):
            raise BringupError("there is no token", "set GH_TOKEN, or give --token-file or an App")
        return lambda: next(filter(None, tokens))
    first = _read_credential(path)
    if not os.path.isfile(path):  # a pipe can be read only once
        return lambda: first
    home.add_neighbour(os.path.abspath(path))
    return partial(_read_credential, os.path.abspath(path))


def _read_credential(path: str) -> str:
    try:
        credential = read_secret_value(path, "The token or the key").strip()
    except BringupError as error:
        raise BringupError(f"there is no token or key: {error.cause}") from None
    if not credential:
        raise BringupError("the file of the token or the key is empty")
    return credential


def _request_stop(manager: RunnerManager) -> None:
    if manager.leaving.stopped:
        manager.interrupting.request()
    manager.leaving.request()
