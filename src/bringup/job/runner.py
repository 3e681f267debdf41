"""Run a job from its first step to its last."""

from collections.abc import Callable, Mapping

from bringup.actions.services import Services
from bringup.errors import BringupError
from bringup.expressions.evaluator import Scope
from bringup.expressions.values import ExactKeys
from bringup.host.stop import Stop, Stopped
from bringup.isolation.protocol import Blueprint
from bringup.job.background import Background
from bringup.job.contexts import definition
from bringup.job.log import StepLog
from bringup.job.provision import provision
from bringup.job.spec import Control, JobSpec
from bringup.job.state import Block, Execution, Grace, JobState
from bringup.job.steps import minutes_to_seconds, run_step
from bringup.job.uses import perform, steps_with_pre
from bringup.store.events import Event, JobFinished
from bringup.workflow.model import Cancel, Job, Result, Wait, Workflow
from bringup.workflow.nodes import as_table
from bringup.workflow.rendering import render
from bringup.workflow.steps import final_wait

DEFAULT_TIMEOUT_SECONDS = 360 * 60
DEFAULT_CANCEL_SECONDS = 5 * 60
MAX_OUTPUT_CHARACTERS = 2**20


def run_job(
    spec: JobSpec, blueprint: Blueprint, services: Services, control: Control, emit: Callable[[Event], None]
) -> JobFinished:
    workflow, job = definition(spec.frames[-1])
    state = JobState(blueprint, services, emit, control.stop, spec.frames[-1].origin)
    for secret in services.secrets.values():
        state.masker.add(secret)
    log = state.new_log()
    with state.cleanup:
        try:
            provision(state, spec, job, log)
            block = _set_up(state, spec, workflow, job)
            for step in steps_with_pre(state, job.steps, (), log):
                run_step(step, block, perform, "pre")
            _run_steps(job, block)
            while state.post_steps:
                state.post_steps.popitem()[1]()
            outputs, url = _outputs(job, block, log)
        except Stopped:
            outputs, url = {}, None
        except (BringupError, OSError) as error:
            log.error(str(error))
            return JobFinished("failure", {}, state.masker.hide_text(str(error)))
    timed_out = "it took longer than its timeout-minutes" if state.cancellation.timed_out else None
    status = state.status
    return JobFinished(status, outputs, control.reason or timed_out if status == "cancelled" else None, url)


def _set_up(state: JobState, spec: JobSpec, workflow: Workflow, job: Job) -> Block:
    for secret in state.contexts["secrets"].values():  # a caller may have built new ones
        state.masker.add(secret)
    scope = Scope(state.contexts)
    timeout = minutes_to_seconds(render(job.timeout_minutes, scope)) or DEFAULT_TIMEOUT_SECONDS
    grace = minutes_to_seconds(render(job.cancel_timeout_minutes, scope)) or DEFAULT_CANCEL_SECONDS
    state.cancellation = Stop(timeout, state.cancellation)
    state.abort = Grace(grace, state.cancellation)
    state.env = {**render(workflow.env, scope, {}), **render(job.env, scope, {}), **spec.env}
    scope = Scope({**state.contexts, "env": ExactKeys(state.env)})
    run_defaults = render(workflow.run_defaults, scope, {}) | render(job.run_defaults, scope, {})
    return Block(state, {**state.contexts, "steps": {}}, state.conclusions, run_defaults=run_defaults)


def _run_steps(job: Job, block: Block) -> None:
    background = Background(block)

    def work(execution: Execution) -> Result | None:
        match execution.step.body:
            case Wait(ids):
                return background.wait(ids)
            case Cancel(target):
                background.cancel(target)
                return None
        outcome: Result | None = "failure"
        try:
            outcome = perform(execution)
        finally:
            if background.is_idle:
                block.job.blueprint.settle_tools(outcome in (None, "success", "skipped"))
        return outcome

    for step in job.steps:
        if step.background:
            background.start(step, perform)
        else:
            run_step(step, block, work)
    if not background.is_idle:
        run_step(final_wait(job.at), block, work)
    if background.failed:
        block.conclusions.append("failure")


def _outputs(job: Job, block: Block, log: StepLog) -> tuple[Mapping[str, str], str | None]:
    state = block.job
    scope = Scope({**block.contexts, "env": ExactKeys(state.env), "job": {**state.containers, "status": state.status}})
    outputs = {name: value for name, value in render(job.outputs, scope).items() if value}
    for name in [name for name, value in outputs.items() if state.masker.holds_secret(value)]:
        log.warning(f"the output '{name}' is dropped, since it may hold a secret")
        del outputs[name]
    if sum(map(len, outputs.values())) > MAX_OUTPUT_CHARACTERS:
        raise BringupError(f"{job.outputs.at}: the job's outputs are larger than 1 MiB", "pass them as an artifact")
    url = render(as_table(job.environment, job.at).get("url"), scope)
    return outputs, url if url and not state.masker.holds_secret(url) else None
