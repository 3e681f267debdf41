"""Turn the steps and the log of a job of GitHub's runner into bringup's events."""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Iterator

from bringup.github_runner.job_log import JobLogPages, LogLine
from bringup.github_runner.listener import RunnerListener, TracedStep
from bringup.job.commands.workflow_commands import parse_command, record_metric
from bringup.job.logs.step_log import StepLog
from bringup.job.results.detect import ResultCollector, ResultDetector
from bringup.secrets.masking import Masker
from bringup.store.events import Annotation, StepFinished, StepStarted, Style

# How the runner begins the log of a step. That of bringup's hook goes to the job itself.
_FIRST_LINE = re.compile(
    rb"##\[group\](Run (?!'/__runner/)|Checking docker version|Pull down action image|Building docker image)"
    rb"|Post job cleanup\.$|Stop and remove container: |Print service container logs: "
)
_LAST_STEP_ENDED = re.compile(rb"(Evaluate and set (job outputs|environment url)|Cleaning up orphan processes)$")
_ACTION = re.compile(rb"##\[group\]Run ([\w.-]+/[\w.-]+)[\w./-]*@\S+$")
_ACTION_MARKERS = b"##[start-action ", b"##[end-action "  # with which GitHub's pages fold a composite action's steps
_TAG = re.compile(rb"##\[(group|endgroup|command|debug|notice|warning|error)\]")
_STYLES = {"endgroup": Style.END_GROUP, "group": Style.GROUP, "command": Style.TEXT, "debug": Style.DEBUG}
# These mask only the job's own token, and addresses that are signed for it.
_MASKS_NO_SECRET = re.compile(r"(?i)actions/(checkout|cache|(up|down)load-artifact|setup-\w+)")
_TRACE_LAG_SECONDS = 1  # for which a line waits, so that its step is known by then


class _RecordedStep:
    def __init__(self, traced: TracedStep, log: StepLog) -> None:
        self.traced = traced
        self.log = log
        self.action = ""  # OWNER/NAME
        self.first_lines = 0
        self.first_time = self.last_time = 0.0


class StepRecorder:
    """This follows one job. The runner writes one log for all steps, which is divided by times and first lines."""

    def __init__(
        self,
        listener: RunnerListener,
        pages: JobLogPages,
        log: StepLog,
        results: ResultCollector,
        numbers: Iterator[int],
    ) -> None:
        self._listener = listener
        self._pages = pages
        self._job_log = log
        self._results = results
        self._numbers = numbers
        self._steps: list[_RecordedStep] = []
        self._unfinished: list[_RecordedStep] = []
        self._without_log: deque[_RecordedStep] = deque()
        self._current: _RecordedStep | None = None
        self._detector: ResultDetector | None = None
        self._lines: deque[LogLine] = deque()
        self._text: list[bytes] = []

    def why_secret(self) -> str | None:
        """Say why the steps may have had a secret that outlasts the job, or return None if they had none."""
        if not self._listener.steps:
            return "its steps could not be followed, so they may have had secrets"
        harmless = {step.traced.name for step in self._steps if _MASKS_NO_SECRET.fullmatch(step.action)}
        for step in self._steps:
            is_post_step = step.traced.name.startswith("Post ") and step.traced.name[len("Post ") :] in harmless
            is_harmless = not step.traced.is_background and (is_post_step or _MASKS_NO_SECRET.fullmatch(step.action))
            if step.traced.has_masked and not is_harmless:
                return f"its step '{step.traced.name}' masked a value"
        return None

    def update(self, *, is_last: bool = False) -> None:
        """Emit what has happened since the last call."""
        self._pages.open_new(self._listener.job_id)
        self._update_steps()
        until = float("inf") if is_last else time.time() - _TRACE_LAG_SECONDS
        while True:
            if not self._lines:
                self._lines += self._pages.read()
            if not self._lines or self._lines[0].time > until:
                break
            while self._lines and self._lines[0].time <= until:
                self._add_line(self._lines.popleft())
            self._flush_text()
            self._pages.open_new(self._listener.job_id)
            if not is_last:
                break
        if is_last:
            self._switch_to(None)
            if self._pages.has_gap:
                self._job_log.warning("this copy of the log has a gap; GitHub has all of it")

    def _update_steps(self) -> None:
        for traced in self._listener.steps[1 + len(self._steps) :]:
            self._finish_steps()
            log = StepLog(next(self._numbers), Masker(), self._job_log.emit, debugging=False)
            self._steps.append(step := _RecordedStep(traced, log))
            self._unfinished.append(step)
            self._without_log.append(step)
            log.emit(StepStarted(log.step, traced.name))
        self._finish_steps()

    def _finish_steps(self) -> None:
        for step in list(self._unfinished):
            if not step.traced.ended:
                continue
            self._unfinished.remove(step)
            traced, seconds = step.traced, step.traced.ended - step.traced.started
            outcome = "failure" if traced.continues_on_error else traced.conclusion
            step.log.emit(StepFinished(step.log.step, traced.name, outcome, traced.conclusion, seconds))
            if outcome == "success":
                self._results.add_step_time(traced.name, seconds)

    def _add_line(self, line: LogLine) -> None:
        if line.text.startswith(_ACTION_MARKERS):
            return
        is_first = bool(_FIRST_LINE.match(line.text))
        self._find_step(line, is_first=is_first)
        if step := self._current:
            if is_first and not step.first_lines:
                step.first_time, action = line.time, _ACTION.match(line.text)
                step.action = action[1].decode() if action else ""
            step.first_lines += is_first
            step.last_time = line.time
        log = step.log if step else self._job_log
        if tag := _TAG.match(line.text):
            self._flush_text()
            name, text = tag[1].decode(), line.text[tag.end() :].decode(errors="replace")
            if name == "endgroup":
                log.write(b"", Style.END_GROUP)
            elif name in _STYLES:
                log.write_line(_STYLES[name], text)
            else:
                log.report(Annotation(log.step, name, text))
            return
        self._text.append(line.text + b"\n")
        if b"::metric" in line.text and (command := parse_command(line.text.decode(errors="replace"), ["metric"])):
            record_metric(command, self._results, log)

    def _find_step(self, line: LogLine, *, is_first: bool) -> None:
        """Move on to the step that has written a line."""
        while self._without_log:
            traced, current = self._without_log[0].traced, self._current
            if traced.ended and traced.conclusion == "skipped":
                self._without_log.popleft()
                continue
            is_due = is_first and line.time >= traced.not_before
            is_due &= not current or current.first_lines > current.traced.inner_steps
            if not (is_due or line.time >= traced.started):
                return
            self._switch_to(self._without_log.popleft())
        if self._current and self._current.traced.ended and _LAST_STEP_ENDED.match(line.text):
            self._switch_to(None)

    def _switch_to(self, step: _RecordedStep | None) -> None:
        self._flush_text()
        if self._detector:
            self._detector.close()
        if (last := self._current) and last.action:
            self._results.ignore_fetched_files(
                last.action, range(int(last.first_time * 1e9), int(last.last_time * 1e9))
            )
        self._current, self._detector = step, None
        if step:
            self._detector = ResultDetector(lambda: self._results.buffer().log_readers(step.log.step, step.traced.name))

    def _flush_text(self) -> None:
        if self._text:
            text, self._text = b"".join(self._text), []
            (self._current.log if self._current else self._job_log).write(text)
            if self._detector:
                self._detector.feed(text)
