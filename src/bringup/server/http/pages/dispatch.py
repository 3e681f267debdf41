"""Render the form that starts a workflow by hand."""

from collections.abc import Sequence

from fastapi import APIRouter, Request, Response

from bringup.errors import BringupError, NotFound, did_you_mean, quoted
from bringup.expressions.values import to_string
from bringup.server.core import Server
from bringup.server.http.auth.errors import status_of
from bringup.server.http.context import (
    RepoDeveloper,
    TheRepo,
    TheServer,
)
from bringup.server.http.pages.formats import file_name
from bringup.server.http.pages.rendering import page
from bringup.server.http.pages.repos import recent_refs, workflows_of_ref
from bringup.store.repos import RepoRecord
from bringup.tuples import NamedTuple
from bringup.workflow.model import Input, Workflow
from bringup.workflow.nodes import Scalar, Table

router = APIRouter()


class InputField(NamedTuple):
    """An input in the form."""

    input: Input
    description: str
    default: str
    is_computed: bool  # its default is an expression, which is evaluated when the run starts
    options: Sequence[str]  # none if it is typed or ticked
    unquoted: Sequence[Scalar]  # the options that lose digits, as 3.10 does


@router.get("/repos/{repo}/dispatch")
def dispatch_page(
    request: Request, server: TheServer, _: RepoDeveloper, repo: TheRepo, workflow: str, ref: str = ""
) -> Response:
    """Show the form. Where the workflow cannot start at this ref it says why, so that another can be typed."""
    ref = ref.strip() or repo.default_branch
    title, fields, problem = workflow, [], None
    try:
        found = _startable(server, repo, workflow, ref)
        title, fields = found.name, _fields(found, [one.name for one in server.environments.of(repo.id)])
    except BringupError as error:
        problem = error
    return page(
        request,
        "dispatch.html",
        status_of(problem) if problem else 200,
        repo=repo,
        file=workflow,
        title=title,
        ref=ref,
        refs=recent_refs(server, repo),
        fields=fields,
        problem=problem,
    )


def _startable(server: Server, repo: RepoRecord, file: str, ref: str) -> Workflow:
    """Return a workflow as a dispatch would read it now."""
    by_name = {file_name(path): one for path, one in workflows_of_ref(server, repo, ref, fetch=True).items()}
    if not (found := by_name.get(file)):
        remedy = did_you_mean(file, by_name) or "choose a branch that has it"
        raise NotFound(f"{repo.name} has no workflow {quoted(file)} at {ref}", remedy)
    if isinstance(found, BringupError):
        raise found
    server.launcher.check_enabled(repo.id, found.source.path)
    if "workflow_dispatch" not in found.triggers:
        raise BringupError(f"at {ref}, {file} cannot be started by hand", "add 'workflow_dispatch' to its 'on'")
    return found


def _fields(workflow: Workflow, environments: Sequence[str]) -> list[InputField]:
    written = workflow.node.table("on").table("workflow_dispatch").table("inputs")
    inputs = workflow.triggers["workflow_dispatch"].inputs
    return [_field(one, written.table(name), environments) for name, one in inputs.items()]


def _field(declared: Input, written: Table, environments: Sequence[str]) -> InputField:
    default = _default(declared)
    is_computed = declared.default is not None and not isinstance(declared.default, Scalar)
    options = list(declared.options)
    if declared.type == "environment" and environments:
        options = ["", *environments] if default in ("", *environments) else ["", default, *environments]
    elif declared.type == "boolean" and is_computed:
        options = ["", "true", "false"]
    elif options and "" not in options and (is_computed or default not in ("", *options)):
        options.insert(0, "")  # or the browser would choose the first
    unquoted = [one for one in written.scalars("options") if one.text != one.value and one.text[:1].isdigit()]
    return InputField(declared, str(written.constant("description") or ""), default, is_computed, options, unquoted)


def _default(declared: Input) -> str:
    """Return a constant default as it is written, unless only its value fits: among options, 3.10 is 3.1."""
    node = declared.default
    if not isinstance(node, Scalar) or node.value is None:
        return ""
    needs_value = declared.type == "number" or (declared.options and node.text not in declared.options)
    return to_string(node.value) if needs_value else node.text
