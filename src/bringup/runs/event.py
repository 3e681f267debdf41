"""Build the event of a run: its payload, and the `github` context that follows from it."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Collection, Mapping

from bringup.expressions.values import Value, text_at
from bringup.git.base_commit import commits_since, pull_request_base, push_base
from bringup.git.repository import Repository, changed_paths, describe_commits
from bringup.git.urls import github_api_url
from bringup.tuples import NamedTuple
from bringup.workflow.events import EVENTS
from bringup.workflow.filters import FilterInput

PULL_REQUEST_EVENTS = ("pull_request", "pull_request_target", "pull_request_review", "pull_request_review_comment")
_MAX_PUSHED_COMMITS = 20  # the latest, in a made-up payload


class EventContext(NamedTuple):
    """This is the event that starts a run, with the repository and the ref that it happens in."""

    repository: Repository
    event: str
    ref: str
    payload: Mapping[str, Value]

    @property
    def default_branch(self) -> str:
        """Return the default branch that the payload names, or else the repository's."""
        return text_at(self.payload, "repository", "default_branch") or self.repository.default_branch

    @property
    def base_branch(self) -> str:
        """Return the base branch of a pull request or a merge group, and "" for any other event."""
        if self.event == "merge_group":
            return text_at(self.payload, "merge_group", "base_ref").removeprefix("refs/heads/") or self.default_branch
        if self.event in PULL_REQUEST_EVENTS:
            return text_at(self.payload, "pull_request", "base", "ref") or self.default_branch
        return ""

    def filter_input(self, uncommitted_paths: Callable[[], Collection[str]] = tuple) -> FilterInput:
        """Return what a workflow's filters on types, branches, tags and paths are matched against."""
        branch = self.base_branch or text_at(self.payload, "workflow_run", "head_branch")
        ref = f"refs/heads/{branch}" if branch else self.ref
        followed = text_at(self.payload, "workflow", "name") or text_at(self.payload, "workflow_run", "name")
        return FilterInput(
            text_at(self.payload, "action") or None,
            ref,
            lambda: [*changed_paths(self.repository), *uncommitted_paths()],
            followed,
        )

    def with_base_commit(self) -> EventContext:
        """Compare with the start of the whole branch or push, and not with the last commit's parent."""
        base = self.repository.parent_sha
        if self.base_branch:
            base = pull_request_base(self.repository, self.base_branch)
        elif self.event == "push":
            base = push_base(self.repository, self.ref)
        return self._replace(repository=self.repository._replace(parent_sha=base))

    def github_context(self) -> dict[str, Value]:
        """Return the part of the `github` context that depends on neither the workflow nor the run."""
        repository, payload = self.repository, self.payload
        is_pull_request = self.event in ("pull_request", "pull_request_target")
        api_url = github_api_url(repository.server_url)
        actor = text_at(payload, "sender", "login") or repository.actor
        return {
            "event_name": self.event,
            "event": payload,
            "sha": repository.sha,
            "ref": self.ref,
            "ref_name": self.ref.split("/", 2)[-1],
            "ref_type": "tag" if self.ref.startswith("refs/tags/") else "branch",
            "ref_protected": repository.is_ref_protected,
            "head_ref": text_at(payload, "pull_request", "head", "ref") if is_pull_request else "",
            "base_ref": self.base_branch if is_pull_request else "",
            "repository": repository.name,
            "repository_id": text_at(payload, "repository", "id") or "0",
            "repository_owner": repository.name.partition("/")[0],
            "repository_owner_id": text_at(payload, "repository", "owner", "id") or "0",
            "repositoryUrl": f"git://{repository.server_url.partition('://')[2]}/{repository.name}.git",
            "actor": actor,
            "actor_id": text_at(payload, "sender", "id") or "0",
            "triggering_actor": actor,
            "server_url": repository.server_url,
            "api_url": api_url,
            "graphql_url": f"{api_url.removesuffix('/v3')}/graphql",
        }


