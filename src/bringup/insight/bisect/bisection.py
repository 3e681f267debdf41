"""Run a bisection in rounds: read the runs so far, choose the commits to try, and run them."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple, Protocol

from bringup.insight.bisect.graph import CommitGraph
from bringup.insight.bisect.search import BisectResult, BisectSearch
from bringup.insight.bisect.symptoms import Observation, Symptom, skip_reason
from bringup.store.records import RunRecord


class CommitRun(NamedTuple):
    """A run of one commit, or the reason why there is none."""

    commit: str
    run: RunRecord | None
    error: str = ""  # why its workflow could not start
    is_stored: bool = False


class BisectRunner(Protocol):
    """This runs commits for a bisection, on this machine or on a server."""

    def stored_runs(self, commits: Container[str], model: RunRecord | None) -> Sequence[RunRecord]:
        """Return stored runs with the same configuration. With one such run as a model, more may be found."""

    def run(self, commits: Sequence[str]) -> Sequence[CommitRun]:
        """Run all the commits at once, and wait for their ends."""


class Bisection:
    """This searches for the first bad commit, and holds its runs so far."""

    def __init__(self, graph: CommitGraph, symptom: Symptom) -> None:
        self.graph = graph
        self.symptom = symptom
        self.commit_runs: list[CommitRun] = []
        self.observations: list[Observation] = []  # one for each of those runs
        self.search = BisectSearch(graph, {}, is_measured=symptom.is_measured)

    def run(
        self, runner: BisectRunner, width: int, max_runs: int, on_round: Callable[[Bisection, Sequence[str]], None]
    ) -> BisectResult:
        """Run rounds until there is an answer or `max_runs` are made. `on_round` is called before each round."""
        width = 1 if self.symptom.is_measured else width  # two builds or benchmarks would disturb each other
        self._add_stored(runner, None)
        has_model = False
        while True:
            if not has_model and (runs := self._runs_of(self.graph.bad)):
                self._add_stored(runner, runs[0])
                has_model = True
            if isinstance(advice := self.search.advise(width), BisectResult):
                return advice
            if not (commits := advice[: max_runs - self.runs_made]):
                return self.search.best_guess()
            on_round(self, commits)
            commit_runs = runner.run(commits)
            if any(one.run and one.run.result == "cancelled" and one.run.reason for one in commit_runs):
                raise KeyboardInterrupt  # someone has cancelled it, where a timeout gives no reason
            self._add(commit_runs)
            if waited := _how_many_waited([one.run for one in commit_runs if one.run]):
                width = max(1, len(commits) - waited)

    @property
    def runs_made(self) -> int:
        """Return how many runs this bisection has started itself."""
        return sum(1 for one in self.commit_runs if one.run and not one.is_stored)

    def verdict(self, observation: Observation) -> str:
        """Return the word for an observation: good, bad, measured or skipped."""
        if observation.value is None:
            return "skipped"
        return {True: "bad", False: "good", None: "measured"}[self.search.is_bad(observation.value)]

    def _add_stored(self, runner: BisectRunner, model: RunRecord | None) -> None:
        self._add(
            [CommitRun(run.info.sha, run, is_stored=True) for run in runner.stored_runs(self.graph.contents, model)]
        )

    def _add(self, commit_runs: Sequence[CommitRun]) -> None:
        """Add runs and read all of them again, since a run of an end can change what is looked for."""
        self.commit_runs += commit_runs
        self.symptom.calibrate(self._runs_of(self.graph.good), self._runs_of(self.graph.bad))
        self.observations = list(map(self._read, self.commit_runs))
        results: dict[str, list[float | None]] = {}
        for one, observation in zip(self.commit_runs, self.observations, strict=True):
            results.setdefault(one.commit, []).append(observation.value)
        self.search = BisectSearch(self.graph, results, is_measured=self.symptom.is_measured)

    def _runs_of(self, commit: str) -> list[RunRecord]:
        return [one.run for one in self.commit_runs if one.commit == commit and one.run and not skip_reason(one.run)]

    def _read(self, one: CommitRun) -> Observation:
        if not one.run:
            return Observation(None, one.error)
        return Observation(None, reason) if (reason := skip_reason(one.run)) else self.symptom.read(one.run)


def _how_many_waited(runs: Sequence[RunRecord]) -> int:
    """Count the runs that waited for a slot or a device: they began only when a job of another was over.

    So many fewer are worth trying at once.
    """
    jobs = [job for run in runs for job in run.jobs.values() if job.steps]
    # By its last step, since a job gives up its device before its end is recorded.
    ends = (max(step.started + (step.end.seconds if step.end else 0) for step in job.steps.values()) for job in jobs)
    first_end = min(ends, default=math.inf)
    starts = ([job.started for job in run.jobs.values() if job.started] for run in runs)
    return sum(min(own) > first_end for own in starts if own)
