"""Lay out a run as a tree of jobs and steps with their times."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator

from bringup.cli.views.text import MARKS, printable
from bringup.store.records import JobRecord, RunRecord
from bringup.tuples import NamedTuple
from bringup.units import duration


class TreeRow(NamedTuple):
    """A line of the tree, for a run, a job or a step."""

    depth: int
    mark: str
    colour: str
    name: str
    time: str = ""
    remark: str = ""


def run_row(run: RunRecord) -> TreeRow:
    """Return the row of a run."""
    info = run.info
    remark = f"run {run.id} · {info.event} · {info.ref.split('/', 2)[-1]} · {info.sha[:7]}"
    if run.attempt > 1:
        remark += f" · attempt {run.attempt}{', resumed' if run.resumed else ''}"
    return TreeRow(0, *MARKS[run.result], printable(info.name), _elapsed(run.created, run.finished), printable(remark))


def job_row(job: JobRecord, tests: str = "") -> TreeRow:
    """Return the row of a job, with a summary of its tests if one is given."""
    name, end = printable(job.leg.name), job.end
    if not end and not job.started:
        return TreeRow(1, "·", "dim", name, remark="queued")
    remark = printable(end.reason or end.url or "") if end else ""
    if job.start and job.start.devices and not remark:
        remark = printable(", ".join(device["id"] for device in job.start.devices))
    if job.result == "skipped":
        remark = f"not run: {remark}"
    elif job.result == "failure" and job.leg.may_fail:
        remark = f"{remark} (continue-on-error)".strip()
    remark = " · ".join(filter(None, (remark, tests)))
    return TreeRow(1, *MARKS[job.result], name, _elapsed(job.started, job.finished), remark)


def step_rows(job: JobRecord, numbers: Iterable[int]) -> Iterator[TreeRow]:
    """Yield the rows of these steps of a job."""
    for step in (job.steps[number] for number in sorted(numbers)):
        if step.end is None:
            yield TreeRow(2, *MARKS[None], printable(step.name), _elapsed(step.started, None))
        else:
            from bringup.insight.step_details import step_details

            outcome = step.end.outcome
            seconds = "" if outcome == "skipped" else duration(step.end.seconds)
            remark = "continue-on-error" if outcome != step.end.conclusion else step.end.reason or ""
            remark = " · ".join(filter(None, (remark, printable(step_details(step.end)))))
            yield TreeRow(2, *MARKS[outcome], printable(step.name), seconds, remark)


def _elapsed(start: float | None, end: float | None) -> str:
    """Write the time between two moments. It is first rounded as in the JSON, so that a server's run reads the same."""
    return duration(round(max(0, (end or time.time()) - start), 3)) if start else ""
