"""Show a run as a stream of lines, for a file, a pipe or another CI system."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from bringup.cli.views.log_lines import LinePrinter, styled
from bringup.cli.views.text import Painter, printable
from bringup.store.events import Event, JobCarried, JobFinished, Output, StepFinished, StepStarted
from bringup.store.records import JobRecord, RunRecord
from bringup.units import duration

_ENDINGS = {"success": "succeeded", "failure": "failed", "cancelled": "was cancelled", "skipped": "was skipped"}


class PlainView:
    """This prints every line of a run, after its job's name."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._paint = Painter(stream)
        self._printer = LinePrinter(stream.buffer)
        self._prefixes: dict[JobRecord, bytes] = {}
        self._several_runs = False
        self._cancel: Callable[[str], None] = lambda _: None

    @contextmanager
    def showing(
        self, runs: Sequence[RunRecord], _lock: object, cancel: Callable[[str], None] = lambda _: None
    ) -> Iterator[None]:
        """Show the runs while the block lasts, and call `cancel` if their output cannot be written."""
        self._several_runs, self._cancel = len(runs) > 1, cancel
        self._stream.flush()
        yield

    def on_event(self, run: RunRecord, job: JobRecord, event: Event) -> None:
        """Print an event of a job."""
        paint = self._paint
        match event:
            case Output(step):
                self._print(self._prefix(run, job), styled(event, paint), (job, step))
            case StepStarted(_, name):
                self._print_line(run, job, f"{paint('▶', 'cyan')} {printable(name)}")
            case StepFinished(_, name, "failure" | "cancelled" as outcome, _, seconds):
                self._print_line(run, job, f"{paint.mark(outcome)} {printable(name)} ({duration(seconds)})")
            case JobCarried() if job.result:
                self._print_line(run, job, f"{paint.mark(job.result)} {_ENDINGS[job.result]} in an earlier attempt")
            case JobFinished(result, _, reason):
                why = f": {printable(reason)}" if reason else ""
                self._print_line(run, job, f"{paint.mark(result)} {result}{why}")

    def on_waiting(self, run: RunRecord, job: JobRecord | None) -> None:
        """Say that a run or a job waits for its concurrency group."""
        self._print_line(run, job, "waiting for its concurrency group")

    def _print_line(self, run: RunRecord, job: JobRecord | None, text: str) -> None:
        self._print(self._prefix(run, job), f"{text}\n".encode(errors="replace"), None)

    def _prefix(self, run: RunRecord, job: JobRecord | None) -> bytes:
        if job in self._prefixes:
            return self._prefixes[job]
        names = [job.leg.name] if job else []
        if self._several_runs or not job:
            names.insert(0, run.info.name)
        prefix = f"{self._paint(printable('[' + ' / '.join(names) + ']'), 'dim')} ".encode(errors="replace")
        return self._prefixes.setdefault(job, prefix) if job else prefix

    def _print(self, prefix: bytes, data: bytes, writer: object) -> None:
        try:
            self._printer.print(prefix, data, writer)
        except OSError as error:  # the reader has gone, as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            self._cancel(f"its output could not be written: {error.strerror}")
