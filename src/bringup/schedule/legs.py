"""Work out a job's legs: their matrix values, names and labels."""

from __future__ import annotations

from collections.abc import Mapping

from bringup.expressions.evaluator import Scope
from bringup.expressions.tree import Context, walk
from bringup.expressions.values import UNKNOWN, Undecided, Value
from bringup.schedule.messages import Leg
from bringup.schedule.selection import MatrixFilter, select_legs
from bringup.tuples import NamedTuple
from bringup.workflow.matrix import Combination, expand
from bringup.workflow.model import Job
from bringup.workflow.nodes import Node, Scalar, Table, Template, as_table, templates
from bringup.workflow.rendering import render

_MAX_NAME_LENGTH = 100


class Strategy(NamedTuple):
    """The legs of a job, with its `fail-fast` and `max-parallel`."""

    legs: list[tuple[Leg, Mapping[str, Value]]]  # each with its `strategy` and `matrix` contexts
    fail_fast: bool = True
    max_parallel: int = 1


def stand_in(job: Job, caller: Leg | None) -> Leg:
    """Return the leg that stands for a job whose matrix is not expanded."""
    name = (isinstance(job.name, Scalar) and job.name.value) or job.id
    if caller is None:
        return Leg(job.id, job.id, name, job.needs)
    needs = tuple(f"{caller.job}/{need}" for need in job.needs) or caller.needs
    return Leg(f"{caller.key}/{job.id}", f"{caller.job}/{job.id}", f"{caller.name} / {name}", needs, caller.matrix)


def strategy_of(
    job: Job, base: Leg, caller: Leg | None, contexts: Mapping[str, Value], wanted: MatrixFilter
) -> Strategy:
    """Expand a job into the legs that pass the filter, or raise WorkflowError."""
    try:
        settings = render(job.strategy, Scope(contexts), default={})
    except Undecided:
        unknown = {"strategy": UNKNOWN, "matrix": UNKNOWN}
        leg = base._replace(caveat="its matrix comes from the outputs of earlier jobs")
        return Strategy([(_with_settings(leg, job, Scope({**contexts, **unknown})), unknown)])
    written = as_table(job.strategy, job.at)
    combinations = expand(settings.get("matrix"), written.get("matrix") or written)
    fail_fast = settings.get("fail-fast", True)
    limit = settings.get("max-parallel", 0)
    max_parallel = int(limit) if 1 <= limit < 2**31 else len(combinations)
    legs: list[tuple[Leg, Mapping[str, Value]]] = []
    for index in select_legs([combination.values for combination in combinations], wanted):
        combination = combinations[index]
        strategy = {
            "fail-fast": fail_fast,
            "job-index": index,
            "job-total": len(combinations),
            "max-parallel": max_parallel,
        }
        own = {"strategy": strategy, "matrix": combination.values}
        scope = Scope({**contexts, **own})
        name = _name(job, combination, scope)
        leg = base._replace(name=f"{caller.name} / {name}" if caller else name)
        if combination.values is not None:
            leg = leg._replace(key=f"{base.key}[{index}]", matrix=combination.values)
        legs.append((_with_settings(leg, job, scope), own))
    return Strategy(legs, fail_fast, max_parallel)


def _name(job: Job, combination: Combination, scope: Scope) -> str:
    name: str = " ".join(_render_or(job.name, scope, job.id).split()) or job.id
    tells_legs_apart = isinstance(job.name, Template) and any(
        isinstance(part, Context) and part.name in ("matrix", "strategy") for part in walk(job.name.tree)
    )
    if tells_legs_apart or not combination.label:
        return name
    name = f"{name} ({' '.join(combination.label.split())})"
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 3]}..."


def _with_settings(leg: Leg, job: Job, scope: Scope) -> Leg:
    labels = _render_or(job.runs_on, scope, []) or [template.text for template in templates(job.runs_on)]
    if isinstance(labels, dict):
        leg = leg._replace(group=labels.get("group", ""))
        labels = labels.get("labels", [])
    runs_on = (labels,) if isinstance(labels, str) else tuple(labels)
    named = job.environment.get("name") if isinstance(job.environment, Table) else job.environment
    may_fail = _render_or(job.continue_on_error, scope, False)
    return leg._replace(runs_on=runs_on, may_fail=may_fail, environment=_render_or(named, scope, ""))


def _render_or(node: Node | None, scope: Scope, fallback: Value) -> Value:
    try:
        return render(node, scope, fallback)
    except Undecided:
        return fallback
