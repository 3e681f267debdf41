"""Hold a job's tests, coverage and metrics until it ends, and then send them as `Findings` events.

Each event has the job's fingerprint, as `basis`, and one kind of finding. A new kind needs a source (a branch in
`_read`, with its suffix in `report_files`, or a command that calls `ResultCollector.buffer()`), a line in `_parts`, and
a writer in `insight`.
"""

from __future__ import annotations

import hashlib
import json
import os
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, BinaryIO, TypedDict

from bringup.actions.services import Services
from bringup.errors import BringupError, out_of_resources
from bringup.expressions.values import text_at
from bringup.git.snapshot import outline
from bringup.isolation.protocol import MachineSpec
from bringup.job.logs.step_log import StepLog
from bringup.job.results.coverage import JobCoverage
from bringup.job.results.metrics import MAX_METRICS, JobMetrics, processor
from bringup.job.results.report_files import open_no_follow
from bringup.job.spec import JobSpec
from bringup.reports.bazel_testlogs import folder_of_file, read_test_xml
from bringup.reports.benchmarks import is_benchmark_json, read_benchmark_json
from bringup.reports.junit import is_junit, read_junit
from bringup.reports.lcov import Lines, is_lcov, read_lcov
from bringup.reports.logs import TestLogReaders
from bringup.reports.merge import ResultMerger
from bringup.reports.metric_csv import is_metric_csv, read_metric_csv
from bringup.reports.metrics import STEP_PREFIX, Metric, make_metric
from bringup.reports.numbers import Notation
from bringup.reports.results import FAILED, MAX_TESTS, SKIPPED, TestResult, TestSession
from bringup.secrets.masking import Masker
from bringup.store.events import Findings
from bringup.system.stop_token import StopToken

MAX_FILE_MIB = 64
_MAX_TOTAL_MIB = 512
_MAX_NAME = 500
_CSV_HEAD_BYTES = 2**14  # the profiler has many columns
_BATCH = 5000
_BATCH_WITH_OUTPUTS = 50
_BATCH_OF_METRICS = 1000


class _Fingerprint(TypedDict):
    work: str | None
    settings: str
    base: str
    trusted: bool


