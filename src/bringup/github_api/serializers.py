"""Serialize stored runs and jobs as GitHub does its own."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import Any

from bringup.actions.toolkit.messages import timestamp
from bringup.expressions.values import text_at, value_at
from bringup.runs.event import repository_id_of
from bringup.store.database import Database
from bringup.store.github_api import load_run
from bringup.store.records import JobRecord, RunRecord

JsonObject = dict[str, Any]


def serialize_run(database: Database, run_id: int, api_url: str, attempt: int | None = None) -> JsonObject:
    """Return a run as the API and the payload of `workflow_run` give it, by default at its latest attempt."""
    listed = load_run(database, run_id, attempt)
    run, info, payload = listed.record, listed.record.info, _table(listed.invocation, "wishes", "payload")
    pull_request = _table(payload, "pull_request") if info.event.startswith("pull_request") else {}
    repository = _repository({**_table(payload, "repository"), "full_name": info.repository})
    fork = _table(pull_request, "head", "repo")
    head = _repository(fork) if text_at(fork, "full_name") else repository
    actions, workflow = f"{api_url}/repos/{info.repository}/actions", workflow_id(info.repository, info.workflow)
    has_own_pull_request = pull_request and head["id"] == repository["id"]
    url, actor = f"{actions}/runs/{run_id}", _table(payload, "sender") or None
    return {
        "id": run_id,
        "name": info.name,
        "event": info.event,
        "status": listed.status,
        "head_branch": listed.head_branch,
        "head_sha": listed.head_sha,
        "display_title": info.name,
        "path": info.workflow,
        "workflow_id": workflow,
        "run_number": run.number,
        "run_attempt": run.attempt,
        "conclusion": run.result,
        "created_at": timestamp(listed.first_created),
        "run_started_at": timestamp(run.created),
        "updated_at": timestamp(run.finished or run.created),
        "actor": actor,
        "triggering_actor": actor,
        "head_commit": payload.get("head_commit") or {"id": listed.head_sha},
        "repository": repository,
        "head_repository": head,
        "pull_requests": [_pull_request(pull_request, repository)] if has_own_pull_request else [],
        "url": url,
        "html_url": f"{repository['html_url']}/actions/runs/{run_id}",
        **{f"{name}_url": f"{url}/{name}" for name in ("jobs", "logs", "artifacts", "cancel", "rerun")},
        "workflow_url": f"{actions}/workflows/{workflow}",
    }


def workflow_id(repository: str, path: str) -> int:
    """Return a stable number for a workflow."""
    return zlib.crc32(f"{repository.lower()}/{path}".encode(errors="replace"))


def serialize_job(run: RunRecord, job: JobRecord) -> JsonObject:
    """Return the JSON of a job, without the fields that it shares with its run."""
    unfinished = "in_progress" if job.start else "queued"
    return {
        "name": job.leg.name,
        "status": "completed" if job.end else unfinished,
        "conclusion": job.result,
        "created_at": timestamp(run.created),
        "started_at": timestamp(job.started or job.finished or run.created),
        "completed_at": job.finished and timestamp(job.finished),
        "labels": job.leg.runs_on,
        "runner_name": job.start and job.start.machine,
        "steps": [
            {
                "name": step.name,
                "number": number,
                "status": "completed" if step.end else "in_progress",
                "conclusion": step.end and step.end.conclusion,
                "started_at": timestamp(step.started),
                "completed_at": step.end and timestamp(step.started + step.end.seconds),
            }
            for number, step in sorted(job.steps.items())
        ],
    }


def _repository(described: Mapping[str, Any]) -> JsonObject:
    full_name = text_at(described, "full_name")
    owner, _, name = full_name.partition("/")
    return {
        "id": known if isinstance(known := described.get("id"), int) else repository_id_of(full_name),
        "name": name,
        "full_name": full_name,
        "owner": _table(described, "owner") or {"login": owner},
        "fork": bool(described.get("fork")),
        "html_url": text_at(described, "html_url"),
    }


def _pull_request(pull_request: Mapping[str, Any], repository: JsonObject) -> JsonObject:
    sides = {
        side: {name: text_at(pull_request, side, name) for name in ("ref", "sha")}
        | {"repo": {"id": repository["id"], "name": repository["name"]}}
        for side in ("head", "base")
    }
    return {"id": pull_request.get("id", pull_request.get("number")), "number": pull_request.get("number"), **sides}


def _table(value: Any, *keys: str) -> Mapping[str, Any]:
    found = value_at(value, *keys)
    return found if isinstance(found, Mapping) else {}
