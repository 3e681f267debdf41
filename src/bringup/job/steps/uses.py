"""Run `uses` steps: built-in, JavaScript and composite actions, in their pre, main and post stages."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from bringup.actions.invocation import ActionContext, Builtin
from bringup.actions.resolution import ResolvedAction, resolve
from bringup.errors import BringupError, one_of
from bringup.expressions.values import find_key
from bringup.job.logs.step_log import StepLog
from bringup.job.shortages import taking_turns_if_short_of_descriptors
from bringup.job.state import JobState, StepRun, StepScope
from bringup.job.steps.action_files import LoadedAction, load
from bringup.job.steps.execute import Work, run_step
from bringup.job.steps.javascript import run_javascript
from bringup.job.steps.names import skip_reason
from bringup.system.stop_token import Stopped
from bringup.workflow.action import Action, Composite, Docker, JavaScript
from bringup.workflow.model import Condition, Reference, Result, Step, Use
from bringup.workflow.rendering import render
from bringup.workflow.source import WorkflowError
from bringup.workflow.steps import read_condition


def run_uses(step_run: StepRun, use: Use, run_step_body: Work) -> Result | None:
    """Run one stage of a `uses` step. `run_step_body` does the work of each step of a composite action."""
    target = resolve(use.action, step_run.job.services.substitutions)
    if target.note and step_run.stage == "main":
        step_run.log.notice(target.note)
    if target.skipped:
        return "skipped"
    if target.builtin:
        step_run.set_action(target.reference.repository, target.reference.ref)
        _run_builtin(step_run, use, target.builtin)
        return None
    loaded = load(step_run.job, target.reference, step_run.step_scope.actions, step_run.log, step_run.stop)
    if isinstance(runs := loaded.action.runs, Composite):
        return _run_composite(step_run, use, loaded, runs, run_step_body)
    _run_action(step_run, use, loaded, runs)
    return None


def fetch_actions(job: JobState, steps: Sequence[Step], around: tuple[Reference, ...], log: StepLog) -> list[Step]:
    """Fetch every remote action, nested ones too. Returns the steps that have a pre stage, each with its condition.

    A local action cannot be read before its step, so it has none.
    """
    found = []
    for step in steps:
        target = _target(job, step)
        if target and target.builtin:
            job.actions.builtins.add(target.reference.name.lower())
        if not target or target.builtin or target.skipped or target.reference.path_in_workspace:
            continue
        if skip_reason(step, job.services.skip_steps):
            continue
        reference, _, action, _ = load(job, target.reference, around, log, job.status.cancellation)
        runs = action.runs
        if fetch_actions(job, runs.steps, (*around, reference), log) if isinstance(runs, Composite) else runs.pre:
            found.append(step._replace(condition=action.pre_if, background=False))
    return found


def run_post_stages(steps: Sequence[Step], step_scope: StepScope, run_step_body: Work) -> None:
    """Run the post stages of a job's steps: the last to have asked for one first."""
    by_id = {step.id: step for step in steps}
    for name in reversed(dict.fromkeys(path[0] for path in step_scope.job.progress.post_steps)):
        if name in by_id:
            _run_post_stage(by_id[name], step_scope, run_step_body)


def _run_post_stage(step: Step, step_scope: StepScope, run_step_body: Work) -> StepRun:
    post_step = step._replace(condition=_post_condition(step, step_scope), background=False)
    return run_step(post_step, step_scope, run_step_body, "post")


def _inner_post_steps(steps: Sequence[Step], step_scope: StepScope) -> list[tuple[Step, StepScope]]:
    """Return the steps of a composite action that have asked for a post stage, in the order of the file.

    A local composite action inside another has no post stage on GitHub. Its steps' post stages follow those of the
    outermost action, and see that one's inputs, steps and path.
    """
    own = [(step, step_scope) for step in steps if _runs_own_post_stage(step, step_scope)]
    return [*own, *_nested_local_post_steps(steps, step_scope)] if len(step_scope.path) == 1 else own


def _nested_local_post_steps(steps: Sequence[Step], step_scope: StepScope) -> Iterator[tuple[Step, StepScope]]:
    for step in steps:
        loaded = _load_again(step, step_scope) if _has_asked(step, step_scope) else None
        if loaded and isinstance(runs := loaded.action.runs, Composite):
            inner = step_scope._replace(
                path=(*step_scope.path, step.id), actions=(*step_scope.actions, loaded.reference)
            )
            if loaded.reference.path_in_workspace:
                yield from ((nested, inner) for nested in runs.steps if _runs_own_post_stage(nested, inner))
            yield from _nested_local_post_steps(runs.steps, inner)


