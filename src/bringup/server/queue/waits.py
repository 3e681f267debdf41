"""Record why each queued job waits, so that a run can still tell when the wait is over."""

import time

from bringup.server.background import log
from bringup.server.queue.dispatcher import Dispatcher

_INTERVAL_SECONDS = 1


class WaitRecorder:
    """The wait recorder copies the dispatcher's reasons into the records of the waiting jobs."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._next_time = 0.0

    def record_if_due(self) -> None:
        """Record the reasons, unless that was done within the last second."""
        if time.monotonic() < self._next_time:
            return
        self._next_time = time.monotonic() + _INTERVAL_SECONDS
        with self._dispatcher.lock:
            for entry, reason in self._dispatcher.with_reasons(self._dispatcher.waiting()):
                recorded = len(entry.request.job.waits)
                entry.request.record_wait(reason, entry.since)
                if len(entry.request.job.waits) > recorded:
                    log.debug("%s waits: %s", entry, reason)
