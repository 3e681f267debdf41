"""What `bringup runner` adds to a job, beside GitHub's runner alone. Both take jobs from the stand-in for GitHub."""

import itertools
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from harness import BRINGUP, Bench, Figure, Sample, Unavailable, times

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))  # its modules import each other by their names

from github_service import TOKEN, GitHubService
from project import eventually
from real_runner import copy_runner, find_runner_prefix, start_bare_runner

JOBS_IN_A_ROW = 5
SETTLE_SECONDS = 2  # for a runner that has just started, and for the clean-up after the last job
LABELS = {"bringup": "card", "the bare runner": "bare"}
CONFIG = '[[devices]]\nid = "card0"\nkind = "mock"\nlabels = ["card"]\nhealth = "true"\n'


def github_runner(bench: Bench) -> list[Figure]:
    """bringup's job has a sandbox, the warm caches and a leased, checked card. The bare one has nothing."""
    if not (prefix := find_runner_prefix()):
        raise Unavailable("GitHub's runner is not installed: run .ci/programs, or set RUNNER_PREFIX")
    with (
        closing(GitHubService(bench.folder / "service")) as service,
        _bringup_runner(bench, service, prefix),
        _bare_runners(bench, service, prefix),
    ):
        idle = bench.race({name: _jobs(service, label, 1) for name, label in LABELS.items()}, 7)
        in_a_row = bench.race({name: _jobs(service, label, JOBS_IN_A_ROW) for name, label in LABELS.items()}, 3)
    return [
        _added("added to a job on an idle runner, from queued to completed", idle),
        _added(f"added to each of {JOBS_IN_A_ROW} jobs back to back", in_a_row),
    ]


def _added(what: str, results: dict[str, Sample]) -> Figure:
    own, bare = results.values()
    return Figure(what, own.seconds - bare.seconds, 1, "s", times(results))


def _jobs(service: GitHubService, label: str, count: int) -> Callable[[], Sample]:
    """Return a contender that queues jobs at once, and gives the time for each until the last has completed."""

    def sample() -> Sample:
        eventually(lambda: len(service.idle_runners()) == len(LABELS))
        time.sleep(SETTLE_SECONDS)
        jobs = [service.queue({"runs-on": label, "steps": [{"run": "true"}]}) for _ in range(count)]
        for job in jobs:
            if job.wait().conclusion != "success":
                raise RuntimeError(f"a job for '{label}' failed:\n{job.log}")
        return Sample((max(job.completed_at for job in jobs) - jobs[0].queued_at) / count, 0)

    return sample


@contextmanager
def _bringup_runner(bench: Bench, service: GitHubService, prefix: Path) -> Iterator[None]:
    bench.home.mkdir(exist_ok=True)
    (bench.home / "config.toml").write_text(CONFIG)
    command = [BRINGUP, "runner", "--url", service.repository_url, "--runner-dir", str(prefix)]
    env = bench.env | {"GH_TOKEN": TOKEN, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    log = bench.folder / "runner.log"
    with open(log, "w") as file, subprocess.Popen(command, env=env, stdout=file, stderr=file) as process:
        try:
            eventually(lambda: service.idle_runners() or process.poll() is not None)
            if process.returncode is not None:
                raise Unavailable(f"'bringup runner' has ended: {' '.join(log.read_text().split())[-300:]}")
            yield
        finally:
            process.terminate()


@contextmanager
def _bare_runners(bench: Bench, service: GitHubService, prefix: Path) -> Iterator[None]:
    """Register and start the next runner as soon as the last has ended, as a loop in a shell would."""
    root, lock = copy_runner(prefix, bench.folder / "bare"), threading.Lock()
    listeners: list[subprocess.Popen[str]] = []
    stopping = threading.Event()

    def loop() -> None:
        for number in itertools.count():
            with lock:
                if stopping.is_set():
                    return
                listeners.append(start_bare_runner(service, root, f"bare-{number}", ["bare"], env={}))
            listeners[-1].communicate()

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        with lock:
            stopping.set()
            for listener in listeners[-1:]:
                listener.terminate()
        thread.join()


BENCHMARKS = (github_runner,)
