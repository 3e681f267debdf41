"""Narrow a run to some of its jobs and legs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from bringup.expressions.values import Value, equal, find_key, fold, is_primitive, to_string
from bringup.workflow.model import Workflow
from bringup.workflow.yaml_reader import plain_value

MatrixFilter = Mapping[str, Sequence[str]]  # the wanted values by key; "a.b" reaches into an object


def with_only(workflow: Workflow, ids: Collection[str]) -> Workflow:
    """The workflow cut down to these jobs and those that they need."""
    kept = set()
    pending = [own for wanted in ids if (own := find_key(workflow.jobs, wanted))]
    while pending:
        if (job := pending.pop()) not in kept:
            kept.add(job)
            pending += workflow.jobs[job].needs
    return workflow._replace(jobs={name: job for name, job in workflow.jobs.items() if name in kept})


def select_legs(matrices: Sequence[Mapping[str, Value] | None], wanted: MatrixFilter) -> list[int]:
    """The indexes of a job's legs that pass. A key that none of them has does not concern the job."""
    keys = [key for key in wanted if any(values_at(matrix, key) for matrix in matrices)]
    return [
        index
        for index, matrix in enumerate(matrices)
        if all(any(_is(value, text) for value in values_at(matrix, key) for text in wanted[key]) for key in keys)
    ]


def values_at(matrix: Value, key: str) -> list[Value]:
    """A list of the value under a dotted key, or of none."""
    if not isinstance(matrix, Mapping):
        return []
    if own := find_key(matrix, key):
        return [matrix[own]]
    first, _, rest = key.partition(".")
    return values_at(matrix[own], rest) if (own := find_key(matrix, first)) else []


def _is(value: Value, text: str) -> bool:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return bool(text) and equal(value, plain_value(text))
    return is_primitive(value) and fold(to_string(value)) == fold(text)