def _has_asked(step: Step, step_scope: StepScope) -> bool:
    """Return whether a step, or one inside it, has asked for a post stage."""
    path = (*step_scope.path, step.id)
    return any(asked[: len(path)] == path for asked in step_scope.job.progress.post_steps)


def _runs_own_post_stage(step: Step, step_scope: StepScope) -> bool:
    if not _has_asked(step, step_scope):
        return False
    loaded = _load_again(step, step_scope)
    return not (loaded and loaded.reference.path_in_workspace and isinstance(loaded.action.runs, Composite))


def _load_again(step: Step, step_scope: StepScope) -> LoadedAction | None:
    """Return the action of a step, unless it is built in, skipped or can no longer be read."""
    job = step_scope.job
    target = _target(job, step)
    if target and not (target.builtin or target.skipped):
        with suppress(BringupError, OSError, Stopped):  # the stage itself meets the error again, and reports it
            return load(job, target.reference, step_scope.actions, job.log, job.status.abort)
    return None


def _post_condition(step: Step, step_scope: StepScope) -> Condition:
    if loaded := _load_again(step, step_scope):
        return loaded.action.post_if
    target = _target(step_scope.job, step)
    needs_success = target and target.builtin and target.builtin.post_needs_success
    return read_condition(None, step.node.at, implied="success" if needs_success else "always")


def _target(job: JobState, step: Step) -> ResolvedAction | None:
    return resolve(step.body.action, job.services.substitutions) if isinstance(step.body, Use) else None


def _run_action(step_run: StepRun, use: Use, loaded: LoadedAction, runs: Docker | JavaScript) -> None:
    reference = loaded.reference
    if runs.pre and reference.path_in_workspace and step_run.stage == "main":
        step_run.log.warning(f"the pre step of {reference.text} does not run, since the action is a local one")
    if runs.post:
        step_run.ask_for_post_stage()
    step_run.set_action(reference.repository, reference.ref)
    if isinstance(runs, Docker):
        from bringup.job.steps.docker import run_docker

        run_docker(step_run, loaded, runs, _inputs(step_run, use, loaded.action))
    elif script := getattr(runs, step_run.stage):
        run_javascript(step_run, loaded, runs.using, script, _inputs(step_run, use, loaded.action))


def _run_composite(step_run: StepRun, use: Use, loaded: LoadedAction, runs: Composite, run_step_body: Work) -> Result:
    job, outer, stage, reference = step_run.job, step_run.step_scope, step_run.stage, loaded.reference
    around = (*outer.actions, reference)
    with_pre: Sequence[Step] = []
    if stage == "pre" or (stage == "main" and reference.path_in_workspace):
        with_pre = fetch_actions(job, runs.steps, around, step_run.log)
    if with_pre and stage == "main" and not outer.within:
        step_run.log.warning(f"the pre steps in {reference.text} do not run, since the action is a local one")
    if stage != "post" and not (outer.within and reference.path_in_workspace) and _may_have_post(job, runs, around):
        step_run.ask_for_post_stage()
    step_run.set_action(reference.repository, reference.ref)
    inputs = _inputs(step_run, use, loaded.action)
    # However deep its steps are, their `env` and `if` see the repository and ref of the outermost action.
    github = {**(outer.contexts["github"] if outer.within else step_run.github), "action_path": loaded.action_path}
    steps_context = job.progress.step_contexts.setdefault(step_run.path, {})
    step_scope = StepScope(
        job=job,
        contexts={**outer.contexts, "github": github, "inputs": inputs, "steps": steps_context},
        conclusions=["failure"] if step_run.effects.command_failed else [],
        env=step_run.own_env,
        path=step_run.path,
        actions=around,
        within=step_run,
    )
    if stage == "post":
        for step, its_scope in reversed(_inner_post_steps(runs.steps, step_scope)):
            if _run_post_stage(step, its_scope, run_step_body).has_invalid_condition:
                break
    else:
        step_runs = []
        for step in with_pre if stage == "pre" else runs.steps:
            if step_run.limit.stopped:
                return "cancelled"
            step_runs.append(run_step(step, step_scope, run_step_body, stage))
            if step_runs[-1].has_invalid_condition:
                break
        _mark_reuse(step_run, step_runs)
    # GitHub evaluates the outputs after every stage, and with the `env` and `github` that the step itself started with.
    step_run.action_contexts = {"inputs": inputs, "steps": steps_context if stage == "main" else {}}
    _set_outputs(step_run, loaded.action)
    return step_scope.result


