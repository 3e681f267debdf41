"""Warn of a `with` that does not fit its action, and of a local action that cannot run."""

from __future__ import annotations

from collections.abc import Iterator

from bringup.check.messages import listed, warning
from bringup.check.scripts import words_in
from bringup.check.subject import ActionInterface, Subject, given
from bringup.errors import BringupError, did_you_mean
from bringup.expressions.values import find_key
from bringup.workflow.model import Reference, Step, Use
from bringup.workflow.nodes import Scalar, Table, Template, descendants
from bringup.workflow.source import Problem, WorkflowError
from bringup.workflow.validation import INSERT

_OF_DOCKER = ("args", "entrypoint")


def check(subject: Subject) -> Iterator[Problem]:
    """Yield a warning for each broken or missing action, and each unknown, deprecated or missing input."""
    for unit in subject.units.values():
        workspace = _Workspace()
        for step in unit.steps:
            if isinstance(step.body, Use) and not workspace.may_differ_at(step.body.action):
                yield from _check_use(subject, step.body, unit.intact)
            workspace.note(step)


def _check_use(subject: Subject, use: Use, intact: bool) -> Iterator[Problem]:
    try:
        interface = subject.find_action(use.action)
    except WorkflowError as error:
        first = error.problems[0]
        yield warning(use.action.at, "broken-action", f"'{use.action.text}' cannot run: {first.at}: {first.message}")
    except BringupError as error:
        if subject.events or use.action.kind == "own":  # or else the workspace is a caller's
            yield warning(use.action.at, "missing-action", error.cause, error.remedy)
    else:
        if interface and not isinstance(use.inputs, Template):
            yield from _check_inputs(use, interface, intact)


def _check_inputs(use: Use, interface: ActionInterface, intact: bool) -> Iterator[Problem]:
    action, declared = use.action.text, interface.inputs
    written = [key for key, _ in use.inputs.pairs] if isinstance(use.inputs, Table) else []
    keys = {key.value: key for key in written if isinstance(key, Scalar) and key.value != INSERT}
    guesses = ""
    for name, key in keys.items():
        if (own := find_key(declared, name)) and (notice := declared[own].deprecation):
            remedy = " ".join(str(notice).split())[:300].rstrip(".")
            yield warning(key.at, "deprecated-input", f"'{action}' deprecates the input '{name}'", remedy)
        elif not own and not (interface.runs_code and name in _OF_DOCKER):
            guess = did_you_mean(name, declared)
            guesses += guess
            remedy = guess or f"it takes {listed([repr(known) for known in declared], 8) or 'none'}"
            yield warning(key.at, "unknown-input", f"'{action}' has no input '{name}'", remedy)
    if not intact or len(keys) != len(written):
        return
    for name, wanted in declared.items():
        if wanted.required and wanted.default is None and not find_key(keys, name) and f"'{name}'" not in guesses:
            cause = f"'{action}' requires the input '{name}'"
            yield warning(use.action.at, "missing-input", cause, "pass it in 'with'")


class _Workspace:
    """This records where the steps so far may have put something other than what the repository has."""

    def __init__(self) -> None:
        self._is_replaced = False
        self._named: set[str] = set()

    def note(self, step: Step) -> None:
        if step.action_name == "actions/checkout" and not given(step, "path"):
            self._is_replaced |= any(given(step, name) for name in ("repository", "submodules"))
        for node in descendants(step.node.get("run") or step.node.get("with")):
            if isinstance(node, Scalar | Template):
                self._named |= words_in(node.text)

    def may_differ_at(self, action: Reference) -> bool:
        if action.kind != "local":
            return False
        folder = action.path.partition("/")[0]
        return folder == ".." or self._is_replaced or (folder != "." and folder in self._named)
