"""Store each job of GitHub's runner as a run of its own, with its log, tests and metrics."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from bringup.config.model import Config
from bringup.engine.findings import FindingsWriter
from bringup.engine.recorder import EventRecorder
from bringup.engine.retention import clear_for_attempt
from bringup.errors import OutOfResources
from bringup.github_runner.job_spec import resources_of
from bringup.insight.ingest import result_ingester
from bringup.job.spec import JobSpec
from bringup.runs.request import RunOptions, VarsAndSecrets
from bringup.runs.rerun import StoredInvocation
from bringup.store.database import Database
from bringup.store.events import Event, Findings, JobFinished, JobQueued
from bringup.store.owners import Owner
from bringup.store.records import RunInfo
from bringup.store.runs import RunStore
from bringup.worker.resources import LocalServices


class RunHistory:
    """This is the home's history, as the process of `bringup runner` writes it."""

    def __init__(self, database: Database, config: Config) -> None:
        self.database = database
        self.config = config
        self.recorder = EventRecorder(database)
        self.owner = Owner(database.home)
        self.ingest = result_ingester(database, config)
        self.cancelled: set[int] = set()  # the runs that `bringup cancel` was called for

    def update(self) -> None:
        """Store what has been recorded, and look for cancellations."""
        self.recorder.try_flush()
        with suppress(OutOfResources):
            self.cancelled = {run for run, _ in RunStore(self.database).cancel_requests(self.owner)}

    def close(self) -> None:
        """Store the last events, and give up the ownership of the runs."""
        self.recorder.try_flush()
        self.owner.close()


class RecordedJob:
    """This is one job in the history. Its `spec` has the id of bringup's run in the place of GitHub's."""

    def __init__(self, history: RunHistory, spec: JobSpec, labels: Sequence[str]) -> None:
        github, frame, database = spec.github, spec.frames[0], history.database
        self.url = f"{github['server_url']}/{github['repository']}/actions/runs/{github['run_id']}"
        name = f"{github['workflow']} / {spec.key}"
        info = RunInfo(github["repository"], frame.path, name, github["event_name"], github["ref"], github["sha"])
        invocation = StoredInvocation(RunOptions(), github_url=self.url).stored({})
        self.run = RunStore(database).create(info, invocation, history.owner, lambda _: name)
        clear_for_attempt(database.home, self.run)
        self.spec = spec._replace(github={**github, "run_id": str(self.run.id)})
        resources, event_context = resources_of(database, history.config, spec)
        self.services = LocalServices(resources, self.spec, event_context, VarsAndSecrets())
        self._recorder = history.recorder
        self._add = partial(history.recorder.add, self.run, spec.key)
        self._add(JobQueued(frame.job, spec.key, frame.contexts["matrix"] or None, (), labels, False))
        self._job = self.run.jobs[spec.key]
        ingest = partial(history.ingest, event_context.repository, self.run, self._job)
        self._findings = FindingsWriter(database, self._job, ingest, self._add)

    def emit(self, event: Event) -> None:
        """Record an event of the job."""
        if isinstance(event, Findings):
            self._findings.add(event)
        else:
            self._add(event)

    def finish(self, finished: JobFinished) -> JobFinished:
        """Record the job's end, and return it as it is stored."""
        deadline = time.monotonic() + 60
        while self._findings.is_behind and time.monotonic() < deadline:
            with suppress(OutOfResources):
                self._findings.catch_up()
            time.sleep(0.25)
        if finished.result == "success" and self._job.judged:
            finished = finished._replace(result="failure", reason=self._job.judged)
        elif finished.result == "success" and self._findings.is_behind:
            finished = finished._replace(reason="its tests and metrics could not be stored")
        self._add(finished)
        self._recorder.conclude(self.run, finished.result, None)
        self._recorder.try_flush()
        return finished
