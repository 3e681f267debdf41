"""Where jobs run. This executor runs each in a thread, as many at once as it has slots."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple, Protocol

from bringup.actions.services import Services
from bringup.engine.labels import why_not_here
from bringup.engine.site import Site
from bringup.errors import BringupError
from bringup.host import system
from bringup.job.runner import run_job
from bringup.job.spec import Control, JobSpec
from bringup.store.events import Event, JobFinished, JobStarted


class Assignment(NamedTuple):
    spec: JobSpec
    labels: Sequence[str]
    services: Services
    control: Control
    emit: Callable[[Event], None]  # from any thread; the last event is a JobFinished


class Executor(Protocol):
    def submit(self, assignment: Assignment) -> None: ...

    def dispatch(self) -> None:
        """Start what can start."""

    def retire(self, control: Control) -> None:
        """Free a job's slot. Not before the scheduler has heard of its end, or fail-fast would come too late."""

    def close(self) -> None:
        """Kill what still runs, and wait until it is gone."""


class LocalExecutor:
    def __init__(self, site: Site, slots: int) -> None:
        self._site = site
        self._slots = slots
        self._queue: list[Assignment] = []
        self._running: dict[threading.Thread, Control] = {}

    def submit(self, assignment: Assignment) -> None:
        if reason := why_not_here(assignment.labels, self._site.config.labels):
            assignment.emit(JobFinished("skipped", {}, reason))
        else:
            self._queue.append(assignment)

    def dispatch(self) -> None:
        for cancelled in [assignment for assignment in self._queue if assignment.control.stop.due]:
            self._queue.remove(cancelled)
            cancelled.emit(JobFinished("cancelled", {}, cancelled.control.reason))
        while self._queue and len(self._running) < self._slots:
            assignment = self._queue.pop(0)
            thread = threading.Thread(target=self._run, args=(assignment,), name=assignment.spec.key)
            self._running[thread] = assignment.control
            thread.start()

    def retire(self, control: Control) -> None:
        self._running = {thread: own for thread, own in self._running.items() if own is not control}

    def close(self) -> None:
        for control in self._running.values():
            control.cancel("bringup is ending", force=True)
        for thread in self._running:
            thread.join()

    def _run(self, assignment: Assignment) -> None:
        spec, labels, services, control, emit = assignment
        finished = JobFinished("failure", {}, "bringup itself failed; please report the traceback above")
        try:
            emit(JobStarted(system.host_name()))
            with ExitStack() as held:
                identity = f"{spec.frames[0].path}\n{spec.key}"
                blueprint = self._site.blueprint(held, spec.github["repository"], spec.frames[-1].job, identity, labels)
                finished = run_job(spec, blueprint, services, control, emit)
        except (BringupError, OSError) as error:
            finished = JobFinished("failure", {}, str(error))
        finally:
            emit(finished)
