"""`uses` steps: built-in, JavaScript and composite actions, in their pre, main and post stages."""

import re
from collections.abc import Collection, Sequence
from functools import partial

from bringup.actions.invocation import Builtin, Invocation
from bringup.actions.resolution import resolve
from bringup.errors import BringupError, one_of
from bringup.expressions.values import find_key
from bringup.job.action_files import Loaded, load
from bringup.job.javascript import run_javascript
from bringup.job.log import StepLog
from bringup.job.scripts import run_script
from bringup.job.state import Block, Execution, JobState
from bringup.job.steps import admit, run_step
from bringup.workflow.action import Action, Composite, Docker
from bringup.workflow.model import Condition, Reference, Result, Script, Step, Use
from bringup.workflow.rendering import render
from bringup.workflow.steps import read_condition


def perform(execution: Execution) -> Result | None:
    """The work of a `run` or a `uses` step."""
    body = execution.step.body
    if isinstance(body, Script) or (isinstance(body, Use) and body.action.kind == "local"):
        for name in "action_repository", "action_ref":  # those of a composite reach only its steps' `env` and `if`
            execution.github.pop(name, None)
    if isinstance(body, Script):
        run_script(execution, body)
        return None
    assert isinstance(body, Use)
    target = resolve(body.action, execution.job.services.substitutions)
    if target.note and execution.stage == "main":
        execution.log.notice(target.note)
    if target.skipped:
        return "skipped"
    if target.reference.kind == "remote":
        execution.github |= {"action_repository": target.reference.repository, "action_ref": target.reference.ref}
    if target.builtin:
        _run_builtin(execution, body, target.builtin)
        return None
    loaded = load(execution.job, target.reference, execution.block.actions, execution.log, execution.stop)
    return _run_action(execution, body, loaded)


def steps_with_pre(job: JobState, steps: Sequence[Step], around: tuple[Reference, ...], log: StepLog) -> list[Step]:
    """Fetch every remote action, nested ones too, and return the steps that have a pre stage, each with its condition.

    A local action cannot be read before its step, so it has none.
    """
    found = []
    for step in steps:
        target = resolve(step.body.action, job.services.substitutions) if isinstance(step.body, Use) else None
        if not target or target.builtin or target.skipped or target.reference.path_in_workspace:
            continue
        reference, _, action = load(job, target.reference, around, log, job.cancellation)
        nested = isinstance(action.runs, Composite) and steps_with_pre(
            job, action.runs.steps, (*around, reference), log
        )
        if nested or (not isinstance(action.runs, Composite) and action.runs.pre):
            found.append(step._replace(condition=action.pre_if, background=False))
    return found


def recall(steps: Sequence[Step], block: Block) -> None:
    """Fill in the post stages that the job, before it was resumed, had registered in these steps."""
    for step in steps:
        path = (*block.path, step.id)
        if isinstance(step.body, Use) and any(wanted[: len(path)] == path for wanted in block.job.post_steps):
            perform(admit(step, block, "recall"))


def _run_action(execution: Execution, use: Use, loaded: Loaded) -> Result | None:
    runs, reference = loaded.action.runs, loaded.reference
    if isinstance(runs, Composite):
        return _run_composite(execution, loaded, runs, _inputs(execution, use, loaded.action))
    if runs.pre and reference.path_in_workspace and execution.stage == "main":
        execution.log.warning(f"the pre step of {reference.text} does not run, since the action is a local one")
    if runs.post:
        _register_post(execution, loaded.action.post_if)
    if execution.stage == "recall":
        return None
    if isinstance(runs, Docker):
        from bringup.job.docker import run_docker

        run_docker(execution, loaded, runs, _inputs(execution, use, loaded.action))
    elif script := getattr(runs, execution.stage):
        run_javascript(execution, loaded, script, _inputs(execution, use, loaded.action))
    return None


def _run_composite(execution: Execution, loaded: Loaded, runs: Composite, inputs: dict[str, str]) -> Result:
    job, outer = execution.job, execution.block
    github = {**execution.github, "action_path": loaded.folder}
    block = Block(
        job=job,
        contexts={
            **outer.contexts,
            "github": github,
            "inputs": inputs,
            "steps": job.step_contexts.setdefault(execution.path, {}),
        },
        conclusions=[],
        env=execution.own_env,
        path=execution.path,
        actions=(*outer.actions, loaded.reference),
        within=execution,
    )
    if execution.stage == "recall":
        recall(runs.steps, block)
        return "success"
    steps = steps_with_pre(job, runs.steps, block.actions, execution.log) if execution.stage == "pre" else runs.steps
    for step in steps:
        if execution.limit.due:
            return "cancelled"
        run_step(step, block, perform, execution.stage)
    if execution.stage == "main":
        scope = Execution(execution.step, block, "main").scope()
        execution.effects.outputs |= {name: render(node, scope) for name, node in loaded.action.outputs.items() if node}
    return block.status


def _run_builtin(execution: Execution, use: Use, builtin: Builtin) -> None:
    job = execution.job
    given = _given_inputs(execution, use, builtin.inputs)
    inputs = {**builtin.inputs, **{name.lower(): value.strip() for name, value in given.items()}}
    if missing := [name for name in builtin.required if not inputs[name]]:
        raise BringupError(
            f"{use.action.at}: {use.action.name} requires the input '{missing[0]}'", "give it under 'with'"
        )
    if builtin.post:
        _register_post(execution, read_condition(None, use.action.at, implied=builtin.post_if.removesuffix("()")))
    if execution.stage == "recall":
        return
    version = re.fullmatch(r"v?([0-9]{1,3})(\.[\w.-]*)?", use.action.ref)
    work = builtin.post if builtin.post and execution.stage == "post" else builtin.main
    env = execution.process_env()
    work(
        Invocation(
            major=int(version[1]) if version else None,
            inputs=inputs,
            github=execution.github,
            env=job.container_group.for_builtin(env) if job.container_group else env,
            outputs=execution.effects.outputs,
            state=execution.state,
            log=execution.log,
            stop=execution.stop,
            machine=job.machine,
            services=job.services,
        )
    )


def _register_post(execution: Execution, condition: Condition) -> None:
    """A nested post step keeps its composite's contexts, but has its own log and follows the job's status."""
    if execution.stage != "post":
        block = execution.block._replace(conclusions=execution.job.conclusions, within=None)
        step = execution.step._replace(condition=condition, background=False)
        execution.job.post_steps[execution.path] = partial(run_step, step, block, perform, "post")


def _inputs(execution: Execution, use: Use, action: Action) -> dict[str, str]:
    implied = ("entrypoint", "args") if isinstance(action.runs, Docker) else ()
    is_bare_image = use.action.kind == "docker"  # which declares nothing, and takes any input
    inputs = _given_inputs(execution, use, None if is_bare_image else [*action.inputs, *implied])
    for name, declared in action.inputs.items():
        if not find_key(inputs, name):
            inputs[name] = render(declared.default, execution.scope(), "")
        elif declared.deprecation and execution.stage == "main":
            execution.log.warning(f"the input '{name}' is deprecated: {declared.deprecation}")
    return inputs


def _given_inputs(execution: Execution, use: Use, declared: Collection[str] | None) -> dict[str, str]:
    given: dict[str, str] = render(use.inputs, execution.scope(), {})
    for name in given if execution.stage == "main" else ():
        if declared is not None and not find_key(dict.fromkeys(declared), name):
            execution.log.warning(str(BringupError(f"{use.action.text} has no input '{name}'", one_of(name, declared))))
    return given
