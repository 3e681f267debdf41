"""Build the run of a borrowing. It is untrusted like an upload, and has no secrets and no variables."""

import json
import re
from collections.abc import Sequence

from bringup.git.repository import NO_COMMIT, Repository
from bringup.git.urls import GITHUB
from bringup.github_api.upstream import Upstream
from bringup.runs.event import event_context_for
from bringup.runs.request import RunOptions, RunRequest
from bringup.runs.rerun import StoredInvocation
from bringup.server.runs.planning import PlannedRun
from bringup.server.runs.resources import ResourceProvider
from bringup.store.records import BORROW_EVENT, BORROW_STEP, NO_REPOSITORY
from bringup.store.repos import RepoRecord
from bringup.store.run_metadata import Attempt, Provenance, RunMetadata
from bringup.worker.resources import RunResources
from bringup.workflow.parser import parse_workflow
from bringup.workflow.source import SourceFile

# This stands in for the repository of a borrowing with no checkout. No repository can have its id.
NO_REPO = RepoRecord(0, "", "", NO_REPOSITORY, GITHUB, "git", "", "main", 0, 0)

_CHECKOUT = {
    "name": "Check out",
    "uses": "actions/checkout@v4",
    "with": {"persist-credentials": False},
    "timeout-minutes": 30,
}
_NO_TIMEOUT_MINUTES = 2**31 - 1  # the shell keeps its own time, which can be extended


def borrowing_options(ref: str, labels: Sequence[str], seconds: float) -> RunOptions:
    """Return the options that are stored with a borrowing's run. The job's machine reads `seconds` from the event."""
    return RunOptions(event=BORROW_EVENT, ref=ref, payload={"labels": list(labels), "seconds": seconds})


def plan_borrowing(
    provider: ResourceProvider, repo: RepoRecord, sha: str, owner: str, options: RunOptions
) -> tuple[PlannedRun, RunRequest, RunResources]:
    """Return all that the run of a borrowing needs, when it is made and after a restart."""
    assert options.ref
    assert options.payload
    bare_repo, labels = provider.bare_repo(repo), options.payload["labels"]
    if repo is NO_REPO:
        repository = Repository(
            bare_repo.folder, repo.full_name, repo.server_url, NO_COMMIT, options.ref, "main", owner, None, NO_COMMIT
        )
    else:
        repository = bare_repo.repository(sha, options.ref, owner)
    title, branch = f"{', '.join(labels)} borrowed by {owner}", options.ref.split("/", 2)[-1]
    metadata = RunMetadata(Provenance(repo.id, 0, "upload", owner, title, branch, repository.sha, None), Attempt(owner))
    workflow = parse_workflow(SourceFile(BORROW_EVENT, _workflow_text(owner, labels, has_checkout=repo is not NO_REPO)))
    event_context = event_context_for(repository, BORROW_EVENT, options.ref, options.payload)
    request = RunRequest(workflow, event_context, {}, {}, {}, {}, trust=metadata.trust, warm=False)
    of_upload = provider.resources(repo, repository, request.trust, ())
    resources = RunResources(
        of_upload.database,
        of_upload.config,
        of_upload.sources,
        secrets={},
        upstream=lambda _: Upstream(),
        update_clone=of_upload.update_clone,
    )
    return PlannedRun(request, StoredInvocation(options, served=True), metadata, request.run_info()), request, resources


def _workflow_text(owner: str, labels: Sequence[str], *, has_checkout: bool) -> str:
    job = {
        "name": "borrowed by ${{ github.actor }}",
        "runs-on": list(labels),
        "timeout-minutes": _NO_TIMEOUT_MINUTES,
        "permissions": {},
        "cache-mode": "none",
        "steps": [*([_CHECKOUT] if has_checkout else []), {"name": BORROW_STEP, "run": "true"}],
    }
    job_id = "borrowed-by-" + re.sub(r"[^A-Za-z0-9]", "_", owner)[:50]  # which the machine's leases show
    return json.dumps({"name": "Borrowing", "on": "workflow_dispatch", "jobs": {job_id: job}})