def event_context_for(
    repository: Repository, event: str, ref: str | None, payload: Mapping[str, Value] | None
) -> EventContext:
    """Return the context of an event. With no payload given, one is made up from the checkout."""
    branch = full_ref(ref or text_at(payload, "ref") or repository.ref)
    if payload is None:
        parent = repository.parent_sha
        repository = EventContext(repository, event, branch, {}).with_base_commit().repository
        payload = _made_up_payload(repository, event, branch)
        if event == "push" and repository.parent_sha != parent:
            pushed = commits_since(repository, repository.parent_sha)[-_MAX_PUSHED_COMMITS:]
            payload = {**payload, "commits": describe_commits(repository, pushed)}
    event_context = EventContext(repository, event, branch, {"repository": _repository_payload(repository), **payload})
    if ref or event not in PULL_REQUEST_EVENTS:
        tag = text_at(payload, "release", "tag_name")
        implied = f"refs/tags/{tag}" if tag else text_at(payload, "merge_group", "head_ref")
        return event_context._replace(ref=implied) if implied and not ref else event_context
    if event == "pull_request_target":
        return event_context._replace(ref=f"refs/heads/{event_context.base_branch}")
    number = text_at(payload, "pull_request", "number") or text_at(payload, "number") or "1"
    return event_context._replace(ref=f"refs/pull/{number}/merge")


def repository_id_of(repository: str) -> int:
    """Return a stand-in for the number that a forge gives a repository."""
    return zlib.crc32(repository.lower().encode(errors="replace"))


def full_ref(ref: str) -> str:
    """Return a full ref as it is, and a branch's name as its ref."""
    return ref if ref.startswith("refs/") else f"refs/heads/{ref}"


def _made_up_payload(repository: Repository, event: str, ref: str) -> dict[str, Value]:
    """Make up an event's payload.

    Only a pull request gets an `action`. A payload without one passes every filter on types.
    """
    user, commit = {"login": repository.actor, "type": "User"}, repository.head_commit
    payload: dict[str, Value] = {"sender": user}
    if event == "push":
        payload |= {"ref": ref, "before": repository.parent_sha, "after": repository.sha, "head_commit": commit}
        payload |= {"commits": [commit] if commit else [], "pusher": {"name": repository.actor}}
        payload |= dict.fromkeys(("created", "deleted", "forced"), False)
    elif event == "workflow_dispatch":
        payload["ref"] = ref
    elif event == "merge_group":
        base = {"base_ref": f"refs/heads/{repository.default_branch}", "base_sha": repository.parent_sha}
        payload["merge_group"] = {**base, "head_ref": ref, "head_sha": repository.sha, "head_commit": commit}
    elif event in PULL_REQUEST_EVENTS:
        is_merge_ref = ref.startswith("refs/pull/")
        number = int(digits) if is_merge_ref and (digits := ref.split("/")[2][:9]).isdecimal() else 1
        head = (repository.ref if is_merge_ref else ref).split("/", 2)[-1]
        payload["number"] = number
        payload["pull_request"] = {
            "number": number,
            "title": commit["message"].partition("\n")[0] if commit else "",
            "state": "open",
            "draft": False,
            "merged": False,
            "labels": [],
            "commits": len(commits_since(repository, repository.parent_sha)),
            "user": user,
            "head": {"ref": head, "sha": repository.sha, "repo": _repository_payload(repository)},
            "base": {
                "ref": repository.default_branch,
                "sha": repository.parent_sha,
                "repo": _repository_payload(repository),
            },
        }
    if usual := EVENTS[event].default_types:
        payload["action"] = usual[0]
    return payload


def _repository_payload(repository: Repository) -> dict[str, Value]:
    owner, _, name = repository.name.partition("/")
    url = f"{repository.server_url}/{repository.name}"
    return {
        "id": repository_id_of(repository.name),
        "name": name,
        "full_name": repository.name,
        "owner": {"login": owner, "name": owner},
        "default_branch": repository.default_branch,
        "fork": False,
        "html_url": url,
        "clone_url": f"{url}.git",
    }
