"""Show a run on a terminal as a tree that is redrawn in place, with the latest line of each running step."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TextIO

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from bringup.cli.views.text import MARKS, printable
from bringup.cli.views.tree import TreeRow, job_row, run_row, step_rows
from bringup.store.events import Event, JobStarted, Output
from bringup.store.records import JobRecord, RunRecord
from bringup.system.stop_token import StopToken

_RECENT_STEPS = (8, 3, 1, 0)  # of each running job, tried in turn until the tree fits the screen


class LiveView:
    """This redraws the tree of running jobs on a terminal."""

    def __init__(self, stream: TextIO, wait_for_reader: Callable[[StopToken], None] = lambda _: None) -> None:
        self._wait_for_reader = wait_for_reader  # so that frames do not pile up for a terminal that is paused
        self._console = Console(file=stream)
        self._spinner = Spinner("dots")
        self._last_lines: dict[tuple[JobRecord, int], bytes] = {}
        self._waiting: set[RunRecord | JobRecord] = set()

    @contextmanager
    def showing(
        self,
        runs: Sequence[RunRecord],
        lock: AbstractContextManager[Any],
        _cancel: Callable[[str], None] = lambda _: None,
    ) -> Iterator[None]:
        """Keep redrawing the runs while the block lasts, reading them under `lock`."""
        ending = StopToken()

        def picture() -> RenderableType:
            self._wait_for_reader(ending)
            with lock:
                return self._table(self._fitting_rows(runs))

        live = Live(
            console=self._console, get_renderable=picture, refresh_per_second=8, transient=True, redirect_stdout=False
        )
        live.start(refresh=True)
        try:
            yield
        finally:
            ending.request()
            with suppress(OSError):  # the terminal may have been closed
                live.stop()

    def on_event(self, run: RunRecord, job: JobRecord, event: Event) -> None:
        """Note that a job has started, or the latest line of a step."""
        if isinstance(event, JobStarted):
            self._waiting -= {run, job}
        elif isinstance(event, Output) and (tail := event.data[-1000:].rstrip()):
            self._last_lines[job, event.step] = tail.rpartition(b"\n")[2]

    def on_waiting(self, run: RunRecord, job: JobRecord | None) -> None:
        """Note that a run or a job waits for its concurrency group."""
        self._waiting.add(job or run)

    def _fitting_rows(self, runs: Sequence[RunRecord]) -> list[TreeRow]:
        height = self._console.height - 1
        for recent in _RECENT_STEPS:
            rows = [row for run in runs for row in self._rows(run, recent, all_jobs=True)]
            if len(rows) <= height and recent:
                return rows
        for recent in _RECENT_STEPS:
            rows = [row for run in runs for row in self._rows(run, recent, all_jobs=False)]
            if len(rows) <= height:
                break
        return rows[:height]

    def _rows(self, run: RunRecord, recent: int, *, all_jobs: bool) -> Iterator[TreeRow]:
        yield self._with_waiting(run, run_row(run))
        hidden = []
        for job in run.jobs.values():
            is_running = job.started and not job.end
            has_output = not job.end and (job, 0) in self._last_lines
            if not (all_jobs or is_running or has_output or job.result == "failure"):
                hidden.append(job)
                continue
            row = self._with_waiting(job, job_row(job))
            yield row._replace(remark=self._last_line(job, 0)) if has_output and not job.steps else row
            if is_running and recent:
                running = [number for number, step in job.steps.items() if not step.end]
                shown = sorted({*sorted(job.steps)[-recent:], *running})
                for number, row in zip(shown, step_rows(job, shown), strict=True):
                    yield row if job.steps[number].end else row._replace(remark=self._last_line(job, number))
        if hidden:
            ended = sum(bool(job.end) for job in hidden)
            yield TreeRow(1, "…", "dim", f"{ended} more ended, {len(hidden) - ended} queued")

    def _with_waiting(self, record: RunRecord | JobRecord, row: TreeRow) -> TreeRow:
        is_waiting = record in self._waiting and not record.result
        return row._replace(remark="waiting for its concurrency group") if is_waiting else row

    def _last_line(self, job: JobRecord, step: int) -> str:
        return " ".join(printable(self._last_lines.get((job, step), b"").decode(errors="replace")).split())

    def _table(self, rows: list[TreeRow]) -> Table:
        table = Table.grid(padding=(0, 2))
        table.width = self._console.width - len("^C^C ")  # which the terminal echoes after the last row
        table.add_column(no_wrap=True, overflow="ellipsis", max_width=self._console.width * 3 // 5)
        table.add_column(no_wrap=True, justify="right", style="dim", min_width=7)
        table.add_column(no_wrap=True, overflow="ellipsis", style="dim", ratio=1)
        frame = self._spinner.frames[int(self._console.get_time() * 8) % len(self._spinner.frames)]
        for row in rows:
            mark = frame if row.mark == MARKS[None][0] else row.mark
            name = Text.assemble("  " * row.depth, (mark, row.colour), " ", (row.name, "bold" if not row.depth else ""))
            table.add_row(name, row.time, Text(row.remark.partition("\n")[0]))
        return table
