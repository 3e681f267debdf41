"""Build the parts of the server, but for its HTTP, and start and stop them in order."""

import os
import threading
import time
from collections.abc import Callable
from functools import cache, lru_cache

from bringup.config.home import Home
from bringup.config.model import load_config
from bringup.engine.engine import Engine
from bringup.engine.garbage import collect_garbage, finish_removals
from bringup.engine.recorder import EventRecorder
from bringup.engine.retention import apply_retention
from bringup.errors import OutOfResources
from bringup.insight.ingest import result_ingester
from bringup.isolation.protocol import IsolationKind
from bringup.runs.project_values import ProjectValues
from bringup.server.alerts.outbox import AlertOutbox
from bringup.server.alerts.receivers import read_receivers
from bringup.server.background import PeriodicTask, log
from bringup.server.disk_check import DiskCheck
from bringup.server.queue.approvals import EnvironmentApprovals
from bringup.server.queue.dispatcher import Dispatcher
from bringup.server.queue.local_host import LocalHost
from bringup.server.repos.credentials import ForgeCredentials
from bringup.server.runs.launcher import Launcher
from bringup.server.runs.operations import RunOperations
from bringup.server.runs.resources import ResourceProvider
from bringup.server.runs.run_control import ServerRunControl
from bringup.server.settings import read_settings
from bringup.store.concurrency import ConcurrencyGroups
from bringup.store.database import Database
from bringup.store.device_labels import DeviceLabelStore
from bringup.store.drains import DrainRecord, DrainStore
from bringup.store.environments import Environments
from bringup.store.owners import Owner
from bringup.store.queue_moves import unfinished_moves
from bringup.store.repos import Repos
from bringup.store.reserved_groups import ReservedGroupStore
from bringup.store.run_metadata import RunMetadataStore
from bringup.store.runs import RunStore
from bringup.store.usage import Usage
from bringup.store.vault import Vault
from bringup.system.stop_token import StopToken
from bringup.worker.machine import LocalMachine

_QUEUE_CHECK_SECONDS = 2
_RETENTION_SECONDS = 3600
_REVOKE_SECONDS = 1
_CLOSING_BUSY_SECONDS = 1
_LAST_LOG_SECONDS = 0.5


