"""Add up the coverage of a job's trace files, by the paths that their sources have in the workspace."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import PurePosixPath

from bringup.reports.lcov import Lines


class JobCoverage:
    """This adds up the lines that one job has covered."""

    def __init__(self) -> None:
        self._sources: dict[tuple[str, str], Lines] = {}  # by the folder of a trace file, and the path in that file

    def add(self, trace_file: str, sources: Mapping[str, Lines]) -> None:
        """Add the sources of a trace file, whose path is that in the workspace."""
        folder = os.path.dirname(trace_file.partition("bazel-testlogs/")[0])
        for path, lines in sources.items():
            key = "" if path.startswith("/") else folder, os.path.normpath(path)
            _merge(self._sources.setdefault(key, {}), lines)

    def by_path(self, workspace: str, workspace_here: str) -> dict[str, Lines]:
        """Return the lines of each source but the system's headers. `workspace` is the path that the job saw.

        A relative path starts at the nearest folder that has such a file, from that of the trace file upwards. If none
        has, it is left as it is, unless the trace file of another folder has it too.
        """
        folders = Counter(path for _, path in self._sources)
        merged: dict[str, Lines] = {}
        for (folder, path), lines in self._sources.items():
            if path.startswith("/"):
                name = path.removeprefix(f"{workspace}/")
            else:
                name = _find(workspace_here, folder, path) or os.path.join(folder if folders[path] > 1 else "", path)
            _merge(merged.setdefault(name, {}), lines)
        return {path: lines for path, lines in merged.items() if not path.startswith("/")} or merged


def _find(workspace: str, folder: str, path: str) -> str | None:
    starts = PurePosixPath(folder), *PurePosixPath(folder).parents
    candidates = (os.path.normpath(start / path) for start in starts)
    return next(
        (one for one in candidates if not one.startswith("../") and os.path.lexists(f"{workspace}/{one}")), None
    )


def _merge(known: Lines, lines: Lines) -> None:
    known |= {number: has_run for number, has_run in lines.items() if not known.get(number)}
