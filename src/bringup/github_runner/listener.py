"""Run Runner.Listener in a sandbox, and follow what it prints.

The runner is asked to print its diagnostic log. A step can add lines to that, but cannot change or remove one, as it
could in _diag.
"""

from __future__ import annotations

import logging
import os
import re
import signal
import threading
import time
from collections import deque
from datetime import datetime
from typing import Literal

from bringup.github_runner.installation import RunnerInstallation
from bringup.isolation.protocol import JobMachine
from bringup.tuples import NamedTuple
from bringup.workflow.model import Result

_TRACE = re.compile(r"\[(RUNNER|WORKER) (\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ) \w+ +([\w.`]+)\] ?(.*)", re.DOTALL)
_JOB_STARTED = re.compile(r"[\d-]+ [\d:]+Z: Running job: (.*)")
_JOB_ENDED = re.compile(r"[\d-]+ [\d:]+Z: Job .* completed with result: (\w+)")
_JOB_ENDED_TRACE = re.compile(r"finish job request for job \S+ with result: (\w+)")
_JOB_ID = re.compile(r"Start renew job request \d+ for job ([\w-]+)\.")
_RETRY = re.compile(r"will be retried in|^Back off |^Sleeping for .* before retrying")
_RESULTS: dict[str, Result] = {
    "Succeeded": "success",
    "SucceededWithIssues": "success",
    "Canceled": "cancelled",
    "Skipped": "skipped",
}
_TOO_OLD_CODES = 3, 4, 7  # it was told to update itself, or GitHub has refused its version
_MAX_LINE_BYTES = 2**20
_MAX_MESSAGE_BYTES = 2**25
_MAX_STEPS = 10_000

_logger = logging.getLogger(__name__)


class TracedStep:
    """This is a step, as far as the runner's diagnostic log has told of it."""

    def __init__(self, name: str, not_before: float) -> None:
        self.name = name
        self.not_before = not_before  # the log has whole seconds
        self.started = time.time()  # when bringup heard of it, as is the next
        self.ended: float | None = None
        self.is_background = False
        self.inner_steps = 0  # that a composite action has run
        self.has_masked = False  # a value, with ::add-mask::
        self.continues_on_error = False  # and has failed
        self.conclusion: Result = "cancelled"

    def finish(self, result: str) -> None:
        """Record its end, with the runner's word for its result. That is empty for most steps that succeed."""
        self.conclusion = _RESULTS.get(result or "Succeeded", "failure")
        self.ended = time.time()


class ListenerExit(NamedTuple):
    """This says why a listener ended without a job."""

    reason: str
    is_too_old: bool


