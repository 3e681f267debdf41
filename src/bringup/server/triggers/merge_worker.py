"""Ask GitHub for the merge commits of pull requests, and start their runs when it has made them.

GitHub merges only when it is asked for the pull request, and `refs/pull/N/merge` is out of date until then.
"""

import time

from bringup.expressions.values import text_at
from bringup.forge.api import ForgeError, RateLimited
from bringup.git.merges import parents_of
from bringup.git.origin import is_object_id
from bringup.server.background import ErrorBackoff, log
from bringup.server.runs.planning import RunTrigger
from bringup.server.triggers.context import RepoContext
from bringup.server.triggers.pull_requests import base_ref_of, merged_sha, on_merge, pull_refspecs, pull_trigger
from bringup.server.triggers.refs import pull_ref
from bringup.server.triggers.retries import EventRetries
from bringup.store.pending_merges import PendingMerge
from bringup.system.stop_token import Stopped

WAIT_SECONDS = 60  # for GitHub, after which the server merges
_FIRST_PAUSE_SECONDS = 0.5
_IDLE_SECONDS = 60


class _StillMerging(Exception):
    """GitHub has no answer yet."""


class MergeWorker:
    """This works through a repository's pending merges. Those of one pull request keep their order."""

    def __init__(self, name: str) -> None:
        self.backoff = ErrorBackoff(name)
        self._due: dict[str, float] = {}
        self._retries: dict[str, EventRetries] = {}

    def work(self, context: RepoContext) -> float:
        """Try each pending merge that is due, and return the seconds until the next call."""
        for pending in context.pending_merges.oldest_of_each_pull():
            if self._due.get(pending.key, 0) > time.monotonic():
                continue
            if pause := self._try(context, pending):
                self._due[pending.key] = time.monotonic() + pause
            else:
                context.pending_merges.remove(pending)
                self._due.pop(pending.key, None)
                self._retries.pop(pending.key, None)
                return 0  # the next of that pull request is due
        return min((due - time.monotonic() for due in self._due.values()), default=_IDLE_SECONDS)

    def _try(self, context: RepoContext, pending: PendingMerge) -> float:
        """Start the runs of a pending merge, and return 0, or else the seconds until the next try."""
        waited = time.time() - pending.created
        try:
            for trigger in _triggers(context, pending, may_wait=waited < WAIT_SECONDS):
                context.server.launcher.start(context.repo, trigger._replace(is_late=pending.is_late))
        except _StillMerging:
            return max(_FIRST_PAUSE_SECONDS, waited / 2)
        except Stopped:
            raise
        except Exception as error:  # whatever it is, it must not block the pull request for ever
            retries = self._retries.setdefault(pending.key, EventRetries(self.backoff))
            return retries.pause_after(error, f"start the runs of pull request {pending.pull}", pending.created)
        self.backoff.clear()
        return 0


def _triggers(context: RepoContext, pending: PendingMerge, *, may_wait: bool) -> list[RunTrigger]:
    """Return the trigger on GitHub's merge commit, or else on the server's, or none for a conflict."""
    trigger = pull_trigger(pending.key, pending.event, pending.payload)
    if merged := merged_sha(pending.payload):
        context.bare_repo.ensure_commit(merged)
    elif parents_of(context.bare_repo.git, trigger.ref) != [pending.base, trigger.head_sha]:
        try:
            if (triggers := _from_github(context, pending, trigger)) is not None:
                return triggers
        except _StillMerging:
            if may_wait:
                raise
            log.warning("%s: GitHub made no merge commit for pull request %d in time", context.repo.name, pending.pull)
    return on_merge(context, trigger, pending.base)


def _from_github(context: RepoContext, pending: PendingMerge, trigger: RunTrigger) -> list[RunTrigger] | None:
    """Return what follows from GitHub's answer, or None if it will make no merge of this head and base."""
    bare_repo = context.bare_repo
    try:
        pull = context.forge_client().pull(pending.pull)
    except ForgeError as error:
        if isinstance(error, RateLimited) or 400 <= error.status < 500:
            return None
        raise _StillMerging from None
    if pull["state"] != "open":
        return None
    if text_at(pull, "head", "sha") != trigger.head_sha:
        if bare_repo.tip(pull_ref(pending.pull)) != trigger.head_sha:  # it has been pushed to since
            return None
        raise _StillMerging
    if pull.get("mergeable") is None:
        raise _StillMerging
    if not pull["mergeable"]:
        log.debug(
            "%s: pull request %d starts no run, since it conflicts with its base", context.repo.name, pending.pull
        )
        return []
    bare_repo.fetch(pull_refspecs(pending.payload))
    if not is_object_id(sha := text_at(pull, "merge_commit_sha")) or not bare_repo.ensure_commit(sha):
        raise _StillMerging
    bases = pending.base, bare_repo.tip(base_ref_of(pending.payload))
    is_current = parents_of(bare_repo.git, sha) in ([base, trigger.head_sha] for base in bases)
    return [trigger._replace(sha=sha)] if is_current else None
