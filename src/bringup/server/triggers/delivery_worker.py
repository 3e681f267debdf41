"""Process the deliveries of one repository, each once and in order."""

import time
from collections.abc import Iterable

from bringup.errors import BringupError
from bringup.expressions.values import text_at
from bringup.git.origin import HEADS, TAGS
from bringup.server.background import ErrorBackoff, log
from bringup.server.repos.workflows import workflows_for_event
from bringup.server.runs.planning import RunTrigger
from bringup.server.triggers.context import RepoContext
from bringup.server.triggers.merge_queue import merge_group_triggers
from bringup.server.triggers.pull_requests import PULL_EVENTS, pull_refspecs, pull_request_triggers
from bringup.server.triggers.pushes import push_triggers
from bringup.server.triggers.refs import CLOSED, is_valid_ref, ref_update_in, trigger_key
from bringup.server.triggers.rerequests import CHECK_EVENTS, rerun_rerequested
from bringup.server.triggers.retries import EventRetries
from bringup.store.deliveries import InboxDelivery, Outcome
from bringup.store.refs import RefUpdate
from bringup.system.stop_token import Stopped

_FIXED_PAUSE_SECONDS = 5  # a longer pause ends with the next webhook, which shows that the forge is back
_IDLE_SECONDS = 60


class DeliveryWorker:
    """This starts the runs for the deliveries in a repository's inbox, and retries those that fail."""

    def __init__(self, name: str) -> None:
        self.backoff = ErrorBackoff(name)
        self._retries = EventRetries(self.backoff)
        self._not_before = 0.0

    def work(self, context: RepoContext) -> float:
        """Process the oldest delivery, and return the seconds until the next call."""
        if (pause := self._not_before - time.monotonic()) > 0:
            return pause
        if not (delivery := context.inbox.first()):
            return _IDLE_SECONDS
        update = ref_update_in(delivery)
        try:
            is_latest = _process(context, delivery, update)
        except Stopped:
            raise
        except Exception as error:  # whatever it is, it must not block all that follow for ever
            if pause := self._retries.pause_after(error, f"act on a {delivery.event} event", delivery.received):
                self._not_before = time.monotonic() + min(pause, _FIXED_PAUSE_SECONDS)
                return pause
            if update and delivery.source != "poll" and delivery.key not in context.known_refs.deliveries_of(update):
                update = None  # it started nothing, so the next poll is to try too
            return self._finish(context, delivery, update, "failed")
        self.backoff.clear()
        return self._finish(context, delivery, update if is_latest else None, "done")

    def _finish(self, context: RepoContext, delivery: InboxDelivery, update: RefUpdate | None, state: Outcome) -> float:
        with context.server.database.transaction():
            if update:
                context.known_refs.update(update)
            context.inbox.finish(delivery, state)
        self._retries = EventRetries(self.backoff)
        self.backoff.failures = 0
        return 0


def _process(context: RepoContext, delivery: InboxDelivery, update: RefUpdate | None) -> bool:
    """Start the runs for a delivery, and return whether its ref update is the latest that is known.

    After a kill it is repeated, and the triggers' keys keep a run from starting twice.
    """
    name, change = context.repo.name, f" of {update.ref} to {update.after[:12] or 'nothing'}" if update else ""
    log.debug("%s: %s event%s (%s, %s)", name, delivery.event, change, delivery.source, delivery.key)
    known_sha = context.known_refs.of(update.ref) if update else ""
    is_stale_poll = update and delivery.source == "poll" and update.before not in (None, known_sha)
    if is_stale_poll or (update and update.after == known_sha):
        log.debug("%s: it starts no run, since another event has already reported that ref", name)
        return False
    if delivery.event == "ping":
        return False
    if not update and is_own_event(context, delivery):  # before the fetch, which it must not cause
        return False
    if delivery.event in CHECK_EVENTS:
        rerun_rerequested(context, delivery)
        return False
    branch = text_at(delivery.payload, "repository", "default_branch")
    if delivery.source == "webhook" and branch and is_valid_ref(HEADS + branch):
        context.change_default_branch(branch)
    if update and update.after and delivery.event == "push":
        context.server.resource_provider.protected_refs.prefetch(context.repo, update.ref)
    if delivery.event in PULL_EVENTS:
        context.bare_repo.fetch(pull_refspecs(delivery.payload))
    elif delivery.source != "run":
        context.bare_repo.fetch()
    is_latest = True
    if update and update.before != known_sha and update.after not in ("", CLOSED):
        is_latest = context.bare_repo.tip(update.ref) == update.after
    is_overtaken = update and not is_latest and context.known_refs.deliveries_of(update) - {delivery.key}
    if is_overtaken:
        log.debug("%s: it starts no run, since the ref has moved on and another event reported that commit", name)
    elif not is_own_event(context, delivery):
        _start_all(context, triggers_in(context, delivery, update, is_late=not is_latest), is_late=not is_latest)
    return is_latest


def _start_all(context: RepoContext, triggers: Iterable[RunTrigger], *, is_late: bool) -> None:
    """Start the runs of all triggers, even if one fails, and then raise the first error."""
    errors = []
    for trigger in triggers:
        try:
            context.server.launcher.start(context.repo, trigger._replace(is_late=is_late))
        except BringupError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def triggers_in(
    context: RepoContext, delivery: InboxDelivery, update: RefUpdate | None, *, is_late: bool
) -> Iterable[RunTrigger]:
    """Return the run triggers for a delivery, according to its event."""
    event, payload = delivery.event, delivery.payload
    key, actor = trigger_key(delivery, update), text_at(payload, "sender", "login")
    if event == "push" and update:
        return push_triggers(context, key, delivery, update)
    if event in PULL_EVENTS:
        return pull_request_triggers(context, key, delivery, is_late=is_late)
    if event == "merge_group":
        return merge_group_triggers(context, payload)
    if event == "release":
        if payload["release"].get("draft"):
            return []
        ref, sha = context.bare_repo.resolve(TAGS + text_at(payload, "release", "tag_name"))
        return [RunTrigger(key, event, ref, sha, actor, payload)]
    triggers = context.on_default_branch(key, event, actor, payload)
    triggers = [trigger for trigger in triggers if workflows_for_event(context.bare_repo, trigger.sha, event)]
    if not triggers:
        log.debug("%s: it starts no run, since no workflow of the default branch has that event", context.repo.name)
    return triggers


def is_own_event(context: RepoContext, delivery: InboxDelivery) -> bool:
    """Tell whether bringup or a job caused an event. As with GitHub's own token, that starts nothing."""
    sender = text_at(delivery.payload, "sender", "login")
    if delivery.source != "webhook" or delivery.event == "repository_dispatch" or not sender.endswith("[bot]"):
        return False
    app = context.forge_client().app
    if app is None or app.installation().login != sender:
        return False
    log.debug("%s: it starts no run, since bringup's own App caused it", context.repo.name)
    return True
