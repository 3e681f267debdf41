"""What a job has found, until it ends and sends it on.

Each `Findings` has the job's `basis` and one kind of finding. A new kind needs a source (a branch in `_read`, with its
suffix in `report_files`, or a command that calls `collector.harvest()`), a part in `send`, and a keeper in
`insight.examiner`.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO

from bringup.errors import BringupError
from bringup.job.basis import basis_of
from bringup.job.report_files import open_plainly
from bringup.job.spec import JobSpec
from bringup.job.state import Execution, JobState
from bringup.reports.junit import is_junit, read_junit
from bringup.reports.lcov import Lines, is_lcov, read_lcov
from bringup.reports.ledger import Entry, Ledger
from bringup.reports.logs import LogReaders
from bringup.reports.outcomes import FAILED, SKIPPED
from bringup.reports.results import MAX_TESTS, Session
from bringup.store.events import Findings

MAX_FILE_MIB = 64
_MAX_TOTAL_MIB = 512
_MAX_NAME = 500
_BATCH_ROWS = 5000
_BATCH_CHARACTERS = 2**19


class Harvest:
    def __init__(self, state: JobState) -> None:
        self._state = state
        self._lock = threading.Lock()  # steps in the background print at once
        self._ledger = Ledger(state.masker.hide_text)
        self._coverage: dict[str, Lines] = {}
        self._bytes_read = 0

    def log_readers(self, execution: Execution) -> LogReaders:
        return LogReaders(partial(self._add_session, execution))

    def read_file(self, name: str, path: str) -> None:
        """Whatever is wrong with it, that is only a warning."""
        try:
            with open(path, "rb", opener=open_plainly) as file:
                self._read(name, file)
        except (BringupError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self._state.log.warning(f"the report {name} is not read: {cause}")

    def send(self, spec: JobSpec) -> None:
        entries, passed = self._ledger.merged()
        if not (entries or passed or self._coverage or self._ledger.quiet_suites):
            return
        if self._ledger.is_overfull:
            self._state.log.warning(f"only the first {MAX_TESTS:,} tests of this job are recorded")
        basis, named = basis_of(spec, self._state), dict(zip(self._safe(list(entries)), entries.values(), strict=True))
        parts: dict[str, Iterable[Sequence[Any]]] = {
            "results": ((name, entry.outcome, entry.seconds) for name, entry in named.items()),
            "failures": (_failure(name, entry) for name, entry in named.items() if entry.outcome & FAILED),
            "quiet suites": ((suite,) for suite in self._ledger.quiet_suites),
            "coverage": self._coverage_rows(),
            "totals": [_totals(named.values(), passed)],
        }
        for kind, rows in parts.items():
            for batch in _batches(rows):
                self._state.emit(Findings(0, {"basis": basis, "kind": kind, "rows": batch}))

    def _add_session(self, execution: Execution, session: Session) -> None:
        with self._lock:
            self._ledger.add_session(session, execution.log.step, execution.name)

    def _read(self, name: str, file: BinaryIO) -> None:
        head = file.read(4096)
        if name.endswith(".xml"):
            if is_junit(name, head):
                self._ledger.add_cases(read_junit(self._whole(file)))
        elif is_lcov(name, head):
            for source, lines in read_lcov(self._whole(file)).items():
                known = self._coverage.setdefault(source, {})
                known |= {number: has_run for number, has_run in lines.items() if not known.get(number)}

    def _whole(self, file: BinaryIO) -> bytes:
        if (size := os.fstat(file.fileno()).st_size) > MAX_FILE_MIB * 2**20:
            raise BringupError(f"it is larger than {MAX_FILE_MIB} MiB")
        if self._bytes_read + size > _MAX_TOTAL_MIB * 2**20:
            raise BringupError(f"this job's reports are larger than {_MAX_TOTAL_MIB} MiB in all")
        self._bytes_read += size
        file.seek(0)
        return file.read(size)

    def _coverage_rows(self) -> Iterator[tuple[str, int, int]]:
        """Without the system's headers, and by names that are the same in every run."""
        workspace = self._state.contexts["github"]["workspace"] + "/"
        sources = {path.removeprefix(workspace): lines for path, lines in self._coverage.items()}
        own = {path: lines for path, lines in sources.items() if not path.startswith("/")} or sources
        for path, lines in zip(self._safe(list(own)), own.values(), strict=True):
            yield path, len(lines), sum(lines.values())

    def _safe(self, names: list[str]) -> list[str]:
        """One search through them all is much quicker than one through each."""
        masker = self._state.masker
        hidden = map(masker.hide_text, names) if masker.holds_secret("\n".join(names)) else names
        return [name[:_MAX_NAME] for name in hidden]


def _failure(name: str, entry: Entry) -> tuple[str, int, str, str]:
    return name, entry.step, entry.suite, entry.output


def _totals(entries: Iterable[Entry], passed: int) -> tuple[int, int, int]:
    outcomes = [entry.outcome for entry in entries]
    return passed, outcomes.count(FAILED), outcomes.count(SKIPPED)


def _batches(rows: Iterable[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
    """A row's texts are its first and its last value."""
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(str(row[0])) + (len(row[-1]) if isinstance(row[-1], str) else 0)
        if len(batch) == _BATCH_ROWS or size > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
