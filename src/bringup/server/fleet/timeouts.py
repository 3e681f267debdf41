"""End the jobs that an agent keeps for too long, as one does that is stopped or hangs and still seems alive.

An agent enforces a job's timeouts itself. The server acts only where the job's record shows that it has not.
"""

import time
from collections.abc import Callable
from weakref import WeakKeyDictionary

from bringup.errors import BringupError
from bringup.expressions.evaluator import Scope
from bringup.job.contexts import definition
from bringup.job.runner import DEFAULT_CANCEL_SECONDS, DEFAULT_TIMEOUT_SECONDS
from bringup.job.spec import AFTER_HOOK_STEP, BEFORE_HOOK_STEP
from bringup.job.steps.execute import minutes_to_seconds
from bringup.server.fleet.host import AgentHost
from bringup.server.fleet.placement import Placement
from bringup.server.queue.dispatcher import Dispatcher
from bringup.store.events import TIMED_OUT
from bringup.store.records import JobRecord, StepRecord
from bringup.tuples import NamedTuple
from bringup.workflow.rendering import render

_SHORTEST_TIMEOUT_SECONDS = 60
_SLACK_SECONDS = 20  # an agent takes up to 15 to end a step
_SETUP_SECONDS = 900  # for what a timeout does not cover: leases, hooks, images, results and checks of devices


class JobTimeouts(NamedTuple):
    """These are a job's `timeout-minutes` and `cancel-timeout-minutes`, in seconds."""

    run: float = DEFAULT_TIMEOUT_SECONDS
    cancel: float = DEFAULT_CANCEL_SECONDS


class TimeoutEnforcer:
    """The enforcer cancels an overdue job, and then cancels it by force. One thread uses it."""

    def __init__(self, dispatcher: Dispatcher, move: Callable[[Placement, str], None]) -> None:
        self._dispatcher = dispatcher
        self._move = move
        self._timeouts: WeakKeyDictionary[Placement, JobTimeouts] = WeakKeyDictionary()
        self._cancelled_at: WeakKeyDictionary[Placement, float] = WeakKeyDictionary()

    def check(self, host: AgentHost, placement: Placement) -> None:
        """Do what is due for one job."""
        entry, now = placement.entry, time.time()
        control, job = entry.request.control, entry.request.job
        if control.stop.stopped:
            self._cancelled_at.setdefault(placement, now)
        if control.stop.forced or placement.is_over or now < entry.since + _SHORTEST_TIMEOUT_SECONDS:
            return
        if now < placement.last_backlog + _SLACK_SECONDS:  # the record is behind, and the job may have ended long ago
            return
        timeouts = self._timeouts_of(placement)
        if control.stop.stopped:
            grace = timeouts.cancel + (_SETUP_SECONDS if all(step.end for step in _own_steps(job)) else 0)
            is_silent = control.reason == TIMED_OUT and not host.is_connected
            if now > self._cancelled_at[placement] + _SLACK_SECONDS + (0 if is_silent else grace):
                self._cancel(placement, force=True)
        elif not job.started:
            if now > entry.since + max(timeouts.run, _SETUP_SECONDS):
                with self._dispatcher.lock:
                    self._move(placement, f"{host.name} did not start it in time")
        elif now > _deadline(job, job.started, timeouts):
            self._cancel(placement, force=False)

    def _cancel(self, placement: Placement, *, force: bool) -> None:
        with self._dispatcher.lock:
            if not placement.is_over:
                self._dispatcher.cancel(placement.entry.request.control, TIMED_OUT, force=force)

    def _timeouts_of(self, placement: Placement) -> JobTimeouts:
        if placement not in self._timeouts:
            try:
                spec = placement.job_inputs.spec
                frame = spec.frames[-1]
                scope = Scope({"github": {**spec.github, "job": frame.job}, "vars": spec.variables, **frame.contexts})
                job = definition(frame)[1]
                self._timeouts[placement] = JobTimeouts(
                    minutes_to_seconds(render(job.timeout_minutes, scope)) or DEFAULT_TIMEOUT_SECONDS,
                    minutes_to_seconds(render(job.cancel_timeout_minutes, scope)) or DEFAULT_CANCEL_SECONDS,
                )
            except BringupError:  # the agent fails the job for the same reason, unless the error passes
                return JobTimeouts()
        return self._timeouts[placement]


def _deadline(job: JobRecord, started: float, timeouts: JobTimeouts) -> float:
    """Return when to cancel a job. An agent's own clock starts after the hooks and the containers."""
    if not (steps := _own_steps(job)):
        return started + timeouts.run + _SETUP_SECONDS
    due = min(step.started for step in steps) + timeouts.run
    if any(not step.end and step.started <= due for step in steps):
        return due + _SLACK_SECONDS
    return due + timeouts.cancel + _SETUP_SECONDS  # it is in its last steps, or past them


def _own_steps(job: JobRecord) -> list[StepRecord]:
    return [step for step in job.steps.copy().values() if step.name not in (BEFORE_HOOK_STEP, AFTER_HOOK_STEP)]
