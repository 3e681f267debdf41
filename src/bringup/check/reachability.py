"""Work out on which legs each step is sure to be skipped, from the matrix alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NoReturn

from bringup.check.reads import ANY, reads
from bringup.check.subject import Unit
from bringup.expressions.evaluator import Scope
from bringup.expressions.functions import STATUS_FUNCTIONS
from bringup.expressions.parser import CONTEXTS
from bringup.expressions.tree import Expression, Operation, walk
from bringup.expressions.values import UNKNOWN, ExpressionError, Undecided, Value, truthy

MAX_WORK = 150_000  # nodes of conditions to evaluate in a file; past that, a step may run for all that is known

SKIPPED = {"outcome": "skipped", "conclusion": "skipped", "outputs": {}}
SUCCEEDED = {"outcome": "success", "conclusion": "success", "outputs": UNKNOWN}


def _undecided(*_: Value) -> NoReturn:
    raise Undecided


_CONTEXTS = dict.fromkeys(CONTEXTS, UNKNOWN)
_FUNCTIONS = dict.fromkeys([*STATUS_FUNCTIONS, "hashfiles"], _undecided)


def truth(node: Expression, scope: Scope) -> bool | None:
    """Return whether a condition holds, or None if only a run can tell.

    Unlike an evaluation, this sees that `unknown && false` is false.
    """
    match node:
        case Operation("!", (operand,)):
            inner = truth(operand, scope)
            return None if inner is None else not inner
        case Operation("&&" | "||" as chain, operands):
            deciding, found = chain == "||", {truth(operand, scope) for operand in operands}
            if deciding in found:
                return deciding
            return None if None in found else not deciding
    try:
        return truthy(scope.evaluate(node))
    except (Undecided, ExpressionError):
        return None


def is_switched_off(condition: Expression) -> bool:
    """Return whether a condition is false whatever it reads, as `false && …` is."""
    return truth(condition, Scope(_CONTEXTS, _FUNCTIONS)) is False


def can_hold_on(condition: Expression, event: str) -> bool:
    """Return whether a condition can be true for this event."""
    return truth(condition, Scope(_CONTEXTS | {"github": _Partial(event_name=event)}, _FUNCTIONS)) is not False


def scope_before_run(known: Mapping[str, Value]) -> Scope:
    """Return a scope in which all but the known contexts, and the functions that need a job, are undecided."""
    return Scope({**_CONTEXTS, **known}, _FUNCTIONS)


class Reachability:
    """This works out on which legs each step of a job is skipped. Steps and legs go by their indexes."""

    def __init__(self, unit: Unit, budget: int) -> None:
        self.unit = unit
        self.legs = unit.matrix.legs if unit.matrix else []
        self.budget = budget - 4 * len(self.legs)
        self.skipped: list[set[int]] = []  # for each step, the legs
        self.tested: list[dict[str, int]] = []  # for each step, the earlier ones that its condition reads, by id
        for position, step in enumerate(unit.steps):
            paths = {(*read.path, ANY)[:2] for read in reads(step.condition.tree)}
            ids = sorted(name for context, name in paths if context == "steps")
            self.tested.append({name: unit.ids[name] for name in ids if unit.ids.get(name, position) < position})
            keys = {name for context, name in paths if context == "matrix"}
            self.skipped.append(self._skipped_on(position, keys) if step.condition.written else set())

    def _skipped_on(self, position: int, keys: set[str]) -> set[int]:
        """Return the legs that skip a step. Legs that agree on all that it reads share one evaluation."""
        if self.budget <= 0:
            return set()
        written = {key for leg in self.legs for key in leg if ANY in keys or key.lower() in keys}
        self.budget -= len(self.legs) * (1 + len(written) + len(self.tested[position])) // 8
        alike: dict[object, list[int]] = {}
        for index, leg in enumerate(self.legs):
            alike.setdefault((*(id(leg.get(key)) for key in written), *self.absent(position, index)), []).append(index)
        return {leg for legs in alike.values() if not self.can_run(position, legs[0]) for leg in legs}

    def absent(self, position: int, leg: int) -> list[str]:
        """Return the ids of the steps that a step's condition reads, and that never run on this leg."""
        return [name for name, earlier in self.tested[position].items() if leg in self.skipped[earlier]]

    def can_run(self, position: int, leg: int, supposed: Mapping[str, Value] | None = None) -> bool:
        """Return whether a step can run on a leg, if the steps in `supposed` have those results."""
        if self.budget <= 0:
            return True
        condition = self.unit.steps[position].condition.tree
        self.budget -= sum(1 for _ in walk(condition))
        steps = _Partial(dict.fromkeys(self.absent(position, leg), SKIPPED) | dict(supposed or {}))
        scope = Scope(_CONTEXTS | {"matrix": self.legs[leg], "steps": steps}, _FUNCTIONS)
        return truth(condition, scope) is not False


class _Partial(dict[str, Value]):
    """A context in which all that is not listed is unknown."""

    def __contains__(self, key: object) -> bool:
        return True

    def __getitem__(self, key: str) -> Value:
        return self.get(key.lower(), UNKNOWN)

    values = items = _undecided
