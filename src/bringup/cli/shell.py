"""Open a shell in a job that failed or stopped, with its files, its step's environment, and its devices leased again.

examples:
  bringup shell 12
  bringup shell 12 --job 'build (Debug)' -- ninja -C build check
"""

from __future__ import annotations

import argparse
import json
import signal
import sys
from collections.abc import Sequence
from contextlib import closing

from bringup.cli.again import recall
from bringup.cli.assignments import add_secret_flags
from bringup.cli.log_lines import styled
from bringup.cli.stored import add_run_argument, find_run, nothing_kept, open_database
from bringup.cli.text import Painter
from bringup.engine.berth import Assignment, Berth
from bringup.engine.config import load_config
from bringup.engine.housekeeping import tidy_up
from bringup.engine.occasion import occasion_for
from bringup.engine.recipe import Recipe
from bringup.engine.redaction import restored
from bringup.engine.services import LocalServices, Values
from bringup.engine.site import Site
from bringup.errors import BringupError, one_of
from bringup.expressions.values import overlaid
from bringup.isolation.choice import choose_kind
from bringup.isolation.kept import Kept, list_kept
from bringup.job.spec import Control, JobSpec
from bringup.store.events import Event, Output
from bringup.store.records import RunRecord


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "bringup shell [ID] [--job NAME] [--secret K[=V]] [-- COMMAND...]"
    parser.set_defaults(command=[])
    add_run_argument(parser)
    parser.add_argument(
        "--job", metavar="NAME", help="which job, by its id, or which leg, by its name (default: the first)"
    )
    add_secret_flags(parser)


def main(arguments: argparse.Namespace) -> int:
    database = open_database()
    run = find_run(database, arguments.run)
    tidy_up(database.home, load_config(database.home))
    kept = _chosen(run, list_kept(database.home, run.id), arguments.job)
    stored, project, secrets = recall(database, run, arguments)
    with closing(project.sources):
        wanted = project.values.wanted_again_by(kept) if project.values else ()
        resources = project.resources(database, wanted, Values(secrets=secrets))
        environment = resources.environments(run.jobs[kept.key].leg.environment)
        spec = JobSpec.decode(
            json.dumps(restored(kept.contents["spec"], overlaid(resources.secrets, environment.secrets)))
        )
        payload = Recipe.from_stored(stored, resources.secrets).wishes.payload
        occasion = occasion_for(project.repository, run.heading.event, run.heading.ref, payload)
        services = LocalServices(resources, spec, occasion, environment)
        kind, _ = choose_kind(kept.contents["isolation"], project.home)
        site = Site(project.home, project.config, kind, project.hidden(secrets))
        for number in signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, signal.default_int_handler)  # so that the job is put away in order
        return Berth(site, Assignment(spec, kept.contents["labels"], services, Control(), _tell, kept=kept)).enter(
            arguments.command
        )


def _chosen(run: RunRecord, kept: Sequence[Kept], wanted: str | None) -> Kept:
    by_key = {job.key: job for job in kept}
    jobs = [job for job in run.jobs.values() if job.key in by_key]
    if not jobs:
        raise nothing_kept(run)
    if not (fitting := [job for job in jobs if job.goes_by(wanted)]):
        raise BringupError(f"run {run.id} kept no job '{wanted}'", one_of(wanted or "", [job.leg.name for job in jobs]))
    if len(fitting) > 1:
        print(f"This is '{fitting[0].leg.name}'; --job picks one of the {len(fitting) - 1} others.", file=sys.stderr)
    return by_key[fitting[0].key]


def _tell(event: Event) -> None:
    if isinstance(event, Output):
        sys.stderr.buffer.write(styled(event, Painter(sys.stderr)))
        sys.stderr.buffer.flush()
