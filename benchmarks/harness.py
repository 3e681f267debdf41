"""Time bringup beside its peers. The contenders take turns, so that each meets the same noise."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

BRINGUP = os.environ.get("BRINGUP") or str(Path(sys.executable).with_name("bringup"))

# A child's peak starts at its parent's, so a small process starts the command.
_PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Unavailable(Exception):
    """A benchmark needs something that this machine lacks."""


class Figure(NamedTuple):
    what: str
    value: float
    target: float  # at most
    unit: str  # "" for a ratio
    details: str


class Sample(NamedTuple):
    seconds: float
    peak_mb: float


class Bench:
    """An empty repository, and a home for each contender."""

    def __init__(self, folder: Path, rounds: int | None, *, warm_with_act: bool = True) -> None:
        self.warm_with_act = warm_with_act
        self.folder = folder
        self.project = folder / "project"
        self.home = folder / "bringup"
        self._rounds = rounds
        (folder / "gitconfig").write_text(
            "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n[init]\ndefaultBranch = main\n"
            f'[url "file://{folder}/github/"]\ninsteadOf = https://github.com/\n'
        )
        self.env = os.environ | {
            "BRINGUP_HOME": str(self.home),
            "BRINGUP_LOCKS": str(folder / "locks"),
            "XDG_CACHE_HOME": str(folder / "act"),
            "GIT_CONFIG_GLOBAL": str(folder / "gitconfig"),
            "ACT_DISABLE_VERSION_CHECK": "1",
        }
        self.commit(self.project, {"README": "bench\n"})
        self.shell("git remote add origin https://github.com/lab/project.git")

    def shell(self, script: str, cwd: Path | None = None) -> None:
        subprocess.run(["bash", "-ec", script], cwd=cwd or self.project, env=self.env, check=True)

    def commit(self, root: Path, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        self.shell("git init -q; git add -A; git commit -q --allow-empty -m Change", root)

    def workflow(
        self, steps: Iterable[str], settings: str = "", name: str = "main.yml", label: str = "ubuntu-latest"
    ) -> str:
        listed = "".join(f"      - {step}\n" for step in steps)
        text = f"on: push\njobs:\n  main:\n    runs-on: {label}\n    {settings}\n    steps:\n{listed}"
        self.commit(self.project, {f".github/workflows/{name}": text})
        return f".github/workflows/{name}"

    def bringup(self, workflow: str, *flags: str, isolation: str = "none") -> Callable[[], Sample]:
        return self.command(BRINGUP, "run", workflow, "--isolation", isolation, *flags)

    def act(self, workflow: str, *flags: str) -> Callable[[], Sample]:
        return self.command(*self.act_command(workflow), *flags)

    def act_command(self, workflow: str) -> list[str]:
        loopback = ["--artifact-server-addr", "127.0.0.1", "--cache-server-addr", "127.0.0.1"]
        return [need("act"), "push", "-W", workflow, "-P", "ubuntu-latest=-self-hosted", *loopback]

    def output_of(self, *words: str) -> bytes:
        return subprocess.check_output(words, cwd=self.project, env=self.env)

    def command(self, *words: str | Path) -> Callable[[], Sample]:
        def sample() -> Sample:
            self._settle()
            with open(self.folder / "output", "wb") as log:
                start = time.perf_counter()
                process = subprocess.Popen(
                    words, cwd=self.project, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
                _, status, usage = os.wait4(process.pid, 0)
                seconds = time.perf_counter() - start
            process.returncode = status
            if status:
                told = Path(log.name).read_text(errors="replace")[-2000:]
                raise RuntimeError(f"{' '.join(map(str, words))} failed:\n{told}")
            return Sample(seconds, usage.ru_maxrss * 1024 / 1e6)

        return sample

    def peak_mb(self, *words: str | Path) -> float:
        """Run a command, and return the peak memory of its largest process."""
        return int(self.output_of(sys.executable, "-ISc", _PRINT_PEAK, *map(str, words))) * 1024 / 1e6

    def after(self, script: str, contender: Callable[[], Sample]) -> Callable[[], Sample]:
        """The contender, after a script that is not timed."""

        def sample() -> Sample:
            self._settle()
            self.shell(script)
            return contender()

        return sample

    def rounds(self, usual: int) -> int:
        return self._rounds or usual

    def race(self, contenders: Mapping[str, Callable[[], Sample]], rounds: int) -> dict[str, Sample]:
        """The median time and the peak memory of each, after one round to warm up."""
        samples: dict[str, list[Sample]] = {name: [] for name in contenders}
        for number in range(1 + self.rounds(rounds)):
            for name in reversed(contenders) if number % 2 else contenders:  # nobody always follows the same one
                samples[name].append(contenders[name]())
        return {
            name: Sample(statistics.median(one.seconds for one in own[1:]), max(one.peak_mb for one in own))
            for name, own in samples.items()
        }

    def _settle(self) -> None:
        """Nobody pays for what the last contender left to be done."""
        while any(self.home.glob("trash/*")):
            time.sleep(0.01)
        os.sync()


def ratio(what: str, results: Mapping[str, Sample], target: float) -> Figure:
    """Of the first contender's time to the second's."""
    own, peer, *_ = results.values()
    return Figure(what, own.seconds / peer.seconds, target, "", times(results))


def times(results: Mapping[str, Sample]) -> str:
    return ", ".join(f"{name} {sample.seconds:.3f} s" for name, sample in results.items())


def need(program: str) -> str:
    if path := shutil.which(program):
        return path
    raise Unavailable(f"'{program}' is not on the PATH")


def source_files(count: int) -> dict[str, str]:
    """About 2 KB each, 50 to a folder."""
    body = "".join(f"int function_{line}(int x) {{ return x * {line} + SEED; }}\n" for line in range(40))
    return {f"lib{n // 2500}/part{n // 50}/file{n}.c": body.replace("SEED", str(n)) for n in range(count)}
