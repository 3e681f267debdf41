"""Serve the routes for runs and their jobs."""

from __future__ import annotations

import math
import re
from datetime import UTC, datetime
from functools import partial

from bringup.actions.api import ApiResponse, json_response
from bringup.github_api.request import NUMBER, ApiError, ApiRequest, Routes
from bringup.github_api.serializers import JsonObject, serialize_job, serialize_run
from bringup.github_api.workflows import find_workflow
from bringup.job.spec import SERVER_URL_VARIABLE
from bringup.store.github_api import has_run, search_runs
from bringup.store.records import JobRecord, split_job_id
from bringup.store.run_metadata import is_upload
from bringup.store.runs import RunStore
from bringup.units import DAY


def find_run(request: ApiRequest, run: str | int, attempt: str | int | None = None) -> JsonObject:
    """Return the JSON of a run of the job's repository, or raise a 404."""
    number = None if attempt is None else int(attempt)
    is_hidden = not request.spec.trust.reads_uploads and is_upload(request.database, int(run))
    if is_hidden or not has_run(request.database, request.repository, int(run), number):
        raise ApiError(404)
    return _serialize(request, int(run), number)


def _serialize(request: ApiRequest, run: int, attempt: int | None = None) -> JsonObject:
    """Return a run's JSON, whose `html_url` on a server leads to its page there."""
    described = serialize_run(request.database, run, request.call.api_url, attempt)
    if server_url := request.spec.env.get(SERVER_URL_VARIABLE):
        described["html_url"] = f"{server_url}/{request.repository}/actions/runs/{run}"
    return described


def find_job(request: ApiRequest, job: str) -> tuple[int, JobRecord]:
    """Return the id of a job's run and the job's record, or raise a 404."""
    run_id, attempt, place = split_job_id(int(job))
    run = find_run(request, run_id, attempt)
    jobs = list(RunStore(request.database).load(run["id"], run["run_attempt"]).jobs.values())
    if place >= len(jobs):
        raise ApiError(404)
    return run["id"], jobs[place]


def _list(request: ApiRequest, workflow: str | None = None) -> ApiResponse:
    path = workflow and find_workflow(request, workflow)
    since, before = _period(request.query["created"]) if request.query.get("created") else (None, None)
    filters = {**request.query, "workflow": path, "since": since, "before": before}
    ids, total = search_runs(request.database, request.repository, request.run_id, filters, request.window)
    return request.page("workflow_runs", [_serialize(request, run) for run in ids], total)


def _get(request: ApiRequest, run: str, attempt: str | None) -> ApiResponse:
    return json_response(find_run(request, run, attempt))


def _cancel(request: ApiRequest, run: str, *, force: bool) -> ApiResponse:
    store = RunStore(request.database)
    record = store.load(find_run(request, run)["id"])
    if record.result:
        raise ApiError(409, "Cannot cancel a workflow run that is completed.")
    if request.run_control:
        request.run_control.cancel(record.id, force=force)
    else:
        store.request_cancel(record, force=force)
    return json_response({}, 202)


def _rerun(request: ApiRequest, run: str, *, only_failed: bool) -> ApiResponse:
    run_id = find_run(request, run)["id"]
    request.server_control().rerun(run_id, only_failed=only_failed)
    return json_response({}, 201)


def _rerun_job(request: ApiRequest, job: str) -> ApiResponse:
    run_id, record = find_job(request, job)
    control, latest = request.server_control(), find_run(request, run_id)
    _, attempt, _ = split_job_id(int(job))
    if latest["status"] != "completed":
        raise ApiError(403, "The workflow run containing this job is already running")
    if attempt != latest["run_attempt"]:
        raise ApiError(403, "Only jobs from the current attempt can be re-run")
    control.rerun(run_id, jobs=[record.key])
    return json_response({}, 201)


def _list_jobs(request: ApiRequest, run: str, attempt: str | None) -> ApiResponse:
    found = find_run(request, run, attempt)
    wants_all = attempt is None and request.query.get("filter") == "all"
    earlier = [find_run(request, run, number) for number in range(1, found["run_attempt"]) if wants_all]
    return request.page_of("jobs", [job for shape in [*earlier, found] for job in _jobs(request, shape)])


def _get_job(request: ApiRequest, job: str) -> ApiResponse:
    run_id, attempt, _ = split_job_id(int(job))
    for shape in _jobs(request, find_run(request, run_id, attempt)):
        if shape["id"] == int(job):
            return json_response(shape)
    raise ApiError(404)


def _jobs(request: ApiRequest, run: JsonObject) -> list[JsonObject]:
    record = RunStore(request.database).load(run["id"], run["run_attempt"])
    shared = {name: run[name] for name in ("run_attempt", "head_sha", "head_branch", "html_url")}
    shared |= {"run_id": run["id"], "run_url": run["url"], "workflow_name": run["name"]}
    return [
        {"id": number, "url": f"{request.url}/jobs/{number}", **shared, **serialize_job(record, job)}
        for number, job in enumerate(record.jobs.values(), start=record.first_job_id)
    ]


def _period(text: str) -> tuple[float, float]:
    """Parse GitHub's forms: DATE, >DATE, >=DATE, <DATE, <=DATE and DATE..DATE, where either end may be *."""
    first, is_range, last = text.partition("..")
    if is_range:
        return -math.inf if first == "*" else _span(first)[0], math.inf if last == "*" else _span(last)[1]
    start, end = _span(date := re.sub("^[<>]=?", "", text))
    periods = {">": (end, math.inf), ">=": (start, math.inf), "<": (-math.inf, start), "<=": (-math.inf, end)}
    return periods.get(text.removesuffix(date), (start, end))


def _span(text: str) -> tuple[float, float]:
    try:
        moment = datetime.fromisoformat(text.replace(" ", "+"))
    except ValueError:
        raise ApiError(422, "'created' takes dates such as 2024-01-31 or 2024-01-31T12:00:00Z") from None
    start = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return start, start + (1 if "T" in text else DAY)


ROUTES: Routes = {
    "GET runs": _list,
    "GET workflows/([^/]+)/runs": _list,
    f"GET runs/{NUMBER}(?:/attempts/{NUMBER})?": _get,
    f"GET runs/{NUMBER}(?:/attempts/{NUMBER})?/jobs": _list_jobs,
    f"GET jobs/{NUMBER}": _get_job,
    f"POST runs/{NUMBER}/cancel": partial(_cancel, force=False),
    f"POST runs/{NUMBER}/force-cancel": partial(_cancel, force=True),
    f"POST runs/{NUMBER}/rerun": partial(_rerun, only_failed=False),
    f"POST runs/{NUMBER}/rerun-failed-jobs": partial(_rerun, only_failed=True),
    f"POST jobs/{NUMBER}/rerun": _rerun_job,
}
