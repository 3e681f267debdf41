"""Rebuild the event of a run on GitHub, and say what of the run cannot be learned."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from bringup.check.reads import ANY, paths_in
from bringup.expressions.values import Value, find_key
from bringup.git.repository import Repository
from bringup.runs.event import event_context_for
from bringup.runs.from_github.api import GitHubRun
from bringup.runs.from_github.commit import RunCommit
from bringup.runs.request import RunOptions, RunRequest
from bringup.workflow.model import Workflow
from bringup.workflow.nodes import Node

# The parts of a rebuilt payload that are as they were on GitHub. Inputs are reported on their own.
_KNOWN_FIELDS = (
    r"(after|head_commit|inputs|number|ref|repository|sender\.login|merge_group\.(base_ref|head_\w+)"
    r"|pull_request\.(number|user|base\.(ref|repo)|head))(\..*)?"
)


def rebuild_payload(
    run: GitHubRun, commit: RunCommit, repository: Repository, given: Mapping[str, Value]
) -> dict[str, Value]:
    """Return the payload that the commit and the API give, under the fields of the user's own."""
    payload = dict(event_context_for(repository, run.event, commit.ref, None).payload)
    payload["repository"] = {**payload["repository"], **run.repository}
    if run.event == "merge_group" and (queue := re.fullmatch(r"gh-readonly-queue/(.+)/pr-.+", run.head_branch)):
        payload["merge_group"]["base_ref"] = f"refs/heads/{queue[1]}"
    if run.event == "release":
        payload["release"] = {"tag_name": run.head_branch}
    if not commit.pull_request:
        return {**payload, **given}
    pull_request = {**payload["pull_request"], **commit.pull_request, "state": "open", "merged": False}
    pull_request["base"] = {**pull_request["base"], "repo": payload["repository"]}
    if run.event != "pull_request_target":
        pull_request["merge_commit_sha"] = commit.sha
    if isinstance(given.get("pull_request"), Mapping):
        pull_request |= given["pull_request"]
    # The head says whether the code is a fork's, so no file overrides it.
    pull_request["head"] = {"ref": run.head_branch, "sha": run.head_sha, "repo": run.head_repository}
    return {**payload, "number": pull_request["number"], **given, "pull_request": pull_request}


def unknown_values(run: GitHubRun, request: RunRequest, given: RunOptions, secrets: Collection[str]) -> Iterator[str]:
    """Yield a line for each kind of value that the jobs read, GitHub does not tell, and the user has not given."""
    paths = paths_in(*_nodes(request.workflow))
    if not request.trust.is_from_fork and (names := _lacking(paths, "secrets", [*secrets, "GITHUB_TOKEN"])):
        yield f"the secrets {names}: they are empty, unless you pass --secret"
    if names := _lacking(paths, "vars", request.variables):
        yield f"the variables {names}: they are empty, unless you pass --var"
    if not given.payload:
        fields = {".".join(path[2:]) or ANY for path in paths if path[:2] == ("github", "event")}
        guessed = sorted(field for field in fields if not re.fullmatch(_KNOWN_FIELDS, field))
        read = f", so github.event.{', github.event.'.join(guessed)} may differ" if guessed else ""
        yield f"the event's payload: it is rebuilt from the commit and today's API{read}; --payload gives your own"
    calls = {job.call.workflow.text.lower() for job in request.jobs() if job.call}
    for called in run.called_workflows:
        if called.path.lower() in calls and not called.path.endswith(called.sha):
            yield f"whether {called.path} has changed: it is read as it is today, and was at {called.sha[:12]}"


def unknown_inputs(declared: Iterable[str], given: RunOptions) -> Iterator[str]:
    """Yield a line if a dispatched run has inputs that the user has not given."""
    in_payload = (given.payload or {}).get("inputs")
    known = {**(in_payload if isinstance(in_payload, Mapping) else {}), **given.inputs}
    if names := ", ".join(name for name in declared if not find_key(known, name)):
        yield f"the inputs {names}: they have their defaults, unless you pass --input"


def _nodes(workflow: Workflow) -> Iterator[Node | None]:
    yield workflow.env
    yield from (job.node for job in workflow.jobs.values())
    for callee in workflow.callees.values():
        yield from _nodes(callee)


def _lacking(paths: Collection[tuple[str, ...]], context: str, known: Iterable[str]) -> str:
    read = {(*path, ANY)[1].upper() for path in paths if path[0] == context}
    return ", ".join(sorted(read - {name.upper() for name in known}))
