"""Gather the metrics of one job, and what they are to be compared by."""

from __future__ import annotations

import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from bringup.reports.metrics import Metric
from bringup.system.this_machine import architecture

MAX_METRICS = 5000


class JobMetrics:
    """This collects the values that one job has reported for each metric."""

    def __init__(self) -> None:
        self.is_overfull = False
        self._values: dict[tuple[str, str, str, str], list[float]] = {}

    def add(self, metrics: Iterable[Metric], file: str = "") -> None:
        """Add values, up to MAX_METRICS different metrics."""
        source = re.sub(r"\d+", "#", file)  # which may hold a date or a count
        for name, unit, better, value in metrics:
            key = source, name, unit, better
            if key in self._values or len(self._values) < MAX_METRICS:
                self._values.setdefault(key, []).append(value)
            else:
                self.is_overfull = True

    def medians(self) -> Iterator[Metric]:
        """Yield each metric with the median of its values.

        Two files that have a metric of one name, as from two compilers, are told apart.
        """
        counts = Counter(key[1:3] for key in self._values)
        for (source, name, unit, better), values in self._values.items():
            full_name = f"{name} ({source})" if source and counts[name, unit] > 1 else name
            yield Metric(full_name, unit, better, statistics.median(values))


def processor() -> str:
    """Return the model of this machine's processor.

    Some kernels name no model, as on ARM, where the number of the part stands for it.
    """
    with suppress(OSError), open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
        facts = file.read(2**14)
        if model := re.search(r"(?m)^(?:model name|uarch)\s*: *(.+)", facts):
            return " ".join(model[1].split())
        return " ".join([architecture(), *re.findall(r"(?m)^CPU (?:implementer|part)\s*: *(.+)", facts)[:2]])
    return architecture()
