"""Serve the routes that list the workflows of a repository, start one, and disable or enable one."""

import time
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from typing_extensions import TypedDict

from bringup.errors import BringupError
from bringup.server.core import Server
from bringup.server.http.api.models import Line, RequestModel, raw_json_response
from bringup.server.http.context import RepoDeveloper, TheRepo, TheServer, audit, request_state_of
from bringup.server.repos.workflows import Workflows, path_among
from bringup.server.runs.queries import describe_run
from bringup.store.disabled_workflows import DisabledWorkflow, DisabledWorkflows
from bringup.store.repos import RepoRecord
from bringup.store.run_json import Doc, Run
from bringup.workflow import model
from bringup.workflow.nodes import Scalar, Template

router = APIRouter(prefix="/repos/{repo}", tags=["workflows"])

Ref = Annotated[Line, Query(description="if not the default branch")]


class Dispatch(RequestModel):
    """This names a workflow to start, with its ref and inputs."""

    workflow: Line
    """Its path, or the name of its file."""
    ref: Line = ""
    """A branch or a tag, if not the default branch."""
    inputs: dict[str, str] = {}


class DisableRequest(RequestModel):
    """This says why a workflow is disabled."""

    reason: Line = ""


class DisabledDetails(TypedDict):
    """This says who disabled a workflow, when and why."""

    actor: str
    since: float
    reason: str


class Input(TypedDict):
    """This is an input of `workflow_dispatch`."""

    name: str
    type: str
    required: bool
    default: str | None
    options: Sequence[str]


class Workflow(TypedDict):
    """This is a workflow with its events and inputs."""

    path: str
    name: str
    events: list[str]
    inputs: Annotated[list[Input], Doc("The inputs of workflow_dispatch.")]
    error: Annotated[str | None, Doc("Why it is not valid.")]
    disabled: DisabledDetails | None


@router.get("/workflows", response_model=list[Workflow])
def list_workflows(repo: TheRepo, server: TheServer, ref: Ref = "") -> Response:
    """List the workflows as the remote has them now, or as it last did if it does not answer."""
    workflows, disabled = _workflows(server, repo, ref).read_all(), DisabledWorkflows(server.database, repo.id).all()
    return raw_json_response([_described(path, workflow, disabled.get(path)) for path, workflow in workflows.items()])


@router.put("/workflows/{workflow}/disable", status_code=204)
def disable_workflow(
    by: RepoDeveloper,
    repo: TheRepo,
    workflow: Line,
    server: TheServer,
    request: Request,
    body: DisableRequest | None = None,
    ref: Ref = "",
) -> None:
    """Pause a workflow on all branches, given the name of its file. It starts no run, and those in progress go on."""
    path, reason = _workflows(server, repo, ref).find(workflow), body.reason if body else ""
    DisabledWorkflows(server.database, repo.id).disable(path, DisabledWorkflow(by.name, time.time(), reason))
    audit(request, "workflow.disable", f"{repo.name}, {path}: {reason}" if reason else f"{repo.name}, {path}")


@router.put("/workflows/{workflow}/enable", status_code=204)
def enable_workflow(_: RepoDeveloper, repo: TheRepo, workflow: Line, server: TheServer, request: Request) -> None:
    """Let a workflow start runs again. The events and schedules that it has missed start none."""
    disabled = DisabledWorkflows(server.database, repo.id)
    path = path_among(disabled.all(), workflow) or _workflows(server, repo).find(workflow)
    disabled.enable(path)
    audit(request, "workflow.enable", f"{repo.name}, {path}")


@router.post("/dispatch", response_model=Run, status_code=201)
def dispatch_workflow(
    by: RepoDeveloper, repo: TheRepo, body: Dispatch, server: TheServer, request: Request
) -> Response:
    """Start a workflow at the newest commit of a branch, or at a tag."""
    run_id = server.operations.dispatch(repo, body.workflow, body.ref, body.inputs, by)
    request_state_of(request).has_changed = True
    run = server.operations.load(run_id)
    audit(request, "run.dispatch", f"run {run.id}: {repo.name}, {run.info.workflow} at {run.info.ref}")
    return raw_json_response(describe_run(server, run), 201)


def _workflows(server: Server, repo: RepoRecord, ref: str = "") -> Workflows:
    bare_repo = server.resource_provider.bare_repo(repo)
    bare_repo.fetch_if_reachable()
    return Workflows(bare_repo, bare_repo.resolve(ref or repo.default_branch)[1])


def _described(path: str, workflow: model.Workflow | BringupError, record: DisabledWorkflow | None) -> Workflow:
    disabled = DisabledDetails(actor=record.actor, since=record.since, reason=record.reason) if record else None
    if isinstance(workflow, BringupError):
        return {"path": path, "name": path, "events": [], "inputs": [], "error": str(workflow), "disabled": disabled}
    dispatch = workflow.triggers.get("workflow_dispatch")
    inputs = [_input(one) for one in dispatch.inputs.values()] if dispatch else []
    return {
        "path": path,
        "name": workflow.name,
        "events": list(workflow.triggers),
        "inputs": inputs,
        "error": None,
        "disabled": disabled,
    }


def _input(one: model.Input) -> Input:
    default = one.default.text if isinstance(one.default, Scalar | Template) else None
    return {"name": one.name, "type": one.type, "required": one.required, "default": default, "options": one.options}
