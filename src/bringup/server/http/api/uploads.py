"""Run a commit that has not been pushed: find what the server lacks, send that, and start the runs."""

import os
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from bringup.errors import BringupError, one_of, quoted
from bringup.git.source_cache import SourceCache
from bringup.runs.request import RunOptions
from bringup.server.core import Server
from bringup.server.http.api.models import Line, RequestModel, ResponseModel, raw_json_response
from bringup.server.http.context import MIB, RepoDeveloper, TheRepo, TheServer, audit, body_limit
from bringup.server.repos.workflows import MAX_WORKFLOWS
from bringup.server.runs import uploads
from bringup.server.runs.queries import describe_run
from bringup.store.run_json import Run
from bringup.workflow.events import EVENTS

router = APIRouter(prefix="/repos/{repo}/uploads", tags=["uploads"])

_OBJECT_ID = "^([0-9a-f]{40}|[0-9a-f]{64})$"
Commit = Annotated[str, Path(pattern=_OBJECT_ID)]


class Offer(RequestModel):
    """This lists commits that the client has."""

    commits: Annotated[list[Annotated[str, Field(pattern=_OBJECT_ID)]], Field(max_length=10_000)]


class Terms(ResponseModel):
    """This says which of those commits the server has, and how large an upload may be."""

    known: list[str]
    """Those of the commits that the server has, with all their history."""
    max_bytes: int
    """The largest size of a bundle."""


class Choice(RequestModel):
    """This is a workflow to run, with its event and inputs."""

    workflow: Line
    """Its path, or the name of its file."""
    event: Line = "push"
    """The server makes up its payload. No filter applies."""
    inputs: dict[str, str] = {}
    jobs: list[Line] = []
    """Ids of jobs, or names of jobs or legs."""
    skip_steps: list[Line] = []
    warm: bool | None = None
    """Whether to read the warm caches and snapshots. By default config.toml decides."""
    device: Line = ""
    """The id of a device that the jobs in `jobs` must have. Only one machine may have a device of that id."""


class Submission(RequestModel):
    """This lists the runs to start on an uploaded commit."""

    branch: Annotated[Line, Field(min_length=1, max_length=200)]
    """The runs' ref is refs/uploads/ACTOR/BRANCH."""
    runs: Annotated[list[Choice], Field(min_length=1, max_length=MAX_WORKFLOWS)]
    matrix: dict[str, list[str]] = {}
    variables: dict[str, str] = {}
    env: dict[str, str] = {}


def _check_device(server: Server, device: str) -> None:
    machines = server.dispatcher.pool.machines_with_device(device)
    if not machines:
        raise BringupError(f"no machine has a device {quoted(device)}", "'bringup machines' lists their devices")
    if len(machines) > 1:
        remedy = "leave out --device, or unset BRINGUP_URL and bisect on the machine that you mean"
        raise BringupError(f"{', '.join(machines)} each have a device {quoted(device)}", remedy)


@router.post("")
def begin_upload(_: RepoDeveloper, repo: TheRepo, offer: Offer, server: TheServer, request: Request) -> Terms:
    """Tell which commits the server has. The server fetches first, so that what has been pushed need not be sent."""
    bare_repo = server.resource_provider.bare_repo(repo)
    bare_repo.fetch_if_reachable()
    audit(request, "upload.begin", repo.name)
    return Terms(known=uploads.known_commits(bare_repo.git, offer.commits), max_bytes=uploads.MAX_BUNDLE_MIB * MIB)


@router.put("/{commit}", status_code=204, dependencies=[body_limit(uploads.MAX_BUNDLE_MIB * MIB)])
async def upload_commit(_: RepoDeveloper, repo: TheRepo, commit: Commit, server: TheServer, request: Request) -> None:
    """Upload a commit. The body is a git bundle that holds the commit. It makes no branch and no tag."""
    source_cache = SourceCache(server.home)
    try:
        bundle = os.path.join(await run_in_threadpool(source_cache.scratch, server.stop), "bundle")
        with open(bundle, "wb") as file:
            async for piece in request.stream():
                await run_in_threadpool(file.write, piece)
        await run_in_threadpool(uploads.import_bundle, server, server.resource_provider.bare_repo(repo), bundle, commit)
        await run_in_threadpool(audit, request, "upload.commit", f"{repo.name}: {commit}")
    except ClientDisconnect:
        raise BringupError("the upload was cut short") from None
    finally:
        await run_in_threadpool(source_cache.close)


@router.post("/{commit}/runs", response_model=list[Run], status_code=201)
def submit_commit(
    by: RepoDeveloper, repo: TheRepo, commit: Commit, body: Submission, server: TheServer, request: Request
) -> Response:
    """Start runs of an uploaded commit.

    The runs get no protected secrets, write no cache that others read, and send no status.
    """
    triggers = []
    for choice in body.runs:
        if choice.event not in EVENTS:
            raise BringupError(f"there is no event {quoted(choice.event)}", one_of(choice.event, EVENTS))
        if choice.device:
            _check_device(server, choice.device)
        options = RunOptions(inputs=choice.inputs, jobs=choice.jobs, skip_steps=choice.skip_steps, warm=choice.warm)
        options = options._replace(matrix=body.matrix, variables=body.variables, env=body.env, device=choice.device)
        triggers.append(uploads.upload_trigger(commit, by.name, body.branch, choice.event, choice.workflow, options))
    runs = uploads.start_all(server, repo, triggers)
    audit(request, "run.submit", f"run {', '.join(map(str, runs))}: {repo.name} at {commit}")
    return raw_json_response([describe_run(server, server.operations.load(run)) for run in runs], 201)
