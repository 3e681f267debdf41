"""Run one step: evaluate its condition, do its work within its limits, and apply its effects."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from bringup.errors import BringupError, explained, out_of_resources
from bringup.job.state import Stage, StepRun, StepScope
from bringup.job.steps.names import skip_reason
from bringup.store.events import StepFinished, StepStarted
from bringup.system.stop_token import Stopped, StopToken
from bringup.workflow.model import CancelStep, Result, Script, Step, Use, WaitStep
from bringup.workflow.rendering import holds, render
from bringup.workflow.source import WorkflowError

# Returns an outcome other than success, or None. It may also raise BringupError, OSError or Stopped.
Work = Callable[[StepRun], Result | None]


def run_step(step: Step, step_scope: StepScope, work: Work, stage: Stage = "main") -> StepRun:
    """Prepare a step, execute it and apply its effects."""
    step_run = prepare_step(step, step_scope, stage)
    execute_step(step_run, work)
    apply_effects(step_run)
    return step_run


def prepare_step(step: Step, step_scope: StepScope, stage: Stage = "main") -> StepRun:
    """Evaluate the step's env and its condition. One that is not to run has its outcome already."""
    step_run = StepRun(step, step_scope, stage)
    if step.env:
        with _failing_on_error(step_run):
            step_run.own_env |= render(step.env, step_run.scope(), {})
            step_run.env.update(step_run.own_env)
    if step_run.outcome == "failure" and step_scope.within:  # there GitHub runs it without its env, and then fails it
        step_run.conclusion = "failure"
        _update_steps_context(step_run)
        step_run.outcome, step_run.effects.command_failed = None, True
    if step_run.outcome is None:
        _evaluate_condition(step_run)
    names = step_run.job.cache.names
    if stage != "post" or step_run.path not in names:
        names[step_run.path] = _name(step_run)
    name = step_run.job.log.masker.hide_text(names[step_run.path]).strip().partition("\n")[0]
    step_run.name = name if stage == "main" else f"{stage.capitalize()} {name}"
    return step_run


def execute_step(step_run: StepRun, work: Work) -> None:
    """Do a step's work unless it is skipped, and emit its start and its end."""
    job, log, within, started = step_run.job, step_run.log, step_run.step_scope.within, time.monotonic()
    reason = None
    if step_run.outcome != "skipped":
        if within:
            log.note(step_run.name)
        else:
            job.log.emit(StepStarted(log.step, step_run.name))
        if step_run.stage != "post":
            reason = skip_reason(step_run.step, job.services.skip_steps, step_run.name.removeprefix("Pre "))
    if reason:
        log.notice(f"the step '{step_run.name}' is {reason}")
        step_run.outcome = "skipped"
    step_run.conclusion = step_run.outcome  # continue-on-error does not cover an error in `if` or `env`
    if step_run.outcome is None:
        _run(step_run, work)
    outcome, conclusion = step_run.outcome or "failure", step_run.conclusion or "failure"
    if within:
        within.effects.summary += step_run.effects.summary
        within.usage = within.usage.then(step_run.usage)
        if conclusion == "failure" and "failure" not in step_run.step_scope.conclusions:
            within.error = step_run.error
    else:
        seconds = 0 if outcome == "skipped" else time.monotonic() - started
        finished = StepFinished(
            step=log.step,
            name=step_run.name,
            outcome=outcome,
            conclusion=conclusion,
            seconds=seconds,
            summary=step_run.effects.summary,
            reason=reason,
            cpu_seconds=step_run.usage.cpu_seconds and round(step_run.usage.cpu_seconds, 3),
            peak_memory_bytes=step_run.usage.peak_memory_bytes,
            reused=step_run.reused,
            why_not_reused=step_run.why_not_reused,
            cache_hits=step_run.cache_hits,
            cache_misses=step_run.cache_misses,
        )
        job.log.emit(finished)


def apply_effects(step_run: StepRun, *, counts: bool = True) -> None:
    """Let later steps see what this one did."""
    job, effects = step_run.job, step_run.effects
    job.progress.export(effects.env)
    job.progress.path = list(dict.fromkeys([*reversed(effects.path), *job.progress.path]))
    if counts and step_run.conclusion in ("failure", "cancelled"):
        step_run.step_scope.conclusions.append(step_run.conclusion)
    _update_steps_context(step_run)


def minutes_to_seconds(minutes: float | None) -> float | None:
    """Convert a `timeout-minutes` to seconds.

    GitHub drops a fraction of a minute, and takes what is then no positive 32-bit integer as no setting.
    """
    return int(minutes) * 60 if minutes and 1 <= minutes < 2**31 else None


def _evaluate_condition(step_run: StepRun) -> None:
    with _failing_on_error(step_run):
        if step_run.job.status.abort.stopped or not holds(step_run.step.condition, step_run.scope()):
            step_run.outcome = "skipped"
    step_run.has_invalid_condition = step_run.outcome == "failure"


