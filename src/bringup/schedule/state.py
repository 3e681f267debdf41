"""Hold what all parts of one run's schedule share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from bringup.expressions.values import Value, value_at
from bringup.schedule.messages import Admitted, Command, Displaced, Finished
from bringup.schedule.selection import JobRerun, MatrixFilter
from bringup.workflow.model import Result


class ScheduleState:
    """This holds a run's shared contexts, the commands to give next, and the handlers of the facts to come."""

    def __init__(
        self, github: Value, inputs: Value, variables: Value, matrix_filter: MatrixFilter, rerun: JobRerun
    ) -> None:
        self.contexts = {"github": github, "vars": variables}
        is_dispatch = value_at(github, "event_name") == "workflow_dispatch" and isinstance(inputs, Mapping)
        self.dispatch_inputs: Mapping[str, Value] = inputs if is_dispatch else {}  # which called workflows see too
        self.matrix_filter = matrix_filter
        self.rerun = rerun
        self.is_dry_run = False
        self.commands: list[Command] = []
        self.legs: dict[str, Callable[[Finished], None]] = {}
        self.claims: dict[str, Callable[[Admitted | Displaced], None]] = {}


def worst(results: Iterable[Result | None]) -> Result:
    """Return the result of a whole from the results of its parts."""
    found = set(results)
    order: tuple[Result, ...] = ("failure", "cancelled", "success")
    return next((result for result in order if result in found), "skipped")
