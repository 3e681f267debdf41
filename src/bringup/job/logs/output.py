"""Turn the bytes of one of a process's streams into log lines and commands, in bounded memory."""

from __future__ import annotations

from codecs import BOM_UTF8
from typing import TYPE_CHECKING

from bringup.job.commands.workflow_commands import CommandHandler, may_hold_commands
from bringup.job.results.detect import ResultDetector
from bringup.job.state import StepRun

if TYPE_CHECKING:
    from bringup.job.commands.problem_matchers import MatcherState

MAX_HELD_BYTES = 2**20  # a longer line is passed on in pieces, and is not a command


class OutputStream:
    """This splits one output stream of a process into lines as it arrives."""

    def __init__(self, step_run: StepRun, commands: CommandHandler) -> None:
        self._job = step_run.job
        self._log = step_run.log
        self._commands = commands
        results = step_run.job.results
        self._result_detector = ResultDetector(lambda: results.buffer().log_readers(self._log.step, step_run.name))
        self._matching: MatcherState | None = None
        self._held = bytearray()  # the unfinished line
        self._in_long_line = False
        self._after_return = False
        self._is_at_start = True

    def feed(self, data: bytes) -> None:
        """Handle the next bytes of the stream."""
        if self._commands.has_stopped_reading:
            return
        if self._is_at_start:
            data, self._is_at_start = data.removeprefix(BOM_UTF8), False
        # As on GitHub, a carriage return ends a line, so a progress bar is many lines and not one endless one.
        after_return, self._after_return = self._after_return, data.endswith(b"\r")
        if after_return:
            data = data.removeprefix(b"\n")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if end := data.rfind(b"\n") + 1:
            lines, self._held = bytes(self._held) + data[:end], bytearray(data[end:])
            self._handle_lines(lines)
        else:
            self._held += data
        if len(self._held) > MAX_HELD_BYTES and (cut := self._log.masker.safe_cut(bytes(self._held))):
            self._log.write(bytes(self._held[:cut]))
            del self._held[:cut]
            self._in_long_line = True

    def close(self) -> None:
        """Handle the last line, even if it is unfinished."""
        if self._held or self._in_long_line:
            self._after_return = False
            self.feed(b"\n")
        self._result_detector.close()

    def _handle_lines(self, lines: bytes) -> None:
        if self._in_long_line:
            self._in_long_line = False
            rest, _, lines = lines.partition(b"\n")
            self._log.write(rest + b"\n")
        if self._job.matchers or may_hold_commands(lines):
            self._handle_each_line(lines)
        elif lines:
            self._show(lines)

    def _show(self, lines: bytes) -> None:
        self._result_detector.feed(self._log.write(lines))

    def _handle_each_line(self, lines: bytes) -> None:
        start = written = 0
        for raw in lines.split(b"\n")[:-1]:
            end, line = start + len(raw) + 1, raw.decode(errors="surrogateescape")
            if ("::" in line or "##[" in line) and (command := self._commands.parse(line)):
                if written < start:
                    self._show(lines[written:start])
                self._commands.execute(command, line)
                if self._commands.has_stopped_reading:
                    return
                written = end
            elif self._job.matchers:
                self._match(line)
            start = end
        if written < len(lines):
            self._show(lines[written:])

    def _match(self, line: str) -> None:
        if self._matching is None:
            from bringup.job.commands.problem_matchers import MatcherState

            self._matching = MatcherState(self._job.matchers, self._log, self._job.machine, self._job.containers.group)
        self._matching.read(line)
