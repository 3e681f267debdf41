"""Store how long jobs wait and how much machines and devices are used, only as sums by the hour and by the day."""

from __future__ import annotations

import json
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass

from bringup.store.database import Database
from bringup.tuples import NamedTuple
from bringup.units import DAY, HOUR

ALL_JOBS = ""  # in place of a device

_KEPT_SECONDS = {HOUR: 2 * DAY, DAY: 400 * DAY}  # by the span of a sum
_ADD = """
INSERT INTO {} VALUES (?, ?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, seconds = seconds + excluded.seconds
"""
_SUMS = "SELECT {1}, sum(jobs) AS jobs, sum(seconds) AS seconds FROM {0} WHERE span = ? AND start >= ? GROUP BY {1}"

Labels = tuple[str, ...]


class UsageInterval(NamedTuple):
    """The time that one job spent on a machine, and how long it had waited for that."""

    machine: str
    labels: Labels
    devices: tuple[str, ...]
    waited: float
    started: float
    ended: float


@dataclass
class Sum:
    """A number of jobs, and their seconds together."""

    jobs: int = 0
    seconds: float = 0

    def add(self, jobs: int, seconds: float) -> None:
        """Add jobs and their seconds."""
        self.jobs += jobs
        self.seconds += seconds


class UsageTotals:
    """This sums up one period. A job counts in the period in which it started, and its time where it was spent."""

    def __init__(self, start: float, end: float) -> None:
        self.start, self.end = start, end
        self.waits: defaultdict[tuple[Labels, int], Sum] = defaultdict(Sum)  # by labels and magnitude
        self.uses: defaultdict[tuple[str, str], Sum] = defaultdict(Sum)  # by machine and device

    def add(self, interval: UsageInterval) -> None:
        """Add the part of an interval that falls in this period."""
        if is_new := self.start <= interval.started < self.end:
            self.add_wait(interval.labels, interval.waited)
        seconds = max(0, min(interval.ended, self.end) - max(interval.started, self.start))
        for device in (ALL_JOBS, *interval.devices):
            self.uses[interval.machine, device].add(is_new, seconds)

    def add_wait(self, labels: Labels, seconds: float) -> None:
        """Add the wait of one job."""
        self.waits[labels, int(seconds).bit_length()].add(1, max(0, seconds))

    def share(self, machine: str, device: str) -> float:
        """Return the share of the time that a device was in use. For ALL_JOBS, that is the average number of jobs."""
        return self.uses.get((machine, device), Sum()).seconds / max(1, self.end - self.start)


class Usage:
    """This collects the usage of a server's machines, and reads it back."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._unstored: deque[UsageInterval] = deque()

    def note(self, interval: UsageInterval) -> None:
        """Keep an interval in memory until the next `store`."""
        self._unstored.append(interval)

    @property
    def has_unstored(self) -> bool:
        """Tell whether any interval waits to be stored."""
        return bool(self._unstored)

    def store(self) -> None:
        """Store the waiting intervals as one batch, since a commit waits for the disk and a kill may lose these."""
        with self._database.transaction():
            intervals = [self._unstored.popleft() for _ in range(len(self._unstored))]
            self._database.after_rollback(lambda: self._unstored.extend(intervals))
            self.add(intervals)

    def add(self, intervals: Iterable[UsageInterval]) -> None:
        """Add intervals to the stored sums, and delete the sums that have expired."""
        by_period: dict[tuple[int, int], UsageTotals] = {}
        for interval in intervals:
            for span in _KEPT_SECONDS:
                for start in range(int(interval.started // span * span), int(interval.ended) + 1, span):
                    by_period.setdefault((span, start), UsageTotals(start, start + span)).add(interval)
        with self._database.transaction() as connection:
            for period, totals in by_period.items():
                for (labels, magnitude), one in totals.waits.items():
                    values = *period, json.dumps(labels), magnitude, one.jobs, one.seconds
                    connection.execute(_ADD.format("waits"), values)
                for place, one in totals.uses.items():
                    connection.execute(_ADD.format("uses"), (*period, *place, one.jobs, one.seconds))
            for span, kept in _KEPT_SECONDS.items():
                for table in "waits", "uses":
                    connection.execute(f"DELETE FROM {table} WHERE span = ? AND start < ?", (span, time.time() - kept))

    def of_last(self, seconds: float, current: Iterable[UsageInterval] = ()) -> UsageTotals:
        """Return the totals of the last `seconds`, with the `current` intervals of jobs that still run.

        They start at the whole hour or day before that, but not before there was a repository.
        """
        now, span = time.time(), HOUR if seconds <= DAY else DAY
        start = (now - seconds) // span * span
        first_repo = self._database.query("SELECT min(created) AS created FROM repos")[0]["created"]
        totals = UsageTotals(max(start, first_repo or start), now)
        for row in self._database.query(_SUMS.format("waits", "labels, magnitude"), span, start):
            totals.waits[tuple(json.loads(row["labels"])), row["magnitude"]].add(row["jobs"], row["seconds"])
        for row in self._database.query(_SUMS.format("uses", "machine, device"), span, start):
            totals.uses[row["machine"], row["device"]].add(row["jobs"], row["seconds"])
        for interval in (*self._unstored.copy(), *current):
            totals.add(interval)
        return totals
