"""Raise an alert when a workflow turns red on the default branch or on its schedule, and when it is green again."""

import os

from bringup.expressions.values import text_at
from bringup.git.origin import HEADS
from bringup.server.alerts.text import listed
from bringup.server.core import Server
from bringup.store.alerts import Alert
from bringup.store.attempts import ended_attempts_of_ref, event_payload
from bringup.store.records import RunRecord
from bringup.store.repos import RepoRecord
from bringup.store.run_metadata import RunMetadata
from bringup.units import counted

# The workflows of other events run on the default branch too, but are about an issue or a pull request.
_BRANCH_EVENTS = ("push", "workflow_dispatch", "repository_dispatch")
_SEARCHED_ATTEMPTS = 200
_RED, _GREEN = "red", "green"


def check_result(server: Server, repo: RepoRecord, run: RunRecord, metadata: RunMetadata) -> None:
    """Raise an alert if an ended attempt of the default branch changes the state of its workflow."""
    state, trigger = _state_of(run), _trigger_of(server, repo, run)
    subject = f"workflow {repo.id} {run.info.workflow} {trigger}"
    if not (state and trigger) or state == (server.alerts.store.state(subject) or _GREEN):
        return
    if _is_current(server, repo, run, trigger):
        server.alerts.add(subject, state, _alert(server, repo, run, metadata))


def _state_of(run: RunRecord) -> str | None:
    """Return red or green, or None for an attempt that was cancelled or skipped and so says nothing."""
    if run.result == "failure" or run.failed_jobs():
        return _RED
    return _GREEN if run.result == "success" else None


def _trigger_of(server: Server, repo: RepoRecord, run: RunRecord) -> str | None:
    """Return what sets apart the runs of a workflow that share a state, or None if the run has no part in one."""
    if run.info.event == "schedule":  # each schedule may run other jobs
        return f"schedule {text_at(event_payload(server.database, run.id), 'schedule')}"
    event = run.info.event
    if event == "workflow_run":
        payload = event_payload(server.database, run.id)
        if text_at(payload, "workflow_run", "head_branch") == repo.default_branch:
            event = text_at(payload, "workflow_run", "event")
    return "branch" if event in (*_BRANCH_EVENTS, "schedule") else None


def _is_current(server: Server, repo: RepoRecord, run: RunRecord, trigger: str) -> bool:
    """Tell whether an attempt was of the branch's tip, and no later run had a result when it ended."""
    ref = HEADS + repo.default_branch
    attempts = ended_attempts_of_ref(server.database, repo.id, run.info.workflow, ref, _SEARCHED_ATTEMPTS)
    if (run.id, run.attempt) not in attempts:
        return False
    for run_id, attempt in attempts[: attempts.index((run.id, run.attempt))]:
        later = server.operations.load(run_id, attempt)
        has_ended_first = (later.finished or 0) <= (run.finished or 0)
        if has_ended_first and _state_of(later) and _trigger_of(server, repo, later) == trigger:
            return False
    return True


def _alert(server: Server, repo: RepoRecord, run: RunRecord, metadata: RunMetadata) -> Alert:
    mask = server.resource_provider.masker(repo).hide_text
    workflow, path = os.path.basename(run.info.workflow), f"/runs/{run.id}?attempt={run.attempt}"
    place = "its schedule" if run.info.event == "schedule" else repo.default_branch
    commit = f'commit {run.info.sha[:12]}, "{metadata.provenance.title}"'
    if _state_of(run) == _RED:
        body = f"Run {run.id} failed at {commit}."
        if jobs := run.failed_jobs():
            body += f" Failed jobs: {listed([job.leg.name for job in jobs])}."
        return Alert("failure", f"{repo.name}: {workflow} is failing on {place}", mask(body), path)
    body = f"Run {run.id} succeeded at {commit}."
    if jobs := run.left_out_jobs():
        body += f" It left out {counted(len(jobs), 'job')}: {listed([job.leg.name for job in jobs])}."
    return Alert("success", f"{repo.name}: {workflow} is passing again on {place}", mask(body), path)
