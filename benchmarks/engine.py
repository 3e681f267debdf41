"""What the engine itself costs, beside act in host mode and the same work in plain bash."""

import os

from harness import BRINGUP, Bench, Figure, ratio, source_files


def _beside_act(bench: Bench, workflow: str, script: str, rounds: int, *flags: str) -> dict:
    jobs = str(os.cpu_count())
    contenders = {
        "bringup": bench.bringup(workflow, "--jobs", jobs, *flags),
        "act": bench.act(workflow, "--concurrent-jobs", jobs, *flags),
        "bash": bench.command("bash", "-ec", script),
    }
    return bench.race(contenders, rounds)


def one_step(bench: Bench) -> list[Figure]:
    return [
        ratio("one step", _beside_act(bench, bench.workflow(["run: echo hello"]), "bash -ec 'echo hello'", 30), 2.5)
    ]


def steps(bench: Bench) -> list[Figure]:
    workflow = bench.workflow(f"run: echo step {n}" for n in range(200))
    return [
        ratio("200 small steps", _beside_act(bench, workflow, 'for n in {1..200}; do bash -ec "echo $n"; done', 7), 0.6)
    ]


def legs(bench: Bench) -> list[Figure]:
    axis = list(range(8))
    workflow = bench.workflow(
        ["run: echo ${{ matrix.a }} ${{ matrix.b }}"] * 3, f"strategy: {{matrix: {{a: {axis}, b: {axis}}}}}"
    )
    script = f"seq 192 | xargs -P {os.cpu_count()} -I N bash -ec 'echo N'"
    return [ratio("64 legs of 3 steps", _beside_act(bench, workflow, script, 7), 0.35)]


def logs(bench: Bench) -> list[Figure]:
    script = "seq -f '[%g/300000] Building CXX object lib/mlir/Dialect.cpp.o for llvm::Value' 300000"
    secrets = [word for n in range(10) for word in ("--secret", f"KEY{n}={os.urandom(12).hex()}")]
    return [
        ratio(
            "300,000 log lines, 10 secrets",
            _beside_act(bench, bench.workflow([f"run: {script}"]), script, 5, *secrets),
            0.25,
        )
    ]


def checkout(bench: Bench) -> list[Figure]:
    bench.commit(bench.project, source_files(10_000))
    workflow = bench.workflow(["uses: actions/checkout@v4", "run: test -f lib3/part199/file9999.c"])
    script = "git clone -q --depth 1 file://$PWD ../copy; rm -rf ../copy"
    repeated = _beside_act(bench, workflow, script, 5)
    afresh = bench.after('rm -rf "$BRINGUP_HOME"', bench.bringup(workflow))
    first = bench.race({"bringup": afresh, "act": bench.act(workflow)}, 5)
    return [
        ratio("checkout of 10,000 files, first", first, 0.8),
        ratio("checkout of 10,000 files, repeated", repeated, 0.8),
    ]


def memory(bench: Bench) -> list[Figure]:
    scripts = {
        "2 GB of lines": "yes 'a line of the build' | head -c 2000000000",
        "a 100 MB line": "head -c 100000000 /dev/zero",
    }
    figures = []
    for what, script in scripts.items():
        workflow = bench.workflow([f"run: {script}"])
        peak_mb = bench.peak_mb(BRINGUP, "run", workflow, "--isolation=none", "--secret=KEY=0123456789")
        figures.append(Figure(f"memory while a step prints {what}", peak_mb, 100, "MB", ""))
    return figures


BENCHMARKS = [one_step, steps, legs, logs, checkout, memory]
