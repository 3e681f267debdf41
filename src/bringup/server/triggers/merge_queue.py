"""Trigger runs for GitHub's merge queue.

Only an App is sure to get `merge_group`, but anyone sees the push to the branch that is made for the group.
"""

import re

from bringup.errors import BringupError
from bringup.expressions.values import text_at
from bringup.git.origin import HEADS
from bringup.server.runs.planning import RunTrigger
from bringup.server.triggers.context import RepoContext
from bringup.server.triggers.refs import is_valid_ref
from bringup.store.deliveries import Payload

_BRANCH = rf"{HEADS}gh-readonly-queue/(?P<base>.+)/pr-[0-9]+-(?P<sha>[0-9a-f]{{40}})"


def merge_group_triggers(context: RepoContext, payload: Payload) -> list[RunTrigger]:
    """Return the trigger for a merge group. Its key is the same from `merge_group` and from the push."""
    if payload.get("action") != "checks_requested":
        return []
    ref, sha = (text_at(payload, "merge_group", name) for name in ("head_ref", "head_sha"))
    if not (ref.startswith(HEADS) and is_valid_ref(ref) and context.bare_repo.ensure_commit(sha)):
        raise BringupError(f"{context.repo.url} has no commit {sha[:64]} for its merge queue")
    actor = text_at(payload, "sender", "login")
    return [RunTrigger(f"merge_group {ref} {sha}", "merge_group", ref, sha, actor, payload)]


def merge_group_payload(push: Payload, sha: str) -> Payload:
    """Build a `merge_group` payload from a push, or an empty one if the branch is not the queue's."""
    if not (found := re.fullmatch(_BRANCH, push["ref"])):
        return {}
    group = {"base_ref": HEADS + found["base"], "base_sha": found["sha"], "head_ref": push["ref"], "head_sha": sha}
    about = {name: push[name] for name in ("repository", "sender") if name in push}
    return {"action": "checks_requested", "merge_group": {**group, "head_commit": push["head_commit"]}, **about}
