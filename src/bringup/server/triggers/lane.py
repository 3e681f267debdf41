"""Act on the deliveries of one repository, each once and in order."""

from __future__ import annotations

import time

from bringup.engine.occasion import text_at
from bringup.errors import BringupError
from bringup.forge.api import ForgeError
from bringup.forge.origin import HEADS
from bringup.server.copies import Unreachable
from bringup.server.triggers.events import causes_in, fetch_for, is_echo
from bringup.server.triggers.inbox import Delivery
from bringup.server.triggers.scene import Scene
from bringup.server.triggers.tips import CLOSED, Move, is_plain, move_in
from bringup.server.triggers.trouble import Trouble

PATIENCE_SECONDS = 3 * 86_400  # with a remote that is out of reach
_TRIES = 3  # with any other failure: a forge may tell of a commit before all its servers have it
_FIRST_PAUSE_SECONDS = 0.5
_IDLE_SECONDS = 60


class Lane:
    def __init__(self, name: str) -> None:
        self.trouble = Trouble(name)
        self._tries = 0

    def work(self, scene: Scene) -> float:
        if not (delivery := scene.inbox.first()):
            return _IDLE_SECONDS
        move = move_in(delivery)
        try:
            moves_tip = _act(scene, delivery, move)
        except (Unreachable, ForgeError, OSError) as error:
            pause = self.trouble.note(error, _FIRST_PAUSE_SECONDS)
            return pause if time.time() < delivery.received + PATIENCE_SECONDS else self._give_up(scene, delivery, move)
        except BringupError as error:
            self.trouble.note(BringupError(f"a {delivery.event} event starts nothing: {error.cause}", error.remedy))
            self._tries += 1
            return _FIRST_PAUSE_SECONDS * self._tries if self._tries < _TRIES else self._give_up(scene, delivery, move)
        except (LookupError, TypeError, AttributeError, ValueError) as error:  # it must not block all that follow
            self.trouble.note(BringupError(f"a {delivery.event} event is not as GitHub sends it ({error!r:.200})"))
            return self._give_up(scene, delivery, move)
        with scene.server.database.transaction():
            if move and moves_tip:
                scene.tips.move(move)
            scene.inbox.finish(delivery, "done")
        self.trouble.clear()
        self._tries = 0
        return 0

    def _give_up(self, scene: Scene, delivery: Delivery, move: Move | None) -> float:
        with scene.server.database.transaction():
            if move and (delivery.source == "poll" or scene.tips.keys_of(move)):  # or a poll would find it again
                scene.tips.move(move)
            scene.inbox.finish(delivery, "failed")
        self._tries = self.trouble.failures = 0
        return 0


def _act(scene: Scene, delivery: Delivery, move: Move | None) -> bool:
    """Returns whether the move is the latest that is known. After a kill it does the same again, by the same keys."""
    tip = scene.tips.of(move.ref) if move else ""
    if move and (move.after == tip or (delivery.source == "poll" and move.before not in (None, tip))):
        return False
    if delivery.event == "ping":
        return False
    branch = text_at(delivery.payload, "repository", "default_branch")
    if delivery.source == "webhook" and branch and is_plain(HEADS + branch):
        scene.change_default_branch(branch)
    fetch_for(scene, delivery)
    is_latest = not move or move.before == tip or move.after in ("", CLOSED) or scene.copy.tip(move.ref) == move.after
    if move and not is_latest and any(delivery.key not in key for key in scene.tips.keys_of(move)):
        return False
    if not is_echo(scene, delivery):
        for cause in causes_in(scene, delivery, move):
            scene.server.launcher.start(scene.repo, cause)
    return is_latest
