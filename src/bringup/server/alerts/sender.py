"""Send the alerts of one receiver, each once and in order."""

import time
from collections import deque
from collections.abc import Callable

from bringup.errors import BringupError
from bringup.server.alerts.receivers import AlertReceiver
from bringup.server.background import ErrorBackoff, log
from bringup.store.alerts import Alert, AlertStore

MAX_SEPARATE_ALERTS = 30  # more than this at once go as one summary
_SUMMARY_TITLES = 8  # which fit the 2,000 characters of a message on Discord
_LATE_SECONDS = 300
_IDLE_SECONDS = 30
_MAX_PAUSE_SECONDS = 60


class AlertSender:
    """This sends to one receiver, and tries again with growing pauses while that fails."""

    def __init__(self, receiver: AlertReceiver, store: AlertStore, server_url: Callable[[], str]) -> None:
        self.receiver = receiver
        self.unstored: deque[Alert] = deque(maxlen=2)  # those that say whether the server can write
        self._store = store
        self._server_url = server_url
        self._backoff = ErrorBackoff(f"alerts to {receiver.name} wait")
        self._not_before = 0.0
        self._unmarked: list[Alert] = []  # sent, while the database could not record that

    def work(self) -> float:
        """Send the next message, and return the seconds until the next call."""
        if (pause := self._not_before - time.monotonic()) > 0:
            return pause
        if self.unstored:
            if self._try(self.unstored[0]):
                self.unstored.popleft()
            return 0
        self._mark_sent()
        if not (alerts := self._store.unsent(self.receiver.id)):
            return _IDLE_SECONDS
        is_summary = len(alerts) > MAX_SEPARATE_ALERTS
        if self._try(_summary(alerts) if is_summary else alerts[0]):
            self._unmarked = alerts if is_summary else alerts[:1]
            self._mark_sent()
        else:
            self._store.note_failure(self.receiver.id, alerts[0])
        return 0

    def send(self, alert: Alert) -> None:
        """Send an alert with its link now, or raise BringupError."""
        lines = [alert.body]
        if alert.created and alert.created < time.time() - _LATE_SECONDS:
            lines.append(time.strftime("This happened on %Y-%m-%d at %H:%M %Z.", time.localtime(alert.created)))
        self.receiver.send(alert.level, alert.title, "\n".join([*lines, self._server_url() + alert.path]))

    def _try(self, alert: Alert) -> bool:
        try:
            self.send(alert)
        except BringupError as error:
            self._not_before = time.monotonic() + min(self._backoff.note(error), _MAX_PAUSE_SECONDS)
            return False
        if self._backoff.failures:
            log.warning("%s takes alerts again", self.receiver.name)
        log.debug("%s has taken the alert '%s'", self.receiver.name, alert.title)
        self._backoff.clear()
        return True

    def _mark_sent(self) -> None:
        if self._unmarked:
            self._store.mark_sent(self.receiver.id, self._unmarked)
            self._unmarked = []


def _summary(alerts: list[Alert]) -> Alert:
    titles = [alert.title for alert in alerts[-_SUMMARY_TITLES:]]
    body = "\n".join(["The server's log has them all. These are the latest:", *titles])
    return Alert("warning", f"{len(alerts)} alerts have piled up", body, "/")
