"""Store alerts, the states that they report, and which receivers have yet to get them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from typing import Literal

from bringup.store.database import Database
from bringup.tuples import NamedTuple
from bringup.units import DAY

Level = Literal["info", "success", "warning", "failure"]

KEEP_DAYS = 3
MAX_PER_HOUR = 6  # about one subject
_HOUR = 3600
_FAILURES_PER_TURN = 10  # then the alerts about other subjects go first, in case a receiver refuses just this one
_COLUMNS = "id, level, title, body, path, created"
_UNSENT = f"""
SELECT {_COLUMNS} FROM unsent_alerts JOIN alerts ON id = alert WHERE receiver = ? AND due <= ?
ORDER BY max(failures) OVER (PARTITION BY subject) / {_FAILURES_PER_TURN}, id
"""


class Alert(NamedTuple):
    """This is a message for the people who look after a lab."""

    level: Level
    title: str
    body: str
    path: str  # of its link on the server
    id: int = 0  # once it is stored
    created: float = 0


class AlertStore:
    """This class reads and writes the tables `alert_states`, `alerts` and `unsent_alerts`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._states = self._read_states()  # so that a look at a fleet needs no query

    def state(self, subject: str) -> str | None:
        """Return a subject's state as of the last commit, or None if it has had none."""
        return self._states.get(subject)

    def set_state(self, subject: str, state: str, expires: float | None = None) -> None:
        """Store a subject's state."""
        with self._database.transaction() as connection:
            connection.execute("REPLACE INTO alert_states VALUES (?, ?, ?)", (subject, state, expires))
            self._database.after_commit(partial(self._states.__setitem__, subject, state))

    def add(self, subject: str, state: str, alert: Alert, receivers: Sequence[str]) -> None:
        """Store an alert for the log and the receivers.

        Past MAX_PER_HOUR it is held back. The next change replaces it, or cancels it by returning to the state that
        was sent last.
        """
        now = time.time()
        with self._database.transaction() as connection:
            connection.execute("UPDATE alerts SET due = NULL WHERE subject = ? AND due > ?", (subject, now))
            sql = (
                "SELECT state, due FROM alerts WHERE subject = ? AND due IS NOT NULL ORDER BY due DESC, id DESC LIMIT ?"
            )
            latest = connection.execute(sql, (subject, MAX_PER_HOUR)).fetchall()
            due: float | None = now
            if latest and latest[0]["state"] == state:
                due = None
            elif len(latest) == MAX_PER_HOUR:
                due = max(now, latest[-1]["due"] + _HOUR)
            alert_id = connection.execute(
                "INSERT INTO alerts (subject, state, level, title, body, path, created, due)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (subject, state, alert.level, alert.title, alert.body, alert.path, now, due),
            ).lastrowid
            if due:
                rows = [(receiver, alert_id) for receiver in receivers]
                connection.executemany("INSERT INTO unsent_alerts (receiver, alert) VALUES (?, ?)", rows)

    def count_last_hour(self, subject: str) -> int:
        """Count the alerts about a subject that became due in the last hour."""
        sql = "SELECT count(*) FROM alerts WHERE subject = ? AND due BETWEEN ? AND ?"
        return int(self._database.query(sql, subject, time.time() - _HOUR, time.time())[0][0])

    def unlogged(self) -> list[Alert]:
        """Return the alerts that are not in the server's log yet, the oldest first."""
        rows = self._database.query(f"SELECT {_COLUMNS} FROM alerts WHERE NOT logged ORDER BY id")
        return [Alert(**row) for row in rows]

    def mark_logged(self, last_id: int) -> None:
        """Record that the alerts up to this one are in the log."""
        self._database.query("UPDATE alerts SET logged = 1 WHERE NOT logged AND id <= ?", last_id)

    def unsent(self, receiver: str) -> list[Alert]:
        """Return the alerts that are due for a receiver, in the order in which to send them."""
        return [Alert(**row) for row in self._database.query(_UNSENT, receiver, time.time())]

    def mark_sent(self, receiver: str, alerts: Sequence[Alert]) -> None:
        """Record that a receiver has taken alerts."""
        with self._database.transaction() as connection:
            rows = [(receiver, alert.id) for alert in alerts]
            connection.executemany("DELETE FROM unsent_alerts WHERE receiver = ? AND alert = ?", rows)

    def note_failure(self, receiver: str, alert: Alert) -> None:
        """Count a failed try."""
        sql = "UPDATE unsent_alerts SET failures = failures + 1 WHERE receiver = ? AND alert = ?"
        self._database.query(sql, receiver, alert.id)

    def forget_old(self) -> int:
        """Delete old alerts and expired states, and return how many of those alerts some receiver never got."""
        now = time.time()
        oldest = now - KEEP_DAYS * DAY
        with self._database.transaction() as connection:
            sql = "SELECT count(DISTINCT id) FROM unsent_alerts JOIN alerts ON id = alert WHERE due AND created < ?"
            unsent: int = connection.execute(sql, (oldest,)).fetchone()[0]
            connection.execute("DELETE FROM alerts WHERE created < ? AND logged", (oldest,))
            if connection.execute("DELETE FROM alert_states WHERE expires < ?", (now,)).rowcount:
                self._states = self._read_states()
        return unsent

    def _read_states(self) -> dict[str, str]:
        return {row["subject"]: row["state"] for row in self._database.query("SELECT subject, state FROM alert_states")}
