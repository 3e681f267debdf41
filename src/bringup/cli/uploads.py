"""Send a commit to a server and start runs of it, for `submit` and `bisect`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any

from bringup.cli.views.text import printable
from bringup.client.api import ApiClient, path
from bringup.client.bundle import GitBundle
from bringup.errors import BringupError, well_formed
from bringup.git.repository import Repository
from bringup.runs.request import RunOptions, RunRequest
from bringup.units import counted, size


def send_commit(api: ApiClient, repo: str, bundle: GitBundle) -> None:
    """Upload what the server lacks of a commit."""
    terms = api.call("POST", path("repos", repo, "uploads"), {"commits": bundle.commits_to_offer()})
    known: Sequence[str] = terms["known"]
    for omission in bundle.omissions(known):
        print(f"warning: {printable(omission)}", file=sys.stderr)
    what = bundle.sha[:12]
    if bundle.changed_files:
        what += f", with {counted(bundle.changed_files, 'uncommitted file')},"
    if bundle.sha in known:
        print(f"The server has {what.rstrip(',')} already.", file=sys.stderr)
        return
    with open(bundle.bundle(known), "rb") as file:
        if (length := os.path.getsize(file.name)) > terms["max_bytes"]:
            cause = f"the server lacks {size(length)} of this commit, and takes {size(terms['max_bytes'])} at most"
            raise BringupError(cause, "have git ignore what was built here, or push the large part first")
        print(f"Sending {what} to {repo}: {size(length)}.", file=sys.stderr)
        api.call("PUT", path("repos", repo, "uploads", bundle.sha), file)


def branch_of(repository: Repository) -> str:
    """Return the name of a checkout's branch, as the server takes it for an upload's ref."""
    return well_formed(repository.ref.split("/", 2)[-1])[:200]


def start_runs(
    api: ApiClient, repo: str, sha: str, branch: str, requests: Sequence[RunRequest], run_options: RunOptions
) -> Any:
    """Start a run of an uploaded commit for each request, and return the server's description of each."""
    submission = {
        "branch": branch,
        "runs": [_run_choice(request, run_options) for request in requests],
        **{name: getattr(run_options, name) for name in ("matrix", "variables", "env")},
    }
    return api.call("POST", path("repos", repo, "uploads", sha, "runs"), submission)


def _run_choice(request: RunRequest, run_options: RunOptions) -> dict[str, object]:
    own = run_options.for_request(request)
    workflow = request.workflow.source.path
    choice: dict[str, object] = {"workflow": workflow, "event": own.event, "inputs": own.inputs, "jobs": own.jobs}
    if own.skip_steps:  # an older server refuses the field
        choice["skip_steps"] = own.skip_steps
    if own.warm is not None:  # and this one
        choice["warm"] = own.warm
    if own.device:  # and this one
        choice["device"] = own.device
    return choice
