"""What the sandbox and a container add to the same job on the bare host, and how fast a device changes hands."""

import os
import statistics
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from harness import BRINGUP, Bench, Figure, Sample, Unavailable, need, ratio

GOOGLETEST = "/usr/src/googletest"  # from Debian's and Ubuntu's package of that name


@contextmanager
def _race_isolations(bench: Bench) -> Iterator:
    """The image is a shell around this machine's /usr, so that all three run the same programs."""
    image = f"localhost/bringup-bench-{os.getpid()}"
    links = "for name in bin sbin lib lib64; do ln -s usr/$name $name; done"
    bench.shell(
        f"mkdir -p root/tmp; cd root; {links}; tar -c . | {need('podman')} import -q - {image} > /dev/null",
        bench.folder,
    )
    container = f"container: {{image: {image}, volumes: ['/usr:/usr:ro', '/etc/alternatives:/etc/alternatives:ro']}}"

    def race(steps: list[str], rounds: int) -> Mapping[str, Sample]:
        plain, boxed = bench.workflow(steps), bench.workflow(steps, container, "boxed.yml")
        sandbox = bench.bringup(plain, isolation="sandbox")
        return bench.race({"sandbox": sandbox, "none": bench.bringup(plain), "podman": bench.bringup(boxed)}, rounds)

    try:
        yield race
    finally:
        bench.shell(f"podman rmi {image} > /dev/null")


def sandbox(bench: Bench) -> list[Figure]:
    with _race_isolations(bench) as race:
        one, many = race(["run: 'true'"], 30), race(["run: 'true'"] * 101, 3)
    per_job = {name: 1000 * (sample.seconds - one["none"].seconds) for name, sample in one.items()}
    per_step = {name: 10 * (many[name].seconds - many["none"].seconds) - per_job[name] / 100 for name in one}
    return [
        Figure("the sandbox adds to a job", per_job["sandbox"], 30, "ms", f"podman adds {per_job['podman']:.0f} ms"),
        Figure("the sandbox adds to a step", per_step["sandbox"], 2, "ms", f"podman adds {per_step['podman']:.0f} ms"),
    ]


def build(bench: Bench) -> list[Figure]:
    if not os.path.isdir(GOOGLETEST):
        raise Unavailable(f"there is no {GOOGLETEST}")
    with _race_isolations(bench) as race:
        configure = f"run: cmake -S {GOOGLETEST} -B build -DBUILD_GMOCK=OFF"
        results = race([configure, "run: cmake --build build"], 8)
    return [ratio("a CMake build of GoogleTest, in the sandbox", results, 1.05)]


def handover(bench: Bench) -> list[Figure]:
    """From the last instruction of one command to the first of the next, each under its own `bringup with`."""
    bench.home.mkdir()
    (bench.home / "config.toml").write_text('[[devices]]\nid = "card"\nlabels = ["npu"]\n')
    times = Path(bench.folder, "times")
    script = f"echo $EPOCHREALTIME >> {times}; sleep 0.5; echo $EPOCHREALTIME >> {times}"
    command = [BRINGUP, "with", "npu", "--", "bash", "-c", script]
    for process in [subprocess.Popen(command, env=bench.env, stderr=subprocess.DEVNULL) for _ in range(21)]:
        process.wait()
    moments = [float(line.replace(",", ".")) for line in times.read_text().split()]
    gaps = [1000 * (start - end) for end, start in zip(moments[1::2], moments[2::2], strict=False)][5:]  # once all wait
    return [
        Figure(
            "a freed device reaches the next waiter", statistics.median(gaps), 100, "ms", f"at most {max(gaps):.0f} ms"
        )
    ]


BENCHMARKS = [sandbox, build, handover]
