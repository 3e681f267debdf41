"""Stop a job before a step, for a person to look inside."""

from __future__ import annotations

from collections.abc import Collection

from bringup.job.checkpoint import Launch, mark
from bringup.job.command_files import command_files
from bringup.job.scripts import prepare_script
from bringup.job.state import Execution
from bringup.workflow.model import Script, Step, Use
from bringup.workflow.nodes import Scalar, Template
from bringup.workflow.rendering import render

TMATE = "mxschmitt/action-tmate"


def names_of(step: Step) -> set[str]:
    """All that --break can call a step by, in lower case."""
    names = {step.id, mark(step), f"Run {mark(step)}"}
    if isinstance(step.name, Scalar | Template):
        names.add(step.name.text)
    if isinstance(step.body, Use):
        names.add(step.body.action.name)
    return {name.lower() for name in names}


def stops_before(execution: Execution, wanted: Collection[str]) -> bool:
    if execution.outcome is not None:
        return False
    if wanted and not {execution.name.lower(), *names_of(execution.step)}.isdisjoint(map(str.lower, wanted)):
        return True
    return is_tmate(execution.step) and _inputs(execution).get("detached") != "true"


def is_tmate(step: Step) -> bool:
    return isinstance(step.body, Use) and step.body.action.name.lower() == TMATE


def launch_of(execution: Execution) -> Launch:
    """How the step would have started."""
    with command_files(execution):
        if isinstance(execution.step.body, Script):
            return prepare_script(execution, execution.step.body)
        return execution.launch_without_command()


def _inputs(execution: Execution) -> dict[str, str]:
    body = execution.step.body
    return dict(render(body.inputs, execution.scope(), {})) if isinstance(body, Use) else {}
