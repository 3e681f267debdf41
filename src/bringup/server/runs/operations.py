"""Do what people ask of runs: dispatch, approve, cancel, rerun and resume."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from bringup.engine.engine import Engine
from bringup.errors import BringupError, Conflict, Forbidden, OutOfResources, quoted
from bringup.runs.request import RunOptions
from bringup.runs.rerun import keys_of_jobs
from bringup.server.queue.approvals import EnvironmentApprovals
from bringup.server.runs.launcher import Launcher
from bringup.server.runs.planning import RunTrigger
from bringup.server.runs.resources import ResourceProvider
from bringup.store.borrowings import BorrowingStore
from bringup.store.database import Database, busy_timeout
from bringup.store.records import JobRecord, RunRecord
from bringup.store.repos import RepoRecord, Repos
from bringup.store.run_metadata import FORK, Attempt, ReviewRecord, RunMetadata, RunMetadataStore
from bringup.store.runs import RunStore
from bringup.tuples import NamedTuple

MAX_ATTEMPTS = 50  # as on GitHub
_CANCEL_BUSY_SECONDS = 2


class User(NamedTuple):
    """The person who asks for an operation."""

    name: str
    is_admin: bool = False


class RunOperations:
    """This class carries out operations on runs. The caller has checked that the user is at least a developer."""

    def __init__(
        self,
        database: Database,
        engine: Engine,
        launcher: Launcher,
        approvals: EnvironmentApprovals,
        provider: ResourceProvider,
    ) -> None:
        self._engine = engine
        self._launcher = launcher
        self._approvals = approvals
        self._provider = provider
        self._repos = Repos(database)
        self._store = RunStore(database)
        self._borrowings = BorrowingStore(database)
        self._metadata = RunMetadataStore(database)

    def load(self, run_id: int, attempt: int | None = None) -> RunRecord:
        """Return a run's latest attempt, or the named one. Raises NotFound."""
        return self._store.load(min(abs(run_id), 2**62), attempt)

    def dispatch(self, repo: RepoRecord, workflow: str, ref: str, inputs: Mapping[str, str], by: User) -> int:
        """Start a workflow by hand, and return the run's id. `ref` is a branch, a tag, or "" for the default branch."""
        bare_repo = self._provider.bare_repo(repo)
        bare_repo.fetch()
        ref, sha = bare_repo.resolve(ref or repo.default_branch)
        key = f"dispatch {os.urandom(16).hex()}"
        trigger = RunTrigger(
            key, "workflow_dispatch", ref, sha, by.name, workflows=[workflow], options=RunOptions(inputs=inputs)
        )
        return self._launcher.start(repo, trigger)[0]

    def review(self, run_id: int, by: User, *, approved: bool, environment: str = "") -> list[str]:
        """Decide on a fork's commit, or on the environments that jobs wait for. Returns what was decided on."""
        with self._launcher.lock:
            run = self.load(run_id)
            if self._launcher.awaits_approval(run, metadata := self._metadata_of(run)) and not environment:
                self._metadata.add_review(run, ReviewRecord(FORK, approved, by.name, time.time()))
                if approved:
                    self._launcher.start_run(run)
                else:
                    self._launcher.end(run, "cancelled", f"{by.name} rejected it")
                return [f"commit {metadata.provenance.head_sha[:12]}"]
        waiting = {held.environment.name: held.environment for held in self._approvals.held(run.id)}
        if not (wanted := [one for name, one in waiting.items() if environment.lower() in ("", name.lower())]):
            which = f" for {quoted(environment)}" if environment else ""
            raise Conflict(f"run {run.id} waits for no approval{which}")
        if not (own := [one for one in wanted if by.is_admin or by.name.lower() in map(str.lower, one.reviewers)]):
            raise Forbidden(f"only {', '.join(wanted[0].reviewers)} or an admin can review '{wanted[0].name}'")
        for one in own:
            self._metadata.add_review(run, ReviewRecord(one.name, approved, by.name, time.time()))
        self._approvals.reconsider()
        return [f"environment {one.name}" for one in own]

    def cancel(self, run_id: int, by: User, *, force: bool = False) -> None:
        """Cancel a run. One that has ended stays as it is."""
        borrowing = None if by.is_admin else self._borrowings.find(run_id)
        if borrowing and borrowing.owner != by.name:
            raise Forbidden(f"run {run_id} is a borrowing, which only {borrowing.owner} or an admin can end")
        reason = f"{by.name} cancelled it"
        if self._engine.cancel(reason, force=force, run=run_id):
            # The stored request survives a kill. The jobs must stop even if it cannot be stored.
            with suppress(OutOfResources), busy_timeout(_CANCEL_BUSY_SECONDS):
                self._store.request_cancel(self.load(run_id), force=force)
            return
        with self._launcher.lock:
            run = self.load(run_id)
            if run.result:
                return
            if (metadata := self._metadata.of(run)) and self._launcher.awaits_approval(run, metadata):
                self._launcher.end(run, "cancelled", reason)
            else:
                self._engine.cancel(reason, force=force, run=run.id)  # it may have been started meanwhile
                self._store.request_cancel(run, force=force)  # which also reaches a local run

    def rerun(
        self, run_id: int, by: User, *, only_failed: bool = False, jobs: Sequence[str] = (), warm: bool | None = None
    ) -> RunRecord:
        """Start a new attempt: at all jobs, at those that failed, or at those that `jobs` names."""
        if only_failed and jobs:
            raise BringupError("a rerun is either of the failed jobs or of chosen ones", "leave one of the two out")
        run, metadata = self._finished(run_id)
        altered = metadata.attempt.altered and bool(only_failed or jobs)
        attempt = Attempt(by.name, only_failed, altered=altered, warm=warm, jobs=keys_of_jobs(run, jobs))
        return self._launcher.start_attempt(run, metadata, attempt, resumes=False)

    def resume(self, run_id: int, by: User, *, first_step: str | None = None) -> RunRecord:
        """Start a new attempt that goes on in the kept jobs."""
        run, metadata = self._finished(run_id)
        if not (kept := [job for job in run.jobs.values() if job.end and job.end.kept]):
            raise Conflict(f"run {run.id} has no job that failed and was kept", "rerun it")
        for job in kept:
            self.check_right_to_secrets(run, job, by)
        attempt = Attempt(by.name, only_failed=True, resume_from=first_step, altered=True)
        return self._launcher.start_attempt(run, metadata, attempt, resumes=True)

    def check_right_to_secrets(self, run: RunRecord, job: JobRecord, by: User) -> None:
        """Raise Forbidden unless the user's own commands may run among a job's files.

        Those files may go back to the first attempt.
        """
        metadata = self._metadata_of(run)
        as_first = metadata._replace(attempt=metadata.attempt._replace(altered=False))
        repo = self._repos.with_id(metadata.provenance.repo)
        if not by.is_admin and self._provider.had_protected_secrets(repo, as_first, job.leg.environment):
            raise Forbidden(f"'{job.leg.name}' had protected secrets, so only an admin can look inside it")

    def _finished(self, run_id: int) -> tuple[RunRecord, RunMetadata]:
        run = self.load(run_id)
        if run.info.is_borrowing:
            raise Conflict(f"run {run.id} is a borrowing", "ask for the device again with 'bringup borrow'")
        if not run.result:
            raise Conflict(f"run {run.id} is still in progress", "wait for it, or cancel it")
        if run.attempt >= MAX_ATTEMPTS:
            raise Conflict(f"run {run.id} has had {MAX_ATTEMPTS} attempts, which is the limit")
        return run, self._metadata_of(run)

    def _metadata_of(self, run: RunRecord) -> RunMetadata:
        if not (metadata := self._metadata.of(run)):
            raise Conflict(f"run {run.id} was made by 'bringup run' on the server's machine", "go on with it there")
        return metadata
