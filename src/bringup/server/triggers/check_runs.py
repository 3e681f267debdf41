"""Send a status as a check run of a GitHub App."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from bringup.errors import NotFound
from bringup.forge.api import ForgeError
from bringup.insight.diagnosis import findings_of_job, findings_of_run
from bringup.server.background import log
from bringup.server.triggers.check_output import CheckRunOutput, output_of_job, output_of_run
from bringup.server.triggers.context import RepoContext
from bringup.store.statuses import NO_RUN, PENDING, Priority, State, Status, UnsentStatus

_ANNOTATIONS_PER_REQUEST = 50
# GitHub lets a merge through for `skipped` and `neutral`, so a job that was left out has neither.
_FIELDS: Mapping[State, Mapping[str, str]] = {
    "queued": {"status": "queued"},
    "pending": {"status": "in_progress"},
    "success": {"status": "completed", "conclusion": "success"},
    "skipped": {"status": "completed", "conclusion": "skipped"},
    "failure": {"status": "completed", "conclusion": "failure"},
    "cancelled": {"status": "completed", "conclusion": "cancelled"},
    "left_out": {"status": "completed", "conclusion": "cancelled"},
}


def send_check_run(context: RepoContext, unsent: UnsentStatus) -> None:
    """Create or update a status's check run, or add the next batch of its annotations."""
    details = _details(context, unsent.status)
    try:
        _send(context, unsent, details)
    except ForgeError as error:
        if error.status != 422 or details == CheckRunOutput():
            raise
        log.warning("%s: %s", context.repo.name, error.cause)
        _send(context, unsent, CheckRunOutput())  # the result must arrive, even if GitHub refuses its details


def _send(context: RepoContext, unsent: UnsentStatus, details: CheckRunOutput) -> None:
    status, client, url = unsent.status, context.forge_client(), context.link_of(unsent.status)
    lacks_only_annotations = unsent.completed == unsent.changed
    start = unsent.annotations if lacks_only_annotations else 0
    batch = details.annotations[start : start + _ANNOTATIONS_PER_REQUEST]
    page = "the workflows" if status.run == NO_RUN else f"run {status.run}"
    summary = f"[Open {page} in bringup]({url})\n\n{details.summary}".strip()
    fields: dict[str, Any] = {"output": {"title": status.description, "summary": summary, "annotations": batch}}
    if not lacks_only_annotations:
        fields |= {"name": status.context, "details_url": url, "external_id": str(status.run), **_FIELDS[status.state]}
        times = {"started_at": details.started, "completed_at": details.finished}
        fields |= {name: _timestamp(moment) for name, moment in times.items() if moment}
    # GitHub does not reopen a check run that is completed. It shows the newest one of each name.
    if (check_run := unsent.check_run) and (lacks_only_annotations or unsent.completed is None):
        client.update_check_run(check_run, fields)
    else:
        check_run = client.create_check_run(unsent.sha, fields)
    with context.server.database.transaction():
        context.outbox.note_check_run(unsent, check_run, start + len(batch))
        if start + len(batch) < len(details.annotations):
            context.outbox.lower_priority(unsent, Priority.MORE_ANNOTATIONS)
        else:
            context.outbox.finish(unsent)


def _details(context: RepoContext, status: Status) -> CheckRunOutput:
    if status.state in PENDING:
        return CheckRunOutput()
    try:
        run = context.server.operations.load(status.run, status.attempt)
    except NotFound:  # retention has removed it
        return CheckRunOutput()
    if job := run.jobs.get(status.job):
        return output_of_job(job, findings_of_job(context.server.database, run, job))
    return output_of_run(run, findings_of_run(context.server.database, run))


def _timestamp(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%SZ}"
