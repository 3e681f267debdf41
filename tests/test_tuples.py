from __future__ import annotations

import copy
import typing

import pytest

from bringup import tuples


class Ours(tuples.NamedTuple):
    name: str
    bits: int = 64


class Standard(typing.NamedTuple):
    name: str
    bits: int = 64


@pytest.mark.parametrize(
    "use",
    [
        lambda kind: kind("x"),
        lambda kind: kind(bits=1, name="x")._asdict(),
        lambda kind: kind("x", 1)._replace(bits=2).bits,
        lambda kind: (kind._fields, kind.__match_args__),
        lambda kind: repr(kind("x")).removeprefix(kind.__name__),
        lambda kind: copy.deepcopy(kind("x", 1)),
    ],
)
def test_it_does_what_the_standard_one_does(use):
    assert use(Ours) == use(Standard)


@pytest.mark.parametrize(("values", "named"), [((), {}), ((1, 2, 3), {}), ((1,), {"name": 1}), ((1,), {"bytes": 1})])
def test_wrong_fields_are_refused(values, named):
    with pytest.raises(TypeError):
        Ours(*values, **named)


def test_it_is_frozen():
    for field in "bits", "other":
        with pytest.raises(AttributeError):
            setattr(Ours("x"), field, 1)
