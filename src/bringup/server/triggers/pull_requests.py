"""Work out the run triggers for an event about a pull request."""

import re
from collections.abc import Iterator
from functools import cache

from bringup.errors import BringupError
from bringup.expressions.values import text_at, value_at
from bringup.git.origin import HEADS, is_object_id
from bringup.server.background import log
from bringup.server.repos.bare_repo import BRANCHES_AND_TAGS
from bringup.server.repos.merge_commits import merge_commit
from bringup.server.repos.workflows import workflows_for_event
from bringup.server.runs.planning import RunTrigger
from bringup.server.triggers.context import RepoContext
from bringup.server.triggers.pushes import asks_to_skip
from bringup.store.deliveries import InboxDelivery, Payload
from bringup.store.pending_merges import PendingMerge
from bringup.workflow.filters import FilterInput, why_not

PULL_EVENTS = ("pull_request", "pull_request_review", "pull_request_review_comment")

# For a fork that is deleted. With null, as the forge has it, a check for a fork's code would pass.
_LOST_FORK = {"id": 0, "name": "ghost", "full_name": "ghost/ghost", "owner": {"login": "ghost"}, "fork": True}


def pull_refspecs(payload: Payload) -> list[str]:
    """Return what to fetch for an event about a pull request."""
    refs = f"refs/pull/{_number(payload)}/*"
    return [*BRANCHES_AND_TAGS, f"+{refs}:{refs}"]


def pull_request_triggers(
    context: RepoContext, key: str, delivery: InboxDelivery, *, is_late: bool
) -> Iterator[RunTrigger]:
    """Yield the trigger for a pull request's event, and those for `pull_request_target`.

    On GitHub the first is left to the MergeWorker, since its merge commit takes time.
    """
    payload, number = delivery.payload, _number(delivery.payload)
    trigger = pull_trigger(key, delivery.event, payload)
    if not context.bare_repo.ensure_commit(head := trigger.head_sha):
        raise BringupError(f"{context.repo.url} has no commit {head[:64]} for pull request {number}")
    base_ref, base = base_ref_of(payload), text_at(payload, "pull_request", "base", "sha")
    if not merged_sha(payload):
        base = context.bare_repo.tip(base_ref) or base
    if not is_object_id(base):
        raise BringupError(f"pull request {number} has no base")
    commit = context.bare_repo.repository(head, trigger.ref, "").head_commit
    if delivery.event == "pull_request" and asks_to_skip(text_at(commit, "message")):
        log.debug("%s: it starts no run, since the commit's message asks to skip CI", context.repo.name)
    elif context.repo.forge == "github":
        log.debug("%s: pull request %d waits for GitHub's merge commit", context.repo.name, number)
        context.pending_merges.add(PendingMerge(key, number, delivery.event, payload, base, is_late))
    else:
        yield from on_merge(context, trigger, base)
    if delivery.event == "pull_request":
        yield from _target_triggers(context, trigger, base_ref, base)


def pull_trigger(key: str, event: str, payload: Payload) -> RunTrigger:
    """Return the trigger for a pull request's event, still without its commit."""
    pull, number = payload["pull_request"], _number(payload)
    if not (head_repo := text_at(pull, "head", "repo", "full_name")):
        pull = {**pull, "head": {**pull["head"], "repo": _LOST_FORK}}
    is_own = bool(head_repo) and head_repo == text_at(pull, "base", "repo", "full_name")
    return RunTrigger(
        key,
        event,
        f"refs/pull/{number}/merge",
        "",
        text_at(payload, "sender", "login"),
        {**payload, "pull_request": pull},
        origin="repository" if is_own else "fork",
        title=text_at(pull, "title"),
        branch=text_at(pull, "head", "ref"),
        head_sha=text_at(pull, "head", "sha"),
        pull=number,
    )


def on_merge(context: RepoContext, trigger: RunTrigger, base: str) -> list[RunTrigger]:
    """Return a pull request's trigger with its merge commit, made here if need be, or none for a conflict."""
    if merged := merged_sha(trigger.payload):
        return [trigger._replace(ref=base_ref_of(trigger.payload), sha=merged)]
    sha = merge_commit(context.bare_repo, trigger.ref, base, trigger.head_sha)
    if not sha:
        log.debug(
            "%s: pull request %s starts no run, since it conflicts with its base", context.repo.name, trigger.pull
        )
        return []
    return [trigger._replace(sha=sha)]


def base_ref_of(payload: Payload | None) -> str:
    """Return the ref of a pull request's base branch."""
    return HEADS + text_at(payload, "pull_request", "base", "ref")


def merged_sha(payload: Payload | None) -> str:
    """Return the commit by which a pull request was merged, or "" if it was not."""
    pull = value_at(payload, "pull_request")
    return text_at(pull, "merge_commit_sha") if pull.get("merged") or pull.get("merged_at") else ""


def _target_triggers(context: RepoContext, of_pull: RunTrigger, base_ref: str, base: str) -> Iterator[RunTrigger]:
    """Yield the triggers for `pull_request_target`.

    These run the default branch's code, but their filters look at the pull request, so they are applied here.
    """

    @cache
    def changed() -> list[str]:
        options = "-z", "--name-only", "--no-renames", "--no-ext-diff"
        return context.bare_repo.git.ask("diff", *options, f"{base}...{of_pull.head_sha}", "--").split("\0")[:-1]

    filter_input = FilterInput(text_at(of_pull.payload, "action"), base_ref, changed)
    ref, sha = HEADS + context.repo.default_branch, context.default_tip()
    trigger = of_pull._replace(event="pull_request_target", ref=ref, sha=sha, origin="repository")
    for workflow in workflows_for_event(context.bare_repo, sha, trigger.event):
        if not why_not(workflow.triggers[trigger.event], filter_input):
            yield trigger._replace(key=f"{trigger.key} {workflow.label}", workflows=[workflow.path])


def _number(payload: Payload) -> int:
    if not re.fullmatch("[0-9]{1,15}", number := text_at(payload, "pull_request", "number")):
        raise BringupError("the pull request has no number")
    return int(number)
