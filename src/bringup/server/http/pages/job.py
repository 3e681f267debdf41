"""Render the page of a job, and serve what its script asks for: more of the log, a search, and live lines."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from bringup.server.core import Server
from bringup.server.http.context import TheRunId, TheServer
from bringup.server.http.pages.cache import Number, job_of, load_run, no_such_job
from bringup.server.http.pages.log.feed import follow
from bringup.server.http.pages.log.rows import WINDOW_LINES, JobLog, Window
from bringup.server.http.pages.overview import Overview
from bringup.server.http.pages.rendering import page
from bringup.store.attempts import last_attempt_with_job
from bringup.store.database import fold_case
from bringup.store.log_file import LogFile
from bringup.store.log_places import failed_steps, line_of_annotation, line_of_step, line_of_test
from bringup.store.log_search import ErrorPattern, TextPattern, find_next
from bringup.store.records import RunRecord

router = APIRouter(prefix="/runs/{run}")


def _the_run(server: TheServer, run_id: TheRunId, attempt: Number = 0) -> RunRecord:
    return load_run(server, run_id, attempt)


TheRun = Annotated[RunRecord, Depends(_the_run)]


def _the_log(server: TheServer, run: TheRun, job: str) -> JobLog:
    record = job_of(run, job)
    return JobLog(LogFile(server.home, run.id, record.log), record)


TheLog = Annotated[JobLog, Depends(_the_log)]


@router.get("/jobs/{key:path}")
def job_page(
    request: Request, server: TheServer, run: TheRun, key: str, step: Number = 0, annotation: Number = 0, test: str = ""
) -> Response:
    """Show a job, with its log at the chosen annotation (from 1), test or step, or else where it failed."""
    if key not in run.jobs:
        return _absent_job_page(request, server, run, key)
    job, window = run.jobs[key], Window("", 0)
    if step or annotation or job.end or not job.start:  # else the feed has the lines, rendered once for all who watch
        log = _the_log(server, run, key)
        is_refresh = "x-refresh" in request.headers  # which leaves the log alone
        window = Window("", log.file.total) if is_refresh else log.around(_focus(log, step, annotation, test))
    return page(request, "job.html", run=Overview(server, run), job=job, window=window)


def _focus(log: JobLog, step: int, annotation: int, test: str) -> int:
    job = log.job
    if 0 < annotation <= len(job.annotations):
        return line_of_annotation(log.file, job, job.annotations[annotation - 1])
    if not step and job.result != "success":
        step = next(iter(failed_steps(job)), 0)
    if not step:
        return 0
    return line_of_test(log.file, job, step, test) if test else line_of_step(log.file, job, step)


def _absent_job_page(request: Request, server: Server, run: RunRecord, key: str) -> Response:
    """Explain a job that this attempt has not reached, or never will. A record has a job once its needs have ended."""
    overview = Overview(server, run)
    other = last_attempt_with_job(server.database, run.id, key)
    reached = {job.leg.job.partition("/")[0] for job in run.jobs.values()}
    if not other and (key in reached or key not in overview.planned_jobs()):
        raise no_such_job(run, key)
    name = load_run(server, run.id, other).jobs[key].leg.name if other else key
    return page(request, "job_absent.html", run=overview, key=key, name=name, other_attempt=other)


@router.get("/log/lines")
def log_lines(
    log: TheLog,
    first: Number = 1,
    count: Annotated[int, Query(ge=1, le=WINDOW_LINES)] = WINDOW_LINES,
    line: Number = 0,
    step: Number = 0,
    past: Number = 0,
) -> dict[str, object]:
    """Return the lines from `first` on, or around a `line` or a `step`, or `past` the group at that line."""
    if line or step:
        return log.around(line or line_of_step(log.file, log.job, step))._asdict()
    return log.window(log.file.after_group(past) if past else first, count)._asdict()


@router.get("/log/search")
def search_log(
    log: TheLog, text: Annotated[str, Query(min_length=1, max_length=200)], line: Number = 0, backwards: bool = False
) -> object:
    """Return the next line after `line` that contains a text, or the last before it."""
    return find_next(log.file, TextPattern(fold_case(text)), line, backwards=backwards)._asdict()


@router.get("/log/errors")
def find_error(log: TheLog, line: Number = 0, backwards: bool = False) -> object:
    """Return the next error after `line`, or the last before it."""
    return find_next(log.file, ErrorPattern(), line, backwards=backwards)._asdict()


@router.get("/log/live")
async def live_log(server: TheServer, run: TheRun, job: str) -> Response:
    """Stream a running job's new lines and steps."""
    events = follow(server, run.id, run.attempt, job_of(run, job).key)
    return StreamingResponse(events, headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream")
