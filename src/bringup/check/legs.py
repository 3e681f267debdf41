"""What is known of a job's legs before it runs."""

from collections.abc import Collection, Sequence

from bringup.check.reads import ANY
from bringup.check.subject import Unit, entry, listed
from bringup.expressions.json_text import to_json
from bringup.expressions.values import Value, is_primitive, to_string
from bringup.workflow.matrix import expand
from bringup.workflow.nodes import Items, Node, Scalar, Table, Template, templates
from bringup.workflow.rendering import render
from bringup.workflow.source import WorkflowError
from bringup.workflow.validation import INSERT

Leg = dict[str, Value]  # its matrix values, by their keys as they are written


def legs_of(unit: Unit) -> list[Leg]:
    """None are known where expressions make the matrix."""
    if not unit.job or not unit.intact or any(templates(unit.matrix)):
        return []
    try:
        return [leg.values or {} for leg in expand(render(unit.matrix), unit.matrix or unit.job.node)]
    except WorkflowError:
        return []


def matrix_nodes(unit: Unit, path: Sequence[str]) -> list[Node] | None:
    """What any leg has under `matrix.<path>`, or None if only a run can tell. For no path, the keys' holders."""
    if not unit.job or not unit.intact or ANY in path or _is_computed(unit.matrix):
        return None
    includes = _items(entry(unit.matrix, "include"))
    if not path:
        return [unit.matrix, *includes] if unit.matrix else []
    found, axis = includes, _items(entry(unit.matrix, path[0]))
    for name in path:
        if any(map(_is_computed, found)):
            return None
        found, axis = axis + [value for node in found if (value := entry(node, name))], []
    return None if any(map(_is_computed, found)) else found


def _items(node: Node | None) -> list[Node]:
    return list(node.items) if isinstance(node, Items) else [node] if node else []


def _is_computed(node: Node | None) -> bool:
    if isinstance(node, Table):
        return any(not isinstance(key, Scalar) or key.value == INSERT for key, _ in node.pairs)
    return isinstance(node, Template)


def described(chosen: Collection[int], legs: Sequence[Leg]) -> str:
    """Some legs, by the fewest values that single them out, or else one by one."""
    texts = [{key: _text(value) for key, value in leg.items()} for leg in legs]
    first = texts[min(chosen)]

    def single_out(keys: Collection[str]) -> bool:
        return sum(all(leg.get(key) == first[key] for key in keys) for leg in texts) == len(chosen)

    count = "the leg" if len(chosen) == 1 else f"the {len(chosen)} legs"
    shared = [key for key in first if all(texts[index].get(key) == first[key] for index in chosen)][:20]
    if not single_out(shared):
        varying = [key for key in first if len({leg.get(key) for leg in texts}) > 1]
        labels = [", ".join(texts[index][key] for key in varying if key in texts[index]) for index in sorted(chosen)]
        return f"{count} {listed([f'({label})' for label in labels])}"
    for key in shared[::-1]:
        if single_out(fewer := [other for other in shared if other != key]):
            shared = fewer
    values = [f"'{key}: {first[key]}'" for key in shared]
    return f"{count} with {listed(values)}" if values else f"all {len(legs)} legs"


def _text(value: Value) -> str:
    return (to_string(value) if is_primitive(value) else " ".join(to_json(value).split()))[:60]
