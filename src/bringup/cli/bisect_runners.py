"""Make the runs of a bisection, on this machine or as uploads to a server."""

from __future__ import annotations

import argparse
from collections.abc import Container, Sequence
from contextlib import ExitStack, closing

from bringup.cli.background_output import BackgroundOutput
from bringup.cli.bisect_plan import BisectPlan
from bringup.cli.execute import drive_and_show
from bringup.cli.follow import EventReplayer, refuse_local_flags, replay_until_finished, stop_following
from bringup.cli.options.run_flags import stream_for
from bringup.cli.options.subcommands import chosen_repo
from bringup.cli.uploads import send_commit, start_runs
from bringup.cli.views.bisect import run_view
from bringup.client.bundle import GitBundle
from bringup.client.remote import RemoteBackend
from bringup.engine.engine import Engine
from bringup.engine.executor import LocalExecutor
from bringup.engine.recorder import EventRecorder
from bringup.engine.retention import apply_retention
from bringup.errors import BringupError, quoted
from bringup.insight.bisect.bisection import CommitRun
from bringup.insight.bisect.graph import CommitGraph
from bringup.insight.bisect.runs import earlier_runs, isolate_run, outside_history, runs_like, shared_concurrency_group
from bringup.insight.bisect.symptoms import infrastructure_fault
from bringup.insight.ingest import result_ingester
from bringup.runs.request import RunRequest, VarsAndSecrets
from bringup.runs.rerun import StoredInvocation
from bringup.store.database import Database
from bringup.store.records import RunRecord
from bringup.worker.machine import LocalMachine

_MAX_STORED_RUNS = 1000  # of the workflow's latest runs
_RUN_HERE = "set BRINGUP_URL=local to bisect on this machine"


class LocalRunner:
    """This runner tests commits on this machine."""

    def __init__(self, plan: BisectPlan, database: Database, arguments: argparse.Namespace) -> None:
        project = plan.project
        self._plan = plan
        self._database = database
        self._is_fresh = arguments.fresh
        self._slots = arguments.jobs or (1 if arguments.metric else None)
        self._arguments = arguments
        self._ingest = outside_history(result_ingester(database, project.config))
        hidden = project.hidden(plan.secrets)
        self._local_machine = LocalMachine(project.home, project.config, plan.kind or "none", hidden)
        self._local_machine.keeps_jobs = False
        if arguments.device and arguments.device.lower() not in self._local_machine.device_manager.labels:
            raise BringupError(f"this machine has no device {quoted(arguments.device)}", "'bringup devices' lists them")
        apply_retention(project.home, project.config)

    def stored_runs(self, commits: Container[str], model: RunRecord | None) -> list[RunRecord]:
        """Return the earlier runs of these commits that the search can use, or none with --fresh."""
        if self._is_fresh:
            return []
        if model:
            return runs_like(self._database, model, commits)
        return earlier_runs(self._database, self._plan.configuration, commits)

    def run(self, commits: Sequence[str]) -> list[CommitRun]:
        """Run the workflow at each commit, and wait for all of them."""
        output = BackgroundOutput(stream_for(self._arguments))
        view = run_view(self._arguments, output.stream)
        recorder = EventRecorder(self._database, view)
        executor = LocalExecutor(self._local_machine, self._slots, output.wait_for_reader)
        with ExitStack() as held, closing(Engine(self._database, executor, recorder, self._ingest)) as engine:
            commit_runs = [self._add(engine, held, commit) for commit in commits]
            runs = [commit_run.run for commit_run in commit_runs if commit_run.run]
            if drive_and_show(engine, runs, output, view.showing(runs, recorder.lock)):
                raise KeyboardInterrupt
        return commit_runs

    def _add(self, engine: Engine, held: ExitStack, commit: str) -> CommitRun:
        plan, project = self._plan, self._plan.project_at(commit)
        held.callback(project.sources.close)
        if not isinstance(request := plan.request(project), RunRequest):
            return request
        request, wanted = isolate_run(request), project.secrets_wanted_by(request)
        invocation = StoredInvocation.of(request, plan.run_options, self._local_machine.kind, True, plan.secrets)
        resources = project.resources(self._database, wanted, VarsAndSecrets(plan.run_options.variables, plan.secrets))
        return CommitRun(commit, engine.add(request, resources, invocation))


class RemoteRunner:
    """This runner uploads commits and tests them on a server."""

    def __init__(
        self, plan: BisectPlan, server: RemoteBackend, graph: CommitGraph, arguments: argparse.Namespace
    ) -> None:
        refuse_local_flags(argparse.Namespace(**{**vars(arguments), "jobs": None}))
        if arguments.ref or arguments.payload or arguments.isolation != "auto":
            raise BringupError("a server decides on --ref, --payload and --isolation itself", _RUN_HERE)
        if not plan.uses_own_workflows:
            cause = "a server runs each commit's own workflow, and not one that is new or edited"
            raise BringupError(cause, f"use --workflow-from commit, or {_RUN_HERE}")
        self._plan = plan
        self._server = server
        self._repo = chosen_repo(server.api, arguments.repo)
        self._branch = f"bisect/{plan.configuration}/"
        self._is_fresh = arguments.fresh
        self._view = run_view(arguments, stream_for(arguments))
        for end in graph.bad, graph.good:  # the others are their ancestors
            with closing(plan.project_at(end).sources) as sources:
                send_commit(server.api, self._repo, GitBundle(sources()))

    def stored_runs(self, commits: Container[str], model: RunRecord | None) -> list[RunRecord]:
        """Return the server's earlier runs of this bisection, or none with --fresh."""
        if self._is_fresh or model:
            return []
        listed = self._server.api.pages("runs", _MAX_STORED_RUNS, repo=self._repo, workflow=self._plan.path)
        own = [run for run in listed if run["origin"] == "upload" and self._branch in run["ref"]]
        runs = [self._server.load(int(run["id"]), 1) for run in reversed(own) if run["sha"] in commits]
        return [run for run in runs if run.result and not run.reason and not infrastructure_fault(run)]

    def run(self, commits: Sequence[str]) -> list[CommitRun]:
        """Start a run at each commit and wait for all of them, cancelling them on Ctrl-C."""
        commit_runs: list[CommitRun] = []
        try:
            for commit in commits:
                commit_runs.append(self._start(commit))
            runs = [commit_run.run for commit_run in commit_runs if commit_run.run]
            replayers = [EventReplayer(self._server, run, self._view.on_event) for run in runs]
            with self._view.showing(runs, self._server.lock, stop_following):
                replay_until_finished(self._server, replayers)
        except KeyboardInterrupt:
            self._server.api.close()
            for run in (commit_run.run for commit_run in commit_runs if commit_run.run and not commit_run.run.result):
                self._server.cancel(run, force=False)
            raise
        return commit_runs

    def _start(self, commit: str) -> CommitRun:
        project, run_options = self._plan.project_at(commit), self._plan.run_options
        with closing(project.sources):
            if not isinstance(request := self._plan.request(project), RunRequest):
                return request
        if group := shared_concurrency_group(request.workflow):
            raise BringupError(f"{group.at}: old commits would share this concurrency group with other runs", _RUN_HERE)
        branch = self._branch + commit[:12]
        (started,) = start_runs(self._server.api, self._repo, commit, branch, [request], run_options)
        return CommitRun(commit, self._server.record_of(started))
