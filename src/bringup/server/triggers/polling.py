"""Ask a remote what has changed, and make of each change the delivery that a webhook would have brought."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping

from bringup.engine.occasion import text_at
from bringup.errors import BringupError
from bringup.forge.api import ForgeError
from bringup.forge.hosting import Hosting
from bringup.forge.origin import HEADS, TAGS, Listing
from bringup.forge.repository import NO_COMMIT
from bringup.server.chores import log
from bringup.server.repos import Repo
from bringup.server.triggers.inbox import Delivery, Payload
from bringup.server.triggers.scene import Scene
from bringup.server.triggers.tips import CLOSED, PULLS, REFS, Move, is_plain, move_in, pull_ref
from bringup.server.triggers.trouble import Trouble

GRACE_SECONDS = 5  # for the webhook, which knows more, such as who pushed
_MAX_TAGS = 3  # GitHub tells of none when more are pushed at once


class Poller:
    def __init__(self, name: str) -> None:
        self.trouble, self.pull_trouble = Trouble(name), Trouble(name)
        self.polled: float | None = None
        self._noticed: dict[tuple[str, str], float] = {}
        self._pull_refs: object = None
        self.pulls_not_before = 0.0

    def work(self, scene: Scene) -> float:
        if not (every := scene.repo.poll_seconds):
            return 2
        if scene.inbox.backlog()[0]:  # the tips are about to move
            return min(every, 1)
        tips = scene.tips.all()  # before the listing, so that the lane can tell if one has moved since
        try:
            listing = scene.copy.remote_refs()
        except (BringupError, OSError) as error:
            return self.trouble.note(error, every)
        scene.change_default_branch(default_branch(scene.repo, listing))
        found = [*_pushes(scene, tips, listing), *self._pulls(scene, tips, listing)]
        ripe = self._ripe(scene, tips, found)
        if ripe:
            repository = _described(scene)
            with scene.server.database.transaction():
                for delivery in ripe:
                    scene.inbox.add(delivery._replace(payload={**repository, **delivery.payload}))
        self.polled = time.time()
        self.trouble.clear()
        return min(every, GRACE_SECONDS) if len(ripe) < len(found) else every

    def _pulls(self, scene: Scene, tips: Mapping[str, str], listing: Listing) -> list[Delivery]:
        """A stranger may make few calls to the API, so without credentials it is asked only when a ref says so."""
        if not scene.repo.api_url or time.time() < self.pulls_not_before:
            return []
        hosting = scene.server.forges.hosting(scene.repo)
        refs = {name: ref.id for name, ref in listing.refs.items() if name.startswith("refs/pull/")}
        if refs == self._pull_refs and not hosting.has_credentials:
            return []
        try:
            found = list(_pull_changes(scene, hosting, tips))
        except ForgeError as error:
            self.pulls_not_before = time.time() + self.pull_trouble.note(error, scene.repo.poll_seconds)
            return []
        self.pull_trouble.clear()
        self._pull_refs = None if found else refs
        return found

    def _ripe(self, scene: Scene, tips: Mapping[str, str], found: list[Delivery]) -> list[Delivery]:
        """Where webhooks come, only the changes that none has told of for a while."""
        now, changes = time.monotonic(), [(move.ref, tips.get(move.ref, "")) for move in map(move_in, found) if move]
        self._noticed = {change: self._noticed.get(change, now) for change in changes}
        if not (found and scene.inbox.last_webhook()):
            return found
        return [one for one, change in zip(found, changes, strict=True) if now >= self._noticed[change] + GRACE_SECONDS]


def branches_and_tags(listing: Listing) -> dict[str, str]:
    return {name: ref.commit for name, ref in listing.refs.items() if name.startswith((HEADS, TAGS)) and is_plain(name)}


def open_pulls(hosting: Hosting) -> dict[str, Payload]:
    return {pull_ref(pull["number"]): pull for pull in hosting.open_pulls()}


def heads_of(pulls: Mapping[str, Payload]) -> dict[str, str]:
    return {ref: text_at(pull, "head", "sha") for ref, pull in pulls.items()}


def default_branch(repo: Repo, listing: Listing) -> str:
    """The HEAD of someone's checkout only says what they are working on, and that of a bare one may lead nowhere."""
    is_checkout = os.path.exists(os.path.join(repo.url.removeprefix("file://"), ".git"))
    known, usual = HEADS + repo.default_branch, [f"{HEADS}main", f"{HEADS}master"]
    branches = [name for name in branches_and_tags(listing) if name.startswith(HEADS)]
    choices = [known, *usual, listing.head] if is_checkout else [listing.head, known, *usual]
    return next((name for name in (*choices, *branches) if name in branches), known).removeprefix(HEADS)


def _pushes(scene: Scene, tips: Mapping[str, str], listing: Listing) -> Iterator[Delivery]:
    now = branches_and_tags(listing)
    if REFS not in tips:
        scene.tips.begin(REFS, now)
        return
    changed = sorted(ref for ref in {*now, *tips} if ref.startswith((HEADS, TAGS)) and now.get(ref) != tips.get(ref))
    if len(tags := [ref for ref in changed if ref.startswith(TAGS)]) > _MAX_TAGS:
        log.warning("%s: %d tags changed at once, so as on GitHub they start nothing", scene.repo.name, len(tags))
        scene.tips.move(*(Move(ref, None, now.get(ref, "")) for ref in tags))
        changed = changed[: -len(tags)]
    for ref in sorted(changed, key=lambda ref: ref != HEADS + scene.repo.default_branch):
        yield _found("push", {"ref": ref, "before": tips.get(ref, NO_COMMIT), "after": now.get(ref, NO_COMMIT)})


def _pull_changes(scene: Scene, hosting: Hosting, tips: Mapping[str, str]) -> Iterator[Delivery]:
    pulls = open_pulls(hosting)
    if PULLS not in tips:
        scene.tips.begin(PULLS, heads_of(pulls))
        return
    for ref, head in sorted(heads_of(pulls).items()):
        if head and (before := tips.get(ref, "")) != head:
            action = {"": "opened", CLOSED: "reopened"}.get(before, "synchronize")
            yield _pull_found(action, pulls[ref], {"before": before, "after": head} if action == "synchronize" else {})
    for ref in [
        ref for ref, tip in tips.items() if ref.startswith("refs/pull/") and tip != CLOSED and ref not in pulls
    ]:
        try:
            if (pull := hosting.pull(int(ref.split("/")[2])))["state"] == "closed":
                yield _pull_found("closed", pull, {})
        except ForgeError as error:
            if error.status != 404:
                raise
            scene.tips.move(Move(ref, None, CLOSED))


def _pull_found(action: str, pull: Payload, more: Payload) -> Delivery:
    about = {"action": action, "number": pull["number"], "pull_request": pull, "sender": pull["user"]}
    return _found("pull_request", {**about, **more})


def _found(event: str, payload: Payload) -> Delivery:
    return Delivery(f"poll-{os.urandom(12).hex()}", "poll", event, payload)


def _described(scene: Scene) -> Payload:
    """Without the forge's own description of the repository, a run makes one up."""
    try:
        return {"repository": scene.server.forges.hosting(scene.repo).describe()} if scene.repo.api_url else {}
    except ForgeError:
        return {}
