"""Repeat the server's background work, each kind in a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable

from bringup.errors import BringupError, explained, out_of_resources, well_formed
from bringup.forge.api import RateLimited
from bringup.system.stop_token import Stopped

log = logging.getLogger("bringup")
_MAX_PAUSE_SECONDS = 300
_SHORTAGE_PAUSE_SECONDS = 5  # nobody else is bothered by a try at this machine's own disk


class PeriodicTask:
    """This repeats some work in a thread of its own."""

    def __init__(self, name: str, work: Callable[[], float]) -> None:
        """Wrap `work`, which returns the seconds until it is due again. A failure is logged, and retried."""
        self._work = work
        self._due = threading.Event()
        self._is_ending = False
        self._backoff = ErrorBackoff(name)
        self._thread = threading.Thread(target=self._repeat, name=name, daemon=True)

    def start(self) -> None:
        """Start its thread."""
        self._thread.start()

    def wake(self) -> None:
        """Have it run now."""
        self._due.set()

    def end(self) -> None:
        """Stop it, and wait a few seconds for work in progress."""
        self._is_ending = True
        self.wake()
        if self._thread.is_alive():
            self._thread.join(5)

    def _repeat(self) -> None:
        while not self._is_ending:
            self._due.clear()
            seconds = 5.0
            try:
                seconds = self._work()
                self._backoff.clear()
            except Stopped:
                pass
            except (BringupError, OSError) as error:
                self._backoff.note(error)  # which logs it once, however long it lasts
            except Exception:
                log.exception("%s failed; please report this", self._thread.name)
            if not self._is_ending:
                self._due.wait(seconds)


class ErrorBackoff:
    """This counts the failures of one kind of work since it last succeeded, and says how long to wait."""

    def __init__(self, subject: str) -> None:
        self.message = ""
        self.since: float | None = None
        self.failures = 0
        self._subject = subject

    def note(self, error: BringupError | OSError, first_pause: float = 1) -> float:
        """Record an error, log it if it is new, and return the seconds to wait."""
        if (message := well_formed(explained(error))) != self.message:
            log.warning("%s: %s", self._subject, message)
        self.message, self.since, self.failures = message, self.since or time.time(), self.failures + 1
        if isinstance(error, RateLimited):
            return max(error.until - time.time(), first_pause)
        longest = _SHORTAGE_PAUSE_SECONDS if out_of_resources(error) else _MAX_PAUSE_SECONDS
        return max(first_pause, min(first_pause * 2.0 ** min(self.failures - 1, 20), longest))

    def clear(self) -> None:
        """Forget the failures after a success."""
        self.message, self.since, self.failures = "", None, 0
