"""Render the page of a run, which leads with what failed."""

from collections.abc import Mapping
from functools import lru_cache

from fastapi import APIRouter, Request, Response

from bringup.config.home import Home
from bringup.expressions.values import to_string
from bringup.insight.timing import timing_of
from bringup.runs.rerun import StoredInvocation
from bringup.secrets.masking import Masker
from bringup.server.core import Server
from bringup.server.http.context import TheRunId, TheServer
from bringup.server.http.pages.cache import Number, job_of, load_run
from bringup.server.http.pages.graph import BOX_WIDTH, Timeline, graph_of
from bringup.server.http.pages.log.rows import line_html
from bringup.server.http.pages.markup import MAX_MARKDOWN_LENGTH
from bringup.server.http.pages.overview import Overview
from bringup.server.http.pages.rendering import page
from bringup.server.http.pages.results import results_of
from bringup.store.artifacts import list_artifacts
from bringup.store.database import Database
from bringup.store.events import Annotation
from bringup.store.log_file import LogFile
from bringup.store.log_places import excerpt, failed_steps
from bringup.store.records import JobRecord, RunRecord
from bringup.store.timing_json import RunTiming
from bringup.tuples import NamedTuple

router = APIRouter()

_EXCERPTS = 3
_MAX_SUMMARIES = 20
_SUMMARIES_LENGTH = 2**16
_LEVELS = ("error", "warning", "notice")


class Failure(NamedTuple):
    """A failed job, with the first error and the last lines of its failed step."""

    job: JobRecord
    step: int  # 0 if no step is to blame
    excerpt: list[tuple[int, str]]


@router.get("/runs/{run}")
def run_page(request: Request, server: TheServer, run_id: TheRunId, attempt: Number = 0) -> Response:
    """Show an attempt of a run."""
    record = load_run(server, run_id, attempt)
    overview = Overview(server, record)
    return page(
        request,
        "run.html",
        run=overview,
        inputs=_inputs(server, overview),
        findings=results_of(server.database, record),
        failures=_failures(server.home, record),
        graph=graph_of(record, overview.planned_jobs()),
        box_width=BOX_WIDTH,
        timeline=Timeline(record),
        timing=_timing(server.database, record),
        annotations=_annotations(record),
        summaries=_summaries(record),
        artifacts=list_artifacts(server.database, run_id, record.attempt),
    )


@router.get("/runs/{run}/summary")
def summary_page(request: Request, server: TheServer, run_id: TheRunId, job: str, attempt: Number = 0) -> Response:
    """Show the step summaries of a job."""
    overview = Overview(server, load_run(server, run_id, attempt))
    found = job_of(overview.record, job)
    return page(request, "summary.html", run=overview, job=found, text=_summary(found), limit=MAX_MARKDOWN_LENGTH)


def _failures(home: Home, run: RunRecord) -> list[Failure]:
    failed = [job for job in run.jobs.values() if job.result == "failure" and not job.leg.may_fail]
    failures = []
    for index, job in enumerate(sorted(failed, key=lambda job: job.finished or 0)):
        step = next(iter(failed_steps(job)), 0)
        failures.append(Failure(job, step, _excerpt(home, run.id, job, step) if step and index < _EXCERPTS else []))
    return failures


@lru_cache(32)
def _excerpt(home: Home, run: int, job: JobRecord, step: int) -> list[tuple[int, str]]:
    return [(line.number, line_html(line)) for line in excerpt(LogFile(home, run, job.log), job, step)]


@lru_cache(8)
def _timing(database: Database, run: RunRecord) -> RunTiming | None:
    return timing_of(database, run)


def _inputs(server: Server, run: Overview) -> dict[str, str]:
    """Return the inputs of a run that was started by hand, with their defaults, and with secrets masked."""
    if run.record.info.event not in ("workflow_dispatch", "workflow_call"):
        return {}
    options = StoredInvocation.load(server.database, run.record.id).run_options
    in_payload = (options.payload or {}).get("inputs")
    inputs = in_payload if isinstance(in_payload, Mapping) else options.inputs
    masker = server.resource_provider.masker(run.repo) if inputs and run.repo else Masker()
    return {name: masker.hide_text(to_string(value)) for name, value in inputs.items()}


def _annotations(run: RunRecord) -> list[tuple[Annotation, list[tuple[JobRecord, int]]]]:
    """Return each annotation once, with the jobs that gave it and its place among theirs, from 1.

    Those about an exit code are left out, since the step's failure shows that.
    """
    sources: dict[Annotation, dict[JobRecord, int]] = {}
    for job in run.jobs.values():
        for place, one in enumerate(job.annotations, 1):
            if not one.message.startswith("Process completed with exit code"):
                sources.setdefault(one._replace(step=0), {}).setdefault(job, place)
    return [(one, list(sources[one].items())) for one in sorted(sources, key=lambda one: _LEVELS.index(one.level))]


def _summaries(run: RunRecord) -> list[tuple[JobRecord, str]]:
    """Return each job's summary. The text is empty if the page has no room for it."""
    summaries: list[tuple[JobRecord, str]] = []
    room = _SUMMARIES_LENGTH
    for job in run.jobs.values():
        if text := _summary(job):
            shown = text if len(text) <= room and len(summaries) < _MAX_SUMMARIES else ""
            summaries.append((job, shown))
            room -= len(shown)
    return summaries


def _summary(job: JobRecord) -> str:
    return "\n\n".join(step.end.summary for _, step in sorted(job.steps.items()) if step.end and step.end.summary)
