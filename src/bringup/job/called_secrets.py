"""Work out which secrets reach a job through the workflows that call it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise

from bringup.actions.services import Services
from bringup.errors import BringupError
from bringup.expressions.evaluator import Scope
from bringup.expressions.values import Value, find_key, overlaid
from bringup.job.api_access import with_github_token
from bringup.job.spec import JobSpec
from bringup.schedule.messages import CallFrame
from bringup.tuples import NamedTuple
from bringup.workflow.calls import can_inherit_secrets
from bringup.workflow.model import WorkflowCall
from bringup.workflow.parser import parse_workflow
from bringup.workflow.rendering import render
from bringup.workflow.source import SourceFile

_OTHER_OWNER = "'secrets: inherit' passes nothing to a workflow of another owner"
_OTHER_OWNER_REMEDY = "pass the secrets by name, or list both owners in 'enterprise_owners' of [sources] in config.toml"


class _CallSecrets(NamedTuple):
    """What one call on the way to the job passes on."""

    call: WorkflowCall
    callee: CallFrame
    secrets: Mapping[str, str]
    is_inherit_refused: bool


def secrets_context(spec: JobSpec, services: Services, github: Mapping[str, Value]) -> dict[str, str]:
    """Return the `secrets` context of a job.

    In a called workflow, an environment's secret replaces one of that name that was passed, and adds none.
    """
    secrets = services.secrets
    for passed in _calls(spec, services, github):
        secrets = passed.secrets
    replacing = {name: value for name, value in services.environment_secrets.items() if find_key(secrets, name)}
    return with_github_token(overlaid(secrets, replacing), github["token"])


def check_inherited_secrets(spec: JobSpec, services: Services) -> list[str]:
    """Return notes on the calls whose `secrets: inherit` passes nothing, or raise if a required secret is missing.

    Secrets that are passed by name were checked when the workflow was read.
    """
    notes = []
    for call, callee, secrets, is_refused in _calls(spec, services, {**spec.github, "token": ""}):
        if is_refused:
            notes.append(f"{call.workflow.at}: {_OTHER_OWNER}; {_OTHER_OWNER_REMEDY}")
        declared = parse_workflow(SourceFile(callee.path, callee.text)).triggers["workflow_call"].secrets
        for name, is_required in declared.items():
            if is_required and not find_key(with_github_token(secrets, ""), name):
                cause = f"{call.workflow.at}: '{call.workflow.text}' requires the secret '{name}'"
                if is_refused:
                    raise BringupError(f"{cause}, and {_OTHER_OWNER}", _OTHER_OWNER_REMEDY)
                remedy = f"set it for the repository or for this job's environment, or pass --secret {name}=VALUE"
                raise BringupError(f"{cause}, which this job does not inherit", remedy)
    return notes


def _calls(spec: JobSpec, services: Services, github: Mapping[str, Value]) -> Iterator[_CallSecrets]:
    """Yield what each call passes on, the outermost first.

    GitHub evaluates them for each job, so they can name the secrets of that job's environment.
    """
    secrets, own = services.secrets, github["repository"]
    shared = {"github": github, "vars": spec.variables}
    for caller, callee in pairwise(spec.frames):
        call = parse_workflow(SourceFile(caller.path, caller.text)).jobs[caller.job].call
        assert call
        is_refused = False
        if call.secrets is not None:
            scope = Scope({**shared, **caller.contexts, "secrets": with_github_token(secrets, github["token"])})
            secrets = render(call.secrets, scope)
        elif callee.origin:
            callers = own, caller.origin[0] if caller.origin else own
            is_refused = not can_inherit_secrets(callee.origin[0], callers, services.enterprise_owners)
            secrets = {} if is_refused else secrets
        yield _CallSecrets(call, callee, secrets, is_refused)
