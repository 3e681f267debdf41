import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bringup.insight.changepoints import find_changes
from bringup.reports.metrics import is_usable


def noisy(chance, levels, outliers=(0.01, 0.5, 1.1, 1.3, 50)):
    return [
        level * chance.gauss(1, 0.02) * (chance.choice(outliers) if chance.random() < 0.01 else 1) for level in levels
    ]


def test_small_steps_are_placed_and_flat_series_are_quiet():
    chance, found, alarms = random.Random(1), 0, 0
    for _ in range(300):
        step = chance.randrange(10, 190)
        changes = find_changes(noisy(chance, [100] * step + [chance.choice((95, 105))] * (200 - step)))
        found += len(changes) == 1 and abs(changes[0] - step) <= 2
        alarms += bool(find_changes(noisy(chance, [100] * 200)))
    assert found >= 285
    assert alarms <= 6


def test_several_steps_of_any_size():
    levels = [100] * 40 + [115] * 12 + [100] * 48 + [9000] * 50 + [8000] * 44 + [10] * 6
    assert find_changes(noisy(random.Random(2), levels)) == [40, 52, 100, 150, 194]


def test_slow_spells_are_not_changes():
    chance, alarms = random.Random(3), 0
    for _ in range(100):
        spell = 0
        alarms += bool(find_changes([100 + (spell := spell / 2 + chance.gauss(0, 2)) for _ in range(200)]))
    assert alarms <= 5


@pytest.mark.parametrize(
    ("series", "changes"),
    [
        ([], []),
        ([7] * 50, []),
        ([7] * 20 + [70] * 3 + [7] * 20 + [0], []),
        ([7, 7, 7, 8, 7, 7, 8, 8, 7, 7] * 10, []),
        ([7] * 20 + [8] * 20, [20]),
        ([0] * 20 + [3] * 20, [20]),
        ([-5] * 20 + [5] * 20, [20]),
        ([100] * 4 + [200] * 4, [4]),
        ([100] * 50 + [200] * 4 + [100] * 50 + [900] * 4, [50, 54, 104]),
        ([100] * 6 + [110] * 6, [6]),
        ([100] * 30 + [150] * 30 + [100] * 5, [30, 60]),
        ([100] * 10 + [101] + [100] * 19 + [105] * 30, [30]),
    ],
)
def test_constant_and_rounded_series(series, changes):
    assert find_changes(series) == changes


@settings(deadline=None)
@given(st.lists(st.floats().filter(is_usable) | st.sampled_from([0, 1, 2]), min_size=8, max_size=60))
@pytest.mark.filterwarnings("error")
def test_any_series_gives_places_in_order(series):
    changes = find_changes(series)
    assert changes == sorted(set(changes) & set(range(1, len(series))))
