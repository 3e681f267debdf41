"""Build the `workflow_run` events of a run."""

from collections.abc import Sequence

from bringup.expressions.values import text_at
from bringup.github_api.serializers import serialize_run
from bringup.server.triggers.context import RepoContext
from bringup.store.attempts import event_payload
from bringup.store.database import Database
from bringup.store.deliveries import InboxDelivery
from bringup.store.records import RunRecord
from bringup.store.run_metadata import RunMetadata

MAX_LEVELS = 3  # of runs that follow one another, after the first


def activities_of(run: RunRecord) -> list[str]:
    """Return the activity types that a run has had so far. As on GitHub, a later attempt is not `requested`."""
    has_begun = any(job.start or job.retries for job in run.jobs.values())
    had = {"requested": run.attempt == 1, "in_progress": has_begun, "completed": bool(run.result)}
    return [activity for activity, has in had.items() if has]


def deliveries_of(
    context: RepoContext, run: RunRecord, metadata: RunMetadata, name: str, activities: Sequence[str]
) -> list[InboxDelivery]:
    """Return a delivery for each activity type, or none if the chain of runs is already MAX_LEVELS long."""
    database = context.server.database
    if _level(database, run.id) >= MAX_LEVELS:
        return []
    run_json = serialize_run(database, run.id, context.repo.api_url or "https://api.github.com", run.attempt)
    actor = run_json["actor"] or {"login": metadata.provenance.actor}
    run_json |= {"name": name, "html_url": f"{context.server.url}/runs/{run.id}", "actor": actor}
    workflow = {"id": run_json["workflow_id"], "name": name, "path": run_json["path"], "state": "active"}
    # The run's own repository has the same id as in `workflow_run`, by which a checkout recognizes a fork.
    repository = {key: value for key, value in event_payload(database, run.id).items() if key == "repository"}
    about = {"workflow": workflow, "sender": actor, **repository}
    deliveries = []
    for activity in activities:
        status = "queued" if activity == "requested" else activity
        at_activity = run_json | {"status": status, "conclusion": run.result if activity == "completed" else None}
        payload = {"action": activity, "workflow_run": at_activity, **about}
        deliveries.append(InboxDelivery(f"run-{run.id}-{run.attempt}-{activity}", "run", "workflow_run", payload))
    return deliveries


def _level(database: Database, run: int) -> int:
    """Count the runs that led to this one through `workflow_run`, up to MAX_LEVELS."""
    for level in range(MAX_LEVELS):
        if not (parent := text_at(event_payload(database, run), "workflow_run", "id")):
            return level
        run = int(parent)
    return MAX_LEVELS
