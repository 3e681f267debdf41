"""Print logs, each line after its job's name."""

from __future__ import annotations

from typing import BinaryIO

from bringup.cli.views.text import Painter
from bringup.store.events import Output, Style

_LEADS = {
    Style.NOTE: ("» ", "dim"),
    Style.GROUP: ("▸ ", "bold"),
    Style.DEBUG: ("Debug: ", "dim"),
    Style.NOTICE: ("Notice: ", "blue"),
    Style.WARNING: ("Warning: ", "yellow"),
    Style.ERROR: ("Error: ", "red"),
}


def styled(output: Output, paint: Painter) -> bytes:
    """Return a piece of output, after the mark of its style."""
    return paint(*_LEADS[output.style]).encode() + output.data if output.style in _LEADS else output.data


class LinePrinter:
    """This prints lines from several writers, and never mixes two in one line."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._open_line: object = None  # whose long line is still unfinished

    def print(self, prefix: bytes, data: bytes, writer: object) -> None:
        """Print data with a prefix on each line, first ending the unfinished line of another writer."""
        if not data:
            return
        lead = prefix
        if self._open_line is not None:
            lead = b"" if self._open_line == writer else b"\n" + prefix
        self._open_line = None if data.endswith(b"\n") else writer
        pending = memoryview(lead + data[:-1].replace(b"\n", b"\n" + prefix) + data[-1:])
        while pending:  # an unbuffered stream may take only a part
            pending = pending[self._stream.write(pending) or 0 :]
        self._stream.flush()
