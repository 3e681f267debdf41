"""Where jobs run. This executor runs each in a thread, as many at once as it has slots."""

from __future__ import annotations

import threading
from typing import Protocol

from bringup.engine.berth import Assignment, Berth
from bringup.engine.site import Site
from bringup.errors import BringupError
from bringup.host import system
from bringup.job.spec import Control
from bringup.store.events import JobFinished


class Executor(Protocol):
    def submit(self, assignment: Assignment) -> None:
        """The last event that it emits for the job is a JobFinished."""

    def dispatch(self) -> None:
        """Start what can start."""

    def retire(self, control: Control) -> None:
        """Free a job's slot. Not before the scheduler has heard of its end, or fail-fast would come too late."""

    def close(self) -> None:
        """Kill what still runs, and wait until it is gone."""


class LocalExecutor:
    def __init__(self, site: Site, slots: int | None) -> None:
        """By default there is a slot for each core, and a job that leases something is held back only by its lease."""
        self._site = site
        self._slots = slots or max(2, system.core_count())
        self._leases_need_slots = slots is not None
        self._queue: list[Assignment] = []
        self._running: dict[Control, threading.Thread] = {}
        self._in_slots: set[Control] = set()

    def submit(self, assignment: Assignment) -> None:
        if reason := self._site.why_not_here(assignment.labels):
            assignment.emit(JobFinished("skipped", {}, reason))
        else:
            self._queue.append(assignment)

    def dispatch(self) -> None:
        queue, self._queue = self._queue, []
        for assignment in queue:
            control = assignment.control
            if control.stop.due:
                assignment.emit(JobFinished("cancelled", {}, control.reason))
                continue
            if self._leases_need_slots or not self._site.lab.needs_scarce(assignment.labels):
                if len(self._in_slots) >= self._slots:
                    self._queue.append(assignment)
                    continue
                self._in_slots.add(control)
            self._running[control] = threading.Thread(target=self._run, args=(assignment,), name=assignment.spec.key)
            self._running[control].start()

    def retire(self, control: Control) -> None:
        self._running.pop(control, None)
        self._in_slots.discard(control)

    def close(self) -> None:
        for control in self._running:
            control.cancel("bringup is ending", force=True)
        for thread in self._running.values():
            thread.join()

    def _run(self, assignment: Assignment) -> None:
        finished = JobFinished("failure", {}, "bringup itself failed; please report the traceback above")
        try:
            finished = Berth(self._site, assignment).run()
        except (BringupError, OSError) as error:
            finished = JobFinished("failure", {}, str(error), fault="machine")
        finally:
            assignment.emit(finished)
