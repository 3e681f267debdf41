"""Poll a remote, and queue its changes as the deliveries that webhooks would have brought."""

import os
import time
from collections.abc import Iterator, Mapping

from bringup.errors import BringupError
from bringup.expressions.values import text_at
from bringup.forge.api import ForgeError
from bringup.forge.client import ForgeClient
from bringup.git.origin import HEADS, TAGS, RefListing
from bringup.git.repository import NO_COMMIT
from bringup.secrets.trust import DEPENDABOT, DEPENDABOT_BRANCHES
from bringup.server.background import ErrorBackoff, log
from bringup.server.triggers.context import RepoContext
from bringup.server.triggers.local_refs import LocalRefsStamp
from bringup.server.triggers.refs import CLOSED, is_valid_ref, pull_ref, ref_update_in
from bringup.store.deliveries import InboxDelivery, Payload
from bringup.store.refs import PULLS, REFS, RefUpdate
from bringup.store.repos import RepoRecord
from bringup.units import counted

GRACE_SECONDS = 5  # for the webhook, which knows more, such as who pushed
_MAX_SHARE_OF_CORE = 0.03  # a repository with very many refs is polled less often than that would take
_CHEAP_SECONDS = 0.03  # of CPU; such a poll keeps to its interval, however short
_MAX_TAGS = 3  # GitHub sends no event when more are pushed at once


class Poller:
    """This polls the refs and the pull requests of one repository."""

    def __init__(self, name: str) -> None:
        self.backoff, self.pull_backoff = ErrorBackoff(name), ErrorBackoff(name)
        self.polled: float | None = None
        self._noticed: dict[tuple[str, str], float] = {}
        self._pull_refs: object = None
        self.pulls_not_before = 0.0
        self._stamp: LocalRefsStamp | None = None  # of the last poll, if that found nothing new

    def work(self, context: RepoContext) -> float:
        """Poll once, and return the seconds until the next poll."""
        began = time.thread_time()
        seconds = self._poll(context)
        cost = time.thread_time() - began
        return max(seconds, cost / _MAX_SHARE_OF_CORE) if cost > _CHEAP_SECONDS else seconds

    def _poll(self, context: RepoContext) -> float:
        if not (interval := context.repo.poll_seconds):
            return 2
        if context.inbox.backlog().size:  # the known refs are about to change
            self._stamp = None
            return min(interval, 1)
        if self._stamp and self._stamp.is_current() and not context.repo.api_url:
            self.polled = time.time()
            return interval
        self._stamp, stamp = None, LocalRefsStamp(context.repo.url)
        known = context.known_refs.all()  # before the listing, so that the delivery worker can tell if one has changed
        try:
            listing = context.bare_repo.remote_refs()
        except (BringupError, OSError) as error:
            return self.backoff.note(error, interval)
        context.change_default_branch(default_branch(context.repo, listing))
        found = [*ref_changes(context, known, listing), *self._pulls(context, known, listing)]
        ready = self._ready(context, known, found)
        if found:
            log.debug("%s: a poll found %s, %d due now", context.repo.name, counted(len(found), "change"), len(ready))
        if ready:
            _deliver(context, ready)
        self._stamp = None if found else stamp
        self.polled = time.time()
        self.backoff.clear()
        return min(interval, GRACE_SECONDS) if len(ready) < len(found) else interval

    def _pulls(self, context: RepoContext, known: Mapping[str, str], listing: RefListing) -> list[InboxDelivery]:
        """Poll pull requests. The anonymous rate limit is low, so without credentials a ref must have changed."""
        if not context.repo.api_url or time.time() < self.pulls_not_before:
            return []
        forge_client = context.forge_client()
        refs = {name: ref.id for name, ref in listing.refs.items() if name.startswith("refs/pull/")}
        if refs == self._pull_refs and not forge_client.has_credentials:
            return []
        try:
            found = list(pull_changes(context, forge_client, known, listing))
        except ForgeError as error:
            self.pulls_not_before = time.time() + self.pull_backoff.note(error, context.repo.poll_seconds)
            return []
        self.pull_backoff.clear()
        self._pull_refs = None if found else refs
        return found

    def _ready(self, context: RepoContext, known: Mapping[str, str], found: list[InboxDelivery]) -> list[InboxDelivery]:
        """Return the changes to deliver now. If webhooks arrive, a change first waits GRACE_SECONDS for one."""
        now = time.monotonic()
        changes = [(update.ref, known.get(update.ref, "")) for update in map(ref_update_in, found) if update]
        self._noticed = {change: self._noticed.get(change, now) for change in changes}
        if not (found and context.inbox.last_webhook()):
            return found
        return [one for one, change in zip(found, changes, strict=True) if now >= self._noticed[change] + GRACE_SECONDS]


