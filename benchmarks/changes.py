"""How well change points are found in seeded series, through `perf import` and `perf changes`.

Apache Otava is measured beside it if OTAVA_PYTHON names a Python that has the package apache-otava.
"""

import json
import os
import random
import subprocess
from collections import defaultdict

from harness import BRINGUP, Bench, Figure

POINTS, SERIES, NEAR = 200, 500, 2
OTAVA = """
import json, sys
from otava.analysis import compute_change_points
series = json.load(sys.stdin)
changes = {name: [int(one.index) for one in compute_change_points(values)[0]] for name, values in series.items()}
print(json.dumps(changes))
"""

Series = dict[str, list[float]]
Changes = dict[str, list[int]]


def change_points(bench: Bench) -> list[Figure]:
    chance = random.Random(0)
    steps = {f"step {number}": chance.randrange(10, POINTS - 10) for number in range(SERIES)}
    series = {name: _series(chance, step) for name, step in steps.items()}
    series |= {f"flat {number}": _series(chance, POINTS) for number in range(SERIES)}

    _import(bench, dict(list(series.items())[:200]))
    seconds = bench.race({"bringup": bench.command(BRINGUP, "perf", "changes")}, 3)["bringup"].seconds
    _import(bench, series)
    found = {"bringup": _by_bringup(bench)}
    if python := os.environ.get("OTAVA_PYTHON"):
        found["Otava"] = json.loads(subprocess.check_output([python, "-c", OTAVA], input=json.dumps(series).encode()))

    missed, alarms = {}, {}
    for tool, changes in found.items():
        missed[tool] = sum(all(abs(at - step) > NEAR for at in changes[name]) for name, step in steps.items())
        alarms[tool] = sum(bool(changes[name]) for name in series if name not in steps)
    return [
        _share("5% steps not found within 2 commits", missed, 5),
        _share("flat series with a false alarm", alarms, 2),
        Figure("changes of 200 metrics of 200 commits", seconds, 3, "s", ""),
    ]


def _series(chance: random.Random, step: int) -> list[float]:
    """Noise of 2%, and one value in a hundred is off by 10% to 200%, either way."""
    factor = chance.choice((0.95, 1.05))
    values = [chance.gauss(100, 2) * (factor if index >= step else 1) for index in range(POINTS)]
    return [
        value * chance.uniform(1.1, 3) ** chance.choice((-1, 1)) if chance.random() < 0.01 else value
        for value in values
    ]


def _import(bench: Bench, series: Series) -> None:
    rows = (f"{index},{name},{value}\n" for name, values in series.items() for index, value in enumerate(values))
    (file := bench.folder / "history.csv").write_text("commit,metric,value\n" + "".join(rows))
    bench.command(BRINGUP, "perf", "import", str(file))()


def _by_bringup(bench: Bench) -> Changes:
    changes = defaultdict(list)
    for change in json.loads(subprocess.check_output([BRINGUP, "perf", "changes", "--json"], env=bench.env)):
        changes[change["metric"]].append(int(change["commit"]))
    return changes


def _share(what: str, counts: dict[str, int], target: float) -> Figure:
    details = ", ".join(f"{tool} {count} of {SERIES}" for tool, count in counts.items())
    return Figure(what, 100 * counts["bringup"] / SERIES, target, "%", details)


BENCHMARKS = [change_points]
