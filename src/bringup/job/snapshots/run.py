"""Run a step of a warm job, unless a snapshot stands in for it."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from contextlib import closing

from bringup.errors import explained
from bringup.job.snapshots.step import SetupStep, is_named
from bringup.job.state import StepRun
from bringup.warm.access import warm_access
from bringup.warm.snapshots.install_steps import has_install_command, is_setup_action, only_installs, other_program
from bringup.workflow.model import Reference, Script
from bringup.workflow.rendering import render


def run_script_or_reuse(step_run: StepRun, script: Script, run: Callable[[], None]) -> None:
    """Call `run`, unless a snapshot stands in for the script."""
    scope, defaults = step_run.scope(), step_run.step_scope.run_defaults
    text, shell = render(script.text, scope), render(script.shell, scope) or defaults.get("shell") or ""
    folder = render(script.working_directory, scope, defaults.get("working-directory")) or ""
    installs = only_installs(text, shell)
    if installs or is_named(step_run, step_run.job.spec.snapshot_steps):
        _run_or_reuse(SetupStep(step_run, f"{shell}\n{folder}\n{text}", only_installs=installs), run)
        return
    if has_install_command(text):
        program = other_program(text)
        _say_not_reused(step_run, f"it also runs {program}" if program else "its script may do more than install")
    run()


def run_action_or_reuse(
    step_run: StepRun, action: Reference, inputs: Mapping[str, str], run: Callable[[], None]
) -> None:
    """Call `run`, unless a snapshot stands in for the main stage of a JavaScript action."""
    installs = is_setup_action(step_run.step.action_name)
    if step_run.stage != "main" or not (installs or is_named(step_run, step_run.job.spec.snapshot_steps)):
        run()
        return
    # These actions take the job's token by default, and only for GitHub's higher rate limit.
    token = step_run.github["token"]
    given = [f"{name}={'' if installs and value == token else value}" for name, value in inputs.items()]
    text = "\0".join([action.text, *given, json.dumps(step_run.state)])
    _run_or_reuse(SetupStep(step_run, text, only_installs=False), run)


def _run_or_reuse(step: SetupStep, run: Callable[[], None]) -> None:
    step_run, job = step.step_run, step.step_run.job
    if reason := _obstacle(step):
        _say_not_reused(step_run, reason)
        run()
        return
    from bringup.isolation.sandbox.machine import SandboxMachine
    from bringup.isolation.sandbox.snapshot_helper import SnapshotHelper
    from bringup.job.snapshots.reuse import reuse_snapshot

    assert isinstance(job.machine, SandboxMachine)
    access = warm_access(job.spec.trust, job.spec.cache_mode)
    with closing(SnapshotHelper(job.machine, step_run.stop)) as helper:
        try:
            running = helper.running_process()
            reason = running and f"{running} is still running from an earlier step"
        except OSError as error:
            reason = explained(error)
        may_keep = access.may_write and not reason
        reason = reason or (reuse_snapshot(step, helper) if access.readable_scopes else "its cache-mode does not read")
        if not reason:
            step_run.reused = True
        elif not may_keep:
            _say_not_reused(step_run, reason)
            run()
            return
        else:
            from bringup.job.snapshots.keep import run_and_keep

            _say_not_reused(step_run, reason)
            if refusal := run_and_keep(step, job.machine, helper, run):
                step_run.why_not_reused = step_run.log.masker.hide_text(refusal)
                step_run.log.note(f"No snapshot is kept: {refusal}")
                return
            step_run.log.note("Kept a snapshot of this step")
    if job.machine_spec.tools:  # the next job must find the tool cache as this step did
        job.machine_spec.tools.never_publish_installed()


def _obstacle(step: SetupStep) -> str | None:
    """Return why the step can neither use a snapshot nor leave one."""
    step_run, job = step.step_run, step.step_run.job
    if is_named(step_run, job.spec.never_snapshot):
        return "never_snapshot names it"
    if job.containers.job_container_id and not job.machine_spec.image:
        return "snapshots need the sandbox, and the job runs in a container engine"
    if job.machine_spec.kind != "sandbox":
        return "snapshots need the sandbox, and the job runs with no isolation"
    if step_run.step.background or job.status.background_steps:
        return "a step runs in the background"
    if step.is_given_a_secret():
        return "it is given a secret"
    return None


def _say_not_reused(step_run: StepRun, reason: str) -> None:
    step_run.why_not_reused = step_run.log.masker.hide_text(reason)
    step_run.log.note(f"Not reused: {reason}")
