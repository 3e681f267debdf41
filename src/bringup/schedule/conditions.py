"""Evaluate a job's `if`, and say why a job is skipped."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from bringup.expressions.evaluator import Scope
from bringup.expressions.values import UNKNOWN, Undecided, Value, look_up
from bringup.workflow.model import Job, Result
from bringup.workflow.rendering import holds
from bringup.workflow.source import WorkflowError

# The results of a job's ancestors by id. success() and failure() look at all, and not only at the jobs that it needs.
Ancestry = Mapping[str, Result | None]


def condition_holds(job: Job, ancestry: Ancestry, contexts: Mapping[str, Value], *, cancelled: bool) -> bool:
    """Tell whether a job's `if` holds. Raises WorkflowError, or Undecided if a plan lacks a value for it."""

    def results(names: tuple[str, ...]) -> set[Result | None]:
        return {look_up(ancestry, name) for name in names or ancestry}

    functions: dict[str, Value] = {
        "always": lambda: True,
        "cancelled": lambda: cancelled,
        "success": lambda *names: not cancelled and results(names) <= {"success"},
        "failure": lambda *names: not cancelled and "failure" in results(names),
    }
    return holds(job.condition, Scope(contexts, functions))


def might_run_if_passed(
    job: Job, ancestry: Ancestry, contexts: Mapping[str, Value], incomplete: Collection[str]
) -> bool:
    """Tell whether a job is skipped because of these incomplete ancestors, and not by its own `if` alone."""
    if not incomplete:
        return False
    needs = dict(contexts["needs"])
    for name in set(incomplete).intersection(job.needs):
        needs[name] = {"result": "success", "outputs": UNKNOWN}
    all_passed: Ancestry = {**ancestry, **dict.fromkeys(incomplete, "success")}
    try:
        return condition_holds(job, all_passed, {**contexts, "needs": needs}, cancelled=False)
    except (WorkflowError, Undecided):
        return True


def why_skipped(job: Job, ancestry: Ancestry) -> str:
    """Return the reason for skipping a job whose `if` does not hold."""
    words = {"failure": "failed", "cancelled": "was cancelled", "skipped": "was skipped"}
    for name, result in ancestry.items():
        if result in words and job.condition.implies_success:
            return f"it depends on '{name}', which {words[result]}"
    return f"its condition is false: {job.condition}"
