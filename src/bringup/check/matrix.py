"""Work out what is known of a job's matrix before it runs."""

from __future__ import annotations

from functools import cache, cached_property

from bringup.check.reads import ANY, entry
from bringup.expressions.values import Value, look_up
from bringup.workflow.matrix import expand
from bringup.workflow.model import Job
from bringup.workflow.nodes import Items, Node, Scalar, Table, Template, templates
from bringup.workflow.rendering import render
from bringup.workflow.source import WorkflowError
from bringup.workflow.validation import INSERT

Leg = dict[str, Value]  # its values, by their keys as they are written


class Matrix:
    """This describes a job's matrix, as far as it is known without a run."""

    def __init__(self, job: Job) -> None:
        self.node = job.strategy.get("matrix") if isinstance(job.strategy, Table) else job.strategy
        self.nodes_at = cache(self._nodes_at)

    @cached_property
    def legs(self) -> list[Leg]:
        """Return the values of each leg, or an empty list if only a run can tell."""
        if self.node is None:
            return [{}]
        if any(templates(self.node)):
            return []
        try:
            return [leg.values or {} for leg in expand(render(self.node), self.node)]
        except WorkflowError:
            return []

    def is_optional(self, key: str) -> bool:
        """Return whether some leg leaves this key unset or empty."""
        return any(look_up(leg, key) in (None, "") for leg in self.legs)

    def _nodes_at(self, path: tuple[str, ...]) -> list[Node] | None:
        """Return what any leg has under `matrix.<path>`, or None if only a run can tell.

        For an empty path, return the tables that hold the keys.
        """
        if ANY in path or _is_computed(self.node):
            return None
        includes = _items(entry(self.node, "include"))
        if not path:
            return [self.node, *includes] if self.node else []
        found, axis = includes, _items(entry(self.node, path[0]))
        for name in path:
            if any(map(_is_computed, found)):
                return None
            found, axis = axis + [value for node in found if (value := entry(node, name))], []
        return None if any(map(_is_computed, found)) else found


def _items(node: Node | None) -> list[Node]:
    if isinstance(node, Items):
        return list(node.items)
    return [node] if node else []


def _is_computed(node: Node | None) -> bool:
    if isinstance(node, Table):
        return any(not isinstance(key, Scalar) or key.value == INSERT for key, _ in node.pairs)
    return isinstance(node, Template)
