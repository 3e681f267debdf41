"""Report line coverage, and how it differs from that of the base commit."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from bringup.store.coverage import (
    LineCounts,
    coverage_by_file,
    histories_with_coverage,
    total_coverage,
)
from bringup.store.database import Database
from bringup.store.executions import JobExecution
from bringup.store.history_json import ComparedCoverage, CoverageHistory, CoveragePoint, FileChange
from bringup.store.repository_filter import Repositories

_CHANGED_FILES = 20


def coverage_of(database: Database, execution: JobExecution, bases: Sequence[JobExecution]) -> ComparedCoverage | None:
    """Return the coverage of an execution, compared with the first of `bases` that has any.

    A change is in percentage points. `files` are those that differ, first those that add the most uncovered lines.
    """
    if not (files := coverage_by_file(database, execution)):
        return None
    base, before = next(((one, found) for one in bases if (found := coverage_by_file(database, one))), (None, {}))
    paths = sorted(files.keys() | before.keys()) if base else []
    changed = [path for path in paths if files.get(path) != before.get(path)]
    changed.sort(key=lambda path: _missed(before.get(path)) - _missed(files.get(path)))
    return {
        "lines": sum(file.lines for file in files.values()),
        "covered": sum(file.covered for file in files.values()),
        "percent": _percent(files.values()),
        "base": execution.base,
        "base_run": str(base.run) if base else None,
        "base_commit": base.sha if base else None,
        "change": _change(files.values(), before.values()) if base else None,
        "files": [_file_change(path, files.get(path), before.get(path)) for path in changed[:_CHANGED_FILES]],
    }


def coverage_over_commits(database: Database, repositories: Repositories, branch: str | None) -> list[CoverageHistory]:
    """Return each leg's coverage on a branch, by default its base. The oldest of its `points` is first."""
    return [
        {
            "repository": executions[0].repository,
            "workflow": executions[0].workflow,
            "job": executions[0].name,
            "branch": branch or executions[0].base,
            "points": [_point(database, execution) for execution in reversed(executions)],
        }
        for executions in histories_with_coverage(database, repositories, branch)
    ]


def _point(database: Database, execution: JobExecution) -> CoveragePoint:
    lines, covered = total_coverage(database, execution)
    percent = round(100 * covered / lines, 2) if lines else 0  # unless it has just expired
    return {**execution.as_json(), "lines": lines, "covered": covered, "percent": percent}


def _file_change(path: str, now: LineCounts | None, before: LineCounts | None) -> FileChange:
    if now and before:
        return {"path": path, "percent": _percent([now]), "change": _change([now], [before])}
    counts = [one for one in (now, before) if one]
    return {"path": path, "percent": _percent(counts), "change": 0, "status": "new" if now else "deleted"}


def _missed(counts: LineCounts | None) -> int:
    return counts.lines - counts.covered if counts else 0


def _percent(files: Collection[LineCounts]) -> float:
    return round(100 * sum(file.covered for file in files) / sum(file.lines for file in files), 2)


def _change(now: Collection[LineCounts], before: Collection[LineCounts]) -> float:
    return round(_percent(now) - _percent(before), 2)
