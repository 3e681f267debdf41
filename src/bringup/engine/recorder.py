"""Take the events of all runs from any thread, show them at once, and store them in batches."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

from bringup.errors import OutOfResources, explained, out_of_resources
from bringup.schedule.messages import Fact
from bringup.store.database import Database, busy_timeout
from bringup.store.events import Annotation, Event, JobCarried, JobFinished, JobRetried, Output, Recorded, Waiting
from bringup.store.logs import LogWriter
from bringup.store.records import JobRecord, RunRecord
from bringup.store.runs import EventRow, RunStore
from bringup.workflow.model import Result

OnStored = Callable[[Sequence[int], Sequence[RunRecord]], None]  # the runs that have changed, and those that have ended
_SHORT_BUSY_SECONDS = 5


class EventListener(Protocol):
    """A listener is told of each event as it happens.

    It is called by one thread at a time, and holds up a job for as long as it takes.
    """

    def on_event(self, run: RunRecord, job: JobRecord, event: Event) -> None:
        """Take an event, which the records already include."""

    def on_waiting(self, run: RunRecord, job: JobRecord | None) -> None:
        """Take note that the job, or else the run or a part of it, waits for its concurrency group."""


class EventRecorder:
    """The recorder applies events to the records of runs, writes the logs, and stores it all."""

    def __init__(self, database: Database, listener: EventListener | None = None) -> None:
        self._subscribers: list[OnStored] = []
        self.lock = threading.RLock()  # held while a record changes
        self._database = database
        self._home = database.home
        self._store = RunStore(database)
        self._listener = listener
        self._entries: list[EventRow] = []
        self._concluded: list[RunRecord] = []
        self._logs: dict[tuple[int, str], LogWriter] = {}
        self._unwritten_logs: list[LogWriter] = []  # of jobs that ended while the disk was full
        self._facts: list[tuple[RunRecord, Fact]] = []

    def add(self, run: RunRecord, key: str, event: Recorded | Output, moment: float | None = None) -> None:
        """Record an event of the job with this key."""
        now = moment or time.time()
        if isinstance(event, Output):
            self._log(run, key).write(event, now)
        elif isinstance(event, JobFinished | JobRetried):
            self._close_log(run, key, is_retried=isinstance(event, JobRetried))
        with self.lock:
            if not isinstance(event, Output):
                self._record(run, key, event, now)
            if self._listener:
                self._listener.on_event(run, run.jobs[key], event)

    def carry_over(self, run: RunRecord, earlier: JobRecord) -> None:
        """Copy a job's events from an earlier attempt."""
        with self.lock:
            self._record(run, earlier.key, carried := JobCarried(earlier.log), time.time())
            for event, moment in earlier.history:
                if not isinstance(event, JobCarried):
                    self._record(run, earlier.key, event, moment)
            if self._listener:  # only now, so that it sees the job's result
                self._listener.on_event(run, run.jobs[earlier.key], carried)

    def waiting(self, run: RunRecord, key: str) -> None:
        """Record that a job or a workflow waits for its concurrency group, and tell the listener."""
        with self.lock:
            self._record(run, key, Waiting("another run or job holds its concurrency group"), time.time())
            if self._listener:
                self._listener.on_waiting(run, run.jobs.get(key))

    def conclude(self, run: RunRecord, result: Result, reason: str | None) -> None:
        """Record the result of a run."""
        with self.lock:
            run.result, run.reason, run.finished = result, reason, time.time()
            self._concluded.append(run)

    def add_facts(self, facts: Sequence[tuple[RunRecord, Fact]]) -> None:
        """Record what schedulers are told. A fact is never stored without the events that led to it."""
        with self.lock:
            self._facts += facts

    def flush(self, along: Callable[[], object] | None = None) -> None:
        """Store all that has been recorded in one commit, with all that `along` adds or writes to the database.

        If that fails, the next call stores what was recorded.
        """
        if not along:
            self._flush_logs()
            if not (self._entries or self._concluded or self._facts):
                return
        with self._database.transaction():
            if along:
                along()
            with self.lock:
                entries, concluded, facts = self._entries.copy(), self._concluded.copy(), self._facts.copy()
            self._store.save(entries, concluded, facts)
            self._database.after_commit(partial(self._forget_stored, len(entries), len(concluded), len(facts)))
        if entries or concluded:
            self.publish([*{entry.run for entry in entries}], concluded)

    def try_flush(self) -> None:
        """Store all that has been recorded, unless the machine is out of resources. The engine then does so later."""
        with suppress(OutOfResources), busy_timeout(_SHORT_BUSY_SECONDS):
            self.flush()

    def subscribe(self, subscriber: OnStored) -> None:
        """Have a function called whenever something new about runs is stored.

        It is called in any thread, the engine's too, so it must only take note and return.
        """
        self._subscribers.append(subscriber)

    def publish(self, changed: Sequence[int], concluded: Sequence[RunRecord]) -> None:
        """Tell the subscribers which runs have changed and which have ended."""
        for subscriber in self._subscribers:
            subscriber(changed, concluded)

    def sync_log(self, run: RunRecord, key: str) -> None:
        """Force a job's log to the disk. Raises OutOfResources if it cannot be written for now."""
        log = self._log(run, key)
        log.sync()
        if shortage := out_of_resources(log.failure):
            cause = f"the server cannot store the job's log: {shortage.cause}"
            raise OutOfResources(cause, shortage.remedy, is_disk_full=shortage.is_disk_full)

    def _flush_logs(self) -> None:
        with self.lock:
            logs = [*self._logs.values(), *self._unwritten_logs]
        for log in logs:
            log.flush()
        with self.lock:
            self._unwritten_logs = [log for log in self._unwritten_logs if out_of_resources(log.failure)]

    def _forget_stored(self, entries: int, concluded: int, facts: int) -> None:
        with self.lock:
            del self._entries[:entries], self._concluded[:concluded], self._facts[:facts]

    def _record(self, run: RunRecord, key: str, event: Recorded, moment: float) -> None:
        run.apply(key, event, moment)
        self._entries.append(EventRow(run.id, run.attempt, run.sequence, key, moment, event))

    def _log(self, run: RunRecord, key: str) -> LogWriter:
        with self.lock:
            if (run.id, key) not in self._logs:
                self._logs[run.id, key] = LogWriter(self._home, run.id, run.jobs[key].log)
            return self._logs[run.id, key]

    def _close_log(self, run: RunRecord, key: str, *, is_retried: bool) -> None:
        with self.lock:
            log = self._logs.pop((run.id, key), None)
        if not log:
            return
        log.close()
        if log.has_gap:
            self.add(run, key, Annotation(0, "warning", "the stored log has a gap, where it could not be written"))
        if failure := log.failure:
            self.add(run, key, Annotation(0, "warning", f"the stored log may be incomplete: {explained(failure)}"))
            if is_retried:  # the next try writes to the same file
                log.discard_unwritten()
            else:
                with self.lock:
                    self._unwritten_logs.append(log)
