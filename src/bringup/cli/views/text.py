"""Format text for a terminal: colours, dates, tables, sparklines and JSON."""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from bringup.store.run_json import Borrower

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}

_BARS = "▁▂▃▄▅▆▇█"
MARKS = {
    "success": ("✓", "green"),
    "failure": ("✗", "red"),
    "cancelled": ("⊘", "yellow"),
    "skipped": ("-", "dim"),
    None: ("•", "cyan"),
}


def is_terminal(stream: TextIO) -> bool:
    """Return whether a stream is a terminal that understands escape sequences."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


class Painter:
    """This colours text if it is for a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._enabled = is_terminal(stream) and not os.environ.get("NO_COLOR")

    def __call__(self, text: str, style: str) -> str:
        """Return the text in a colour or a style."""
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self._enabled and text else text

    def mark(self, result: str | None) -> str:
        """Return the coloured symbol of a result."""
        return self(*MARKS[result])


def printable(text: str) -> str:
    """Remove escape sequences and replace control characters.

    Names and messages are the user's, and must not move the cursor, turn the line round or set the title.
    """
    text = re.sub(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?)", "", text)
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "\ufffd", text)


def print_note(text: str) -> None:
    """Print a message for the user on stderr, where it stays out of a command's output."""
    print(printable(text), file=sys.stderr, flush=True)


def moment(seconds: float) -> str:
    """Write a timestamp as a local date and time."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def clock_time(seconds: float) -> str:
    """Write a timestamp as a local time of day, with its date unless that is today's."""
    is_today = time.localtime(seconds)[:3] == time.localtime()[:3]
    return time.strftime("%H:%M:%S", time.localtime(seconds)) if is_today else moment(seconds)


def borrowed_by(borrower: Borrower) -> str:
    """Say who has borrowed a device, and until when."""
    until = f" until {clock_time(borrower['until'])}" if borrower["until"] else ""
    return f"borrowed by {borrower['name']}{until}"


def terminal_width(stream: TextIO) -> int | None:
    """Return the number of columns, or None for a pipe or a file."""
    if not stream.isatty():
        return None
    preferred = os.environ.get("COLUMNS", "")
    return (preferred.isdecimal() and int(preferred)) or os.get_terminal_size(stream.fileno()).columns or None


def print_table(rows: Iterable[Sequence[str]], *, sparklines: Collection[str] = ()) -> None:
    """Print aligned columns, which fit a terminal. The columns headed by `sparklines` may lose their oldest marks."""
    cells = [[" ".join(printable(cell).split()) for cell in row] for row in rows]
    if cells and (width := terminal_width(sys.stdout)):
        from bringup.cli.views.table import fitted_lines

        print("\n".join(fitted_lines(cells, width, sparklines)))
        return
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_json(value: Any) -> None:
    """Print a value as indented JSON."""
    print(json.dumps(value, indent=2))


def sparkline(values: Sequence[float]) -> str:
    """Draw a series as one line of bars.

    Its height spans at least a fifth of the greatest value, so that noise looks like noise.
    """
    low, high = min(values, default=0), max(values, default=0)
    span = max(high - low, abs(high) / 5) or 1
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values)
