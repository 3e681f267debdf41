"""Fail a job whose metrics are worse than its base's by more than `[insight.thresholds]` allows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from bringup.reports.metrics import STEP_PREFIX
from bringup.store.events import JobJudged


def judge(metrics: Sequence[Mapping[str, Any]], thresholds: Mapping[str, float]) -> list[JobJudged]:
    """Any worsening of a metric that is usually zero is past every percentage."""
    past = [
        (one, allowed)
        for one in metrics
        if one["verdict"] == "worse"
        and (allowed := _threshold(one["metric"], thresholds)) is not None
        and (one["percent"] is None or abs(one["percent"]) > allowed)
    ]
    if not past:
        return []
    (first, percent), *others = past
    amount = "" if first["percent"] is None else f"{abs(first['percent']):.1f}% "
    reason = f"{first['metric']} is {amount}worse than on {first['base']}, past its threshold of {percent:g}%"
    return [JobJudged(reason + f" (and {len(others)} more)" * bool(others))]


def _threshold(name: str, thresholds: Mapping[str, float]) -> float | None:
    """Of the longest pattern that matches. Step times vary with caches and networks, so `*` does not take them in."""
    matching = [
        pattern
        for pattern in thresholds
        if fnmatchcase(name, pattern.replace("[", "[[]"))  # pytest's names have brackets
        and pattern.startswith(STEP_PREFIX.strip()) == name.startswith(STEP_PREFIX)
    ]
    return thresholds[max(matching, key=len)] if matching else None
