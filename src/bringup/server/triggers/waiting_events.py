"""Find out whether the server has received an event about a commit, and has yet to store its runs."""

from bringup.expressions.values import text_at
from bringup.server.triggers.context import RepoContext
from bringup.server.triggers.refs import ref_update_in


def has_waiting_event(context: RepoContext, sha: str, event: str) -> bool:
    """Tell whether a received event may yet start a run of a commit for the workflow trigger `event`."""
    if event == "push":
        updates = map(ref_update_in, context.inbox.waiting("push", containing=sha))
        return any(update and update.after == sha for update in updates)
    if event in ("pull_request", "pull_request_target"):
        # A delivery turns into a pending merge, so this order misses none.
        payloads = [delivery.payload for delivery in context.inbox.waiting("pull_request", containing=sha)]
        payloads += [merge.payload for merge in context.pending_merges.waiting(event, containing=sha)]
        return any(text_at(payload, "pull_request", "head", "sha") == sha for payload in payloads)
    if event == "release":  # its payload names only a tag, which may be of any commit
        return bool(context.inbox.waiting("release"))
    return False  # a dispatch stores its run at once, and a merge group has one trigger
