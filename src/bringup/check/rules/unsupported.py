"""Warn of what a workflow asks for and bringup cannot give."""

from __future__ import annotations

from collections.abc import Iterator

from bringup.check.messages import warning
from bringup.check.subject import Subject
from bringup.workflow.model import Job, Workflow
from bringup.workflow.nodes import Scalar, as_table
from bringup.workflow.source import Problem

CODE = "unsupported"


def check(subject: Subject) -> Iterator[Problem]:
    """Yield one warning for a file that asks for an OIDC token, and one for each snapshot."""
    if not (workflow := subject.workflow):
        return
    jobs = workflow.jobs.values()
    users = [job for job in jobs if not _only_passes_token_on(workflow, job)]
    asked = (as_table(job.permissions or workflow.permissions, job.at).get("id-token") for job in users)
    if level := next((level for level in asked if isinstance(level, Scalar) and level.value == "write"), None):
        cause = "bringup gives no OIDC token, so a step that signs in or signs with one fails there"
        yield warning(level.at, CODE, cause, "give that step a secret, or skip it with [steps] in config.toml")
    for job in jobs:
        if snapshot := job.node.get("snapshot"):
            yield warning(snapshot.at, CODE, "bringup makes no image from a job", "add one with 'bringup image add'")


def _only_passes_token_on(workflow: Workflow, job: Job) -> bool:
    """Tell whether a job calls a workflow of this repository that asks for the token itself, and is warned there."""
    callee = workflow.callees.get(job.id)
    if not callee or callee.origin:
        return False
    stated = [callee.permissions, *(inner.permissions for inner in callee.jobs.values())]
    return any(as_table(permissions, job.at).get("id-token") for permissions in stated)