class RunnerListener:
    """This is a running Runner.Listener. Two threads keep its attributes up to date."""

    def __init__(self, machine: JobMachine, installation: RunnerInstallation, env: dict[str, str]) -> None:
        self.is_listening = False
        self.job_name: str | None = None
        self.job_id = ""
        self.message_lines: list[str] = []
        self.steps: list[TracedStep] = []  # the first is the job-started hook
        self.is_cancelled = False
        self._result: Result | None = None
        self._background_steps: dict[str, TracedStep] = {}  # that are running, by id
        self._state: Literal["waiting", "message", "job"] = "waiting"
        self._message_bytes = 0
        self._has_retried = False
        self._errors: deque[str] = deque(maxlen=3)
        env = {**machine.environment, **env, "ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT": "1"}
        self._process = machine.spawn([f"{installation.root}/bin/Runner.Listener", "run"], env, installation.root)
        self._readers = [
            threading.Thread(target=self._read, args=[stream, bool(index)], daemon=True)
            for index, stream in enumerate(self._process.outputs)
        ]
        for reader in self._readers:
            reader.start()

    @property
    def exit_code(self) -> int | None:
        """Return its exit code, or None while it runs."""
        return self._process.wait(0)

    @property
    def result(self) -> Result | None:
        """Return the job's result, once that is reported. A step could report a success and then kill the runner."""
        was_killed = (self.exit_code or 0) > 128
        return None if was_killed and self._result in ("success", "skipped") else self._result

    def has_ended(self, seconds: float) -> bool:
        """Wait this long for its end, and return whether that has come."""
        return self._process.wait(seconds) is not None

    def interrupt(self) -> None:
        """Have it end its job and tell GitHub, as Ctrl-C does."""
        self._process.signal(signal.SIGINT)

    def read_rest(self) -> None:
        """Wait until all that it printed is read. Call it once it has ended."""
        for reader in self._readers:
            reader.join(5)  # a process that hangs in a driver may hold the pipe

    def exit(self) -> ListenerExit:
        """Return why it has ended."""
        code, errors = self.exit_code, " ".join(self._errors)
        is_too_old = code in _TOO_OLD_CODES or "is deprecated" in errors
        return ListenerExit(errors or f"its exit code is {code}", is_too_old)

    def _read(self, stream: int, is_stderr: bool) -> None:
        with os.fdopen(stream, "rb") as lines:
            while data := lines.readline(_MAX_LINE_BYTES):
                line = data.decode(errors="replace").rstrip("\r\n")
                if is_stderr:
                    self._read_error(line)
                elif not (trace := _TRACE.fullmatch(line)):
                    self._read_status(line)
                elif trace[1] == "RUNNER":
                    self._read_listener_trace(trace[4])
                else:
                    self._read_worker_trace(trace[2], trace[3], trace[4])

    def _read_error(self, line: str) -> None:
        if line.strip():
            self._errors.append(line.strip()[:300])

    def _read_status(self, line: str) -> None:
        self.is_listening |= line.endswith("Listening for Jobs")
        if self.job_name is None and (found := _JOB_STARTED.fullmatch(line)):
            self.job_name = found[1]
        elif found := _JOB_ENDED.fullmatch(line):
            self._add_result(found[1])

    def _add_result(self, result: str) -> None:
        if self._result in (None, "success", "skipped"):  # so that no line of a step's can undo a failure
            self._result = _RESULTS.get(result, "failure")

    def _read_listener_trace(self, text: str) -> None:
        if found := _JOB_ID.fullmatch(text):
            self.job_id = self.job_id or found[1]
        elif found := _JOB_ENDED_TRACE.fullmatch(text):
            self._add_result(found[1])
        elif text.startswith("Send job cancellation message"):
            self.is_cancelled = True
        elif _RETRY.search(text) and self.job_name is None and not self._has_retried:
            self._has_retried = True
            _logger.warning(
                "An idle runner cannot reach GitHub, and keeps trying: %s", re.sub(r"\?\S+", "", text)[:300]
            )

    def _read_worker_trace(self, second: str, source: str, text: str) -> None:
        if source == "Worker":
            if self._state == "message" and self._message_bytes < _MAX_MESSAGE_BYTES:
                self.message_lines.append(text)
                self._message_bytes += len(text)
            elif self._state == "waiting" and text.startswith("Job message:"):
                self._state = "message"
        elif source == "StepsRunner":
            self._state = "job"
            self._read_step_trace(second, text)
        elif source == "BackgroundStepCoordinator" and self.steps:
            self._read_background_trace(text)
        elif source == "CompositeActionHandler" and text.startswith("Starting: ") and self.steps:
            self.steps[-1].inner_steps += 1
        elif text == "Updated step result (continue on error)" and self.steps and not self.steps[-1].inner_steps:
            self.steps[-1].continues_on_error = True
        elif source == "AddMaskCommandExtension" and self.steps:
            for step in self.steps[-1], *self._background_steps.values():  # the log does not say which it was
                step.has_masked = True

    def _read_step_trace(self, second: str, text: str) -> None:
        if found := re.match(r"Processing step: DisplayName='(.*?)'?$", text):
            if len(self.steps) < _MAX_STEPS:
                self.steps.append(TracedStep(found[1], datetime.fromisoformat(second).timestamp()))
            return
        if not self.steps or (step := self.steps[-1]).ended or step.is_background:
            return
        if found := re.search(r"with current step result '(\w*)'", text):
            step.finish(found[1])

    def _read_background_trace(self, text: str) -> None:
        if found := re.fullmatch(r"Background step '(.*)' waiting for slot\.", text):
            self.steps[-1].is_background = True
            self._background_steps[found[1]] = self.steps[-1]
        found = re.fullmatch(r"Background step '(.*)' completed with result: (\w*)", text)
        if found and (step := self._background_steps.pop(found[1], None)):
            step.finish(found[2])
