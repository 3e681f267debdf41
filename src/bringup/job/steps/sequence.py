"""Go through a job's own steps, and keep track of where it could be resumed."""

from __future__ import annotations

from collections.abc import Collection

from bringup.job.debug.breakpoints import TMATE, process_spec_of, stops_before
from bringup.job.debug.checkpoint import Checkpoint, ProcessSpec, digest, short_name
from bringup.job.state import StepRun, StepScope
from bringup.job.steps.background import BackgroundSteps
from bringup.job.steps.execute import Work, apply_effects, execute_step, prepare_step, run_step
from bringup.job.steps.names import skip_reason
from bringup.job.steps.scripts import run_script
from bringup.workflow.model import CancelStep, Job, Result, Script, Use, WaitStep
from bringup.workflow.steps import added_step


class StepSequence:
    """This runs a job's own steps in order, from `first` until a breakpoint or the end."""

    def __init__(self, job: Job, step_scope: StepScope, breaks: Collection[str], first: int, step_body: Work) -> None:
        self._step_body = step_body
        self.stopped_before: str | None = None
        self._job = job
        self._step_scope = step_scope
        self._state = step_scope.job
        self._breaks = breaks
        self._background = BackgroundSteps()
        self._saved_progress = self._state.progress.save(first)
        self._process: ProcessSpec | None = None

    def checkpoint(self) -> Checkpoint:
        """Return where the job can be resumed, or a shell opened."""
        process, inherited = self._state.status.failed_process or self._process, self._state.machine.environment
        if process:
            own_env = {name: value for name, value in process.env.items() if inherited.get(name) != value}
            process = process._replace(env=own_env)
        return Checkpoint([(digest(step), short_name(step)) for step in self._job.steps], self._saved_progress, process)

    def run(self, *, resumed: bool) -> None:
        """Run the steps. A resumed job does not stop at a breakpoint on its first step."""
        first = self._saved_progress.next_step
        for index, step in list(enumerate(self._job.steps))[first:]:
            self._save_progress(index)
            step_run = prepare_step(step, self._step_scope)
            if not (resumed and index == first) and stops_before(step_run, self._breaks):
                self._stop(step_run)
                return
            if step.background:
                self._background.start(step_run, self._step_body)
            else:
                self._run_in_foreground(step_run)
        if not self._background.is_idle:
            run_step(added_step(WaitStep(None), self._job.at), self._step_scope, self._work)
        if self._background.failed:
            self._step_scope.conclusions.append("failure")
        self._save_progress(len(self._job.steps))

    def _save_progress(self, index: int) -> None:
        """Save the job's progress while it is still successful.

        Not while steps run in the background: a resumed job needs those started again.
        """
        if self._state.status.result == "success" and self._background.is_idle:
            self._saved_progress = self._state.progress.save(index)
            self._state.status.failed_process = None

    def _run_in_foreground(self, step_run: StepRun) -> None:
        execute_step(step_run, self._work)
        apply_effects(step_run)
        if step_run.conclusion in ("failure", "cancelled") and not self._process:
            self._process = step_run.process_spec_without_command()

    def _stop(self, step_run: StepRun) -> None:
        self.stopped_before = step_run.name
        self._process = self._process or process_spec_of(step_run)
        self._background.cancel_all()
        if self._state.status.result == "success":
            self._step_scope.conclusions.append("cancelled")

    def _work(self, step_run: StepRun) -> Result | None:
        match step_run.step.body:
            case WaitStep(ids):
                return self._background.wait(ids)
            case CancelStep(target):
                self._background.cancel(target)
                return None
        return self._step_body(step_run)


def run_step_body(step_run: StepRun) -> Result | None:
    """Do the work of a `run` or a `uses` step, in a job or in a composite action."""
    body = step_run.step.body
    if isinstance(body, Script):
        step_run.set_action()
        run_script(step_run, body)
    elif isinstance(body, Use) and (step_run.step_scope.within or step_run.step.action_name != TMATE):
        from bringup.job.steps.uses import run_uses  # which a job of plain scripts never imports

        return run_uses(step_run, body, run_step_body)
    return None


def run_pre_steps(job: Job, step_scope: StepScope) -> None:
    """Fetch the job's actions and run their pre stages. tmate is not fetched: a breakpoint takes its place."""
    state = step_scope.job
    uses = [step for step in job.steps if isinstance(step.body, Use) and step.action_name != TMATE]
    if steps := [step for step in uses if not skip_reason(step, state.services.skip_steps)]:
        from bringup.job.steps.uses import fetch_actions

        for step in fetch_actions(state, steps, (), state.log):
            run_step(step, step_scope, run_step_body, "pre")


def run_post_steps(job: Job, step_scope: StepScope) -> None:
    """Run the post stages that the job's actions have asked for."""
    if step_scope.job.progress.post_steps:
        from bringup.job.steps.uses import run_post_stages

        run_post_stages(job.steps, step_scope, run_step_body)
