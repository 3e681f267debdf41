"""Drive runs to their ends. One thread talks to the schedulers; jobs and signals reach it through a queue."""

from __future__ import annotations

import time
from functools import partial
from queue import Empty, SimpleQueue

from bringup.engine.berth import Assignment
from bringup.engine.executor import Executor
from bringup.engine.journal import Journal
from bringup.engine.precedent import Precedent
from bringup.engine.redaction import masked
from bringup.engine.requests import Request
from bringup.engine.services import LocalServices, Resources
from bringup.expressions.values import Value
from bringup.isolation.kept import discard_kept
from bringup.job.masking import Masker
from bringup.job.spec import Control, JobSpec
from bringup.schedule import messages
from bringup.schedule.messages import Admitted, CancelRequested, Command, Displaced, Fact, Finished, Frame, Leg
from bringup.schedule.scheduler import Scheduler
from bringup.store.claims import MAX_WAITING, QUEUE_IS_FULL, Claims, Standing
from bringup.store.events import Event, JobFinished, JobQueued
from bringup.store.owners import Owner
from bringup.store.records import RunRecord
from bringup.store.runs import RunStore
from bringup.tuples import NamedTuple

_TICK_SECONDS = 0.25  # how stale the stored record, and the news from other processes, can be


class _Run(NamedTuple):
    record: RunRecord
    request: Request
    precedent: Precedent | None
    github: Value
    scheduler: Scheduler
    controls: dict[str, Control]
    claims: dict[str, int]


class Engine:
    def __init__(self, resources: Resources, executor: Executor, journal: Journal) -> None:
        self._resources = resources
        self._executor = executor
        self._journal = journal
        self._masker = Masker(resources.secrets.values())  # an input or a variable can repeat a secret
        self._store = RunStore(resources.database)
        self._owner = Owner(resources.database.home)
        self._claims = Claims(resources.database, self._owner)
        self._standings: dict[int, Standing] = {}
        self._cancel_requests: dict[int, bool] = {}
        self._runs: list[_Run] = []
        self._facts: SimpleQueue[tuple[_Run, Fact]] = SimpleQueue()

    def add(self, request: Request, recipe: Value, precedent: Precedent | None = None) -> RunRecord:
        """A new run, which `recipe` can make again; or with a precedent, a new attempt at that one."""

        def github_of(run: RunRecord) -> Value:
            return request.github_context(run, self._resources.config.retention.artifacts_days)

        def name(run: RunRecord) -> str:
            return self._masker.hide_text(request.run_name(github_of(run)))

        if precedent:
            sha = request.occasion.repository.sha
            record = self._store.attempt_again(precedent.run, sha, self._owner, name, resumed=precedent.resumes)
        else:
            record = self._store.create(request.heading(), recipe, self._owner, name)
        github = github_of(record)
        self._runs.append(_Run(record, request, precedent, github, request.scheduler(github), {}, {}))
        return record

    def cancel(self, reason: str, *, force: bool = False) -> None:
        """Safe to call from a signal handler."""
        for run in self._runs:
            self._facts.put((run, CancelRequested(reason, force)))

    def drive(self) -> None:
        """Returns when every run has concluded."""
        for run in self._runs:
            self._obey(run, run.scheduler.start())
        next_tick = time.monotonic() + _TICK_SECONDS
        while not all(run.record.result for run in self._runs):
            if self._facts.empty():
                self._executor.dispatch()
            try:
                self._hear(*self._facts.get(timeout=max(0, next_tick - time.monotonic())))
            except Empty:
                self._review_cancel_requests()
                self._review_claims()
                self._journal.flush()
                next_tick = time.monotonic() + _TICK_SECONDS

    def close(self) -> None:
        try:
            self._executor.close()
            self._journal.flush()
        finally:
            self._owner.close()

    def _hear(self, run: _Run, fact: Fact) -> None:
        if isinstance(fact, Finished):
            self._executor.retire(run.controls.pop(fact.key))
        self._obey(run, run.scheduler.hear(fact))

    def _obey(self, run: _Run, commands: list[Command]) -> None:
        record = run.record
        for command in commands:
            match command:
                case messages.Announce(leg):
                    queued = JobQueued(leg.job, leg.name, leg.matrix, leg.needs, leg.runs_on, leg.may_fail)
                    self._journal.add(record, leg.key, JobQueued(leg.job, *masked(queued[1:], self._masker)))
                case messages.Start(leg, frames):
                    self._start(run, leg, frames)
                case messages.Cancel(key, reason, force):
                    run.controls[key].cancel(reason, force=force)
                case messages.Settle(key, result, reason):
                    self._journal.add(record, key, JobFinished(result, {}, self._masker.hide_text(reason)))
                case messages.Claim(key, group, cancel_in_progress, queue):
                    run.claims[key] = self._claims.add(
                        record.heading.repository, group, record.id, cancel_in_progress=cancel_in_progress, queue=queue
                    )
                case messages.Release(key):
                    self._claims.release(run.claims.pop(key))
                case messages.Conclude(result, why):
                    self._journal.conclude(record, result, why)
        if any(isinstance(command, messages.Claim | messages.Release) for command in commands):
            self._review_claims()

    def _start(self, run: _Run, leg: Leg, frames: tuple[Frame, ...]) -> None:
        request, precedent = run.request, run.precedent
        control = run.controls[leg.key] = Control()
        if precedent and (earlier := precedent.settled(leg)) and earlier.end:
            self._journal.carry_over(run.record, earlier)
            return self._facts.put((run, Finished(leg.key, earlier.end.result, earlier.end.outputs)))
        kept = precedent.kept_for(leg) if precedent else None
        if kept and precedent and not precedent.resumes:
            discard_kept(self._resources.database.home, kept)
            kept = None
        spec = JobSpec(leg.key, frames, run.github, request.variables, request.env, request.breaks, request.resume_from)
        services = LocalServices(self._resources, run.record.id, leg.key, request.occasion)
        emit = partial(self._emit, run, leg.key)
        return self._executor.submit(
            Assignment(spec, leg.runs_on, services, control, emit, services.forget_artifacts, kept)
        )

    def _emit(self, run: _Run, key: str, event: Event) -> None:
        try:
            self._journal.add(run.record, key, event)
        finally:
            if isinstance(event, JobFinished):
                self._facts.put((run, Finished(key, event.result, event.outputs)))

    def _review_cancel_requests(self) -> None:
        before, self._cancel_requests = self._cancel_requests, self._store.cancel_requests(self._owner)
        for run in self._runs:
            if (force := self._cancel_requests.get(run.record.id)) not in (None, before.get(run.record.id)):
                self._facts.put((run, CancelRequested("'bringup cancel' asked for it", bool(force))))

    def _review_claims(self) -> None:
        """Tell the schedulers of each claim whose standing has changed."""
        if not any(run.claims for run in self._runs):
            return
        before, self._standings = self._standings, self._claims.standings()
        for run in self._runs:
            for key, claim in run.claims.items():
                standing = self._standings.get(claim)
                if standing is None or standing == before.get(claim):
                    continue
                if standing.displaced_by is not None:
                    self._facts.put((run, Displaced(key, _why_displaced(standing.displaced_by, run.record.id))))
                elif standing.holding:
                    self._facts.put((run, Admitted(key)))
                else:
                    self._journal.waiting(run.record, key)


def _why_displaced(by: int, own_run: int) -> str:
    if by == QUEUE_IS_FULL:
        return f"its concurrency group already has {MAX_WAITING} waiting"
    return f"{'another job' if by == own_run else f'run {by}'} took its place in their concurrency group"
