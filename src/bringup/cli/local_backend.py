"""Read and change the runs, stored files and devices of this home."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from functools import cached_property
from typing import IO

from bringup.cli.run_results import RunFindings, findings_of
from bringup.config.home import Home
from bringup.config.model import load_config
from bringup.devices.manager import DeviceManager
from bringup.devices.status import DeviceStatus
from bringup.devices.status_json import Device, Machine
from bringup.insight.timing import timing_of
from bringup.runs.rerun import StoredInvocation
from bringup.store.artifacts import Artifact, list_artifacts, open_artifact
from bringup.store.cache import CacheEntry, list_entries, remove_entries
from bringup.store.database import Database
from bringup.store.logs import LogReader
from bringup.store.records import JobRecord, RunRecord
from bringup.store.runs import RunStore
from bringup.store.timing_json import RunTiming
from bringup.system import this_machine
from bringup.warm.report import WarmReport, warm_report

_POLL_SECONDS = 0.25


class LocalBackend:
    """This reads and changes this home, with the same methods as RemoteBackend has for a server."""

    def __init__(self) -> None:
        self._home = Home.from_environment()

    def latest(self, limit: int, repository: str | None = None) -> list[RunRecord]:
        """Return the newest runs without their jobs, or all runs if `limit` is negative."""
        return RunStore(self.database).latest(limit, repository)

    def load(self, run_id: int, attempt: int | None = None) -> RunRecord:
        """Return an attempt of a run with its jobs, by default the latest attempt."""
        return RunStore(self.database).load(run_id, attempt)

    def poll(self, run: RunRecord) -> RunRecord:
        """Return the same attempt as it is after a short pause."""
        time.sleep(_POLL_SECONDS)
        return self.load(run.id, run.attempt)

    def is_served(self, run: RunRecord) -> bool:
        """Return whether a server made the run."""
        return StoredInvocation.load(self.database, run.id).served

    def log(self, run: RunRecord, job: JobRecord) -> LogReader:
        """Return a reader of a job's log, which gives each line once."""
        return LogReader(self._home, run.id, job.log)

    def home_for_report(self, run: RunRecord) -> Home:
        """Return a home that has the logs of the run's failed jobs."""
        return self._home

    def findings(self, run: RunRecord) -> RunFindings:
        """Return the tests, coverage and metrics of a run."""
        return findings_of(self.database, run)

    def timing(self, run: RunRecord) -> RunTiming | None:
        """Return where the time of a run went, or None until it has ended."""
        return timing_of(self.database, run)

    def remarks(self, run: RunRecord) -> Iterable[str]:
        """Return the lines to add to a run's report, which only a server has."""
        return ()

    def cancel(self, run: RunRecord, *, force: bool) -> None:
        """Ask the process that drives a run to cancel it."""
        RunStore(self.database).request_cancel(run, force=force)

    def artifacts(self, run: RunRecord) -> list[Artifact]:
        """Return the artifacts of an attempt."""
        return list_artifacts(self.database, run.id, run.attempt)

    def open_artifact(self, artifact: Artifact) -> IO[bytes]:
        """Open an artifact for reading."""
        return open_artifact(self.database, artifact)

    def cache(self, repository: str | None, prefix: str, *, clear: bool) -> list[CacheEntry]:
        """Return the cache entries that match, and with `clear` remove them."""
        entries = list_entries(self.database, repository=repository, prefix=prefix)
        if clear:
            remove_entries(self.database, entries)
        return entries

    def warm_files(self, repository: str | None, *, clear: bool) -> list[WarmReport]:
        """Sum up the warm caches and snapshots, and with `clear` remove them."""
        quota_bytes = load_config(self._home).warm.quota_bytes
        return [warm_report(self._home, this_machine.host_name(), quota_bytes, repository or "", clear=clear)]

    def devices(self) -> list[Device]:
        """Return the state of each device."""
        return DeviceStatus(self._devices).devices()

    def machine(self) -> Machine:
        """Return the state of this machine, with who holds a lease and who waits for one."""
        return DeviceStatus(self._devices).machine()

    def quarantine(self, device: str, reason: str) -> None:
        """Take a device, or the machine, out of service."""
        self._devices.quarantine.add(device, reason or f"{self.user_name(os.getuid())} said so")

    def restore(self, device: str) -> None:
        """Put a device, or the machine, back into service."""
        self._devices.quarantine.restore(device)

    def user_name(self, uid: int) -> str:
        """Return the name of a user, or the uid if it has none."""
        return this_machine.user_name(uid)

    @cached_property
    def database(self) -> Database:
        """Open the home's database on first use."""
        return Database(self._home)

    @cached_property
    def _devices(self) -> DeviceManager:
        return DeviceManager(self._home, load_config(self._home).settings)
