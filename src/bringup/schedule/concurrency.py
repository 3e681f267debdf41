"""Hold a workflow or a leg back until it has its concurrency group."""

from __future__ import annotations

from collections.abc import Callable

from bringup.expressions.evaluator import Scope
from bringup.expressions.values import Undecided, fold
from bringup.schedule.messages import Admitted, Claim, Displaced, Release
from bringup.schedule.state import ScheduleState
from bringup.workflow.nodes import Node
from bringup.workflow.rendering import render
from bringup.workflow.source import refuse

MAX_GROUP_LENGTH = 400


class ConcurrencyGate:
    """This claims the concurrency group of one workflow or leg, and is open once the group is held."""

    def __init__(
        self, state: ScheduleState, key: str, held_above: frozenset[str], cancel: Callable[[str], None]
    ) -> None:
        self.held = held_above  # with its own group, once that is claimed
        self.is_open = False
        self._state = state
        self._key = key
        self._cancel = cancel

    def claim(self, concurrency: Node | None, scope: Scope) -> None:
        """Ask for the concurrency group, or open at once if there is none."""
        try:
            settings = render(concurrency, scope)
        except Undecided:
            settings = None
        if concurrency is None or not settings:
            self.is_open = True
            return
        settings = settings if isinstance(settings, dict) else {"group": settings}
        group = settings["group"]
        if len(group) > MAX_GROUP_LENGTH:
            refuse(concurrency.at, "limit", f"the concurrency group is longer than {MAX_GROUP_LENGTH} characters")
        if fold(group) in self.held:
            cause = f"this would wait for ever, since the workflow or job around it holds the group '{group}'"
            refuse(concurrency.at, "value", cause, "give it another group")
        self.held |= {fold(group)}
        self._state.claims[self._key] = self._handle
        claim = Claim(self._key, fold(group), settings.get("cancel-in-progress", False), settings.get("queue") == "max")
        self._state.commands.append(claim)

    def release(self) -> None:
        """Give up the group, if it was claimed."""
        if self._state.claims.pop(self._key, None):
            self._state.commands.append(Release(self._key))

    def _handle(self, fact: Admitted | Displaced) -> None:
        if isinstance(fact, Admitted):
            self.is_open = True
        else:
            self._cancel(fact.reason)
