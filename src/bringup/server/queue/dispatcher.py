"""Place a server's jobs on machines, fairly between repositories, and retry a job whose machine failed."""

import itertools
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from bringup.config.home import Home
from bringup.engine.executor import JobRequest
from bringup.job.spec import JobControl
from bringup.server.background import log
from bringup.server.queue.host_pool import HostPool
from bringup.server.queue.hosts import Host, QueueEntry, Requirements
from bringup.server.queue.reasons import why_draining, why_no_host, why_no_host_takes, why_no_machine_fits
from bringup.store.drains import DrainRecord
from bringup.store.events import Annotation, JobFinished, JobRetried
from bringup.store.queue_moves import QueueMove
from bringup.store.records import RunRecord
from bringup.tuples import NamedTuple
from bringup.units import DAY

_Queue = OrderedDict[QueueEntry, None]  # the waiting jobs of one repository with the same requirements, in their order


class QueueRules(NamedTuple):
    """These are the queue's limits on retries and on waiting."""

    retries: int = 1  # of a job that was interrupted
    timeout_seconds: float = DAY  # for a job whose labels no machine has


class Dispatcher:
    """The dispatcher is a server's executor. Any thread may call it, but none that holds the recorder's lock."""

    def __init__(
        self,
        home: Home,
        rules: QueueRules,
        wake: Callable[[], None] = lambda: None,
        kept_job_agents: Callable[[int, int], Mapping[str, str]] = lambda run, attempt: {},
        device_labels: Iterable[str] = (),
    ) -> None:
        """`kept_job_agents` names the agents that have the failed jobs of an attempt, by the jobs' keys."""
        self.lock = threading.RLock()
        self.pool = HostPool(self.lock, device_labels)
        self.hosts = self.pool.hosts
        self.is_draining = False
        self.drain = DrainRecord()  # why, while it is draining
        self.has_begun = False  # to dispatch, by when all that the last server left has been submitted again
        self.wake = wake  # has the engine call `dispatch`
        self._kept_job_agents = kept_job_agents
        self._subscribers: list[Callable[[QueueEntry], None]] = []
        self._home = home
        self._rules = rules
        self._numbers = itertools.count(1)
        self._entries: dict[JobControl, QueueEntry] = {}
        self._queues: dict[tuple[str, Requirements], _Queue] = {}
        self._running: Counter[str] = Counter()
        self._last_served: dict[str, int] = {}
        self._moves: Mapping[tuple[int, int], QueueMove] = {}  # by run and attempt
        self._is_stale = False

    def subscribe(self, subscriber: Callable[[QueueEntry], None]) -> None:
        """Have a function called, with the lock held, whenever a job leaves its machine."""
        self._subscribers.append(subscriber)

    def submit(self, request: JobRequest) -> None:
        """Queue a job, unless it is still on a machine or no machine can ever take it."""
        with self.lock:
            if not (entry := self._entries.get(request.control)):  # else it was withdrawn
                entry = QueueEntry(self._home, request, next(self._numbers), self._pin(request))
                self._entries[request.control] = entry
                self._update_allowed_groups(entry)
            if host := next((host for host in self.hosts.values() if host.reattach(entry)), None):
                self._assign(host, entry)
            elif entry.has_lent_device:
                self.retry_or_fail(entry, "the server was restarted")
            elif request.job.start:
                self.retry_or_fail(entry, "the server was killed while it ran")
            elif reason := why_no_machine_fits(entry, self.pool):
                request.emit(JobFinished("skipped", {}, reason))
            else:
                self._enqueue(entry)

    def dispatch(self) -> None:
        """Place as many waiting jobs as the machines have room for."""
        with self.lock:
            self.has_begun = True
            if not self._is_stale or self.is_draining:
                return
            self._is_stale = False
            heads = [next(iter(queue)) for queue in self._queues.values()]
            while heads:
                entry = min(heads, key=self._rank)
                if host := self.pool.best_host(entry):
                    heads.remove(entry)
                    self._place(host, entry)
                    heads += itertools.islice(self._queues.get((entry.repository, entry.requirements), ()), 1)
                else:
                    heads = [
                        head
                        for head in heads
                        if head.requirements != entry.requirements
                        or (head is not entry and self.pool.has_reservation(head))
                    ]

    def cancel(self, control: JobControl, reason: str, *, force: bool) -> None:
        """Cancel a job, and end it at once if it is still queued."""
        with self.lock:
            control.cancel(reason, force=force)
            if (entry := self._entries.get(control)) and entry.host:
                entry.host.cancel(entry)
            elif entry and self._dequeue(entry):
                entry.request.emit(JobFinished("cancelled", {}, control.reason))

    def withdraw(self, entry: QueueEntry) -> None:
        """Take a waiting job out of the queue, until it is submitted again or retired."""
        with self.lock:
            self._dequeue(entry)

    def retire(self, control: JobControl) -> None:
        """Free the place of a job that has ended."""
        with self.lock:
            if entry := self._entries.pop(control, None):
                self._release(entry)

    def close(self) -> None:
        """Start no more jobs, and close every host."""
        self.is_draining = True
        for host in list(self.hosts.values()):
            host.close()

    def join(self, host: Host) -> None:
        """Add a machine."""
        with self.lock:
            self.hosts[host.name] = host
            self.reconsider()

    def leave(self, host: Host) -> None:
        """Remove a machine."""
        with self.lock:
            del self.hosts[host.name]
            self.reconsider()

    def reconsider(self) -> None:
        """Look at all waiting jobs again, after a change to a machine's capacity or to whether it is open."""
        with self.lock:
            self.pool.refresh()
            self._is_stale = True
        self.wake()

    def set_moves(self, moves: Mapping[tuple[int, int], QueueMove]) -> None:
        """Take note of all the attempts that are moved up. That also holds for their jobs that are queued later."""
        with self.lock:
            self._moves = moves
            for queue in self._queues.values():
                self._sort(queue)
            self.reconsider()

    def move_of(self, run: RunRecord) -> QueueMove | None:
        """Return how an attempt was moved up, if it was."""
        return self._moves.get((run.id, run.attempt))

    def forget_device_label(self, label: str) -> None:
        """Let a label run without a device again, once no machine leases one for it."""
        with self.lock:
            self.pool.forget_device_label(label)
            self.reconsider()

    def set_reserved_groups(self, groups: Mapping[str, Collection[str]]) -> None:
        """Say which groups of machines are reserved for which repositories. That holds for the waiting jobs too."""
        with self.lock:
            self.pool.reserved_groups = groups
            for entry in self._entries.values():
                self._update_allowed_groups(entry)
            queues, self._queues = self._queues, {}
            for queue in queues.values():
                first = next(iter(queue))
                self._queues[first.repository, first.requirements] = queue
            self.reconsider()

    def has_retry_left(self, entry: QueueEntry) -> bool:
        """Tell whether a job that is interrupted now would be tried again."""
        retries = [event for event, _ in entry.request.job.history if isinstance(event, JobRetried)]
        return sum(bool(retry.reason and retry.uses_retry) for retry in retries) < self._rules.retries

    def retry_or_fail(self, entry: QueueEntry, reason: str) -> None:
        """Retry or fail a job whose machine failed it. Nothing may be emitted for that try any more."""
        with self.lock:
            self._release(entry)
            request = entry.request
            if request.control.stop.stopped:
                request.emit(JobFinished("cancelled", {}, request.control.reason))
            elif entry.has_lent_device or not self.has_retry_left(entry):
                request.emit(JobFinished("failure", {}, reason, fault="machine"))
            else:
                request.emit(JobRetried(reason))
                request.emit(Annotation(0, "warning", f"{reason}; the job is tried once more"))
                self._enqueue(entry)
        self.wake()

    def requeue(self, entry: QueueEntry, reason: str = "", *, is_interruption: bool = False) -> None:
        """Queue a job again without using up its retry. There is no reason if it never began on its machine."""
        with self.lock:
            self._release(entry)
            request = entry.request
            if request.control.stop.stopped:
                request.emit(JobFinished("cancelled", {}, request.control.reason))
            elif entry.has_lent_device:
                request.emit(JobFinished("failure", {}, reason, fault="machine"))
            else:
                if reason:
                    request.emit(JobRetried(reason if is_interruption else "", uses_retry=False))
                    request.emit(Annotation(0, "warning", f"{reason}; the job goes back into the queue"))
                self._enqueue(entry)
        self.wake()

    def fail_unservable(self) -> None:
        """Fail the jobs that have waited too long, and that no machine could ever run."""
        with self.lock:
            for entry in self.waiting():
                timeout = 0 if entry.pinned else self._rules.timeout_seconds
                is_overdue = entry.since < time.time() - timeout
                if is_overdue and all(host.why_incapable(entry) for host in self.pool.hosts_for(entry)):
                    self._dequeue(entry)
                    entry.request.emit(JobFinished("failure", {}, self.why_waiting(entry), fault="machine"))

    def waiting(self) -> list[QueueEntry]:
        """Return the waiting jobs: those that were moved up, and then the oldest first."""
        with self.lock:
            return sorted((entry for queue in self._queues.values() for entry in queue), key=self._order)

    def running(self) -> list[QueueEntry]:
        """Return the jobs that are on a machine."""
        with self.lock:
            return [entry for entry in self._entries.values() if entry.host]

    def why_waiting(self, entry: QueueEntry) -> str:
        """Say why a job has not started."""
        with self.lock:
            if self.is_draining:
                return f"the server {why_draining(self.drain)}"
            if not (hosts := self.pool.hosts_for(entry)):
                return why_no_host(entry, self.pool)
            return why_no_host_takes(entry, hosts)

    def with_reasons(self, entries: Iterable[QueueEntry]) -> Iterator[tuple[QueueEntry, str]]:
        """Yield waiting jobs with why each waits, which is worked out once for those with the same requirements."""
        reasons: dict[Requirements, str] = {}
        for entry in entries:
            if entry.requirements not in reasons:
                reasons[entry.requirements] = self.why_waiting(entry)
            yield entry, reasons[entry.requirements]

    def _update_allowed_groups(self, entry: QueueEntry) -> None:
        entry.requirements = entry.requirements._replace(allowed_groups=self.pool.allowed_groups(entry.repository))

    def _pin(self, request: JobRequest) -> str | None:
        """Name the machine on which a resumed job must go on. A job that is rerun has its old files discarded."""
        run = request.run
        name = self._kept_job_agents(run.id, run.attempt - 1).get(request.job.key) if run.attempt > 1 else None
        if name and not run.resumed and name in self.hosts:
            self.hosts[name].discard_kept_job(request)
        return name if run.resumed else None

    def _rank(self, entry: QueueEntry) -> tuple[float, ...]:
        """Return a job's sort key.

        A move ahead of all counts first, and then priority. Then the repository with the fewest running jobs goes
        first, then the one that was served longest ago.
        """
        hosts, repository = self.pool.hosts_for(entry), entry.repository
        priority = hosts[0].need_of(entry).priority if hosts else 0
        ahead_of_all, *order = self._order(entry)
        return ahead_of_all, -priority, self._running[repository], self._last_served.get(repository, 0), *order

    def _order(self, entry: QueueEntry) -> tuple[float, float, int]:
        """Return a job's sort key within its repository. Of the runs that were moved up, the last goes first."""
        if not (move := self.move_of(entry.request.run)):
            return 0, 0, entry.number
        return -move.time if move.ahead_of_all else 0, -move.time, entry.number

    def _sort(self, queue: _Queue) -> None:
        for entry in sorted(queue, key=self._order):
            queue.move_to_end(entry)

    def _enqueue(self, entry: QueueEntry) -> None:
        log.debug("%s is queued with the labels %s", entry, ", ".join(entry.labels))
        entry.since = time.time()
        queue = self._queues.setdefault((entry.repository, entry.requirements), OrderedDict())
        is_out_of_order = bool(queue) and self._order(entry) < self._order(next(reversed(queue)))
        queue[entry] = None
        if is_out_of_order:
            self._sort(queue)
        self._is_stale = True

    def _dequeue(self, entry: QueueEntry) -> bool:
        """Take a job out of the queue, and say whether it was waiting."""
        if entry not in (queue := self._queues.get(place := (entry.repository, entry.requirements), OrderedDict())):
            return False
        del queue[entry]
        if not queue:
            del self._queues[place]
        for host in self.pool.hosts_for(entry):
            if host.reserved_for is entry:
                host.reserved_for, self._is_stale = None, True
        return True

    def _place(self, host: Host, entry: QueueEntry) -> None:
        self._dequeue(entry)
        entry.waited, entry.since = time.time() - entry.since, time.time()
        self._assign(host, entry)
        self._last_served[entry.repository] = next(self._numbers)
        log.debug("%s is placed on %s after %.1f s", entry, host.name, entry.waited)
        if entry.requirements.group not in (None, host.group):
            entry.request.warn_of_unknown_group()
        host.start(entry)

    def _assign(self, host: Host, entry: QueueEntry) -> None:
        host.take(entry)
        self._running[entry.repository] += 1

    def _release(self, entry: QueueEntry) -> None:
        if entry.host:
            for subscriber in self._subscribers:
                subscriber(entry)
            log.debug("%s has left %s", entry, entry.host.name)
            entry.host.entries.remove(entry)
            self.pool.note_room(entry.host)
            entry.host = None
            self._running[entry.repository] -= 1
            self._is_stale = True
