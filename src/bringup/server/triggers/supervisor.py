"""Run the background threads of each repository, and report their health."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from typing_extensions import TypedDict

from bringup.errors import NotFound
from bringup.server.background import PeriodicTask
from bringup.server.core import Server
from bringup.server.repos.bare_repo import RemoteUnreachable
from bringup.server.triggers.context import RepoContext
from bringup.server.triggers.delivery_worker import DeliveryWorker
from bringup.server.triggers.merge_worker import MergeWorker
from bringup.server.triggers.polling import Poller
from bringup.server.triggers.run_listener import RunListener
from bringup.server.triggers.schedules import CronScheduler
from bringup.server.triggers.status_sender import StatusSender
from bringup.store.repos import RepoRecord
from bringup.store.run_json import Time
from bringup.units import DAY

_LOOK_SECONDS = 0.2
_SYNC_SECONDS = 5
_SETTLE_SECONDS = 0.5
_CLEANUP_SECONDS = 3600
_KEEP_SECONDS = 40 * DAY  # longer than a run may wait, or a forge deliver again


class Trouble(TypedDict):  # these two names are public, in the OpenAPI document
    """This is an error in one kind of work, which stays until that work succeeds."""

    of: str
    message: str
    since: Time | None


class Health(TypedDict):
    """This says how a repository's polls, deliveries and statuses are doing."""

    polled: Time | None
    last_webhook: Time | None
    deliveries_waiting: int
    deliveries_since: Time | None
    statuses_waiting: int
    statuses_since: Time | None
    errors: list[Trouble]


class RepoWorkers:
    """This holds the threads of one repository: deliveries, merges, polls, schedules, statuses and cleanup."""

    def __init__(self, server: Server, repo: RepoRecord, on_event_done: Callable[[], None]) -> None:
        self.delivery_worker, self.poller = DeliveryWorker(repo.name), Poller(repo.name)
        self.cron_scheduler, self.sender = CronScheduler(repo.name), StatusSender(repo.name)
        self.merge_worker = MergeWorker(repo.name)
        self._new_context = partial(RepoContext, server, repo.id)
        self._on_event_done = on_event_done
        self._has_fetched = False
        names = "events", "merges", "polls", "schedules", "statuses", "cleanup"
        works = (
            self._process,
            self._merge,
            self._poll,
            self._run_schedules,
            self.sender.work,
            _delete_old_rows,
        )
        self.tasks: dict[str, PeriodicTask] = {}
        for name, work in zip(names, works, strict=True):
            self.tasks[name] = PeriodicTask(f"{repo.name} {name}", partial(self._run_task, work))

    def wake(self) -> None:
        """Process the waiting deliveries and statuses now."""
        self.tasks["events"].wake()
        self.tasks["statuses"].wake()

    def try_again(self) -> None:
        """Run all tasks now, without the backoff from earlier failures."""
        self.sender.not_before = self.poller.pulls_not_before = 0
        for task in self.tasks.values():
            task.wake()

    def _run_task(self, work: Callable[[RepoContext], float]) -> float:
        try:
            context = self._new_context()
        except NotFound:  # it is being removed
            return _SYNC_SECONDS
        return work(context)

    def _process(self, context: RepoContext) -> float:
        if not (seconds := self.delivery_worker.work(context)):
            self.tasks["schedules"].wake()
            self.tasks["merges"].wake()
            self._on_event_done()
        return seconds

    def _merge(self, context: RepoContext) -> float:
        if not (seconds := self.merge_worker.work(context)):
            self._on_event_done()
        return seconds

    def _poll(self, context: RepoContext) -> float:
        seconds = self.poller.work(context)
        if not self.delivery_worker.backoff.failures:  # else it keeps to its own pauses
            self.tasks["events"].wake()
        return seconds

    def _run_schedules(self, context: RepoContext) -> float:
        if self._has_fetched:
            time.sleep(_SETTLE_SECONDS)  # reading all workflows must not slow the start of a push's jobs
        else:
            with suppress(RemoteUnreachable):  # which the next poll or event reports
                context.bare_repo.fetch()
                self._has_fetched = True
        return self.cron_scheduler.work(context)


def _delete_old_rows(context: RepoContext) -> float:
    context.inbox.forget(time.time() - _KEEP_SECONDS)
    context.outbox.forget(time.time() - _KEEP_SECONDS)
    return _CLEANUP_SECONDS


class RepoSupervisor:
    """This starts and stops the workers of each repository."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._workers: dict[int, RepoWorkers] = {}
        self._lock = threading.Lock()
        self._is_running = False
        self._run_listener: RunListener | None = None

    def enable(self) -> None:
        """Have the workers start with the server. Call it before `Server.start()`."""
        self._run_listener = RunListener(self._server, self.wake)
        self._server.add_periodic_task("supervisor", self._supervise)

    def find(self, repo: int) -> RepoWorkers | None:
        """Return the workers of a repository, if they are running."""
        return self._workers.get(repo)

    def wake(self, repo: int) -> None:
        """Wake the workers of a repository. If they are not running, what is stored is processed when they start."""
        if workers := self.find(repo):
            workers.wake()

    def try_again(self, repo: int) -> None:
        """Have the workers of a repository run now, without the backoff from earlier failures."""
        if workers := self.find(repo):
            workers.try_again()

    def sync_workers(self) -> None:
        """Start workers for new repositories, and stop those of removed ones."""
        with self._lock:
            repos = {repo.id: repo for repo in self._server.repos.all()} if self._is_running else {}
            ended = [self._workers.pop(gone) for gone in self._workers.keys() - repos.keys()]
            for new in repos.keys() - self._workers.keys():
                self._workers[new] = RepoWorkers(self._server, repos[new], self._wake_run_listener)
                for task in self._workers[new].tasks.values():
                    task.start()
        for workers in ended:
            for task in workers.tasks.values():
                task.end()

    def health(self, repo: RepoRecord) -> Health:
        """Describe a repository's polls, backlogs and errors."""
        context = RepoContext(self._server, repo.id)
        workers = self.find(repo.id) or RepoWorkers(self._server, repo, self._wake_run_listener)
        deliveries, statuses = context.inbox.backlog(), context.outbox.backlog()
        merges = context.pending_merges.backlog()
        backoffs = {
            "poll": workers.poller.backoff,
            "pulls": workers.poller.pull_backoff,
            "events": workers.delivery_worker.backoff,
            "merges": workers.merge_worker.backoff,
            "schedules": workers.cron_scheduler.backoff,
            "statuses": workers.sender.backoff,
        }
        return Health(
            polled=workers.poller.polled,
            last_webhook=context.inbox.last_webhook(),
            deliveries_waiting=deliveries.size + merges.size,
            deliveries_since=merges.since or deliveries.since,
            statuses_waiting=statuses.size,
            statuses_since=statuses.since,
            errors=[
                Trouble(of=of, message=one.message, since=one.since) for of, one in backoffs.items() if one.message
            ],
        )

    def _wake_run_listener(self) -> None:
        if self._run_listener:
            self._run_listener.wake()

    def _supervise(self) -> float:
        """Keep the workers in sync until the server stops, and then end their threads."""
        self._is_running, next_sync = True, 0.0
        while not self._server.stop.stopped:
            if time.monotonic() >= next_sync:
                self.sync_workers()
                next_sync = time.monotonic() + _SYNC_SECONDS
            time.sleep(_LOOK_SECONDS)
        self._is_running = False
        self.sync_workers()
        return _SYNC_SECONDS
