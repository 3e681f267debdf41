"""Store runs, and hand them to the engine: when they are made, when they are approved, and after a restart."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from bringup.engine.engine import Engine
from bringup.engine.recorder import EventRecorder
from bringup.errors import BringupError, Conflict, OutOfResources, out_of_resources
from bringup.job.spec import SERVER_URL_VARIABLE
from bringup.runs.project_values import ProjectValues
from bringup.runs.request import RunOptions, RunRequest
from bringup.runs.rerun import PreviousAttempt, StoredInvocation
from bringup.server.background import log
from bringup.server.borrowing.planning import NO_REPO, plan_borrowing
from bringup.server.queue.approvals import REVIEW_DAYS
from bringup.server.repos.workflows import workflow_name
from bringup.server.runs.planning import PlannedRun, RunTrigger, plan_rerun, plan_runs
from bringup.server.runs.resources import ResourceProvider
from bringup.store.database import Database
from bringup.store.disabled_workflows import DisabledWorkflow, DisabledWorkflows, MissedRun
from bringup.store.events import Waiting
from bringup.store.records import RunRecord
from bringup.store.repos import RepoRecord, Repos
from bringup.store.run_metadata import FORK, Attempt, RunMetadata, RunMetadataStore
from bringup.store.runs import RunStore
from bringup.system.stop_token import Stopped
from bringup.tuples import NamedTuple
from bringup.units import DAY
from bringup.worker.resources import RunResources
from bringup.workflow.model import Result


class WorkflowDisabled(Conflict):
    """Someone has asked for a run of a workflow that is disabled."""


class _PreparedRun(NamedTuple):
    """This is all that a run needs to begin. It is made before a lock is taken, since git and secrets can be slow."""

    planned: PlannedRun
    request: RunRequest
    resources: RunResources


class Launcher:
    """The launcher stores a server's runs and attempts, and starts those that need no approval."""

    def __init__(
        self,
        database: Database,
        engine: Engine,
        recorder: EventRecorder,
        provider: ResourceProvider,
        server_url: Callable[[], str],
    ) -> None:
        self.lock = threading.RLock()  # held from the decision about a run that the engine lacks until it is acted on
        self._database = database
        self._engine = engine
        self._recorder = recorder
        self._provider = provider
        self._server_url = server_url
        self._store = RunStore(database)
        self._repos = Repos(database)
        self._metadata = RunMetadataStore(database)
        self._started: dict[tuple[int, int], RunResources] = {}
        self._postponed: list[RunRecord] = []  # stored runs that the machine had no resources to start
        recorder.subscribe(self._close_sources)

    def start(self, repo: RepoRecord, trigger: RunTrigger) -> list[int]:
        """Store and start the runs of a trigger, and return their ids.

        A trigger that was acted on before gives the same ids again.
        """
        if (known := self._metadata.runs_of_trigger(repo.id, trigger.key)) is not None:
            log.debug("%s: this %s was acted on before, and its runs are %s", repo.name, trigger.event, known)
            return known
        planned_runs, missed_runs = self._plan_enabled(repo, trigger)
        new_runs = [self._prepare_new(repo, planned) for planned in planned_runs]
        with self.lock:
            with self._database.transaction():
                if (known := self._metadata.runs_of_trigger(repo.id, trigger.key)) is not None:
                    return known
                trigger_id = self._metadata.add_trigger(repo.id, trigger.key)
                runs = [self._register(trigger_id, new) for new in new_runs]
                for missed in missed_runs:
                    DisabledWorkflows(self._database, repo.id).add_missed_run(trigger_id, missed)
            for run, new in zip(runs, new_runs, strict=True):
                log.debug(
                    "%s: %s at %s: run %d is %s", repo.name, trigger.event, trigger.sha[:12], run.id, run.info.workflow
                )
                if isinstance(new, _PreparedRun):
                    with self._failing_on_error(run):
                        self._launch(run, new)
                else:
                    self._recorder.publish([run.id], [run])
        return [run.id for run in runs]

    def start_borrowing(
        self, repo: RepoRecord, sha: str, owner: str, options: RunOptions, store_too: Callable[[int], None]
    ) -> RunRecord:
        """Store and start the run of a borrowing. `store_too` is called with its id, in the same transaction."""
        prepared = _PreparedRun(*plan_borrowing(self._provider, repo, sha, owner, options))
        with self.lock:
            with self._database.transaction():
                run = self._register(0, prepared)
                store_too(run.id)
            with self._failing_on_error(run):
                self._launch(run, prepared)
        return run

    def start_attempt(self, run: RunRecord, before: RunMetadata, attempt: Attempt, *, resumes: bool) -> RunRecord:
        """Store and start a new attempt at a run."""
        if before.provenance.origin != "upload":
            self.check_enabled(before.provenance.repo, run.info.workflow)
        variables = self._provider.variables(self._repos.with_id(before.provenance.repo))
        previous_attempt = self._previous_attempt(run, attempt, resumes=resumes)
        callees = {} if previous_attempt.reruns_all else before.attempt.callees  # as on GitHub
        prepared = self._prepare_again(
            run, before._replace(attempt=attempt._replace(variables=variables, callees=callees))
        )
        with self.lock:
            with self._database.transaction():
                again = self._engine.register(
                    prepared.request, prepared.resources, prepared.planned.invocation, previous_attempt
                )
                self._metadata.add(again, prepared.planned.metadata)
            with self._failing_on_error(again):
                self._launch(again, prepared)
        return again

    def disabled_workflow(self, repo_id: int, path: str) -> DisabledWorkflow | None:
        """Return who has disabled a workflow, or None if it is enabled."""
        return DisabledWorkflows(self._database, repo_id).all().get(path)

    def check_enabled(self, repo_id: int, path: str) -> None:
        """Raise WorkflowDisabled if a workflow is."""
        if disabled := self.disabled_workflow(repo_id, path):
            file, why = os.path.basename(path), f": {disabled.reason}" if disabled.reason else ""
            remedy = f"enable it with 'bringup workflow enable {file}'"
            raise WorkflowDisabled(f"{disabled.actor} has disabled the workflow {file}{why}", remedy)

    def recover(self) -> None:
        """Go on with all that the last server left unfinished."""
        for run in self._metadata.unfinished_runs():
            self.start_run(self._store.load(run))

    def start_run(self, run: RunRecord) -> None:
        """Start a stored run, or go on with it, and fail it if that cannot be done."""
        with self._failing_on_error(run):
            metadata = self._metadata.of(run)
            assert metadata
            self._launch(run, self._prepare_again(run, metadata))
        if run.result:
            self._recorder.try_flush()

    def start_postponed(self) -> None:
        """Try again to start the runs that the machine had no resources for."""
        with self.lock:
            runs, self._postponed = self._postponed, []
            for run in runs:
                self.start_run(run)

    def resources_of(self, run: RunRecord, metadata: RunMetadata) -> RunResources:
        """Return the resources of a run, as its jobs would have them now."""
        return self._prepare_again(run, metadata).resources

    def awaits_approval(self, run: RunRecord, metadata: RunMetadata) -> bool:
        """Say whether it is a fork's run that nobody has reviewed yet."""
        return metadata.provenance.origin == "fork" and not run.result and not self._metadata.review_of(run, FORK)

    def expire_unapproved(self) -> None:
        """Cancel the runs of forks that have waited too long for approval."""
        for run_id in self._metadata.unfinished_runs(created_before=time.time() - REVIEW_DAYS * DAY):
            with self.lock:
                run = self._store.load(run_id)
                if (metadata := self._metadata.of(run)) and self.awaits_approval(run, metadata):
                    self.end(run, "cancelled", f"nobody approved it in {REVIEW_DAYS} days")

    def end(self, run: RunRecord, result: Result, reason: str) -> None:
        """Conclude a run that the engine does not have."""
        self._engine.end_run(run, result, reason)
        self._postponed = [other for other in self._postponed if other.id != run.id]
        self._recorder.try_flush()

    @contextmanager
    def _failing_on_error(self, run: RunRecord) -> Iterator[None]:
        """Fail or postpone a stored run that cannot be started, so that neither it nor those after it wait for ever."""
        try:
            yield
        except Stopped:  # the next server takes it up
            raise
        except Exception as error:
            if out_of_resources(error):
                self._postponed.append(run)
                return
            if isinstance(error, BringupError):
                reason = f"the server cannot go on with it: {error}"
            else:
                log.exception("run %d cannot go on; please report this", run.id)
                reason = "bringup itself failed; please report the traceback in the server's log"
            try:
                self._engine.end_run(run, "failure", reason)
            except OutOfResources:
                self._postponed.append(run)

    def _plan_enabled(self, repo: RepoRecord, trigger: RunTrigger) -> tuple[list[PlannedRun], list[MissedRun]]:
        """Plan a trigger's runs, and set apart those of disabled workflows. An upload may try out a fix to one."""
        planned_runs, missed_runs = [], []
        for planned in plan_runs(self._provider, repo, trigger):
            path = planned.run_info.workflow
            try:
                if trigger.origin != "upload":
                    self.check_enabled(repo.id, path)
                planned_runs.append(planned)
            except WorkflowDisabled as error:
                if trigger.is_requested:
                    raise
                log.debug("%s: %s at %s: %s", repo.name, trigger.event, trigger.sha[:12], error.cause)
                name = workflow_name(self._provider.bare_repo(repo), trigger.sha, path)
                missed_runs.append(MissedRun(planned.metadata.provenance.head_sha, trigger.event, path, name))
        return planned_runs, missed_runs

    def _prepare_new(self, repo: RepoRecord, planned: PlannedRun) -> _PreparedRun | PlannedRun:
        """Prepare a run, or return its plan with the error that keeps it from starting."""
        try:
            return self._prepare(repo, planned)
        except BringupError as error:
            if out_of_resources(error):  # the event is tried again
                raise
            return planned._replace(request=error)

    def _prepare_again(self, run: RunRecord, metadata: RunMetadata) -> _PreparedRun:
        provenance, invocation = metadata.provenance, StoredInvocation.load(self._database, run.id)
        repo = NO_REPO if provenance.repo == NO_REPO.id else self._repos.with_id(provenance.repo)
        if run.info.is_borrowing:
            options = invocation.run_options
            return _PreparedRun(*plan_borrowing(self._provider, repo, run.info.sha, provenance.actor, options))
        return self._prepare(repo, plan_rerun(self._provider, repo, run, invocation, metadata))

    def _prepare(self, repo: RepoRecord, planned: PlannedRun) -> _PreparedRun:
        request, metadata = planned.request, planned.metadata
        if isinstance(request, BringupError):
            raise request
        repository = request.event_context.repository
        request = request._replace(
            triggering_actor=metadata.attempt.actor,
            resume_from=metadata.attempt.resume_from,
            env={SERVER_URL_VARIABLE: self._server_url(), **request.env},
        )
        resources = self._provider.resources(repo, repository, request.trust, ProjectValues.wanted_by(request))
        return _PreparedRun(planned, request, resources._replace(is_late=planned.invocation.late))

    def _register(self, trigger_id: int, new: _PreparedRun | PlannedRun) -> RunRecord:
        if isinstance(new, _PreparedRun):
            metadata = new.planned.metadata
            run = self._engine.register(new.request, new.resources, new.planned.invocation, None)
        else:
            metadata = new.metadata
            run = self._engine.register_failure(new.run_info, new.invocation, str(new.request))
        self._metadata.add(run, metadata._replace(provenance=metadata.provenance._replace(cause=trigger_id)))
        return run

    def _launch(self, run: RunRecord, prepared: _PreparedRun) -> None:
        if not self.awaits_approval(run, prepared.planned.metadata):
            if prepared.planned.metadata.provenance.origin == "fork" and run.attempt == 1 and not run.sequence:
                self._recorder.add(run, "", Waiting("a fork's commit needs the approval of a developer"), run.created)
            previous_attempt = None
            if run.attempt > 1:
                earlier = self._store.load(run.id, run.attempt - 1)
                attempt = prepared.planned.metadata.attempt
                previous_attempt = self._previous_attempt(earlier, attempt, resumes=run.resumed)
            self._started[run.id, run.attempt] = prepared.resources
            self._engine.start_run(run, prepared.request, prepared.resources, previous_attempt)
        self._recorder.publish([run.id], [])

    def _previous_attempt(self, earlier: RunRecord, attempt: Attempt, *, resumes: bool) -> PreviousAttempt:
        home = self._database.home
        return PreviousAttempt(home, earlier, only_failed=attempt.only_failed, resumes=resumes, jobs=attempt.jobs)

    def _close_sources(self, _: Sequence[int], concluded: Sequence[RunRecord]) -> None:
        for run in concluded:
            if resources := self._started.pop((run.id, run.attempt), None):
                with suppress(BringupError, OSError):  # the other subscribers must still hear of it
                    resources.sources.close()
