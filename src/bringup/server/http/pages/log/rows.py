"""Render windows of a job's log as rows of HTML."""

import time
from bisect import bisect_right
from html import escape
from itertools import islice

from bringup.errors import well_formed
from bringup.reports.error_lines import is_error
from bringup.server.http.pages.log.ansi import to_html
from bringup.store.events import JobRetried, StepFinished, StepStarted, Style
from bringup.store.log_file import LogFile, LogLine
from bringup.store.log_search import PREFIXES
from bringup.store.records import JobRecord
from bringup.tuples import NamedTuple
from bringup.units import size

WINDOW_LINES = 300
_INITIAL_LINES = 160  # more than a screen on either side, and quick to lay out


class Window(NamedTuple):
    """A range of a log's lines, as HTML."""

    html: str
    total: int
    focus: int = 0  # the line to scroll to


class JobLog:
    """This renders a log with step names. Each try of a job may number its steps anew, so time tells them apart."""

    def __init__(self, file: LogFile, job: JobRecord) -> None:
        self.file = file
        self.job = job
        self._tries = [0.0]  # when each began
        self._names: dict[tuple[int, int], str] = {}  # by try and step
        for event, moment in job.history:
            if isinstance(event, JobRetried):
                self._tries.append(moment)
            elif isinstance(event, StepStarted | StepFinished):
                self._names[len(self._tries), event.step] = event.name

    def rows(self, first: int, count: int, *, only_of_known_steps: bool = False) -> list[str]:
        """Render `count` lines from `first` on.

        A step's first lines can reach the disk a moment before its name. `only_of_known_steps` stops before those.
        """
        rows, previous = [], None
        for line in islice(self.file.lines(first - 1), count + (first > 1)):
            writer = bisect_right(self._tries, line.time), line.step
            if only_of_known_steps and line.step and writer not in self._names and line.time > time.time() - 1:
                break
            if line.number >= first:
                is_abandoned = writer[0] < len(self._tries)
                rows.append(_row(line, self._heading(writer, is_abandoned) if writer != previous else "", is_abandoned))
            previous = writer
        return rows

    def window(self, first: int, count: int, focus: int = 0) -> Window:
        """Render `count` lines from `first` on as a window."""
        return Window("".join(self.rows(max(1, first), count)), self.file.total, focus)

    def around(self, line: int) -> Window:
        """Render the window around a line."""
        line = min(line, self.file.total)
        first = min(line - _INITIAL_LINES // 2, self.file.total - _INITIAL_LINES + 1)
        return self.window(first, _INITIAL_LINES, line)

    def _heading(self, writer: tuple[int, int], is_abandoned: bool) -> str:
        name = self._names.get(writer) or (f"Step {writer[1]}" if writer[1] else "The job")
        name = well_formed(name[:200])
        return f"{name} (try {writer[0]}, given up)" if is_abandoned else name


def _row(line: LogLine, heading: str, is_abandoned: bool) -> str:
    number, text = line.number, line_html(line)
    attributes = f'class="{"line void" if is_abandoned else "line"}" id="L{number}" data-step="{line.step}"'
    if heading:
        attributes += f' data-heading="{escape(heading)}"'
    if line.group == number:
        text = f'<button class="fold" aria-expanded="true">{text}</button>'
    elif line.group:
        attributes += f' data-group="{line.group}"'
    clock = time.strftime("%H:%M:%S", time.gmtime(line.time))
    return f'<div {attributes}><a href="#L{number}" tabindex="-1">{number}</a><time>{clock}</time>{text}</div>'


def line_html(line: LogLine) -> str:
    """Render the text of a line, without its number."""
    html = to_html(line.data)
    if line.length > len(line.data):
        html += f'<i class="cut">{size(line.length - len(line.data))} more in the raw log</i>'
    if line.style == Style.TEXT:
        return f'<span class="has-error">{html}</span>' if is_error(line.data) else f"<span>{html}</span>"
    prefix = f"<b>{PREFIXES[line.style]}</b>" if line.style in PREFIXES else ""
    return f'<span class="as-{line.style.name.lower()}">{prefix}{html}</span>'
