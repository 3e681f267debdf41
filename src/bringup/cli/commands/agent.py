"""Run the jobs of the server in BRINGUP_URL on this machine, with the agent's token in BRINGUP_TOKEN.

  bringup agent --name npu-box-1 --label ubuntu-latest --label in-service

Devices, further labels and limits come from this machine's config.toml. An agent with no labels takes any job.
Ctrl-C or SIGTERM stops the agent once its jobs have ended. A second one kills them, and they are queued again.
"""

from __future__ import annotations

import argparse
import gc
import logging
import re
import signal
from contextlib import suppress

from bringup import __version__
from bringup.agent.hardening import hide_token
from bringup.cli.background_output import never_blocking_streams
from bringup.cli.options.run_flags import add_isolation_flag, add_jobs_flag
from bringup.cli.options.server_flags import ISOLATION_DESCRIPTIONS, strict_isolation
from bringup.cli.options.subcommands import split_labels
from bringup.cli.service_log import log_to_stderr
from bringup.client.discovery import find_credentials
from bringup.config.home import Home
from bringup.config.model import check_group_name, load_config
from bringup.errors import BringupError, missing_extra, quoted
from bringup.runs.project_values import ProjectValues
from bringup.system import this_machine
from bringup.system.limits import raise_open_files_limit
from bringup.system.stop_token import Stopped, StopToken
from bringup.worker.machine import LocalMachine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup agent`."""
    parser.add_argument("--name", help="give the agent this name (default: the host's name)")
    text = "add labels for runs-on; repeat the flag, or separate them with spaces or commas"
    parser.add_argument("--label", action="extend", nargs="+", default=[], help=text)
    parser.add_argument("--group", metavar="NAME", help="join this group, which runs-on can name (default: none)")
    add_isolation_flag(parser, strict=True)
    add_jobs_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup agent`, and return its exit code."""
    raise_open_files_limit()
    with never_blocking_streams():
        return _run_agent(arguments)


def _run_agent(arguments: argparse.Namespace) -> int:
    try:
        from bringup.agent.agent import Agent
        from bringup.agent.client import ServerClient
    except ModuleNotFoundError as error:
        raise missing_extra("an agent", error.name, "fleet") from None

    log_to_stderr(logging.INFO)
    name, home, (url, token) = _name(arguments.name), Home.from_environment(), find_credentials()
    hide_token()
    config = load_config(home)
    given = split_labels(arguments.label)
    config = config._replace(labels=tuple(dict.fromkeys([*given, *(config.labels or ())])) or None)
    if arguments.group is not None:
        check_group_name(arguments.group)
        config = config._replace(group=arguments.group)
    kind, hidden = strict_isolation(arguments.isolation, home), ProjectValues(config.settings, "").hidden
    local_machine = LocalMachine(home, config, kind, hidden, name=name, runs_server_jobs=True)
    agent = Agent(local_machine, ServerClient(url, token, name), arguments.jobs)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: _request_stop(agent.leaving))
    gc.freeze()
    gc.enable()
    with suppress(Stopped):
        labels, group = agent.join()
        with_labels = "any label" if labels is None else f"the labels {', '.join(labels) or 'of its system alone'}"
        in_group = f" in the group {group}" if group else ""
        print(f"bringup {__version__} has joined {url} as {name}{in_group}, with {with_labels}")
        print(f"  Jobs run on this machine, {ISOLATION_DESCRIPTIONS[local_machine.kind]}.", flush=True)
        agent.serve()
    return 0


def _name(given: str | None) -> str:
    from bringup.agent.protocol import NAME_PATTERN

    if not re.fullmatch(NAME_PATTERN, name := this_machine.host_name() if given is None else given):
        remedy = "give a --name of up to 63 letters, digits and . - _"
        raise BringupError(f"an agent cannot be called {quoted(name)}", remedy)
    return name


def _request_stop(leaving: StopToken) -> None:
    leaving.request(force=leaving.stopped)
