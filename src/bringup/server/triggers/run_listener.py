"""Report the progress of runs: to the forge as statuses, and to workflows as `workflow_run`.

A row of `followed` is stored with each attempt, and is removed once its end has been reported. Everything is worked out
from the stored run, so a kill loses nothing, and reporting twice changes nothing.
"""

import time
from collections.abc import Callable, Sequence
from queue import SimpleQueue

from bringup.errors import BringupError, NotFound
from bringup.server.background import log
from bringup.server.core import Server
from bringup.server.repos.workflows import workflow_name, workflows_for_event
from bringup.server.triggers.commit_reporter import CommitReporter
from bringup.server.triggers.context import RepoContext
from bringup.server.triggers.workflow_run import activities_of, deliveries_of
from bringup.store.attempts import mark_reported, unreported_attempts
from bringup.store.disabled_workflows import mark_trigger_reported, unreported_triggers
from bringup.store.records import RunRecord
from bringup.store.run_metadata import FORK, RunMetadata

_GATHER_SECONDS = 0.2  # so that a job starts first, and a burst of changes is read once
_SWEEP_SECONDS = 60


class RunListener:
    """This listens for changes of runs, and queues their statuses and `workflow_run` deliveries."""

    def __init__(self, server: Server, wake_repo: Callable[[int], None]) -> None:
        self._server = server
        self._wake_repo = wake_repo
        self._changed_runs: SimpleQueue[Sequence[int]] = SimpleQueue()
        self._delivered: dict[int, set[str]] = {}  # the activity types of each attempt
        self._waiting_runs: set[int] = set()  # whose successes wait for another event of their commit
        self._commit_reporter = CommitReporter()
        self._next_sweep = 0.0
        self._periodic_task = server.add_periodic_task("run listener", self._work)
        server.recorder.subscribe(self._handle)

    def wake(self) -> None:
        """Report what follows from an event that was acted on: its missed runs, and the successes that waited."""
        self._periodic_task.wake()

    def _handle(self, changed: Sequence[int], concluded: Sequence[RunRecord]) -> None:
        self._changed_runs.put([*changed, *(run.id for run in concluded)])
        self._periodic_task.wake()

    def _work(self) -> float:
        time.sleep(_GATHER_SECONDS)
        changed = {run for _ in range(self._changed_runs.qsize()) for run in self._changed_runs.get()}
        changed |= self._waiting_runs
        self._waiting_runs.clear()
        is_sweep, next_sweep = time.monotonic() >= self._next_sweep, self._next_sweep
        self._next_sweep = 0  # if this fails, the next call sweeps
        self._report_missed_runs()
        for row_id, run, attempt in unreported_attempts(self._server.database):
            self._server.stop.check()
            if is_sweep or run in changed:
                try:
                    self._report(row_id, self._server.operations.load(run, attempt))
                except NotFound:  # it or its repository has been removed
                    self._finish(row_id)
                except (BringupError, OSError) as error:  # the next sweep tries again
                    log.warning("run %d: %s", run, error)
        self._next_sweep = time.monotonic() + _SWEEP_SECONDS if is_sweep else next_sweep
        return _SWEEP_SECONDS

    def _report_missed_runs(self) -> None:
        for trigger in unreported_triggers(self._server.database):
            self._server.stop.check()
            try:
                context = RepoContext(self._server, trigger.repo)
                self._commit_reporter.report_missed_runs(context, trigger.head_sha, trigger.event)
                mark_trigger_reported(self._server.database, trigger.trigger_id)
                self._wake_repo(trigger.repo)
            except (BringupError, OSError) as error:  # the next call tries again
                log.warning("commit %s: %s", trigger.head_sha[:12], error)

    def _report(self, row_id: int, run: RunRecord) -> None:
        metadata, is_reported = self._server.run_metadata.of(run), True
        if metadata and metadata.is_unmodified:
            context = RepoContext(self._server, metadata.provenance.repo)
            is_reported = self._commit_reporter.report(context, run, metadata)
            self._deliver_workflow_run(context, row_id, run, metadata)
            self._wake_repo(context.repo.id)
        if not is_reported:
            self._waiting_runs.add(run.id)
        elif run.result:
            self._finish(row_id)

    def _deliver_workflow_run(self, context: RepoContext, row_id: int, run: RunRecord, metadata: RunMetadata) -> None:
        """Queue `workflow_run` events, but none for a fork's unapproved run: their workflows get secrets."""
        review = self._server.run_metadata.review_of(run, FORK)
        if metadata.provenance.origin == "fork" and not (review and review.approved):
            return
        delivered = self._delivered.setdefault(row_id, set())
        new = [activity for activity in activities_of(run) if activity not in delivered]
        if new and workflows_for_event(context.bare_repo, context.default_tip(), "workflow_run"):
            name = workflow_name(context.bare_repo, run.info.sha, run.info.workflow)
            for delivery in deliveries_of(context, run, metadata, name, new):
                context.inbox.add(delivery)
        delivered.update(new)

    def _finish(self, row_id: int) -> None:
        mark_reported(self._server.database, row_id)
        self._delivered.pop(row_id, None)
