"""Store alerts, write them to the server's log, and have them sent to each receiver by a thread of its own."""

from collections.abc import Callable, Sequence

from bringup.server.alerts.receivers import AlertReceiver
from bringup.server.alerts.sender import AlertSender
from bringup.server.alerts.text import plain_text
from bringup.server.background import PeriodicTask, log
from bringup.store.alerts import KEEP_DAYS, MAX_PER_HOUR, Alert, AlertStore
from bringup.store.database import Database
from bringup.units import counted

_MAX_TITLE_LENGTH = 160
_MAX_BODY_LENGTH = 1000


class AlertOutbox:
    """The outbox takes each change of state with its alert, so that a kill loses both or neither."""

    def __init__(self, database: Database, receivers: Sequence[AlertReceiver], server_url: Callable[[], str]) -> None:
        self.store = AlertStore(database)
        self.senders = [AlertSender(receiver, self.store, server_url) for receiver in receivers]
        self.tasks = [PeriodicTask(f"alerts to {sender.receiver.name}", sender.work) for sender in self.senders]
        self._database = database
        self._server_url = server_url
        self._last_logged = 0  # the id of an alert

    def add(self, subject: str, state: str, alert: Alert, expires: float | None = None) -> None:
        """Store a subject's new state, with the alert that reports it."""
        title, body = plain_text(alert.title, _MAX_TITLE_LENGTH), plain_text(alert.body, _MAX_BODY_LENGTH)
        receivers = [sender.receiver.id for sender in self.senders]
        with self._database.transaction():
            if self.store.count_last_hour(subject) >= MAX_PER_HOUR - 1:
                body += " This changes often, so the next alert about it may wait for up to an hour."
            self.store.set_state(subject, state, expires)
            self.store.add(subject, state, alert._replace(title=title, body=body), receivers)
            self._database.after_commit(self._wake_senders)

    def send_unstored(self, alert: Alert) -> None:
        """Send an alert from memory, for when the database cannot be written."""
        self._log(alert)
        for sender in self.senders:
            sender.unstored.append(alert)
        self._wake_senders()

    def log_new(self) -> None:
        """Write the stored alerts to the server's log that are not there yet."""
        if alerts := self.store.unlogged():
            for alert in alerts:
                if alert.id > self._last_logged:
                    self._log(alert)
            self._last_logged = alerts[-1].id
            self.store.mark_logged(self._last_logged)

    def forget_old(self) -> None:
        """Delete the old alerts, sent or not."""
        if count := self.store.forget_old():
            log.warning("%s could not be sent to every URL in %d days", counted(count, "alert"), KEEP_DAYS)

    def _log(self, alert: Alert) -> None:
        log.warning("alert: %s. %s %s%s", alert.title, alert.body, self._server_url(), alert.path)

    def _wake_senders(self) -> None:
        for task in self.tasks:
            task.wake()
