"""Place the marks of a plot in percent of its width and height, so that it fits any page."""

import math
from collections.abc import Sequence

from bringup.tuples import NamedTuple

_TICKS = 4
_LABELS = 5
_LARGEST = 1e300  # so that a span is finite


class Dot(NamedTuple):
    """A point of a plot."""

    value: float
    label: str  # under the axis
    title: str
    url: str = ""
    tone: str = ""


class Plot:
    """This plots evenly spaced dots. It spans at least `least_span` of the greatest, so noise looks like noise."""

    def __init__(self, dots: Sequence[Dot], least_span: float = 0.1) -> None:
        self.dots = dots
        self.ticks = _ticks(*_bounds([dot.value for dot in dots], least_span))

    def x(self, index: float) -> float:
        """Return the horizontal position of a dot."""
        return round(100 * (index + 0.5) / len(self.dots), 2)

    def y(self, value: float) -> float:
        """Return the vertical position of a value."""
        return _height(value, self.ticks[0], self.ticks[-1])

    @property
    def line(self) -> str:
        """Return the points of the SVG polyline."""
        return " ".join(f"{self.x(index)},{self.y(dot.value)}" for index, dot in enumerate(self.dots))

    @property
    def labelled(self) -> list[int]:
        """Return the indexes of the dots whose labels are shown."""
        return sorted({int(len(self.dots) * (part + 0.5) / _LABELS) for part in range(_LABELS)})


def sparkline(values: Sequence[float]) -> str:
    """Return the points of a sparkline's SVG polyline."""
    low, high = _bounds(values, least_span=0.2)
    values = [values[0], values[0]] if len(values) == 1 else values  # a line needs two points
    return " ".join(f"{100 * n / (len(values) - 1):.1f},{_height(one, low, high)}" for n, one in enumerate(values))


def _bounds(values: Sequence[float], least_span: float) -> tuple[float, float]:
    low, high = (max(-_LARGEST, min(_LARGEST, end(values))) for end in (min, max))
    span = max(high - low, least_span * max(abs(low), abs(high)))
    margin = ((span if span > 1 / _LARGEST else 1) - (high - low)) / 2
    return max(low - margin, 0) if low >= 0 else low - margin, high + margin


def _ticks(low: float, high: float) -> list[float]:
    """Return round numbers that enclose both values."""
    power = 10.0 ** math.floor(math.log10((high - low) / _TICKS))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10, 20) if power * factor * _TICKS >= high - low)
    return [step * multiple for multiple in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _height(value: float, low: float, high: float) -> float:
    return round(100 * (high - max(low, min(high, value))) / (high - low), 2)
