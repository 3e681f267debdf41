"""Read a server's runs and logs into the form that local ones have."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from threading import Lock
from typing import Any

from bringup.client.api import ApiClient, path
from bringup.config.home import Home
from bringup.store.events import RECORDED_KINDS, JobFinished, Output
from bringup.store.logs import LogReader, logs_folder
from bringup.store.records import JobRecord, RunInfo, RunRecord
from bringup.store.run_json import Event, Run, RunSummary


def known_fields(kind: Any, fields: Mapping[str, Any]) -> Any:
    """Build a named tuple from JSON, and ignore the fields that a newer server adds."""
    return kind(**{name: fields[name] for name in kind._fields if name in fields})


class RemoteRun(RunRecord):
    """This is one attempt of a run on a server. Its JSON has the server's fields, and it has no jobs until `replay`."""

    def __init__(self, summary: RunSummary) -> None:
        numbers = int(summary["id"]), summary["number"], summary["attempt"]
        super().__init__(*numbers, known_fields(RunInfo, summary), summary["created"], summary["resumed"])
        self._last_event = -1
        self._details: Run
        self._set_summary(summary)

    def summary_json(self) -> RunSummary:
        """Return the JSON that the server last sent."""
        return self._summary

    def as_json(self) -> Run:
        """Return the server's JSON, with each job as its events have it, which may be a moment newer."""
        sent = {job["key"]: job for job in self._details["jobs"]}
        jobs = self.server_jobs_json({key: job["waiting"] for key, job in sent.items()})
        return {**self._details, "jobs": [{**sent.get(job["key"], job), **job} for job in jobs]}

    def refresh(self, api: ApiClient, lock: Lock) -> None:
        """Fetch the run again, and apply its new events."""
        self.replay(api, api.get(path("runs", self.id), attempt=self.attempt), lock)

    def replay(self, api: ApiClient, details: Run, lock: Lock) -> None:
        """Fetch the new events and apply them. They are fetched after `details`, so a run that has ended has all."""
        events: list[Event] = api.get(path("runs", self.id, "events"), attempt=self.attempt, after=self._last_event)
        with lock:
            for event in events:
                if kind := RECORDED_KINDS.get(event["kind"]):
                    self.apply(event["job"], known_fields(kind, event["data"]), event["time"])
                self._last_event = event["sequence"]
            self._details = details
            self._set_summary(details)
            for job in self.jobs.values():
                if self.finished and not job.end:
                    job.apply(JobFinished("cancelled", {}, self.reason), self.finished)

    def _set_summary(self, summary: RunSummary) -> None:
        self._summary, self.result, self.reason = summary, summary["result"], summary["reason"]
        self.finished = self.created + (summary["seconds"] or 0) if self.result else None


class RemoteLog:
    """This copies a server's log to where a local one would be in `home`, and reads it from there."""

    def __init__(self, api: ApiClient, home: Home, run: RunRecord, job: JobRecord) -> None:
        self._api = api
        self._run = run
        self._job = job
        self._place = home, run.id, os.path.basename(job.log)
        self._reader = LogReader(*self._place)
        self._identity = ""
        self._is_complete = False
        self._count = self._to_skip = 0
        self._early: list[tuple[Output, float]] = []

    def read(self) -> Iterator[tuple[Output, float]]:
        """Yield the new records. The lines of a step wait until the run's record tells of that step."""
        job = self._job
        if (job.start or job.end or job.retries) and not self._is_complete:
            self._api.with_retries(self.fetch)
        latest_step = max((0, *job.steps, *job.void_steps))
        early, self._early = self._early, []
        for record in chain(early, self._unread()):
            if not job.end and (self._early or record[0].step > latest_step):
                self._early.append(record)
            else:
                yield record

    def fetch(self) -> None:
        """Download what the copy lacks."""
        home, run, name = self._place
        os.makedirs(folder := logs_folder(home, run), exist_ok=True)
        with open(os.path.join(folder, name), "ab") as file:
            offset = file.tell() if self._identity else 0
            query = {"job": self._job.key, "attempt": self._run.attempt, "offset": offset, "id": self._identity}
            with self._api.exchange("GET", path("runs", run, "log"), **query) as response:
                if response.headers["X-Log-Offset"] == "0":  # after a restart it has the same records in other bytes
                    file.truncate(0)
                    self._reader, self._to_skip = LogReader(*self._place), self._count
                self._identity = response.headers["X-Log-Id"]
                self._api.download(response, file)
        self._is_complete = response.headers["X-Log-Complete"] == "true"

    def _unread(self) -> Iterator[tuple[Output, float]]:
        records = self._reader.read()
        self._to_skip -= sum(1 for _ in islice(records, self._to_skip))
        for record in records:
            self._count += 1
            yield record
