"""Build the contexts of a job, and the variables that mirror them."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from functools import lru_cache

from bringup.expressions.values import Value, look_up, to_string
from bringup.isolation.protocol import JobMachine
from bringup.job.api_access import ApiAccess, with_github_token
from bringup.job.machine_io import write_file
from bringup.job.spec import JobSpec
from bringup.schedule.messages import CallFrame
from bringup.system import this_machine
from bringup.workflow.model import Job, Workflow
from bringup.workflow.parser import parse_workflow
from bringup.workflow.source import SourceFile

_DEFAULT_VARIABLES = frozenset(
    """action action_path action_ref action_repository actor actor_id api_url artifacts artifacts_list base_ref env
    event_name event_path graphql_url head_ref job output path ref ref_name ref_protected ref_type repository
    repository_id repository_owner repository_owner_id retention_days run_attempt run_id run_number server_url sha state
    step_summary triggering_actor workflow workflow_ref workflow_sha workspace""".split()  # noqa: SIM905
)
_VARIABLE_OF = {name: f"GITHUB_{name.upper()}" for name in _DEFAULT_VARIABLES}


def definition(frame: CallFrame) -> tuple[Workflow, Job]:
    """Return the workflow and the job that a call frame names."""
    workflow = parse_workflow(SourceFile(frame.path, frame.text))
    return workflow, workflow.jobs[frame.job]


def job_contexts(spec: JobSpec, machine: JobMachine, name: str, access: ApiAccess | None) -> dict[str, Value]:
    """Return all contexts but `env`, `steps` and `job`, which change from step to step.

    With no `access` there are no secrets. It also writes the event's file.
    """
    folders, frame = machine.folders, spec.frames[-1]
    secrets = access.services.secrets if access else {}
    token, urls = (access.token, access.urls) if access else ("", {})
    event_path = os.path.join(folders.temp, "_github_workflow", "event.json")
    github = {**spec.github, "token": token, "job": frame.job, "workspace": folders.workspace, "event_path": event_path}
    github |= urls
    write_event_file(machine, github)
    runner = {
        "os": this_machine.OS,
        "arch": this_machine.architecture(),
        "name": name,
        "environment": "self-hosted",
        "temp": folders.temp,
        "tool_cache": folders.tool_cache,
        "workspace": os.path.dirname(folders.workspace),
    }
    switches = ("ACTIONS_STEP_DEBUG", "ACTIONS_RUNNER_DEBUG")
    if any(to_string(look_up(place, key)).lower() == "true" for place in (secrets, spec.variables) for key in switches):
        runner["debug"] = "1"
    given = with_github_token(secrets, token)
    if access and len(spec.frames) > 1:
        from bringup.job.called_secrets import secrets_context

        given = secrets_context(spec, access.services, github)
    return {"github": github, "vars": spec.variables, **frame.contexts, "runner": runner, "secrets": given}


def write_event_file(machine: JobMachine, github: Mapping[str, Value]) -> None:
    """Write the file that GITHUB_EVENT_PATH names."""
    write_file(machine, github["event_path"], _indented(json.dumps(github["event"])))


@lru_cache(maxsize=1)
def _indented(text: str) -> str:
    """Indent a JSON text.

    Indenting is ten times slower than encoding, and the jobs of a run have the same event.
    """
    return json.dumps(json.loads(text), indent=2)


def default_variables(github: Mapping[str, Value], runner: Mapping[str, str]) -> dict[str, str]:
    """Return the GITHUB_* and RUNNER_* variables, which win over `env`."""
    return {
        **{_VARIABLE_OF[name]: to_string(value) for name, value in github.items() if name in _VARIABLE_OF},
        **{f"RUNNER_{name.upper()}": value for name, value in runner.items()},
        "GITHUB_ACTIONS": "true",
    }
