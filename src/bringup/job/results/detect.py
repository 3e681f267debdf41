"""Notice results in what a job prints and leaves behind. A job that has none loads no reader."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from bringup.errors import BringupError, out_of_resources
from bringup.job.results.report_files import ReportFiles
from bringup.reports.sniff import may_hold_results
from bringup.system.stop_token import Stopped, StopToken
from bringup.workflow.model import Step, Use

if TYPE_CHECKING:
    from bringup.actions.services import Services
    from bringup.isolation.protocol import JobMachine, MachineSpec
    from bringup.job.logs.step_log import StepLog
    from bringup.job.results.buffer import ResultBuffer
    from bringup.job.shortages import ShortageRetry
    from bringup.job.spec import JobSpec
    from bringup.reports.logs import TestLogReaders

_LOOK_BACK_BYTES = 2**16
_LONG_STEP_SECONDS = 1  # a job with none as long is not worth the time that it takes to record its steps
_TIMED_STEP_SECONDS = 0.1
_FETCHING_ACTIONS = ("checkout", "cache", "download-artifact", "action-download-artifact")  # by any owner


class ResultCollector:
    """This collects the results of one try of a job."""

    def __init__(self, log: StepLog, retry: ShortageRetry, stop: StopToken) -> None:
        self._log = log
        self._retry = retry
        self._stop = stop
        self._files = ReportFiles()
        self._buffer: ResultBuffer | None = None
        self._lock = threading.Lock()
        self._step_times: list[tuple[str, float]] = []

    def buffer(self) -> ResultBuffer:
        """Return the buffer for results, which is created on first use. Any thread may call it."""
        from bringup.job.results.buffer import ResultBuffer

        with self._lock:
            self._buffer = self._buffer or ResultBuffer(self._log)
            return self._buffer

    def ignoring_fetched_files(self, step: Step, stage: str) -> AbstractContextManager[None]:
        """Ignore the reports that a step fetches from a repository, a cache or another job."""
        action = step.body.action.repository if isinstance(step.body, Use) else ""
        return self._files.ignoring() if _fetches(action) and stage == "main" else nullcontext()

    def ignore_fetched_files(self, action: str, times: range) -> None:
        """Do so afterwards for a step that used the action OWNER/NAME at these times, in nanoseconds."""
        if _fetches(action):
            self._files.ignore(times)

    def add_step_time(self, name: str, seconds: float) -> None:
        """Record how long a successful step took, unless it was very short."""
        if seconds >= _TIMED_STEP_SECONDS:
            self._step_times.append((name, seconds))

    def read_bazel_testlogs(self, machine: JobMachine) -> None:
        """Read the reports behind Bazel's links. Those lead out of the workspace, so the job must have its machine."""
        retry, log, stop = self._retry.call, self._log, self._stop
        try:
            for name, path, is_own in retry(lambda: list(self._files.behind_bazel_links(machine, log)), log, stop):
                retry(partial(self.buffer().read_bazel_file, name, path, is_own=is_own), log, stop)
        except (BringupError, OSError, Stopped) as error:  # as when a step has removed the workspace
            if shortage := out_of_resources(error):
                self._log.warning(f"Bazel's test reports are not read: {shortage.cause}")

    def finish(self, spec: JobSpec, machine_spec: MachineSpec, services: Services | None, workspace: str) -> None:
        """Read the job's report files and send all results. `workspace` is the path that the job saw.

        Call it once the job's processes are gone, so that nothing more is printed and no file changes.
        A job with no `services` has fetched its commit itself.
        """
        folders = machine_spec.folders
        find = partial(self._files.find, {"": folders.workspace, "$RUNNER_TEMP/": folders.temp}, self._log)
        for name, path in self._retry.call(find, self._log, self._stop):
            self._retry.call(partial(self.buffer().read_file, name, path), self._log, self._stop)
        if any(seconds >= _LONG_STEP_SECONDS for _, seconds in self._step_times):
            self.buffer().add_step_times(self._step_times)
        if self._buffer:
            self._buffer.send(spec, machine_spec, services, workspace)


def _fetches(action: str) -> bool:
    return action.lower().partition("/")[2] in _FETCHING_ACTIONS


class ResultDetector:
    """This detects test results in one stream of a process, after masking."""

    def __init__(self, new_readers: Callable[[], TestLogReaders]) -> None:
        self._new_readers = new_readers
        self._readers: TestLogReaders | None = None
        self._unread: deque[bytes] = deque()
        self._unread_bytes = 0

    def feed(self, lines: bytes) -> None:
        """Look at the next lines, and pass them to the readers if they may hold results."""
        self._unread.append(lines)
        self._unread_bytes += len(lines)
        if (self._readers and self._readers.is_busy) or may_hold_results(lines):
            self._readers = self._readers or self._new_readers()
            self._readers.read(b"".join(self._unread))
            self._unread.clear()
            self._unread_bytes = 0
        while self._unread and self._unread_bytes - len(self._unread[0]) >= _LOOK_BACK_BYTES:
            self._unread_bytes -= len(self._unread.popleft())

    def close(self) -> None:
        """Tell the readers that the stream has ended."""
        if self._readers:
            self._readers.finish()
