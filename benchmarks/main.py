"""Run benchmarks, and print their figures as a Markdown table. Exits with 1 if one misses its target."""

import argparse
import sys
import tempfile
from pathlib import Path

import engine
import storage
from harness import Bench, Unavailable

BENCHMARKS = {benchmark.__name__: benchmark for module in (engine, storage) for benchmark in module.BENCHMARKS}


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--rounds", type=int, help="timed rounds, in place of each benchmark's own number")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    print("| benchmark | measured | target | medians |\n|---|--:|--:|---|")
    missed = False
    for name in arguments.names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="bringup-bench-", ignore_cleanup_errors=True) as folder:
            try:
                figures = BENCHMARKS[name](Bench(Path(folder), arguments.rounds))
            except Unavailable as reason:
                print(f"| {name} | not run | | {reason} |")
                continue
        for what, value, target, unit, details in figures:
            missed |= value > target
            measured = f"{value:.1f} {unit}" if unit else f"{value:.2f}"
            print(
                f"| {what} | {measured}{' (missed)' * (value > target)} | ≤ {f'{target:g} {unit}'.strip()} | {details} |",
                flush=True,
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
