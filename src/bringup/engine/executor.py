"""Define where jobs run, and run them in threads on this machine."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Protocol

from bringup.errors import BringupError
from bringup.job.spec import JobControl
from bringup.schedule.messages import Leg
from bringup.store.events import Annotation, Event, JobFinished, Waiting
from bringup.store.records import JobRecord, RunRecord
from bringup.system.limits import raise_open_files_limit
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple
from bringup.worker.capacity import slots_of
from bringup.worker.job import JobInputs, JobWorker
from bringup.worker.labels import group_key
from bringup.worker.machine import LocalMachine

_SHORTEST_WAIT_SECONDS = 1  # that is recorded
_MANY_JOBS = 16  # fewer fit any usual limit of open files, and are spared the cost of having it lowered again


class Emit(Protocol):
    """A function that takes a job's events."""

    def __call__(self, event: Event, moment: float | None = None, /) -> None:
        """Record an event, from any thread. `moment` is when it happened, if that is not now."""


class JobRequest(NamedTuple):
    """A leg that the scheduler has started, and that an executor is to run."""

    run: RunRecord
    job: JobRecord
    leg: Leg
    control: JobControl
    emit: Emit
    prepare: Callable[[], JobInputs]  # reads its environment's secrets, so not before it may have them
    container_options: Callable[[], list[str]] = list  # of its container and services, for choosing its machine

    def record_wait(self, reason: str, since: float) -> None:
        """Record why the job still waits in a queue that it joined at `since`.

        A reason stands for at least a fifth of the wait before it, so that a long wait takes few events.
        """
        now, last = time.time(), self.job.waits[-1] if self.job.waits else None
        if now - since < _SHORTEST_WAIT_SECONDS:
            return
        if not last or last.since < since:
            self.emit(Waiting(reason), since)
        elif reason != last.reason and now - last.since >= (last.since - since) / 5:
            self.emit(Waiting(reason), now)

    def warn_of_unknown_group(self) -> None:
        """Warn, once, that the job runs outside the group that it names."""
        group = self.job.leg.group  # with secrets masked
        cause = f"no machine is in the group '{group}', so the job's labels alone decide where it runs"
        warning = Annotation(0, "warning", f"{cause}; set 'group' in [machine] of that machine's config.toml")
        if warning not in self.job.annotations:
            self.emit(warning)


class Executor(Protocol):
    """An executor queues jobs and runs them somewhere."""

    def submit(self, request: JobRequest) -> None:
        """Queue a job. The last event that is emitted for it is a JobFinished."""

    def dispatch(self) -> None:
        """Start what can start."""

    def cancel(self, control: JobControl, reason: str, *, force: bool) -> None:
        """Cancel a job, whether it waits or runs."""

    def retire(self, control: JobControl) -> None:
        """Free a job's slot.

        Call it only once the scheduler has been told of the job's end, or fail-fast would come too late.
        """

    def close(self) -> None:
        """Kill what still runs here, and wait until it is gone."""


class LocalExecutor:
    """This executor runs each job in a thread, as many at once as it has slots.

    By default there is a slot for each core, and a job that leases something is held back only by its lease.
    """

    def __init__(
        self, machine: LocalMachine, slots: int | None, wait_for_reader: Callable[[StopToken], None] = lambda _: None
    ) -> None:
        """`wait_for_reader` is called before each piece of a job's output, and may hold the job up."""
        self._machine = machine
        self._wait_for_reader = wait_for_reader
        self._slots = slots_of(slots)
        self._slots_setting = "'ulimit -Hn'" if slots and self._slots < slots else "--jobs"
        self._leases_need_slots = slots is not None
        self._queue: list[JobRequest] = []
        self._queued_at: dict[JobControl, float] = {}
        # It is asked for every waiting leg whenever a slot is free.
        self._needs_scarce = cache(machine.device_manager.needs_scarce)
        self._running: dict[JobControl, threading.Thread] = {}
        self._in_slots: set[JobControl] = set()

    def submit(self, request: JobRequest) -> None:
        """Queue a job, or skip it if this machine lacks its labels."""
        if reason := self._machine.why_not_here(request.leg.runs_on):
            request.emit(JobFinished("skipped", {}, reason))
        else:
            if request.leg.group and group_key(request.leg.group) != group_key(self._machine.config.group):
                request.warn_of_unknown_group()
            self._queue.append(request)
            self._queued_at[request.control] = time.time()

    def dispatch(self) -> None:
        """Start the queued jobs that there are slots for."""
        queue, self._queue = self._queue, []
        why_waiting = f"this machine runs {self._slots} at a time, which {self._slots_setting} changes"
        for request in queue:
            control = request.control
            if self._leases_need_slots or not self._needs_scarce(request.leg.runs_on):
                if len(self._in_slots) >= self._slots:
                    self._queue.append(request)
                    request.record_wait(why_waiting, self._queued_at[control])
                    continue
                self._in_slots.add(control)
            if len(self._running) == _MANY_JOBS:
                raise_open_files_limit()
            if thread := start_job_thread(request, partial(self._run, request)):
                self._running[control] = thread

    def cancel(self, control: JobControl, reason: str, *, force: bool) -> None:
        """Cancel a job, and end it at once if it is still queued."""
        control.cancel(reason, force=force)
        for request in [request for request in self._queue if request.control is control]:
            self._queue.remove(request)
            request.emit(JobFinished("cancelled", {}, control.reason))

    def retire(self, control: JobControl) -> None:
        """Free a job's slot."""
        self._running.pop(control, None)
        self._in_slots.discard(control)

    def close(self) -> None:
        """Kill the running jobs, and wait for their threads."""
        for control in self._running:
            control.cancel("bringup is ending", force=True)
        for thread in self._running.values():
            thread.join()

    def _run(self, request: JobRequest) -> None:
        def work() -> JobFinished:
            inputs = request.prepare()._replace(wait_for_reader=self._wait_for_reader)
            return JobWorker(self._machine, inputs, request.emit).run()

        request.emit(outcome_of(work))


def start_job_thread(request: JobRequest, run: Callable[[], None]) -> threading.Thread | None:
    """Start a job's thread, or fail the job if the machine allows no more threads."""
    thread = threading.Thread(target=run, name=request.leg.key)
    try:
        thread.start()
    except RuntimeError:
        reason = "the machine allows no more threads; raise its limit of processes, or run fewer jobs at once"
        request.emit(JobFinished("failure", {}, reason, fault="machine"))
        return None
    return thread


def outcome_of(job: Callable[[], JobFinished]) -> JobFinished:
    """Call a job and return its end, which is a failure if it raises."""
    try:
        return job()
    except (BringupError, OSError) as error:
        return JobFinished("failure", {}, str(error), fault="machine")
    except BaseException:
        sys.excepthook(*sys.exc_info())
        return JobFinished("failure", {}, "bringup itself failed; please report the traceback above")
