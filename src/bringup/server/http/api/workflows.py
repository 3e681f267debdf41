"""Serve the routes that list the workflows of a repository, and start one."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from typing_extensions import TypedDict

from bringup.errors import BringupError
from bringup.server.http.api.models import Line, RequestModel, verbatim
from bringup.server.http.context import RepoDeveloper, TheRepo, TheServer, audit, request_state_of
from bringup.server.repos.workflows import Workflows
from bringup.server.runs.queries import describe_run
from bringup.store.run_json import Doc, Run
from bringup.workflow import model
from bringup.workflow.nodes import Scalar, Template

router = APIRouter(prefix="/repos/{repo}", tags=["workflows"])


class Dispatch(RequestModel):
    """This names a workflow to start, with its ref and inputs."""

    workflow: Line
    """Its path, or the name of its file."""
    ref: Line = ""
    """A branch or a tag, if not the default branch."""
    inputs: dict[str, str] = {}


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


@router.get("/workflows", response_model=list[Workflow])
def list_workflows(
    repo: TheRepo, server: TheServer, ref: Annotated[Line, Query(description="if not the default branch")] = ""
) -> Response:
    """List the workflows as the remote has them now, or as it last did if it does not answer."""
    bare_repo = server.resource_provider.bare_repo(repo)
    bare_repo.fetch_if_reachable()
    workflows = Workflows(bare_repo, bare_repo.resolve(ref or repo.default_branch)[1])
    return verbatim([_described(path, workflow) for path, workflow in workflows.read_all().items()])


@router.post("/dispatch", response_model=Run, status_code=201)
def dispatch_workflow(
    by: RepoDeveloper, repo: TheRepo, body: Dispatch, server: TheServer, request: Request
) -> Response:
    """Start a workflow at the newest commit of a branch, or at a tag."""
    run_id = server.operations.dispatch(repo, body.workflow, body.ref, body.inputs, by)
    request_state_of(request).has_changed = True
    run = server.operations.load(run_id)
    audit(request, "run.dispatch", f"run {run.id}: {repo.name}, {run.info.workflow} at {run.info.ref}")
    return verbatim(describe_run(server, run), 201)


def _described(path: str, workflow: model.Workflow | BringupError) -> Workflow:
    if isinstance(workflow, BringupError):
        return {"path": path, "name": path, "events": [], "inputs": [], "error": str(workflow)}
    dispatch = workflow.triggers.get("workflow_dispatch")
    inputs = [_input(one) for one in dispatch.inputs.values()] if dispatch else []
    return {"path": path, "name": workflow.name, "events": list(workflow.triggers), "inputs": inputs, "error": None}


def _input(one: model.Input) -> Input:
    default = one.default.text if isinstance(one.default, Scalar | Template) else None
    return {"name": one.name, "type": one.type, "required": one.required, "default": default, "options": one.options}
