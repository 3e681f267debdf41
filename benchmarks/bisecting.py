"""Bisect 64 commits of a compiled benchmark, of which 11 do not build, for a planted break and a planted slowdown."""

import json
import subprocess
import time

from harness import BRINGUP, Bench, Figure, need

_UNBUILDABLE = {7, 15, 16, 30, 31, 32, 33, 39, 43, 48, 56}
_SLOWER_FROM, _BROKEN_FROM = 22, 41

# It reports its fastest round in processor time, which is what a careful benchmark does on a shared machine.
_SOURCE = """
#include <stdio.h>
#include <time.h>

int main(int count, char **words) {
    if (count > 1) return BROKEN;
    double best = 1e9;
    for (int round = 0; round < 100; round++) {
        volatile unsigned long result;
        unsigned long state = NUMBER + round;
        clock_t start = clock();
        for (long step = 0; step < STEPS; step++) state = (state ^ state >> 7) * 6364136223846793005 + 1;
        result = state;
        double taken = 1e3 * (clock() - start) / CLOCKS_PER_SEC;
        if (taken < best) best = taken;
    }
    printf("::metric name=mixing,unit=ms::%f\\n", best);
}
"""


def bisecting(bench: Bench) -> list[Figure]:
    need("cc")
    build = ["uses: actions/checkout@v4", "run: cc -O2 bench.c -o bench"]
    timing, check = (
        bench.workflow([*build, "run: ./bench"], name="time.yml"),
        bench.workflow([*build, "run: ./bench -t"]),
    )
    for number in range(65):
        steps = 1_100_000 if number >= _SLOWER_FROM else 1_000_000
        values = f"#define NUMBER {number}\n#define STEPS {steps}\n#define BROKEN {int(number >= _BROKEN_FROM)}\n"
        bench.commit(bench.project, {"bench.c": values + _SOURCE + "#error half done\n" * (number in _UNBUILDABLE)})
    return [
        _search(bench, "runs to find a break in 64 commits", _BROKEN_FROM, 20, check, "--jobs=1"),
        _search(bench, "runs to find a 10% slowdown in 64 commits", _SLOWER_FROM, 60, timing, "--metric=mixing"),
    ]


def _search(bench: Bench, what: str, culprit: int, target: int, *words: str) -> Figure:
    def output(*command: str) -> str:
        return subprocess.run(command, cwd=bench.project, env=bench.env, capture_output=True, text=True).stdout

    start = time.perf_counter()
    answer = json.loads(output(BRINGUP, "bisect", *words, "--good=HEAD~64", "--bad=HEAD", "--json"))
    seconds = time.perf_counter() - start
    if answer.get("commit") != output("git", "rev-parse", f"HEAD~{64 - culprit}").strip():
        raise RuntimeError(f"it did not find the planted commit: {answer}")
    skipped = sum(run["verdict"] == "skipped" for run in answer["runs"])
    move = f", {answer['after'] / answer['before'] - 1:+.1%} measured" if answer["before"] else ""
    return Figure(what, len(answer["runs"]), target, "runs", f"{skipped} skipped, {seconds:.1f} s in all{move}")


BENCHMARKS = [bisecting]
