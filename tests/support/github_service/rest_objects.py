"""Describe runners, runs and jobs with the fields that GitHub's REST API documents."""

from datetime import UTC, datetime


def timestamp(seconds):
    return seconds and f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def runner_object(runner):
    return {
        "id": runner.id,
        "name": runner.name,
        "os": "linux" if runner.version else "unknown",
        "status": runner.status,
        "busy": runner.busy,
        "ephemeral": True,
        "runner_group_id": runner.group_id,
        "labels": [{"id": 0, "name": label, "type": "read-only"} for label in runner.labels],
    }


def run_object(run, attempt):
    jobs = [job for job in run.jobs if job.attempt == attempt]
    conclusions = {job.conclusion for job in jobs}
    worst = next((one for one in ("failure", "cancelled") if one in conclusions), "success")
    head = {"ref": run.ref.split("/", 2)[2], "sha": run.sha, "repo": run.payload["repository"]}
    pull_requests = []
    if pull_request := run.pull_request:
        head = pull_request["head"]
        # GitHub lists only open pull requests, and none from a fork.
        if pull_request["state"] == "open" and not run.is_from_fork:
            pull_requests = [{name: pull_request[name] for name in ("number", "head", "base")}]
    return {
        "id": run.id,
        "name": run.name,
        "path": run.path,
        "event": run.event,
        "run_number": run.id - 1000,
        "run_attempt": attempt,
        "status": "in_progress" if None in conclusions else "completed",
        "conclusion": None if None in conclusions else worst,
        "head_branch": head["ref"],
        "head_sha": head["sha"],
        "head_repository": head["repo"],
        "repository": {name: value for name, value in run.payload["repository"].items() if name != "default_branch"},
        "pull_requests": pull_requests,
        "referenced_workflows": [],
        "actor": run.payload["sender"],
        "triggering_actor": run.payload["sender"],
        "created_at": timestamp(run.created_at),
        "html_url": run.url,
        **run.rest_fields,
    }


def job_object(job):
    run = run_object(job.run, job.attempt)
    return {
        "id": job.id,
        "run_id": job.run.id,
        "run_attempt": job.attempt,
        "workflow_name": job.run.name,
        "head_branch": run["head_branch"],
        "head_sha": run["head_sha"],
        "name": job.name,
        "labels": job.labels,
        "status": job.status,
        "conclusion": job.conclusion,
        "created_at": timestamp(job.queued_at),
        "started_at": timestamp(job.started_at or job.queued_at),
        "completed_at": timestamp(job.completed_at),
        "steps": [step for _, step in sorted(job.steps.items())],
        "runner_id": job.runner.id if job.runner else None,
        "runner_name": job.runner_name,
        "html_url": job.url,
    }
