"""Decide when an event whose runs could not be started is tried again."""

import time

from bringup.errors import BringupError, out_of_resources
from bringup.forge.api import ForgeError
from bringup.server.background import ErrorBackoff
from bringup.server.repos.bare_repo import RemoteUnreachable
from bringup.units import DAY

_OUTAGES = RemoteUnreachable, ForgeError, OSError
_OUTAGE_SECONDS = 3 * DAY
_TRIES = 3  # with any other failure: a forge may report a commit before all its servers have it
_FIRST_PAUSE_SECONDS = 0.5


class EventRetries:
    """This counts the failures of one event. None blocks the events behind it for ever."""

    def __init__(self, backoff: ErrorBackoff) -> None:
        self._backoff = backoff
        self._failures = 0

    def pause_after(self, error: Exception, action: str, received: float) -> float:
        """Record that an action has failed, and return the seconds until a retry, or 0 to give up."""
        if outage := (error if isinstance(error, _OUTAGES) else out_of_resources(error)):
            pause = self._backoff.note(outage, _FIRST_PAUSE_SECONDS)
            return pause if time.time() < received + _OUTAGE_SECONDS else 0
        reason = str(error) if isinstance(error, BringupError) else f"it is not as GitHub sends it ({error!r:.200})"
        self._backoff.note(BringupError(f"cannot {action}: {reason}"))
        self._failures += 1
        return _FIRST_PAUSE_SECONDS * self._failures if self._failures < _TRIES else 0
