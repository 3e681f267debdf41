"""Open a shell in a job that failed or stopped, with its files, its step's environment, and its devices leased again.

examples:
  bringup shell 12
  bringup shell 12 --job 'build (Debug)' -- ninja -C build check
"""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Collection
from contextlib import closing

from bringup.cli.backend import find_run_to_change
from bringup.cli.follow import refuse_local_flags
from bringup.cli.local_backend import LocalBackend
from bringup.cli.options.key_values import add_secret_flags
from bringup.cli.options.run_id import add_run_argument, nothing_kept
from bringup.cli.rerun_support import load_invocation
from bringup.cli.views.log_lines import styled
from bringup.cli.views.text import Painter
from bringup.client.api import path
from bringup.client.shell import run_shell
from bringup.config.model import load_config
from bringup.engine.retention import apply_retention
from bringup.errors import BringupError, one_of
from bringup.github_runner.job_spec import enter_kept_job
from bringup.isolation.kept_jobs import list_kept
from bringup.isolation.select import choose_isolation
from bringup.runs.event import event_context_for
from bringup.runs.request import VarsAndSecrets
from bringup.runs.rerun import StoredInvocation
from bringup.store.database import Database
from bringup.store.events import Event, Output
from bringup.store.records import RunRecord
from bringup.worker.job import enter_kept
from bringup.worker.machine import LocalMachine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup shell`."""
    parser.usage = "bringup shell [ID] [--job NAME] [--secret K[=V]] [-- COMMAND...]"
    parser.set_defaults(command=[])
    add_run_argument(parser)
    text = "enter the job with this id, or the leg with this name (default: the first)"
    parser.add_argument("--job", metavar="NAME", help=text)
    add_secret_flags(parser)


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup shell`, and return its exit code."""
    run, backend = find_run_to_change(arguments.run)
    if isinstance(backend, LocalBackend):
        return _enter_here(backend.database, run, arguments)
    refuse_local_flags(arguments)
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)  # so that the terminal is put back
    fields = {"job": _chosen(run, backend.kept(run), arguments.job), "command": arguments.command}
    route = path("runs", run.id)
    return run_shell(backend.api, f"{route}/shell", fields, lambda: backend.api.get(route))


def _enter_here(database: Database, run: RunRecord, arguments: argparse.Namespace) -> int:
    apply_retention(database.home, load_config(database.home))
    by_key = {job.key: job for job in list_kept(database.home, run.id)}
    kept = by_key[_chosen(run, by_key, arguments.job)]
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)  # so that the job is put away in order
    if StoredInvocation.load(database, run.id).github_url:
        return enter_kept_job(database, kept, arguments.command, _print_event)
    stored, project, secrets = load_invocation(database, run, arguments)
    with closing(project.sources):
        wanted = project.values.secrets_used_by(kept) if project.values else ()
        resources = project.resources(database, wanted, VarsAndSecrets(secrets=secrets))
        environment = resources.environments(run.jobs[kept.key].leg.environment)
        payload = stored.with_secrets(resources.secrets).run_options.payload
        event_context = event_context_for(project.repository, run.info.event, run.info.ref, payload)
        kind, _ = choose_isolation(kept.contents["isolation"], project.home)
        local_machine = LocalMachine(project.home, project.config, kind, project.hidden(secrets))
        return enter_kept(local_machine, kept, resources, environment, event_context, arguments.command, _print_event)


def _chosen(run: RunRecord, kept: Collection[str], wanted: str | None) -> str:
    jobs = [job for job in run.jobs.values() if job.key in kept]
    if not jobs:
        raise nothing_kept(run)
    if not (fitting := [job for job in jobs if job.is_named(wanted)]):
        raise BringupError(f"run {run.id} kept no job '{wanted}'", one_of(wanted or "", [job.leg.name for job in jobs]))
    if len(fitting) > 1:
        print(f"This is '{fitting[0].leg.name}'; --job picks one of the {len(fitting) - 1} others.", file=sys.stderr)
    return fitting[0].key


def _print_event(event: Event) -> None:
    if isinstance(event, Output):
        sys.stderr.buffer.write(styled(event, Painter(sys.stderr)))
        sys.stderr.buffer.flush()
