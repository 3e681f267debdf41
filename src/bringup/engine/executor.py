"""Where jobs run. This executor runs each in a thread, as many at once as it has slots."""

import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from bringup.actions.services import Services
from bringup.engine.labels import why_not_here
from bringup.errors import BringupError
from bringup.host import system
from bringup.isolation.bare import BareMachine
from bringup.isolation.protocol import Machine
from bringup.isolation.tool_cache import ToolCache
from bringup.isolation.work_folder import WorkFolder
from bringup.job.runner import run_job
from bringup.job.spec import Control, JobSpec
from bringup.store.events import Event, JobFinished, JobStarted
from bringup.store.home import Home

# What a CI system or a git hook that started bringup has set, which would mislead a job about where it is.
_FOREIGN_PREFIXES = ("GITHUB_", "RUNNER_", "ACTIONS_", "INPUT_", "STATE_")
_FOREIGN = {"BRINGUP_TOKEN", "GIT_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_WORK_TREE", "OLDPWD", "PWD"}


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
    def __init__(self, home: Home, slots: int, labels: Collection[str] | None, hidden: Collection[str]) -> None:
        """Jobs inherit the environment, but for the `hidden` variables, which hold secrets."""
        self._home = home
        self._slots = slots
        self._labels = labels
        self._environment: Mapping[str, str] = {
            name: value
            for name, value in os.environ.items()
            if not (name.startswith(_FOREIGN_PREFIXES) or name in _FOREIGN or name in hidden)
        }
        self._queue: list[Assignment] = []
        self._running: dict[threading.Thread, Control] = {}

    def submit(self, assignment: Assignment) -> None:
        if reason := why_not_here(assignment.labels, self._labels):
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
        spec, _, services, control, emit = assignment
        finished = JobFinished("failure", {}, "bringup itself failed; please report the traceback above")
        try:
            emit(JobStarted(system.host_name()))
            machine = self._machine(spec)
            try:
                finished = run_job(spec, machine, services, control, emit)
            finally:
                machine.close()
        except (BringupError, OSError) as error:
            finished = JobFinished("failure", {}, str(error))
        finally:
            emit(finished)

    def _machine(self, spec: JobSpec) -> Machine:
        repository = spec.github["repository"]
        work = WorkFolder(self._home, spec.frames[-1].job, f"{repository}\n{spec.frames[0].path}\n{spec.key}")
        return BareMachine(work, ToolCache(self._home), repository.rpartition("/")[2], self._environment)
