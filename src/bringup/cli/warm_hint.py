"""Tell the user of a cold run that a warm one would be quicker."""

from __future__ import annotations

from collections.abc import Sequence

from bringup.config.model import Config
from bringup.job.steps.names import names_of
from bringup.runs.request import RunRequest
from bringup.store.records import JobRecord, RunRecord
from bringup.units import duration
from bringup.warm.gains import would_gain
from bringup.workflow.model import Job, Script
from bringup.workflow.nodes import text_of

_MIN_SECONDS = 5
_MIN_SHARE = 0.25  # of the time of all steps


def warm_hint(runs: Sequence[RunRecord], requests: Sequence[RunRequest], config: Config) -> str | None:
    """Return the line to print after runs, unless the user has chosen warm or cold, or there is little to gain."""
    legs = [(leg, request) for run, request in zip(runs, requests, strict=True) for leg in run.jobs.values()]
    total = sum(step.end.seconds for leg, _ in legs for step in leg.steps.values() if step.end)
    if total < _MIN_SECONDS:
        return None
    seconds = sum(
        _seconds_to_gain(leg, job, text_of(request.workflow.env, job.node))
        for leg, request in legs
        if request.warm is None and not request.is_warm(config)
        for job in [job for job in request.jobs() if job.steps and leg.is_named(job.id)][:1]
    )
    if seconds < max(_MIN_SECONDS, _MIN_SHARE * total):
        return None
    return f"Steps that install or compile took {duration(seconds)}. With --warm, later runs reuse their work."


def _seconds_to_gain(leg: JobRecord, job: Job, job_text: str) -> float:
    is_isolated = bool(leg.start and leg.start.isolation != "none")
    names = {
        name
        for step in job.steps
        if isinstance(step.body, Script) and would_gain(step.body.text.text, job_text, is_isolated=is_isolated)
        for name in names_of(step)
    }
    ends = [step.end for step in leg.steps.values() if step.end and step.end.outcome == "success"]
    return sum(end.seconds for end in ends if end.name.lower() in names)
