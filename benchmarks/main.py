"""Run benchmarks, and print their figures as a Markdown table. Exits with 1 if one misses its target."""

import argparse
import sys
import tempfile
from pathlib import Path

import bisecting
import changes
import engine
import fleet
import github_runner
import images
import insight
import isolation
import masking
import pages
import server
import storage
import warm
from harness import Bench, Figure, Unavailable

MODULES = (
    *(warm, engine, masking, storage, isolation, images),
    *(server, pages, fleet, github_runner, insight, changes, bisecting),
)
BENCHMARKS = {benchmark.__name__: benchmark for module in MODULES for benchmark in module.BENCHMARKS}


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--rounds", type=int, help="timed rounds, in place of each benchmark's own number")
    parser.add_argument("--warm-without-act", action="store_true", help="leave act out of the warm benchmarks")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    print("| benchmark | measured | target | medians |\n|---|--:|--:|---|")
    missed = False
    for name in arguments.names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="bringup-bench-", ignore_cleanup_errors=True) as folder:
            try:
                bench = Bench(Path(folder), arguments.rounds, warm_with_act=not arguments.warm_without_act)
                figures = BENCHMARKS[name](bench)
            except Unavailable as reason:
                print(f"| {name} | not run | | {reason} |")
                continue
        missed |= any(figure.value > figure.target for figure in figures)
        print("\n".join(map(_row, figures)), flush=True)
    return int(missed)


def _row(figure: Figure) -> str:
    what, value, target, unit, details = figure
    measured = (f"{value:.1f} {unit}" if unit else f"{value:.2f}") + " (missed)" * (value > target)
    return f"| {what} | {measured} | ≤ {target:g}{' ' * bool(unit)}{unit} | {details} |"


if __name__ == "__main__":
    sys.exit(main())