class ResultBuffer:
    """The results that one job has reported so far."""

    def __init__(self, log: StepLog) -> None:
        self._log = log
        self._lock = threading.Lock()  # steps in the background print at once
        self._tests = ResultMerger(log.masker.hide_text)
        self._coverage = JobCoverage()
        self._metrics = JobMetrics()
        self._bytes_read = 0

    def log_readers(self, step: int, step_name: str) -> TestLogReaders:
        """Return the readers that find tests in one stream of a step's output."""
        return TestLogReaders(partial(self._add_session, step, step_name))

    def add_metric(self, properties: Mapping[str, str], value: str) -> None:
        """Record the metric of a `::metric` command."""
        if self._log.masker.holds_secret(value):
            raise BringupError("its value holds a secret")
        name, unit, better = (properties.get(key, "").strip() for key in ("name", "unit", "better"))
        metric = make_metric(name, Notation().read(value.strip()), unit, better)
        with self._lock:
            self._metrics.add([metric])

    def add_step_times(self, times: Sequence[tuple[str, float]]) -> None:
        """Record the steps' durations as metrics."""
        seen: Counter[str] = Counter()
        for name, seconds in times:
            seen[name] += 1
            repeat = f" ({seen[name]})" if seen[name] > 1 else ""
            self._metrics.add([Metric(STEP_PREFIX + name + repeat, "s", "lower", round(seconds, 3))])

    def read_file(self, name: str, path: str) -> None:
        """Read a file that may be a report. Whatever is wrong with it is only a warning."""
        try:
            if not os.path.islink(path):
                with open(path, "rb", opener=open_no_follow) as file:
                    self._read(name, file)
            elif (name.lower().endswith(".xml") and is_junit(name, b"")) or is_lcov(name, b""):
                raise BringupError("it is a link, and those are not followed")
        except (BringupError, OSError) as error:
            if out_of_resources(error):
                raise
            cause = error.strerror if isinstance(error, OSError) else error
            self._log.warning(f"the report {name} is not read: {cause}")

    def read_bazel_file(self, name: str, path: str, *, is_own: bool) -> None:
        """Read a report of bazel-testlogs. An older one counts if Bazel has printed its target's cached result."""
        if (folder := folder_of_file(name)) and (is_own or self._tests.has_target(folder)):
            self.read_file(name, path)

    def send(self, spec: JobSpec, machine_spec: MachineSpec, services: Services | None, workspace: str) -> None:
        """Emit all results, in batches. `workspace` is the path that the job saw."""
        entries, passed = self._tests.merged()
        if self._tests.is_overfull:
            self._log.warning(f"only the first {MAX_TESTS:,} tests of this job are recorded")
        if self._metrics.is_overfull:
            self._log.warning(f"only the first {MAX_METRICS:,} metrics of this job are recorded")
        coverage = self._coverage.by_path(workspace, machine_spec.folders.workspace)
        parts = list(self._parts(entries, passed, coverage))
        if not passed and not any(rows for kind, rows, _ in parts if kind != "totals"):
            return
        fingerprint = _fingerprint(spec, services, self._log.masker, trusted=machine_spec.trust.is_full)
        for kind, rows, batch_size in parts:
            for start in range(0, len(rows), batch_size):
                batch = rows[start : start + batch_size]
                self._log.emit(Findings(0, {"basis": fingerprint, "kind": kind, "rows": batch}))

    def _parts(
        self, entries: Mapping[str, TestResult], passed: int, coverage: Mapping[str, Lines]
    ) -> Iterator[tuple[str, Sequence[Any], int]]:
        """Yield each kind with its rows, and how many of those make a batch."""
        names = sorted(entries)  # as the database has them
        shown, results = self._masked(names), [entries[name] for name in names]
        outcomes = [result.outcome for result in results]
        yield "results", list(zip(shown, outcomes, [result.seconds for result in results], strict=True)), _BATCH
        failures = [
            (name, result.step, result.suite, result.output)
            for name, result in zip(shown, results, strict=True)
            if result.outcome & FAILED
        ]
        yield "failures", [row for row in failures if row[-1]], _BATCH_WITH_OUTPUTS
        yield "failures", [row for row in failures if not row[-1]], _BATCH
        yield "quiet suites", [(suite,) for suite in self._tests.quiet_suites], _BATCH
        yield "coverage", list(self._coverage_rows(coverage)), _BATCH
        yield "metrics", list(self._metric_rows()), _BATCH_OF_METRICS
        yield "totals", [(passed, outcomes.count(FAILED), outcomes.count(SKIPPED))], 1

    def _add_session(self, step: int, step_name: str, session: TestSession) -> None:
        with self._lock:
            self._tests.add_session(session, step, step_name)

    def _read(self, name: str, file: BinaryIO) -> None:
        head = file.read(4096)
        if name.endswith(".xml") and (folder := folder_of_file(name)):
            self._tests.add_target_report(read_test_xml(folder, self._read_all(file)))
        elif name.lower().endswith(".xml"):
            if is_junit(name, head):
                self._tests.add_cases(read_junit(self._read_all(file)))
        elif name.lower().endswith(".json"):
            if is_benchmark_json(head):
                self._metrics.add(read_benchmark_json(self._read_all(file)), self._log.masker.hide_text(name))
        elif name.lower().endswith((".csv", ".tsv")):
            if is_metric_csv(name, head + file.read(_CSV_HEAD_BYTES)):
                masked = self._log.masker.hide(self._read_all(file))  # first, as a heading is put in lower case
                self._metrics.add(read_metric_csv(name, masked), self._log.masker.hide_text(name))
        elif is_lcov(name, head):
            self._coverage.add(name, read_lcov(self._read_all(file)))

    def _read_all(self, file: BinaryIO) -> bytes:
        if (size := os.fstat(file.fileno()).st_size) > MAX_FILE_MIB * 2**20:
            raise BringupError(f"it is larger than {MAX_FILE_MIB} MiB")
        if self._bytes_read + size > _MAX_TOTAL_MIB * 2**20:
            raise BringupError(f"this job's reports are larger than {_MAX_TOTAL_MIB} MiB in all")
        self._bytes_read += size
        file.seek(0)
        return file.read(size)

    def _coverage_rows(self, coverage: Mapping[str, Lines]) -> Iterator[tuple[str, int, int]]:
        for path, lines in zip(self._masked(list(coverage)), coverage.values(), strict=True):
            yield path, len(lines), sum(lines.values())

    def _metric_rows(self) -> Iterator[tuple[str, str, str, float, str]]:
        metrics, kind = list(self._metrics.medians()), processor()
        names, units = self._masked([one.name for one in metrics]), self._masked([one.unit for one in metrics])
        for name, unit, metric in zip(names, units, metrics, strict=True):
            yield name, unit, metric.better, metric.value, kind

    def _masked(self, names: list[str]) -> list[str]:
        """Mask and shorten names. One search through them all is much quicker than one through each."""
        masker = self._log.masker
        hidden = map(masker.hide_text, names) if masker.holds_secret("\n".join(names)) else names
        return [name[:_MAX_NAME] for name in hidden]


def _fingerprint(spec: JobSpec, services: Services | None, masker: Masker, *, trusted: bool) -> _Fingerprint:
    """Return what a job's results rest on beside its commit, so that only like is compared with like."""
    settings = [(frame.text, frame.contexts.get("inputs")) for frame in spec.frames], spec.variables, spec.env
    return {
        "work": _uncommitted_work(services) if services else "",
        "settings": _digest(masker.hide_text(json.dumps(settings, sort_keys=True))),
        "base": _base_branch(spec.github),
        "trusted": trusted,
    }


def _uncommitted_work(services: Services) -> str | None:
    """Return a digest of the uncommitted work: "" if there is none, and None if that cannot be told."""
    try:
        snapshot = services.sources.own_work(StopToken()).snapshot
    except (BringupError, OSError):
        return None
    return _digest(json.dumps(outline(snapshot), sort_keys=True)) if snapshot.changes or snapshot.submodules else ""


def _base_branch(github: Mapping[str, Any]) -> str:
    event = github["event"]
    base_ref: str = github["base_ref"] or text_at(event, "merge_group", "base_ref")
    branch = base_ref or text_at(event, "repository", "default_branch")
    return branch.removeprefix("refs/heads/") or "main"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
