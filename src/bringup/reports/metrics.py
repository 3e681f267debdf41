"""Define the metric that every reader gives, and guess which way is better."""

from __future__ import annotations

import re

from bringup.errors import BringupError, one_of, quoted
from bringup.tuples import NamedTuple

STEP_PREFIX = "step: "
DIRECTIONS = ("lower", "higher", "neither")
_LARGEST = 1e100  # so that no sum or ratio of values is infinite
_RATE = (
    r"(?i)/s(?:ec(?:ond)?)?\b|per[ _]sec|throughput|bandwidth|speedup|accuracy"
    r"|(?<![a-z])(?:[kmgt]?(?:fl)?ops|[kmgt]?bps|fps|qps|iops)(?![a-z])"
)
_TIME = r"(?i)time|latency|duration|(?<![a-z/])(?:[nuµμm]s|cycles)(?![a-z])"


class Metric(NamedTuple):
    """One measured value."""

    name: str
    unit: str
    better: str  # one of DIRECTIONS
    value: float


class ImportedMetric(NamedTuple):
    """A metric that was measured elsewhere, at a commit."""

    commit: str
    device_kind: str
    metric: Metric


def is_usable(value: object) -> bool:
    """Tell whether a value is a number of a size that can be stored. NaN is not."""
    if not isinstance(value, int | float) or isinstance(value, bool):
        return False
    return value == 0 or 1 / _LARGEST < abs(value) < _LARGEST


def make_metric(name: str, value: float, unit: str = "", better: str = "") -> Metric:
    """Build a metric from a user's words, which need not say which way is better."""
    if not name:
        raise BringupError("the metric has no name")
    if better and better.lower() not in DIRECTIONS:
        raise BringupError(f"'better' cannot be {quoted(better)}", one_of(better, DIRECTIONS))
    return Metric(name, unit, better.lower() or likely_direction(name, unit, "lower"), value)


def likely_direction(name: str, unit: str, otherwise: str) -> str:
    """Guess from its unit or its name whether a metric is better "higher" or "lower"."""
    for text in unit, name:
        if re.search(_RATE, text):
            return "higher"
        if re.search(_TIME, text) or text == "s":
            return "lower"
    return otherwise
