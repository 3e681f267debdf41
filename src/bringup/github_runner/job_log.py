"""Read a job's log from the runner's _diag/pages, where it lies until it is uploaded."""

from __future__ import annotations

import os
import re
import stat
import time
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from bringup.tuples import NamedTuple

_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6})\dZ ")
_BLOCK_BYTES = 2**20
_MAX_OPEN_PAGES = 64


class LogLine(NamedTuple):
    """This is a line of a job's log, which the runner has masked."""

    time: float
    text: bytes


class JobLogPages:
    """These are the files of a job's log. Each is opened as soon as it is seen, since the runner removes it later."""

    def __init__(self, own_folder: str) -> None:
        os.makedirs(folder := os.path.join(own_folder, "_diag", "pages"))
        self._folder = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)  # a step could put a link in its place
        self._pages: deque[int] = deque()
        self._last_number = 0
        self._unfinished = b""
        self._time = time.time()
        self.has_gap = False

    def open_new(self, job_id: str) -> None:
        """Open the pages that have appeared."""
        found = (
            re.fullmatch(rf"[\w-]+_{re.escape(job_id)}_(\d{{1,9}})\.log", name) for name in os.listdir(self._folder)
        )
        for number, name in sorted((int(one[1]), one[0]) for one in found if one):
            if number <= self._last_number or len(self._pages) >= _MAX_OPEN_PAGES:
                continue
            try:
                page = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._folder)
            except OSError:
                continue
            if not stat.S_ISREG(os.fstat(page).st_mode):
                os.close(page)
                continue
            self.has_gap |= number > self._last_number + 1
            self._last_number = number
            self._pages.append(page)

    def read(self) -> list[LogLine]:
        """Return some of the lines that have been added, or none if there are none for now."""
        while self._pages:
            if data := os.read(self._pages[0], _BLOCK_BYTES):
                *lines, self._unfinished = (self._unfinished + data).split(b"\n")
                if len(self._unfinished) >= _BLOCK_BYTES:
                    lines, self._unfinished = [*lines, self._unfinished], b""
                if lines:
                    return list(self._with_times(lines))
            elif len(self._pages) > 1:  # the runner completes a page before it begins the next
                os.close(self._pages.popleft())
            else:
                break
        return []

    def close(self) -> None:
        """Close the files."""
        for descriptor in self._folder, *self._pages:
            os.close(descriptor)

    def _with_times(self, lines: list[bytes]) -> Iterator[LogLine]:
        for line in lines:
            text = line.removeprefix(BOM_UTF8)
            if stamp := _STAMP.match(text):  # the further lines of a message have none
                with suppress(ValueError):
                    self._time = min(datetime.fromisoformat(f"{stamp[1].decode()}Z").timestamp(), time.time())
                text = text[stamp.end() :]
            yield LogLine(self._time, text)
