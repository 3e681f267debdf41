"""Run a server's jobs on its own machine."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from bringup.engine.executor import outcome_of
from bringup.server.queue.dispatcher import Dispatcher
from bringup.server.queue.hosts import Host, QueueEntry
from bringup.server.queue.reasons import why_draining
from bringup.server.queue.retries import retry, should_retry
from bringup.store.drains import DrainRecord
from bringup.store.events import Event, JobFinished, JobRetried, JobStarted
from bringup.system.resource_checks import OUT_OF_PROCESSES
from bringup.system.stop_token import Stopped
from bringup.system.threads import wait_for
from bringup.worker.job import JobWorker
from bringup.worker.machine import LocalMachine
from bringup.worker.monitor import MachineMonitor


class LocalHost(Host):
    """The server's own machine, which runs each job in a thread."""

    def __init__(
        self, machine: LocalMachine, slots: int | None, dispatcher: Dispatcher, store_events: Callable[[], None]
    ) -> None:
        self._monitor = MachineMonitor(machine, slots)
        super().__init__(machine.name, self._monitor.capacity())
        self.machine = machine
        self._dispatcher = dispatcher
        self._store_events = store_events
        self._refreshing = threading.Lock()
        self._threads: dict[threading.Thread, QueueEntry] = {}
        self._interrupted: set[QueueEntry] = set()

    def start(self, entry: QueueEntry) -> None:
        """Start a job's thread, or give the job back if there can be none."""
        thread = threading.Thread(target=self._run, args=[entry], name=entry.request.leg.key)
        self._threads[thread] = entry
        try:
            thread.start()
        except RuntimeError:
            del self._threads[thread]
            self._monitor.note_no_thread()
            self.set_capacity(self.capacity._replace(out_of_service=OUT_OF_PROCESSES))
            self._dispatcher.requeue(entry)

    def cancel(self, entry: QueueEntry) -> None:
        """Do nothing, since the job watches its control itself."""

    def close(self) -> None:
        """Kill its jobs. They start afresh when the server does, and that does not count as their retry."""
        self._monitor.close()
        threads = self._threads.copy()
        for entry in threads.values():
            if not entry.request.control.stop.stopped:
                self._interrupted.add(entry)
            entry.request.control.cancel("the server is stopping", force=True)
        for thread in threads:
            thread.join()

    def set_drain(self, drain: DrainRecord | None) -> None:
        """Give it no more jobs, or with None give it jobs again."""
        with self._dispatcher.lock:
            self.drain, self.closed = drain, why_draining(drain) if drain else None
            self._dispatcher.reconsider()

    def refresh_capacity(self, *, thorough: bool = False) -> None:
        """Check the machine and read its capacity again, and tell the queue of a change."""
        with self._refreshing:
            if (capacity := self._monitor.capacity(thorough=thorough)) != self.capacity:
                self.set_capacity(capacity)
                self._dispatcher.reconsider()

    def _run(self, entry: QueueEntry) -> None:
        try:
            self._end(entry, outcome_of(partial(self._work, entry)))
        finally:
            del self._threads[threading.current_thread()]

    def _work(self, entry: QueueEntry) -> JobFinished:
        control = entry.request.control
        with suppress(Stopped):
            wait_for(entry.log.repaired, control.stop)
            if refusal := self._monitor.refusal():
                return refusal
            inputs = entry.request.prepare()._replace(can_requeue=True)
            return JobWorker(self.machine, inputs, partial(self._emit, entry)).run()
        return JobFinished("cancelled", {}, control.reason)

    def _emit(self, entry: QueueEntry, event: Event) -> None:
        entry.log.emit(event)
        if isinstance(event, JobStarted):
            self._store_events()  # or a kill in the next instant would let it run twice, uncounted

    def _end(self, entry: QueueEntry, end: JobFinished) -> None:
        if end.result == "cancelled" and entry in self._interrupted:
            return entry.request.emit(JobRetried())
        if end.fault:
            self.refresh_capacity(thorough=True)  # before the next job is sent to a sick machine or device
            with self._dispatcher.lock:
                if entry in self._interrupted and end.retry:
                    return entry.request.emit(JobRetried())
                if should_retry(self._dispatcher, entry, end):
                    return retry(self._dispatcher, entry, end)
        return entry.request.emit(end)
