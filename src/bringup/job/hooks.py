"""Run the commands that config.toml has for the host itself, before and after each job."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from bringup.isolation.host import HostMachine
from bringup.isolation.protocol import MachineSpec
from bringup.job.contexts import job_contexts
from bringup.job.spec import Hooks
from bringup.job.state import JobContainers, JobState, SharedJobState, StepScope
from bringup.job.steps.execute import run_step
from bringup.job.steps.scripts import run_script
from bringup.system.limits import Limits
from bringup.workflow.model import Result, Script
from bringup.workflow.nodes import Scalar
from bringup.workflow.source import Position, SourceFile
from bringup.workflow.steps import added_step


def run_hooks(
    shared: SharedJobState, machine_spec: MachineSpec, hooks: Hooks, name: str, commands: Sequence[str]
) -> bool:
    """Run the commands on the host until one fails, and return whether all succeeded. `name` is that of their steps."""
    spec = shared.spec._replace(frames=shared.spec.frames[-1:])
    on_host = machine_spec._replace(
        environment={**hooks.environment, **machine_spec.environment},
        limits=Limits(machine_spec.limits.resources),
    )
    for command in commands:
        with closing(HostMachine(on_host)) as host:
            contexts = job_contexts(spec, host, on_host.machine_name, None)
            containers = JobContainers(shared.log, shared.cleanup)
            state = shared.on_machine(machine_spec, host, None, contexts, {}, containers)
            outcome = _run_hook(state, name, command, hooks.minutes)
        if outcome == "failure":
            hooks.on_failure(f"the hook '{command}' failed in run {spec.github['run_id']}")
        if outcome != "success":
            return False
    return True


def _run_hook(state: JobState, name: str, command: str, minutes: float) -> Result | None:
    """Run a hook's command as a step of the job, and return its outcome."""
    at = Position(SourceFile("config.toml", ""))
    script = Script(Scalar(at, command, command), Scalar(at, "bash", "bash"), None)
    step = added_step(script, at)._replace(name=Scalar(at, name, name), timeout_minutes=Scalar(at, minutes, ""))
    step_scope = StepScope(state, {**state.contexts, "steps": {}}, state.status.conclusions)
    return run_step(step, step_scope, lambda step_run: run_script(step_run, script)).outcome
