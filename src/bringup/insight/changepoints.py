"""Find where a series of numbers steps to a new level.

Outliers are pulled in by a Hampel filter. Seeded binary segmentation (Kovács, Li, Bühlmann and Munk, Biometrika 2023)
then finds changes in the mean, and each is placed by its posterior under noise that has outliers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from changeforest import Control, changeforest  # type: ignore[import-untyped]
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Values = NDArray[np.float64]

_SHORTEST = 4  # a level that lasts fewer points is a burst of outliers
_NEAR = 2
_MAD_TO_SIGMA = 1.4826
_LEAST_NOISE = 0.001  # of a value
# These are in standard deviations of the noise.
_CLIP = 2.5
_OUTLIER = 4
_OUTLIER_DENSITY = 0.001  # beside the peak of the noise's: about one point in a hundred, spread widely
_WORTH_OF_EXACT = 0.05  # beside being near


def find_changes(series: Sequence[float]) -> list[int]:
    """Return the index of the first value of each new level."""
    if len(series) < 2 * _SHORTEST or min(series) == max(series):
        return []
    values, least_noise = _levelled(np.array(series, dtype=float))
    values = (values - np.median(values)) / max(_noise(values), least_noise)
    filtered = _without_outliers(values)
    penalty = (2 * math.log(len(values)) + 8) * (1 + 10 / len(values))  # the noise of a short series is in doubt
    changes, needed = _segmented(filtered, penalty), penalty
    while changes and (raised := penalty * _long_run_variance(filtered, changes)) > 1.05 * needed:
        changes, needed = _segmented(filtered, raised), raised
    for index in range(len(changes)):
        start, change, end = [0, *changes, len(values)][index : index + 3]
        before, after = _level(filtered[start:change]), _level(filtered[change:end])
        changes[index] = start + _likeliest(values[start:end], before, after)
    return changes


def _levelled(values: Values) -> tuple[Values, float]:
    """Return the values on a scale where noise that grows with them is even, and the least noise on that scale."""
    low, high = np.quantile(values, [0.05, 0.95])
    if low > 0:
        return np.log(np.maximum(values, low / 1000)), _LEAST_NOISE
    return values, _LEAST_NOISE * float(max(-low, high) or np.abs(values).max())


def _noise(values: Values) -> float:
    """Estimate the noise from the differences of neighbours, which a step hardly touches.

    Rounded values have the noise of their rounding.
    """
    differences = np.abs(np.diff(values))
    resolution = float(np.diff(np.unique(values)).min()) if np.count_nonzero(differences) > 1 else 0
    usual = differences[differences <= max(_OUTLIER * _MAD_TO_SIGMA * np.median(differences), resolution)]
    return max(math.sqrt(np.mean(usual**2) / 2), resolution / math.sqrt(12))


def _without_outliers(values: Values) -> Values:
    reach = _SHORTEST - 1
    local = np.pad(np.median(sliding_window_view(values, 2 * reach + 1), axis=1), reach, mode="edge")
    errors = values - local
    filtered: Values = local + np.where(np.abs(errors) > _OUTLIER, 0, errors.clip(-_CLIP, _CLIP))
    return filtered


def _segmented(values: Values, penalty: float) -> list[int]:
    shortest = (_SHORTEST - 1.5) / len(values)  # the library rounds it up, and wants one more after a change
    control = Control(minimal_gain_to_split=penalty, minimal_relative_segment_length=shortest)
    changes: list[int] = changeforest(values[:, None], "change_in_mean", "sbs", control).split_points()
    while changes:  # an early split may have missed the step that a later one found
        gains = [_gain(*sides) for sides in pairwise(np.split(values, changes))]
        if min(gains) >= penalty:
            break
        del changes[gains.index(min(gains))]
    return changes


def _gain(before: Values, after: Values) -> float:
    return float((before.mean() - after.mean()) ** 2 / (1 / len(before) + 1 / len(after)))


def _long_run_variance(values: Values, changes: list[int]) -> float:
    """Return the variance of the noise, raised where neighbours are alike, as on a machine with slow spells."""
    errors = np.concatenate([level - level.mean() for level in np.split(values, changes)])
    if not (total := float(errors @ errors)):
        return 0
    likeness = min(max(float(errors[1:] @ errors[:-1]) / total, 0), 0.9)
    return total / (len(errors) - len(changes) - 1) * (1 + likeness) / (1 - likeness)


def _level(values: Values) -> float:
    """Return a mean that a stray value from the next level cannot pull far."""
    middle = np.median(values)
    return float(values.clip(middle - _OUTLIER, middle + _OUTLIER).mean())


def _likeliest(values: Values, before: float, after: float) -> int:
    """Return the index that most probably has the step near it."""
    old, new = (np.log(np.exp(-((values - level) ** 2) / 2) + _OUTLIER_DENSITY) for level in (before, after))
    evidence = np.cumsum(old - new)[:-1]
    posterior = np.exp(evidence - evidence.max())
    near = np.convolve(posterior, np.ones(2 * _NEAR + 1))[_NEAR:-_NEAR]
    return 1 + int(np.argmax(near + _WORTH_OF_EXACT * posterior))