def _mark_reuse(composite: StepRun, steps: Sequence[StepRun]) -> None:
    """Mark a composite action as reused if all its steps that ran were, and else pass on the first reason."""
    ran = [step for step in steps if step.outcome != "skipped"]
    composite.reused = bool(ran) and all(step.reused for step in ran)
    composite.why_not_reused = next(filter(None, (step.why_not_reused for step in ran)), None)


def _set_outputs(step_run: StepRun, action: Action) -> None:
    scope = step_run.scope()
    try:
        step_run.effects.outputs |= {name: render(node, scope) for name, node in action.outputs.items() if node}
    except WorkflowError as error:
        if step_run.stage == "main":
            raise
        why = f"As on GitHub, an action's outputs are also evaluated after its {step_run.stage} steps, with no 'steps'."
        raise BringupError(f"{error}. {why}") from None


def _may_have_post(job: JobState, runs: Composite, around: tuple[Reference, ...]) -> bool:
    """Return whether a step in a composite action has a post stage. A local action is taken to have one."""
    for step in runs.steps:
        target = _target(job, step)
        if not target or target.skipped or skip_reason(step, job.services.skip_steps):
            continue
        if target.builtin:
            has_post = bool(target.builtin.post)
        elif target.reference.path_in_workspace:
            has_post = True
        else:
            reference, _, action, _ = load(job, target.reference, around, job.log, job.status.abort)
            inner = action.runs
            has_post = (
                _may_have_post(job, inner, (*around, reference)) if isinstance(inner, Composite) else bool(inner.post)
            )
        if has_post:
            return True
    return False


def _run_builtin(step_run: StepRun, use: Use, builtin: Builtin) -> None:
    from bringup.actions.builtin.releases import release_of

    job = step_run.job
    release = release_of(use.action)
    given = _given_inputs(step_run, use, builtin.as_of(release).inputs)
    inputs = {**builtin.inputs, **{name.lower(): value.strip() for name, value in given.items()}}
    github = step_run.github
    if job.api and job.services.api.has_app_token:  # a composite action's copies of the token may be old
        inputs |= job.api.with_current_token(inputs)
        github = {**github, "token": job.api.token}
    if builtin.post:
        step_run.ask_for_post_stage()
    work = builtin.post if builtin.post and step_run.stage == "post" else builtin.main
    env = step_run.process_env()
    if (image := job.machine_spec.image) and image.is_container and image.uid == 0:  # on GitHub it would run as root
        from bringup.isolation.container.ownership import reclaim_without_engine

        reclaim_without_engine([os.path.dirname(job.machine_spec.folders.workspace), job.machine_spec.folders.temp])
    context = ActionContext(
        release=release,
        inputs=inputs,
        github=github,
        env=job.containers.group.for_builtin(env) if job.containers.group else env,
        outputs=step_run.effects.outputs,
        state=step_run.state,
        log=step_run.log,
        stop=step_run.stop,
        machine=job.machine,
        services=job.redacting_services(),
        builtins=job.actions.builtins,
        at_job_end=job.cleanup.callback,
        serve_clone=lambda: _serve_clone(job),
        on_new_token=(job.api.token_listeners if job.api else []).append,
    )
    with taking_turns_if_short_of_descriptors(step_run.stop):
        work(context)


def _serve_clone(job: JobState) -> str:
    from bringup.job.steps.git_fetch import serve_clone  # only on a server, since it loads http.server

    return serve_clone(job)


def _inputs(step_run: StepRun, use: Use, action: Action) -> dict[str, str]:
    implied = ("entrypoint", "args") if isinstance(action.runs, Docker) else ()
    is_bare_image = use.action.kind == "docker"  # which declares nothing, and takes any input
    inputs = _given_inputs(step_run, use, None if is_bare_image else [*action.inputs, *implied])
    for name, declared in action.inputs.items():
        if not find_key(inputs, name):
            inputs[name] = render(declared.default, step_run.scope(), "")
        elif declared.deprecation and step_run.stage == "main":
            step_run.log.warning(f"the input '{name}' is deprecated: {declared.deprecation}")
    return inputs


def _given_inputs(step_run: StepRun, use: Use, declared: Collection[str] | None) -> dict[str, str]:
    given: dict[str, str] = render(use.inputs, step_run.scope(), {})
    if declared is None or step_run.stage != "main":
        return given
    for name in given:
        if not find_key(dict.fromkeys(declared), name):
            step_run.log.warning(str(BringupError(f"{use.action.text} has no input '{name}'", one_of(name, declared))))
    return given
