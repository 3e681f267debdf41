"""Read and change the runs, stored files and devices of a server, for the commands that also work locally."""

from __future__ import annotations

import tempfile
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any

from bringup.client.api import ApiClient, path
from bringup.client.errors import ServerRefused
from bringup.client.records import RemoteLog, RemoteRun, known_fields
from bringup.config.home import Home
from bringup.devices.status_json import Device, Machine
from bringup.store.artifacts import Artifact
from bringup.store.cache import CacheEntry
from bringup.store.records import JobRecord, RunRecord
from bringup.store.run_json import Run
from bringup.store.timing_json import RunTiming
from bringup.warm.report import WarmReport

POLL_SECONDS = 0.5


class RemoteBackend:
    """This is the Backend of the commands when they talk to a server."""

    def __init__(self, api: ApiClient) -> None:
        self.api = api
        self.lock = threading.Lock()  # held while a record changes

    def latest(self, limit: int, repository: str | None = None) -> list[RunRecord]:
        """Return the newest runs without their jobs, or all runs if `limit` is negative."""
        repos = self.api.get("repos") if repository else ()
        name = next((repo["name"] for repo in repos if repo["full_name"] == repository), repository)
        return list(map(RemoteRun, self.api.pages("runs", limit, repo=name)))

    def load(self, run_id: int, attempt: int | None = None) -> RunRecord:
        """Return an attempt of a run with its jobs, by default the latest attempt."""
        return self.record_of(self.api.get(path("runs", run_id), attempt=attempt))

    def record_of(self, details: Run) -> RunRecord:
        """Return the record, with its jobs, of a run that a response describes."""
        run = RemoteRun(details)
        self.api.with_retries(lambda: run.replay(self.api, details, self.lock))
        return run

    def poll(self, run: RunRecord) -> RunRecord:
        """Return the same attempt as it is after a short pause."""
        assert isinstance(run, RemoteRun)
        time.sleep(POLL_SECONDS)
        self.api.with_retries(lambda: run.refresh(self.api, self.lock))
        return run

    def log(self, run: RunRecord, job: JobRecord) -> RemoteLog:
        """Return a reader of a job's log, which gives each line once."""
        return RemoteLog(self.api, Home(self._log_folder.name), run, job)

    def home_for_report(self, run: RunRecord) -> Home:
        """Download the logs of the run's failed jobs, and return the home that has them."""
        for job in run.jobs.values():
            if job.result == "failure":
                self.api.with_retries(self.log(run, job).fetch)
        return Home(self._log_folder.name)

    def findings(self, run: RunRecord) -> dict[str, Mapping[str, Any]]:
        """Return the tests, coverage and metrics of a run."""
        return dict(self.api.with_retries(lambda: self.api.get(path("runs", run.id, "findings"), attempt=run.attempt)))

    def timing(self, run: RunRecord) -> RunTiming | None:
        """Return where the time of a run went, or None until it has ended or if the server is too old to tell."""
        try:
            timing: RunTiming | None = self.api.get(path("runs", run.id, "timing"), attempt=run.attempt)
        except ServerRefused as error:
            if error.status != 404:
                raise
            return None
        return timing

    def waiting_reasons(self, run: RunRecord) -> dict[str, str | None]:
        """Return why each job waits, by its key."""
        assert isinstance(run, RemoteRun)
        return {job["key"]: job["waiting"] for job in run.as_json()["jobs"]}

    def remarks(self, run: RunRecord) -> Iterator[str]:
        """Yield the lines to add to a run's report: why it waits, what to do next, and its page."""
        assert isinstance(run, RemoteRun)
        details = run.as_json()
        if details["waiting"]:
            yield f"It waits: {details['waiting']}"
        yield from (f"{job['name']} waits: {job['waiting']}" for job in details["jobs"] if job["waiting"])
        if details["awaits_approval"] or details["pending_reviews"]:
            yield f"It waits for a review. Let it go on with: bringup approve {run.id}"
        if any(job.end and job.end.kept for job in run.jobs.values()) and self.api.with_retries(lambda: self.kept(run)):
            yield f"Step inside with: bringup shell {run.id}    Go on from there with: bringup resume {run.id}"
        latest = self.api.with_retries(lambda: self.api.get(path("runs", run.id)))["attempt"]
        attempt = "" if run.attempt == latest else f"?attempt={run.attempt}"
        yield f"Its page is {details['url']}{attempt}"

    def kept(self, run: RunRecord) -> Collection[str]:
        """Return the keys of the jobs that a shell can enter."""
        return list(self.api.get(path("runs", run.id, "kept")))

    def cancel(self, run: RunRecord, *, force: bool) -> None:
        """Cancel a run."""
        self.api.call("POST", path("runs", run.id, "cancel"), {"force": force})

    def artifacts(self, run: RunRecord) -> list[Artifact]:
        """Return the artifacts of an attempt."""
        listed = self.api.get(path("runs", run.id, "artifacts"), attempt=run.attempt)
        return [known_fields(Artifact, one) for one in listed]

    @contextmanager
    def open_artifact(self, artifact: Artifact) -> Iterator[IO[bytes]]:
        """Download an artifact, and give it as a temporary file."""
        route = path("runs", artifact.run, "artifacts", artifact.name)
        with tempfile.TemporaryFile() as file:
            with self.api.exchange("GET", route, attempt=artifact.attempt) as response:
                self.api.download(response, file)
            file.seek(0)
            yield file

    def cache(self, repository: str | None, prefix: str, *, clear: bool) -> list[CacheEntry]:
        """Return the cache entries that match, and with `clear` remove them."""
        entries = self.api.call("DELETE" if clear else "GET", "cache", repo=repository, prefix=prefix)
        return [known_fields(CacheEntry, entry) for entry in entries]

    def warm_files(self, repository: str | None, *, clear: bool) -> list[WarmReport]:
        """Sum up the warm caches and snapshots of the server and its agents, and with `clear` remove them."""
        try:
            return list(self.api.call("DELETE" if clear else "GET", "cache/warm", repo=repository))
        except ServerRefused as refusal:
            if refusal.status != 404:  # as from a server of an earlier release
                raise
            return []

    def devices(self) -> list[Device]:
        """Return the state of each device."""
        return list(self.api.get("devices"))

    def machine(self) -> Machine | None:
        """Return the state of the server's own machine, or None if it runs no jobs itself."""
        machine: Machine | None = self.api.get("devices/machine")
        return machine

    def quarantine(self, device: str, reason: str) -> None:
        """Take a device, or a machine, out of service."""
        self._change_quarantine("PUT", device, {"reason": reason})

    def restore(self, device: str) -> None:
        """Put a device, or a machine, back into service."""
        self._change_quarantine("DELETE", device, None)

    def user_name(self, uid: int) -> str:
        """Return a uid as it is, since this machine does not know the server's users."""
        return str(uid)

    def _change_quarantine(self, method: str, name: str, body: object) -> None:
        machine, _, device = name.rpartition("/")
        self.api.call(method, path("devices", device, "quarantine"), body, machine=machine or None)

    @cached_property
    def _log_folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="bringup-logs-")
