"""Bisect a broken workflow or job, by the step at which the bad commit fails."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from bringup.insight.bisect.symptoms import FailureLocation, Observation, failure_of, inconclusive
from bringup.store.records import JobRecord, RunRecord, StepRecord


class FailingJob:
    """This tells whether a run has a job that fails at a certain step."""

    is_measured = False

    def __init__(self, named_jobs: Collection[str]) -> None:
        self._named = {name.lower() for name in named_jobs}
        self._places: list[FailureLocation] = []

    def calibrate(self, good: Sequence[RunRecord], bad: Sequence[RunRecord]) -> None:
        """Choose the steps to look for.

        If a job fails at several steps, the earlier ones are accidents. A step that has always failed is ignored.
        """
        furthest = {place.job: place for place in sorted(place for run in bad for place in self._failures(run))}
        places = list(furthest.values())
        self._places = [place for place in places if not all(_shows(run, place) for run in good)] or places

    def read(self, run: RunRecord) -> Observation:
        """Tell whether a run fails at one of those steps, or gets past all of them."""
        shown = [place for place in self._places if _shows(run, place)] if self._places else self._failures(run)
        if shown:
            return Observation(1, str(shown[0]))
        if all(_gets_past(run, place) for place in self._places):
            return Observation(0)
        return inconclusive(run, "the step did not run")

    def describe(self) -> str:
        """Say which jobs fail at which steps."""
        return " or ".join(map(str, self._places)) or "the workflow fails"

    def _failures(self, run: RunRecord) -> list[FailureLocation]:
        """Return where a run's jobs fail. A job with continue-on-error counts only if it was asked for."""
        jobs = (job for job in run.jobs.values() if not job.leg.may_fail or self._is_named(job))
        return [*filter(None, map(failure_of, jobs))]

    def _is_named(self, job: JobRecord) -> bool:
        names = job.leg.job, job.leg.name, job.leg.name.rpartition(" (")[0]
        return any(name.lower() in self._named for name in names)


def _shows(run: RunRecord, place: FailureLocation) -> bool:
    return any(
        job.steps[failure.step] is _step_at(job, place) if failure.step else not place.step
        for job in run.jobs.values()
        if job.leg.job == place.job and (failure := failure_of(job))
    )


def _gets_past(run: RunRecord, place: FailureLocation) -> bool:
    """Tell whether a run passes that step.

    So does a job that succeeds without that step, or a run without that job: their workflow is older.
    """
    legs = [job for job in run.jobs.values() if job.leg.job == place.job and job.result != "skipped"]
    return all(job.result == "success" or _passes(job, place) for job in legs) if legs else run.result == "success"


def _passes(job: JobRecord, place: FailureLocation) -> bool:
    step, failure = _step_at(job, place), failure_of(job)
    if not (step and step.end) or (failure and 0 < failure.step < step.end.step):
        return False
    return step.end.conclusion == "success"


def _step_at(job: JobRecord, place: FailureLocation) -> StepRecord | None:
    """Find a step by its name, or if that differs from run to run, by its number."""
    numbered = job.steps.get(place.step)
    if numbered and numbered.name == place.name:
        return numbered
    return next((step for step in job.steps.values() if step.name == place.name), numbered)
