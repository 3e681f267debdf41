"""Read metrics from CSV: those that a job leaves, and a history to import."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from bringup.errors import BringupError
from bringup.reports.csv_reader import BadRow, CsvFile, CsvRow, open_csv
from bringup.reports.metrics import ImportedMetric, Metric, make_metric
from bringup.reports.numbers import Notation

_OP, _CHIP, _KERNEL_TIME = "op code", "device id", "device kernel duration [ns]"
_LABELS = ("metric", "benchmark", "kernel")
_LOOSE_LABELS = ("name", "test", "op", "model")
_UNIT = r"[nuµμm]s|s|sec|seconds|cycles|[kmgt]?(?:fl)?ops|fps|[kmgt]i?b|bytes|[a-z]+/s(?:ec)?"
_MEASURE = re.compile(rf"(?i)(?:(.{{1,80}}?)[ _(\[]{{1,3}})?({_UNIT})[)\]]?")
_BOOKKEEPING = re.compile(r"run|rep|round|iter|sample|trial|time|date|seed")
_MAX_PARAMETERS = 20
_MAX_CELLS = 500_000  # of a job's table, which is held whole
_NO_VALUE = re.compile(r"(?i)-?|n/?a|[-+]?(?:nan|inf(?:inity)?)")


def is_metric_csv(name: str, head: bytes) -> bool:
    """Tell from its name and its first bytes whether a file has metrics."""
    return open_csv(head, partial(_has_metrics, name)) is not None


def read_metric_csv(name: str, data: bytes) -> list[Metric]:
    """Return the metrics of a file that a job left. A value that is missing or not finite is left out."""
    if not (table := open_csv(data, partial(_has_metrics, name))):
        return []
    keys = [heading.lower() for heading in table.headings]
    if _KERNEL_TIME in keys:
        return list(_from_profiler(table))
    rows, label = list(islice(table.rows, _MAX_CELLS // len(keys))), _label(name, keys)
    if next(table.rows, None):
        raise BringupError(f"it has more than {_MAX_CELLS:,} cells")
    if len({row.cells.get("commit") for row in rows}) > 1:  # a history, and not what this job measured
        return []
    if "value" not in keys:
        return list(_from_columns(table, rows, label))
    notation = Notation((row.cells["value"] for row in rows), table.delimiter)
    return [_metric(row, label, notation) for row in rows if not _NO_VALUE.fullmatch(row.cells["value"])]


def read_history(data: bytes) -> list[ImportedMetric]:
    """Return the rows of a history to import, which has the columns commit, metric and value."""
    if not (table := open_csv(data, {"commit", "metric", "value"}.issubset)):
        raise BringupError("it has no header with the columns commit, metric and value", "add one as its first row")
    rows = [CsvRow(line, {key: _unescaped(cell) for key, cell in cells.items()}) for line, cells in table.rows]
    notation = Notation((row.cells["value"] for row in rows), table.delimiter)
    return [
        ImportedMetric(_commit(row), row.cells.get("device_kind", ""), _metric(row, "metric", notation)) for row in rows
    ]


def _has_metrics(name: str, keys: Sequence[str]) -> bool:
    if _OP in keys and _KERNEL_TIME in keys:
        return True
    return bool(_label(name, keys)) and ("value" in keys or any(map(_MEASURE.fullmatch, keys)))


def _label(name: str, keys: Sequence[str]) -> str:
    """Return the column that names the metrics. Any table may have a `name`, so that takes a second sign."""
    is_about_speed = re.search(r"(?i)bench|perf(?!ect|etto)|metric|timing", name) or {"value", "unit"}.issubset(keys)
    return next((key for key in (*_LABELS, *(_LOOSE_LABELS if is_about_speed else ())) if key in keys), "")


def _from_profiler(table: CsvFile) -> Iterator[Metric]:
    """Read the report of tt-metal's profiler.

    It has a row for each call on each chip. Chips work at once, so the busiest one counts.
    """
    rows = [
        CsvRow(line, {key: cells.get(key, "") for key in (_OP, _CHIP, _KERNEL_TIME)})
        for line, cells in table.rows
        if not _NO_VALUE.fullmatch(cells[_KERNEL_TIME])  # as ops on the host have
    ]
    notation = Notation((row.cells[_KERNEL_TIME] for row in rows), table.delimiter)
    totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in rows:
        nanoseconds = _number(row, _KERNEL_TIME, notation)
        for op in row.cells[_OP], "all ops":
            totals[op][row.cells[_CHIP]] += nanoseconds
    for op, by_chip in totals.items():
        yield Metric(f"{op} kernel time", "ns", "lower", max(by_chip.values()))


def _from_columns(table: CsvFile, rows: list[CsvRow], label: str) -> Iterator[Metric]:
    """Yield a metric for each column whose heading ends in a unit."""
    measures = {heading.lower(): found for heading in table.headings if (found := _MEASURE.fullmatch(heading))}
    parameters = _parameters(rows, label, [key for key in map(str.lower, table.headings) if key not in measures])
    counts = Counter(row.cells[label] for row in rows)
    notation = Notation((row.cells[key] for row in rows for key in measures), table.delimiter)
    for row in rows:
        if not row.cells[label]:
            continue
        name = "/".join(row.cells[key] for key in (label, *(parameters if counts[row.cells[label]] > 1 else ())))
        for key, found in measures.items():
            if not _NO_VALUE.fullmatch(row.cells[key]):
                unit = found[2].lower() if re.fullmatch(r"[NUM]?S", found[2]) else found[2]
                yield make_metric(f"{name} {(found[1] or unit).lower()}", _number(row, key, notation), unit)


def _parameters(rows: list[CsvRow], label: str, others: list[str]) -> list[str]:
    """Return the columns, such as a size, that tell rows of one name apart and do not vary from run to run."""
    chosen, distinct = [label], len({row.cells[label] for row in rows})
    for key in others[:_MAX_PARAMETERS]:
        if not _BOOKKEEPING.search(key) and all(re.fullmatch(r"[\w-]{0,40}", row.cells[key]) for row in rows):
            count = len({tuple(row.cells[one] for one in (*chosen, key)) for row in rows})
            if count > distinct:
                chosen, distinct = [*chosen, key], count
    return chosen[1:]


def _metric(row: CsvRow, label: str, notation: Notation) -> Metric:
    value, cells = _number(row, "value", notation), row.cells
    try:
        return make_metric(cells[label], value, cells.get("unit", ""), cells.get("better", ""))
    except BringupError as error:
        raise BadRow(row.line, error.cause, error.remedy) from None


def _number(row: CsvRow, key: str, notation: Notation) -> float:
    try:
        return notation.read(row.cells[key])
    except BringupError as error:
        raise BadRow(row.line, error.cause, error.remedy) from None


def _commit(row: CsvRow) -> str:
    if not row.cells["commit"]:
        raise BadRow(row.line, "it has no commit")
    return row.cells["commit"]


def _unescaped(cell: str) -> str:
    """Undo the escaping of a cell.

    An export puts a quote before what a spreadsheet would not take as text, and others write ="text".
    """
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.removeprefix("'")