def _run(step_run: StepRun, work: Work) -> None:
    job, has_raised = step_run.job, True
    with _failing_on_error(step_run), job.results.ignoring_fetched_files(step_run.step, step_run.stage):
        started = time.monotonic()
        step_run.outcome = _within_limits(step_run, work)
        has_raised = False
        was_shortened = step_run.reused or step_run.cache_hits  # so its time says nothing about the code
        if step_run.outcome == "success" and not (step_run.step_scope.within or was_shortened):
            job.results.add_step_time(step_run.name, time.monotonic() - started)
    with suppress(OSError):
        if not job.status.background_steps:
            job.machine_spec.settle_tools(step_run.outcome in ("success", "skipped"))
        elif job.machine_spec.tools:
            job.machine_spec.tools.postpone(step_run.outcome in ("success", "skipped"))
    step_run.conclusion = step_run.outcome
    is_runners_error = step_run.effects.command_failed or (has_raised and not step_run.exit_code)
    if step_run.outcome == "failure" and _may_fail(step_run, is_runners_error=is_runners_error):
        step_run.conclusion = "success"
    if (
        step_run.outcome == "failure"
        and not out_of_resources(step_run.error)
        and (shortage := job.status.memory.new_kill_message())
    ):
        step_run.log.error(shortage)
        if step_run.conclusion != "success":
            job.status.fault = "memory"
    if step_run.outcome == "failure" and not step_run.step_scope.within:
        from bringup.job.steps.machine_faults import check_for_machine_fault

        check_for_machine_fault(step_run)
    if step_run.outcome == "failure" and job.is_warm:
        from bringup.job.snapshots.failed_rename import check_for_failed_rename

        check_for_failed_rename(step_run)
    if step_run.conclusion == "failure" and step_run.process and not job.containers.job_container_id:
        from bringup.job.steps.failure_hints import hint_for

        if hint := hint_for(step_run.log.tail.decode(errors="replace"), job.machine_spec):
            step_run.log.error(hint)
    if step_run.conclusion != "success":
        job.status.failed_process = job.status.failed_process or step_run.process


def _may_fail(step_run: StepRun, *, is_runners_error: bool) -> bool:
    """Evaluate `continue-on-error`, which can read what its own step has set.

    It sees its step's outcome only in a composite action, and there only after an error other than an exit code.
    """
    if step_run.step.continue_on_error and not step_run.step.background:
        step_run.env.update(step_run.effects.env)
        _update_steps_context(step_run, with_result=is_runners_error and bool(step_run.step_scope.within))
    with _failing_on_error(step_run):
        return bool(render(step_run.step.continue_on_error, step_run.scope()))
    return False


def _update_steps_context(step_run: StepRun, *, with_result: bool = True) -> None:
    if step_run.stage == "main" and not step_run.step.id.startswith("__"):
        result = {"outcome": step_run.outcome, "conclusion": step_run.conclusion} if with_result else {}
        step_run.step_scope.contexts["steps"][step_run.step.id] = {"outputs": step_run.effects.outputs, **result}


def _timeout(step_run: StepRun) -> float:
    try:
        return minutes_to_seconds(render(step_run.step.timeout_minutes, step_run.scope())) or math.inf
    except WorkflowError as error:  # GitHub runs the step all the same
        step_run.log.error(str(error))
        return math.inf


def _within_limits(step_run: StepRun, work: Work) -> Result:
    job, step, within = step_run.job, step_run.step, step_run.step_scope.within
    own_limit = StopToken(seconds := _timeout(step_run), step_run.limit)
    limits = [own_limit]
    if within:
        limits.append(within.limit)
    elif step.background:
        limits.append(job.status.cancellation)
    step_run.limit = StopToken(math.inf, *limits)
    runs_if_cancelled = job.status.cancellation.stopped or (
        not step.condition.implies_success and holds(step.condition, step_run.scope(as_if_cancelled=True))
    )
    job_stop = job.status.abort if runs_if_cancelled else job.status.cancellation
    step_run.stop = StopToken(math.inf, step_run.limit, job_stop)
    try:
        retry, attempt = job.status.shortage_retry, partial(work, step_run)
        result = retry.call(attempt, step_run.log, step_run.stop, can_repeat=lambda: not step_run.has_started_process)
        outcome = result or "success"
    except Stopped:
        outcome = "cancelled"
    if outcome == "cancelled" and own_limit.timed_out:
        raise BringupError(f"the step took longer than its timeout-minutes of {seconds // 60}")
    return "failure" if outcome == "success" and step_run.effects.command_failed else outcome


@contextmanager
def _failing_on_error(step_run: StepRun) -> Iterator[None]:
    try:
        yield
    except Stopped:
        step_run.outcome = "cancelled"
    except (BringupError, OSError) as error:
        step_run.log.error(explained(error))
        step_run.error = None if step_run.exit_code else error
        step_run.outcome = "failure"


def _name(step_run: StepRun) -> str:
    scope = step_run.scope()
    try:
        if name := render(step_run.step.name, scope):
            return str(name)
    except (WorkflowError, Stopped) as error:
        if not step_run.step_scope.within:  # GitHub shows no names there, and so never evaluates them
            step_run.log.warning(f"cannot evaluate the step's name: {error}")
    match step_run.step.body:
        case Script(text):
            if "${{" in text.text.strip().partition("\n")[0]:
                with suppress(WorkflowError, Stopped):  # if the step runs, it reports the error
                    return f"Run {render(text, scope).strip()}"
            return f"Run {text.text.strip()}"
        case Use(action):
            return f"Run {action.text}"
        case WaitStep(steps):
            if steps and not any(step.startswith("__") for step in steps):
                return f"Wait for {', '.join(steps)}"
            return "Wait for background steps"
        case CancelStep(step):
            return f"Cancel {step}"