def _deliver(context: RepoContext, found: list[InboxDelivery]) -> None:
    tags = [update for update in map(ref_update_in, found) if update and update.ref.startswith(TAGS)]
    if len(tags) > _MAX_TAGS:
        log.warning("%s: %d tags changed at once, so as on GitHub they start nothing", context.repo.name, len(tags))
        context.known_refs.update(*tags)
        found = [one for one in found if not text_at(one.payload, "ref").startswith(TAGS)]
    repository = _repository_payload(context)
    with context.server.database.transaction():
        for delivery in found:
            context.inbox.add(delivery._replace(payload={**repository, **delivery.payload}))


def _repository_payload(context: RepoContext) -> Payload:
    """Return the forge's description of the repository, if it gives one. Otherwise a run makes one up."""
    try:
        return {"repository": context.forge_client().describe()} if context.repo.api_url else {}
    except ForgeError:
        return {}


def branches_and_tags(listing: RefListing) -> dict[str, str]:
    """Return the commit of each branch and tag that has a valid name."""
    names = [name for name in listing.refs if name.startswith((HEADS, TAGS)) and is_valid_ref(name)]
    return {name: listing.refs[name].commit for name in names}


def open_pulls(forge_client: ForgeClient) -> dict[str, Payload]:
    """Return the open pull requests, by the ref of their head."""
    return {pull_ref(pull["number"]): pull for pull in forge_client.open_pulls()}


def heads_of(pulls: Mapping[str, Payload]) -> dict[str, str]:
    """Return the head commit of each pull request."""
    return {ref: text_at(pull, "head", "sha") for ref, pull in pulls.items()}


def default_branch(repo: RepoRecord, listing: RefListing) -> str:
    """Choose the default branch from a remote's refs.

    The HEAD of someone's checkout only says what they are working on, and that of a bare one may lead nowhere.
    """
    is_checkout = os.path.exists(os.path.join(repo.url.removeprefix("file://"), ".git"))
    known, usual = HEADS + repo.default_branch, [f"{HEADS}main", f"{HEADS}master"]
    choices = [known, *usual, listing.head] if is_checkout else [listing.head, known, *usual]
    branches = (name for name in (*choices, *listing.refs) if name in listing.refs and name.startswith(HEADS))
    return next(filter(is_valid_ref, branches), known).removeprefix(HEADS)


def ref_changes(context: RepoContext, known: Mapping[str, str], listing: RefListing) -> Iterator[InboxDelivery]:
    """Yield a push for each branch or tag that differs from the known refs. The first poll only records them."""
    if REFS not in known:
        context.known_refs.initialize(REFS, branches_and_tags(listing))
        return
    now = {name: ref.commit for name, ref in listing.refs.items()}
    differing = {ref for ref, _ in now.items() ^ known.items()}
    changed = sorted(ref for ref in differing if ref.startswith((HEADS, TAGS)) and is_valid_ref(ref))
    for ref in sorted(changed, key=lambda ref: ref != HEADS + context.repo.default_branch):
        before, after = known.get(ref, NO_COMMIT), now.get(ref, NO_COMMIT)
        yield _poll_delivery("push", {"ref": ref, "before": before, "after": after})


def pull_changes(
    context: RepoContext, forge_client: ForgeClient, known: Mapping[str, str], listing: RefListing
) -> Iterator[InboxDelivery]:
    """Yield a delivery for each pull request that was opened, updated or closed. The first poll yields none."""
    pulls = open_pulls(forge_client)
    if PULLS not in known:
        context.known_refs.initialize(PULLS, heads_of(pulls))
        return
    for ref, head in sorted(heads_of(pulls).items()):
        is_stale = ref in listing.refs and listing.refs[ref].id != head  # the API and git do not change at once
        before = known.get(ref, "")
        if head and not is_stale and before != head:
            action = {"": "opened", CLOSED: "reopened"}.get(before, "synchronize")
            commits = {"before": before, "after": head} if action == "synchronize" else {}
            yield _pull_delivery(action, pulls[ref], commits)
    missing = [ref for ref in known if ref.startswith("refs/pull/") and known[ref] != CLOSED and ref not in pulls]
    for ref in missing:
        try:
            if (pull := forge_client.pull(int(ref.split("/")[2])))["state"] == "closed":
                yield _pull_delivery("closed", pull, {})
        except ForgeError as error:
            if error.status != 404:
                raise
            context.known_refs.update(RefUpdate(ref, None, CLOSED))


def _pull_delivery(action: str, pull: Payload, more: Payload) -> InboxDelivery:
    about = {"action": action, "number": pull["number"], "pull_request": pull, "sender": _likely_sender(action, pull)}
    return _poll_delivery("pull_request", {**about, **more})


def _likely_sender(action: str, pull: Payload) -> object:
    """Guess who changed a pull request, which a poll does not see. Where that may be Dependabot, it is."""
    if action == "synchronize" and text_at(pull, "head", "ref").startswith(DEPENDABOT_BRANCHES):
        return {"login": DEPENDABOT, "type": "Bot"}
    return pull.get("merged_by") or pull["user"]


def _poll_delivery(event: str, payload: Payload) -> InboxDelivery:
    return InboxDelivery(f"poll-{os.urandom(12).hex()}", "poll", event, payload)
