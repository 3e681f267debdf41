"""Drive runs to their ends. One thread talks to the schedulers; jobs, signals and requests reach it through a queue.

While the machine is out of resources, as with a full disk, running jobs go on and can be cancelled. What is to be
stored waits in memory, no job starts, and each tick tries again. `Engine._attempt` is the one place that catches this.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from bringup.engine.executor import Executor
from bringup.engine.recorder import EventRecorder
from bringup.engine.retention import clear_for_attempt
from bringup.engine.run_driver import EngineDeps, FindingsIngester, RunDriver
from bringup.errors import BringupError, OutOfResources, out_of_resources
from bringup.runs.request import RunRequest
from bringup.runs.rerun import PreviousAttempt, StoredInvocation
from bringup.schedule.messages import Admitted, CancelRequested, Displaced, Fact
from bringup.secrets.masking import Masker, encode
from bringup.store.concurrency import MAX_WAITING, QUEUE_IS_FULL, ClaimStatus, ConcurrencyGroups
from bringup.store.database import Database, DatabaseLocked, busy_timeout
from bringup.store.events import JobFinished, Output, Style
from bringup.store.owners import Owner
from bringup.store.records import RunInfo, RunRecord
from bringup.store.runs import RunStore
from bringup.worker.resources import RunResources
from bringup.workflow.model import Result
from bringup.workflow.source import WorkflowError

_TICK_SECONDS = 0.25  # how stale the stored record, and what other processes have changed, can be
_BUSY_SECONDS = 0.25  # for which a locked database holds up the engine at a time
_REPORT_SECONDS = 1  # a shorter shortage is not worth a word
_GIVE_UP_SECONDS = 5  # for which a command with no running job waits for a shortage to pass
_CANCELLED_BUSY_SECONDS = 2

_Message = tuple[RunDriver, Fact | Callable[[], None]]  # what has happened to a run, or the function that begins it


class Engine:
    """The engine stores runs, passes facts to their drivers, and settles their concurrency groups."""

    def __init__(
        self,
        database: Database,
        executor: Executor,
        recorder: EventRecorder,
        ingest_findings: FindingsIngester = lambda *_: (),
        owner: Owner | None = None,
        check_resources: Callable[[], None] = lambda: None,
        on_shortage: Callable[[OutOfResources | None], None] | None = None,
    ) -> None:
        """`check_resources` may raise at each tick. `on_shortage` is told of a shortage, and with None of its end."""
        self.shortage: OutOfResources | None = None  # what has kept it from storing for more than a moment
        self._database = database
        self._store = RunStore(database)
        self._owner = owner or Owner(database.home)
        self._claims = ConcurrencyGroups(database, self._owner)
        self._deps = EngineDeps(executor, recorder, self._claims, ingest_findings, self._post)
        self._claim_statuses: dict[int, ClaimStatus] = {}
        self._cancel_requests: dict[tuple[int, int], bool] = {}
        self._drivers: list[RunDriver] = []
        self._inbox: SimpleQueue[_Message | None] = SimpleQueue()
        self._check_resources = check_resources
        self._on_shortage = on_shortage or self._warn_running_jobs
        self._error: OutOfResources | None = None  # the first since the last tick began
        self._last_healthy = self._last_running = time.monotonic()

    def add(
        self,
        request: RunRequest,
        resources: RunResources,
        invocation: StoredInvocation,
        previous_attempt: PreviousAttempt | None = None,
    ) -> RunRecord:
        """Store a new run, or a new attempt at one, and start it."""
        record = self.register(request, resources, invocation, previous_attempt)
        self.start_run(record, request, resources, previous_attempt)
        return record

    def register(
        self,
        request: RunRequest,
        resources: RunResources,
        invocation: StoredInvocation,
        previous_attempt: PreviousAttempt | None,
    ) -> RunRecord:
        """Store a new run, or with `previous_attempt` a new attempt at that run, without starting it."""
        masker = Masker(resources.secrets.values(), may_compile=False)

        def name(run: RunRecord) -> str:
            github = request.github_context(run, resources.config.retention.artifacts_days)
            try:
                return masker.hide_text(request.run_name(github))
            except WorkflowError:  # the run fails with it when it starts
                return request.workflow.name

        if previous_attempt:
            sha, reruns_all = request.event_context.repository.sha, previous_attempt.reruns_all
            run = self._store.add_attempt(
                previous_attempt.run, sha, self._owner, name, resumed=previous_attempt.resumes, reruns_all=reruns_all
            )
        else:
            run = self._store.create(request.run_info(), invocation.stored(resources.secrets), self._owner, name)
        clear_for_attempt(self._database.home, run)
        return run

    def register_failure(self, run_info: RunInfo, invocation: StoredInvocation, reason: str) -> RunRecord:
        """Store the failed run of a workflow that cannot start."""
        record = self._store.create(run_info, invocation.stored({}), self._owner, lambda _: run_info.name)
        clear_for_attempt(self._database.home, record)
        record.result, record.reason, record.finished = "failure", reason, record.created
        self._store.save([], [record])
        return record

    def start_run(
        self, record: RunRecord, request: RunRequest, resources: RunResources, previous_attempt: PreviousAttempt | None
    ) -> None:
        """Drive a registered run, from where it has got to. Any thread may call this.

        A run fails at once if its `run-name` or `concurrency` cannot be evaluated with its own number and attempt.
        """
        try:
            driver = RunDriver(self._deps, record, request, resources, previous_attempt)
        except WorkflowError as error:
            self.end_run(record, "failure", Masker(resources.secrets.values()).hide_text(str(error)))
            return
        begin: Callable[[], None] = driver.begin
        if self._owner.serves:
            begin = partial(driver.replay, self._store.facts(record), self._claims.of_run(record.id))
        self._inbox.put((driver, begin))  # before anyone can find it, to cancel it
        self._drivers.append(driver)

    def end_run(self, record: RunRecord, result: Result, reason: str) -> None:
        """Conclude a run that has no driver. The next flush stores that."""
        for claim in self._claims.of_run(record.id).values():  # from before a restart
            self._claims.release(claim)
        for job in [job for job in record.jobs.values() if not job.end]:
            self._deps.recorder.add(record, job.key, JobFinished("cancelled", {}, reason))
        self._deps.recorder.conclude(record, result, reason)

    def cancel(self, reason: str, *, force: bool = False, run: int | None = None) -> bool:
        """Cancel all runs, unless one is named, and say whether there was any. A signal handler may call this."""
        drivers = [
            driver for driver in self._drivers.copy() if run in (None, driver.record.id) and not driver.record.result
        ]
        for driver in drivers:
            self._post(driver, CancelRequested(reason, force))
        if run is None:  # the command is to end, and a locked database must not keep it
            self._database.busy_seconds = _CANCELLED_BUSY_SECONDS
        return bool(drivers)

    def wake(self) -> None:
        """Have the executor dispatch again, since something has changed that may let a job start."""
        self._inbox.put(None)

    def waiting_for_groups(self) -> list[tuple[RunRecord, str, int]]:
        """Return each run and key that waits, with the run that holds its concurrency group.

        Any thread may call this.
        """
        records = {driver.record.id: driver.record for driver in self._drivers.copy()}
        return [(records[run], key, holder) for run, key, holder in self._claims.waiting() if run in records]

    def drive(self, until: Callable[[], bool] | None = None) -> None:
        """Handle facts until `until` says so, or by default until the end of every run is stored.

        Unless it is a server's, it raises OutOfResources if a shortage outlasts the running jobs.
        """
        next_tick = time.monotonic() + _TICK_SECONDS
        self._last_healthy = self._last_running = time.monotonic()
        with busy_timeout(_BUSY_SECONDS):
            while not (until or self._is_all_stored)():
                if self._inbox.empty() and not self._error:
                    self._attempt(self._deps.executor.dispatch)
                self._handle(self._receive(max(0, next_tick - time.monotonic())))
                if time.monotonic() >= next_tick:
                    self._tick()
                    next_tick = time.monotonic() + _TICK_SECONDS

    def close(self) -> None:
        """Kill the jobs that still run, store the last events, and give up the ownership of the runs."""
        try:
            self._deps.executor.close()
            with busy_timeout(_GIVE_UP_SECONDS if self._owner.serves else _BUSY_SECONDS):
                self._deps.recorder.flush()
        finally:
            self._owner.close()

    def _post(self, driver: RunDriver, fact: Fact) -> None:
        self._inbox.put((driver, fact))

    def _attempt(self, work: Callable[[], None]) -> bool:
        """Do work that is safe to repeat, and return False if the machine ran out of resources for it."""
        try:
            work()
        except (BringupError, OSError) as error:
            if not (shortage := out_of_resources(error)):
                raise
            self._error = self._error or shortage
            return False
        return True

    def _tick(self) -> None:
        """Look for what other processes have changed, store what is new, and do what a shortage has put off."""
        before, self._error = self._error, None
        self._attempt(self._poll_cancel_requests)
        self._attempt(self._catch_up)
        self._attempt(self._check_resources)
        if before and not self._error:
            self._attempt(self._deps.executor.dispatch)
        self._watch_shortage()

    def _catch_up(self) -> None:
        self._deps.recorder.flush()  # first, so that no command is ahead of the fact that led to it
        for driver in self._drivers.copy():
            self._for_run(driver, driver.store_findings)
            self._for_run(driver, driver.execute_commands)
            if driver.record.result and not driver.has_unstored_findings:
                self._drivers.remove(driver)
        self._poll_claims()

    def _is_all_stored(self) -> bool:
        if self._error or not all(driver.record.result for driver in self._drivers):
            return False
        return self._attempt(self._deps.recorder.flush)

    def _watch_shortage(self) -> None:
        """Report a shortage that lasts, and its end. A command that can only wait for it gives up after a while."""
        now = time.monotonic()
        if not self._error:
            self._last_healthy = self._last_running = now
        shortage = self._error if now - self._last_healthy >= _REPORT_SECONDS else None
        has_changed, self.shortage = bool(shortage) != bool(self.shortage), shortage
        if has_changed:
            self._on_shortage(shortage)
        if not shortage or self._owner.serves:
            return
        if any(driver.running_jobs() for driver in self._drivers):
            self._last_running = now
        seconds = self._database.busy_seconds if isinstance(shortage, DatabaseLocked) else _GIVE_UP_SECONDS
        if now - self._last_running >= seconds:
            raise shortage

    def _warn_running_jobs(self, shortage: OutOfResources | None) -> None:
        if shortage:
            warning = f"the run cannot be stored for now, and no other job starts: {shortage}\n"
            for driver in self._drivers:
                for job in driver.running_jobs():
                    self._deps.recorder.add(driver.record, job.key, Output(0, Style.WARNING, encode(warning)))

    def _receive(self, seconds: float) -> list[_Message]:
        messages = []
        with suppress(Empty):
            messages.append(self._inbox.get(timeout=seconds))
            while True:
                messages.append(self._inbox.get_nowait())
        return list(filter(None, messages))

    def _handle(self, messages: list[_Message]) -> None:
        facts = [(driver.record, fact) for driver, fact in messages if not (callable(fact) or driver.record.result)]
        if facts and self._owner.serves:
            self._deps.recorder.add_facts(facts)
            if not self._error:
                self._attempt(self._deps.recorder.flush)
        have_claims_changed = False
        for driver, message in messages:
            claims = driver.claims.copy()
            self._for_run(driver, message if callable(message) else partial(driver.handle, message))
            if not self._error:
                self._attempt(partial(self._for_run, driver, driver.execute_commands))
            if self._error:
                self._attempt(partial(self._for_run, driver, driver.execute_cancels))
            have_claims_changed |= driver.claims != claims
        if have_claims_changed and not self._error:
            self._attempt(self._poll_claims)

    def _for_run(self, driver: RunDriver, work: Callable[[], None]) -> None:
        """Do work for one run. On a server a bug in it fails that run, or it would end the server at every start."""
        try:
            work()
        except Exception as error:
            if out_of_resources(error) or not self._owner.serves:
                raise
            sys.excepthook(*sys.exc_info())
            driver.give_up("bringup itself failed; please report the traceback in the server's log")

    def _poll_cancel_requests(self) -> None:
        asked = self._store.cancel_requests(self._owner)
        before, self._cancel_requests = self._cancel_requests, {}
        for driver in self._drivers.copy():
            if (force := asked.get(attempt := (driver.record.id, driver.record.attempt))) is not None:
                self._cancel_requests[attempt] = force
                if force != before.get(attempt):
                    self._post(driver, CancelRequested("a person or a job asked for that", force))

    def _poll_claims(self) -> None:
        """Tell the schedulers of each claim whose status has changed."""
        if not (claimants := [driver for driver in self._drivers.copy() if driver.claims]):
            return
        before, now, self._claim_statuses = self._claim_statuses, self._claims.statuses(), {}
        for driver in claimants:
            for key, claim in driver.claims.items():
                if (status := now.get(claim)) is None:
                    continue
                self._claim_statuses[claim] = status
                if status == before.get(claim):
                    continue
                if status.displaced_by is not None:
                    self._post(driver, Displaced(key, _why_displaced(status.displaced_by, driver.record.id)))
                elif status.holding:
                    self._post(driver, Admitted(key))
                else:
                    self._deps.recorder.waiting(driver.record, key)


def _why_displaced(by: int, own_run: int) -> str:
    if by == QUEUE_IS_FULL:
        return f"its concurrency group already has {MAX_WAITING} waiting"
    return f"{'another job' if by == own_run else f'run {by}'} took its place in their concurrency group"
