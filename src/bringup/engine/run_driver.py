"""Drive one run: tell its scheduler the facts, and carry out the scheduler's commands."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from bringup.engine.executor import Executor, JobRequest
from bringup.engine.recorder import EventRecorder
from bringup.expressions.values import Value, fold, overlaid
from bringup.git.repository import Repository
from bringup.isolation.kept_jobs import discard_kept
from bringup.job.contexts import definition
from bringup.job.spec import JobControl, JobSpec
from bringup.runs.request import RunRequest, VarsAndSecrets
from bringup.runs.rerun import PreviousAttempt
from bringup.schedule import messages
from bringup.schedule.messages import CallFrame, Command, Fact, Finished, Leg
from bringup.secrets.masking import Masker
from bringup.secrets.redaction import masked
from bringup.store.concurrency import ConcurrencyGroups
from bringup.store.events import Event, Findings, JobFinished, JobQueued, JobRetried, Output, Recorded, Waiting
from bringup.store.records import JobRecord, RunRecord
from bringup.tuples import NamedTuple
from bringup.worker.job import JobInputs
from bringup.worker.resources import LocalServices, RunResources

if TYPE_CHECKING:
    from bringup.engine.findings import FindingsWriter

FindingsIngester = Callable[[Repository, RunRecord, JobRecord, Findings], Iterable[Recorded]]


class EngineDeps(NamedTuple):
    """These are the parts of an engine that all its runs share."""

    executor: Executor
    recorder: EventRecorder
    claims: ConcurrencyGroups
    ingest_findings: FindingsIngester  # called in the job's thread
    post: Callable[[RunDriver, Fact], None]  # from any thread, for `handle`


class RunDriver:
    """A driver connects the scheduler of one attempt to the executor, the recorder and the concurrency groups.

    The scheduler's commands wait in a queue. One that raises stays at its head, so each is safe to repeat.
    """

    def __init__(
        self,
        deps: EngineDeps,
        record: RunRecord,
        request: RunRequest,
        resources: RunResources,
        previous_attempt: PreviousAttempt | None,
    ) -> None:
        self.record = record
        self.resources = resources
        self.claims: dict[str, int] = {}
        self._deps = deps
        self._request = request
        self._previous_attempt = previous_attempt
        self._masker = Masker(resources.secrets.values())  # an input or a variable can repeat a secret
        self._github = request.github_context(record, resources.config.retention.artifacts_days)
        request.run_name(self._github)  # an error in it fails the run
        self._scheduler = request.scheduler(self._github, previous_attempt.job_rerun() if previous_attempt else None)
        self._controls: dict[str, JobControl] = {}
        self._commands: deque[Command] = deque()
        self._has_given_up = False
        self._findings_writers: dict[str, FindingsWriter] = {}

    @property
    def has_unstored_findings(self) -> bool:
        """Tell whether any job's results wait for the database."""
        return any(writer.is_behind for writer in self._findings_writers.copy().values())

    def running_jobs(self) -> list[JobRecord]:
        """Return the jobs that have started and not ended."""
        ended = {key for key, writer in self._findings_writers.copy().items() if writer.holds_end}
        return [job for job in self.record.jobs.values() if job.start and not job.end and job.key not in ended]

    def begin(self) -> None:
        """Start the scheduler."""
        self._commands += self._scheduler.start()

    def replay(self, facts: Sequence[Fact], claims: dict[str, int]) -> None:
        """Replay the facts that a killed process had stored, and queue what it had not done or what died with it."""
        commands = self._scheduler.start() + [command for fact in facts for command in self._scheduler.handle(fact)]
        ended = {fact.key for fact in facts if isinstance(fact, Finished)}
        released = {command.key for command in commands if isinstance(command, messages.Release)}
        self.claims, jobs = claims, self.record.jobs
        for command in commands:
            match command:
                case messages.Announce(leg) if leg.key in jobs:
                    pass
                case messages.Start(leg) if leg.key in ended:
                    if self._previous_attempt:
                        self._previous_attempt.reusable(leg)  # by which it learns what has run again
                case messages.Cancel(key) if key in ended:
                    pass
                case messages.Settle(key) if key in jobs and jobs[key].end:
                    pass
                case messages.Claim(key) if key in claims or key in released:
                    pass
                case messages.Release(key) if key not in claims:
                    pass
                case _:
                    self._commands.append(command)

    def handle(self, fact: Fact) -> None:
        """Tell the scheduler a fact, and queue its commands."""
        if isinstance(fact, Finished):
            self._deps.executor.retire(self._controls.pop(fact.key))
        if not self._has_given_up:
            self._commands += self._scheduler.handle(fact)

    def give_up(self, reason: str) -> None:
        """Fail the run without its scheduler, whose state is in doubt."""
        self._has_given_up = True
        self._commands.clear()
        for control in self._controls.values():
            self._deps.executor.cancel(control, reason, force=True)
        if not self.record.result:
            self._commands += [*map(messages.Release, self.claims), messages.Conclude("failure", reason)]

    def execute_commands(self) -> None:
        """Carry out the queued commands in order."""
        while self._commands:
            self._execute(self._commands[0])
            self._commands.popleft()

    def execute_cancels(self) -> None:
        """Carry out only the commands that cancel a job, which need no disk, ahead of the others."""
        for command in self._commands.copy():
            if isinstance(command, messages.Cancel) and command.key in self._controls:
                self._execute(command)
                self._commands.remove(command)

    def store_findings(self) -> None:
        """Store the results that could not be stored when their jobs found them."""
        for writer in self._findings_writers.copy().values():
            writer.catch_up()

    def _execute(self, command: Command) -> None:
        record, recorder, claims = self.record, self._deps.recorder, self._deps.claims
        match command:
            case messages.Announce(leg):
                shown = (
                    leg.name,
                    leg.matrix,
                    leg.needs,
                    self._request.on_device(leg).runs_on,
                    leg.may_fail,
                    leg.environment,
                    leg.group,
                )
                recorder.add(record, leg.key, JobQueued(leg.job, *masked(shown, self._masker)))
            case messages.Start(leg, frames):
                self._start(self._request.on_device(leg), frames)
            case messages.Cancel(key, reason, force):
                self._deps.executor.cancel(self._controls[key], reason, force=force)
            case messages.Settle(key, result, reason, left_out):
                recorder.add(record, key, JobFinished(result, {}, self._masker.hide_text(reason), left_out=left_out))
            case messages.CarryOver(key):
                self._carry_over(key)
            case messages.Claim(key):
                is_late = self.resources.is_late and record.attempt == 1
                claim = command._replace(group=self._stored_group(command.group))
                self.claims[key] = claims.add(record.info.repository, record.id, claim, is_late=is_late)
            case messages.Release(key):
                claims.release(self.claims[key])
                del self.claims[key]
            case messages.Conclude(result, why):
                recorder.conclude(record, result, why and self._masker.hide_text(why))

    def _stored_group(self, group: str) -> str:
        """Return the name of a concurrency group, whose case is folded, without the secrets that it repeats."""
        if not self.resources.secrets:
            return group
        from bringup.secrets.names import NameRedactor

        masker = Masker(map(fold, self.resources.secrets.values()))
        return NameRedactor(masker, self.record.info.repository).redact(group)

    def _carry_over(self, key: str) -> None:
        assert self._previous_attempt
        earlier = self._previous_attempt.run.jobs[key]
        if key not in self.record.jobs:
            self._deps.recorder.add(self.record, key, earlier.leg)
        if not self.record.jobs[key].end:
            self._deps.recorder.carry_over(self.record, earlier)

    def _start(self, leg: Leg, frames: tuple[CallFrame, ...]) -> None:
        job, previous_attempt = self.record.jobs[leg.key], self._previous_attempt
        control = JobControl()
        if previous_attempt and (earlier := previous_attempt.reusable(leg)) and not job.end:
            self._deps.recorder.carry_over(self.record, earlier)
        if job.end:
            self._deps.post(self, Finished(leg.key, job.end.result, job.end.outputs))
        else:
            self._record_wait_for_turn(job, frames[-1].contexts["strategy"])
            emit, prepare = partial(self._emit, job), partial(self._job_inputs, leg, frames, control)
            options = partial(self._container_options, leg, frames)
            self._deps.executor.submit(JobRequest(self.record, job, leg, control, emit, prepare, options))
        self._controls[leg.key] = control  # only now, or a cancel could overtake a start that has to be repeated

    def _record_wait_for_turn(self, job: JobRecord, strategy: Value) -> None:
        """Record the wait of a leg that max-parallel has held back."""
        if strategy["max-parallel"] < strategy["job-total"] and not job.history and time.time() - job.queued >= 1:
            self._emit(job, Waiting(f"its max-parallel is {strategy['max-parallel']}"), job.queued)

    def _container_options(self, leg: Leg, frames: tuple[CallFrame, ...]) -> list[str]:
        from bringup.job.containers import options_before_start

        spec = JobSpec(leg.key, frames, self._github, self._request.variables, env={}, breaks=())
        return options_before_start(spec, definition(frames[-1])[1])

    def _job_inputs(self, leg: Leg, frames: tuple[CallFrame, ...], control: JobControl) -> JobInputs:
        request, previous_attempt, job = self._request, self._previous_attempt, self.record.jobs[leg.key]
        kept = previous_attempt.kept_for(leg) if previous_attempt else None
        if kept and previous_attempt and not previous_attempt.resumes_in(kept, leg):
            discard_kept(self.resources.database.home, kept)
            kept = None
        environment = self.resources.environments(leg.environment) if leg.environment else VarsAndSecrets()
        config = self.resources.config
        warm_settings = config.warm_of(self.record.info.repository)
        spec = JobSpec(
            key=leg.key,
            frames=frames,
            github=self._github,
            variables=overlaid(request.variables, environment.variables),
            env=request.env,
            breaks=request.breaks,
            resume_from=request.resume_from,
            trust=request.trust,
            skip_steps=request.steps_to_skip(config),
            check_run_id=self.record.first_job_id + job.index,
            warm=request.is_warm(config),
            snapshot_steps=warm_settings.snapshot_steps,
            never_snapshot=warm_settings.never_snapshot,
        )
        services = LocalServices(self.resources, spec, request.event_context, environment)
        first_step = max(job.void_steps, default=0) + job.retries + 1
        return JobInputs(spec, leg.runs_on, services, control, services.forget_artifacts, kept, first_step)

    def _emit(self, job: JobRecord, event: Event, moment: float | None = None) -> None:
        if isinstance(event, Findings):
            self._findings_writer(job).add(event)
        elif not (job.key in self._findings_writers and self._findings_writers[job.key].holds_back(event, moment)):
            self._record(job, event, moment)

    def _findings_writer(self, job: JobRecord) -> FindingsWriter:
        from bringup.engine.findings import FindingsWriter

        ingest = partial(self._deps.ingest_findings, self._request.event_context.repository, self.record, job)
        writer = FindingsWriter(self.resources.database, job, ingest, partial(self._record, job))
        return self._findings_writers.setdefault(job.key, writer)

    def _record(self, job: JobRecord, event: Recorded | Output, moment: float | None) -> None:
        if isinstance(event, JobFinished) and event.result == "success" and job.judged:
            event = event._replace(result="failure", reason=job.judged)
        if isinstance(event, JobFinished | JobRetried | Waiting) and event.reason:  # it may quote a label
            event = event._replace(reason=self._masker.hide_text(event.reason))
        if isinstance(event, JobFinished) and event.result == "skipped":  # no machine can take it
            event = event._replace(left_out=True)
        try:
            self._deps.recorder.add(self.record, job.key, event, moment)
        finally:
            if isinstance(event, JobFinished):
                self._deps.post(self, Finished(job.key, event.result, event.outputs))
