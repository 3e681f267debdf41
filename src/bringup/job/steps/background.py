"""Run steps in the background, and the `wait` and `cancel` steps that end them."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from bringup.job.state import StepRun
from bringup.job.steps.execute import Work, apply_effects, execute_step
from bringup.system.stop_token import POLL_SECONDS, StopToken
from bringup.tuples import NamedTuple
from bringup.workflow.model import Result

MAX_AT_ONCE = 10


class _Task(NamedTuple):
    step_run: StepRun
    thread: threading.Thread
    cancellation: StopToken


class BackgroundSteps:
    """This starts, waits for and cancels the background steps of one job."""

    def __init__(self) -> None:
        self._slots = threading.Semaphore(MAX_AT_ONCE)
        self._running: dict[str, _Task] = {}
        self._conclusions: dict[str, Result | None] = {}

    @property
    def is_idle(self) -> bool:
        """Return whether every background step has been waited for."""
        return not self._running

    @property
    def failed(self) -> bool:
        """Return whether a background step has failed, which fails its job even if the step that waited may fail."""
        return "failure" in self._conclusions.values()

    def start(self, step_run: StepRun, work: Work) -> None:
        """Run a step in a thread, as soon as fewer than MAX_AT_ONCE are running."""

        def run_in_slot() -> None:
            while not (has_slot := self._slots.acquire(timeout=POLL_SECONDS)):
                if step_run.limit.stopped or step_run.job.status.cancellation.stopped:
                    step_run.outcome = step_run.outcome or "cancelled"
                    break
            try:
                execute_step(step_run, work)
            finally:
                if has_slot:
                    self._slots.release()

        task = self._running[step_run.step.id] = _Task(step_run, threading.Thread(target=run_in_slot), step_run.limit)
        step_run.job.status.background_steps += 1
        task.thread.start()

    def wait(self, ids: Sequence[str] | None) -> Result | None:
        """Wait for these steps, or for all with None, and apply their effects. Returns "failure" if one failed."""
        ids = list(self._running) if ids is None else ids
        for task in filter(None, [self._running.pop(step, None) for step in ids]):
            task.thread.join()  # each one watches the job's cancellation itself
            task.step_run.job.status.background_steps -= 1
            apply_effects(task.step_run, counts=False)
            self._conclusions[task.step_run.step.id] = task.step_run.conclusion or "failure"
        return "failure" if any(self._conclusions.get(step) == "failure" for step in ids) else None

    def cancel(self, step: str) -> None:
        """Cancel a step, and wait for it to end."""
        if step in self._running:
            self._running[step].cancellation.request()
            self.wait([step])

    def cancel_all(self) -> None:
        """Cancel every step that has not been waited for."""
        for step in list(self._running):
            self.cancel(step)
