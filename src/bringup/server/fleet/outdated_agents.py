"""Speak protocol 1 to the agents of bringup 0.1, so that they keep taking jobs while a fleet is upgraded.

Such an agent refuses fields that it does not know, and would run some jobs with less care than this release promises.
Those jobs wait for a newer agent.
"""

import json
from collections.abc import Mapping
from typing import Any

from bringup import __version__
from bringup.actions.resolution import resolve
from bringup.actions.services import Services
from bringup.agent.protocol import OLDEST_PROTOCOL, PROTOCOL
from bringup.errors import BringupError, Conflict, out_of_resources, quoted
from bringup.git.urls import owner_of
from bringup.job.spec import JobSpec
from bringup.store.artifacts import Artifact
from bringup.system.stop_token import StopToken
from bringup.worker.capacity import Capacity
from bringup.workflow.calls import can_inherit_secrets
from bringup.workflow.model import Use
from bringup.workflow.parser import parse_workflow
from bringup.workflow.source import SourceFile

_UNNUMBERED_PROTOCOLS = {"0.1.0": 1, "0.2.0": 2}  # by the versions of agents that name none

_PAYLOAD_FIELDS = (
    *("spec", "labels", "first_step", "repository", "substitutions"),
    *("secrets", "environment_secrets", "shown_token", "resumes"),
)
_SPEC_FIELDS = ("key", "frames", "github", "variables", "env", "breaks", "resume_from")
_REPOSITORY_FIELDS = (
    *("root", "name", "server_url", "sha", "ref"),
    *("default_branch", "actor", "head_commit", "parent_sha", "realm"),
)
_ARTIFACT_FIELDS = ("id", "run", "name", "zipped", "digest", "size", "created", "expires")
_SHELL_FIELDS = ("home", "run", "job", "secrets", "hidden", "trusted", "command", "term", "window")

# `missing_feature` judges the first two. Without the others a job runs cold, which gives the same result.
_OPTIONAL_SPEC_FIELDS = ("trust", "check_run_id", "warm", "snapshot_steps", "never_snapshot")


def checked_protocol(version: str, protocol: object) -> int:
    """Return the protocol of an agent that joins, or raise Conflict if the server does not speak it."""
    if not isinstance(protocol, int):
        protocol = _UNNUMBERED_PROTOCOLS.get(version, 0)
    versions = f"this agent runs bringup {quoted(version)}, and the server runs '{__version__}'"
    if protocol < OLDEST_PROTOCOL:
        raise Conflict(f"{versions}, for which the agent is too old", f"install bringup {__version__} here")
    if protocol > PROTOCOL:
        remedy = f"upgrade the server first, or install bringup {__version__} here"
        raise Conflict(f"{versions}, for which the agent is too new", remedy)
    return protocol


def missing_feature(spec: JobSpec, services: Services, stop: StopToken) -> str | None:
    """Name what a job needs and an outdated agent lacks, or return None if that agent can run it."""
    if not spec.trust.is_full:
        return "the limits on untrusted runs"
    if spec.skip_steps:
        return "the skipping of steps"
    for name, default in JobSpec._field_defaults.items():  # so a field that is added later is not dropped in silence
        if name not in (*_SPEC_FIELDS, *_OPTIONAL_SPEC_FIELDS) and getattr(spec, name) != default:
            return f"the setting '{name}'"
    workflows = [parse_workflow(SourceFile(frame.path, frame.text)) for frame in spec.frames]
    jobs = [job for workflow in workflows for job in workflow.jobs.values()]  # it reads the whole file
    if any(workflow.cache_mode for workflow in workflows) or any(job.cache_mode for job in jobs):
        return "'cache-mode'"
    if spec.cache_mode != "write":
        return f"the read-only caches of the event '{spec.github['event_name']}'"
    if "check_run_id" in spec.frames[-1].text:
        return "'job.check_run_id'"
    own = spec.github["repository"]
    callees = [frame.origin for frame in spec.frames if frame.origin]
    if not all(can_inherit_secrets(callee, [own], services.enterprise_owners) for callee, _ in callees):
        return "the limits on the secrets of another owner's workflow"
    steps = workflows[-1].jobs[spec.frames[-1].job].steps
    uses = [resolve(step.body.action, services.substitutions) for step in steps if isinstance(step.body, Use)]
    fetched = [use.reference for use in uses if use.reference.kind == "remote" and not use.skipped]
    for name, ref in *callees, *((use.repository, use.ref) for use in fetched):
        if not _is_public_on_github(name, ref, services, stop):  # where that agent would look, and find a stranger's
            return "the actions and workflows of the repository's own forge"
    return None


def downgraded_payload(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a JobPayload as an outdated agent reads them."""
    spec = _only(json.loads(fields["spec"]), (*_SPEC_FIELDS, "trusted"))
    repository = _only(fields["repository"], _REPOSITORY_FIELDS)
    return _only(fields, _PAYLOAD_FIELDS) | {"spec": json.dumps(spec), "repository": repository}


def downgraded_artifact(artifact: Artifact) -> list[Any]:
    """Return an artifact's row as an outdated agent reads it."""
    return [getattr(artifact, name) for name in _ARTIFACT_FIELDS]


def downgraded_shell_request(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a ShellRequest as an outdated agent reads them."""
    return _only(fields, _SHELL_FIELDS)


def upgraded_capacity(capacity: Capacity) -> Capacity:
    """Complete the capacity of an outdated agent, which only a quarantine takes out of service."""
    return capacity._replace(is_quarantined=bool(capacity.out_of_service))


def _is_public_on_github(name: str, ref: str, services: Services, stop: StopToken) -> bool:
    try:
        return owner_of(name) in ("actions", "github") or not services.sources.forge_tree(name, ref, stop)
    except BringupError as error:
        if out_of_resources(error):
            raise
        return False


def _only(fields: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: fields[name] for name in names}