class Server:
    """The server holds the engine, the queue and the stores of one home."""

    def __init__(self, home: Home, isolation: IsolationKind | None, slots: int | None = None) -> None:
        """Open a home. Raises BringupError if another server has it. With no `isolation` it runs no job itself."""
        self._owner = Owner(home, serves=True)
        self.home = home
        self.config = load_config(home)
        self.settings = read_settings(self.config.settings)
        self.url = self.settings.url  # for links; if it is not configured, whoever listens sets it
        self.stop = StopToken()
        self.database = Database(home)
        self.repos = Repos(self.database)
        self.vault = Vault(self.database)
        self.environments = Environments(self.database)
        self.run_metadata = RunMetadataStore(self.database)
        self.forges = ForgeCredentials(self.vault)
        self.resource_provider = ResourceProvider(
            self.database, self.config, self.vault, self.forges, cache(self._run_control), self.stop
        )
        self.alerts = AlertOutbox(self.database, read_receivers(self.config.settings), lambda: self.url)
        self.usage = Usage(self.database)
        self.recorder = EventRecorder(self.database)
        self._has_agents = not isolation
        self._device_labels = DeviceLabelStore(self.database)
        kept_job_agents = lru_cache(64)(self._kept_job_agents)
        self.dispatcher = Dispatcher(
            home, self.settings.rules, self._wake_engine, kept_job_agents, self._device_labels.labels
        )
        self.dispatcher.subscribe(lambda entry: self.usage.note(entry.usage()))
        self.approvals = EnvironmentApprovals(self.dispatcher, self.environments, self.run_metadata)
        ingester = result_ingester(self.database, self.config)
        self.engine = Engine(
            self.database,
            self.approvals,
            self.recorder,
            ingester,
            self._owner,
            DiskCheck(home).check,
            self._report_shortage,
        )
        self.launcher = Launcher(self.database, self.engine, self.recorder, self.resource_provider, lambda: self.url)
        self.operations = RunOperations(
            self.database, self.engine, self.launcher, self.approvals, self.resource_provider
        )
        self.load_reserved_groups()
        self.local_host = self._local_host(isolation, slots) if isolation else None
        self._engine_thread = threading.Thread(target=self._drive, name="engine")
        self._periodic_tasks = [
            PeriodicTask("queue", self._check_queue),
            PeriodicTask("launcher", self._start_postponed_runs),
            PeriodicTask("retention", self._apply_retention),
            PeriodicTask("tokens", self._revoke_job_tokens),
            *self.alerts.tasks,
        ]

    def add_periodic_task(self, name: str, work: Callable[[], float]) -> PeriodicTask:
        """Add background work. Call this before `start`."""
        self._periodic_tasks.append(periodic_task := PeriodicTask(name, work))
        return periodic_task

    def start(self) -> None:
        """Recover the unfinished runs, and start the engine and the periodic tasks."""
        apply_retention(self.home, self.config)
        ConcurrencyGroups(self.database, self._owner).release_concluded()
        self.dispatcher.set_moves(unfinished_moves(self.database))
        self.launcher.recover()
        self._engine_thread.start()
        for periodic_task in self._periodic_tasks:
            periodic_task.start()

    def drain(self, *, draining: bool, why: DrainRecord | None = None) -> None:
        """Begin or end draining, during which the server takes events and starts no job. A restart ends it too."""
        self.dispatcher.is_draining, self.dispatcher.drain = draining, why or DrainRecord()
        self.dispatcher.reconsider()

    def load_reserved_groups(self) -> None:
        """Give the queue the stored reservations, after a change to them or to the repositories."""
        with self.dispatcher.lock:
            self.dispatcher.set_reserved_groups(ReservedGroupStore(self.database).all())

    def close(self) -> None:
        """Stop the server. Its own jobs are ended, and start afresh with the next server."""
        self.stop.request()
        self.database.busy_seconds = _CLOSING_BUSY_SECONDS
        self.engine.wake()
        for periodic_task in self._periodic_tasks:
            periodic_task.end()
        if self._engine_thread.is_alive():
            self._engine_thread.join()
        self.engine.close()
        self._store_device_labels()
        self.usage.store()

    def _local_host(self, isolation: IsolationKind, slots: int | None) -> LocalHost:
        hidden = ProjectValues(self.config.settings, "").hidden
        machine = LocalMachine(self.home, self.config, isolation, hidden, runs_server_jobs=True)
        host = LocalHost(machine, slots, self.dispatcher, self.recorder.try_flush)
        host.set_drain(DrainStore(self.database).of(host.name))
        self.dispatcher.join(host)
        return host

    def _kept_job_agents(self, run: int, attempt: int) -> dict[str, str]:
        return RunStore(self.database).load(run, attempt).kept_job_machines() if self._has_agents else {}

    def _run_control(self, repo_id: int) -> ServerRunControl:
        return ServerRunControl(
            self.repos, repo_id, self.resource_provider, self.forges, self.launcher, self.operations
        )

    def _wake_engine(self) -> None:
        self.engine.wake()

    def _drive(self) -> None:
        try:
            self.engine.drive(until=lambda: self.stop.stopped)
        except BaseException as error:
            # What is in memory may now differ from what is stored. The next start replays that, as after a kill.
            log.critical("the server cannot go on: %s", error, exc_info=not hasattr(error, "remedy"))
            time.sleep(_LAST_LOG_SECONDS)  # the log is written by another thread
            os._exit(1)

    def _report_shortage(self, shortage: OutOfResources | None) -> None:
        if shortage:
            log.error("the server cannot write, so no job starts for now; running jobs go on: %s", shortage)
        else:
            log.warning("the server can write again")
            self.dispatcher.reconsider()

    def _start_postponed_runs(self) -> float:
        self.launcher.start_postponed()
        return _QUEUE_CHECK_SECONDS

    def _check_queue(self) -> float:
        if self.local_host:
            self.local_host.refresh_capacity()
        self.dispatcher.fail_unservable()
        self._store_device_labels()
        if self.usage.has_unstored:
            self.usage.store()
        return _QUEUE_CHECK_SECONDS

    def _store_device_labels(self) -> None:
        with self.dispatcher.lock:
            labels = frozenset(self.dispatcher.pool.device_labels)
        self._device_labels.save(labels)

    def _revoke_job_tokens(self) -> float:
        self.forges.revoke_tokens_of_ended_jobs(self.database)
        return _REVOKE_SECONDS

    def _apply_retention(self) -> float:
        collect_garbage(self.database, self.config, self.stop, dry_run=False)
        for warning in finish_removals(self.home):
            log.warning("%s", warning)
        self.approvals.reconsider()
        self.launcher.expire_unapproved()
        self.alerts.forget_old()
        self.run_metadata.forget_triggers(self.config.retention.runs_days)
        for repo in self.repos.all():
            self.resource_provider.bare_repo(repo).collect_garbage()
        return _RETENTION_SECONDS
