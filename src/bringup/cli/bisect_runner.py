"""Make the runs of a bisection on this machine."""

from __future__ import annotations

import argparse
from collections.abc import Container, Sequence
from contextlib import ExitStack, closing

from bringup.cli.bisect_plan import Plan
from bringup.cli.driving import cancelling_on_signals
from bringup.cli.driving_flags import stream_for
from bringup.cli.plain_view import PlainView
from bringup.engine.engine import Engine
from bringup.engine.executor import LocalExecutor
from bringup.engine.housekeeping import tidy_up
from bringup.engine.journal import Journal
from bringup.engine.services import Values
from bringup.engine.site import Site
from bringup.errors import BringupError
from bringup.insight.bisect.aside import outside_history
from bringup.insight.bisect.bisection import Probe
from bringup.insight.bisect.stored import earlier_runs, runs_like
from bringup.insight.examiner import examiner
from bringup.store.database import Database
from bringup.store.events import Event, Output, Style
from bringup.store.records import JobRecord, RunRecord


class LocalRunner:
    def __init__(self, plan: Plan, database: Database, arguments: argparse.Namespace) -> None:
        project = plan.project
        self._plan = plan
        self._database = database
        self._is_fresh = arguments.fresh
        self._slots = arguments.jobs or (1 if arguments.metric else None)
        self._view = (PlainView if arguments.plain else _WaitsOnly)(stream_for(arguments))
        self._examine = outside_history(examiner(database, project.config))
        self._site = Site(project.home, project.config, plan.kind, project.hidden(plan.secrets))
        self._site.keeps_jobs = False
        tidy_up(project.home, project.config)

    def recall(self, commits: Container[str], model: RunRecord | None) -> list[RunRecord]:
        if self._is_fresh:
            return []
        if model:
            return runs_like(self._database, model, commits)
        return earlier_runs(self._database, self._plan.configuration, commits)

    def run(self, commits: Sequence[str]) -> list[Probe]:
        journal, executor = Journal(self._database, self._view), LocalExecutor(self._site, self._slots)
        with ExitStack() as held, closing(Engine(self._database, executor, journal, self._examine)) as engine:
            probes = [self._add(engine, held, commit) for commit in commits]
            runs = [probe.run for probe in probes if probe.run]
            with cancelling_on_signals(engine) as received, self._view.showing(runs, journal.lock, engine.cancel):
                engine.drive()
        if received or any(run.reason for run in runs):  # which says why it was cancelled
            raise KeyboardInterrupt
        return probes

    def _add(self, engine: Engine, held: ExitStack, commit: str) -> Probe:
        project = self._plan.project_at(commit)
        held.callback(project.sources.close)
        try:
            order = self._plan.order(project)
        except BringupError as error:
            return Probe(commit, None, f"its workflow cannot start: {error.cause}")
        given = Values(order.variables, self._plan.secrets)
        resources = project.resources(self._database, project.secrets_wanted_by(order.request), given)
        return Probe(commit, engine.add(order.request, resources, order.recipe))


class _WaitsOnly(PlainView):
    """Shows what bringup says before a job starts, such as who holds its device."""

    def see(self, run: RunRecord, job: JobRecord, event: Event) -> None:
        if isinstance(event, Output) and event.style == Style.NOTE and not job.start:
            super().see(run, job, event)
