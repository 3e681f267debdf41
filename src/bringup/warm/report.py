"""Describe the warm files of one machine as JSON, for `bringup cache` and the server's API."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated

from typing_extensions import Doc, TypedDict

from bringup.config.home import Home
from bringup.warm.quota import WarmEntry, list_entries


class WarmCacheSummary(TypedDict):
    """This sums up a repository's warm files of one kind."""

    repository: str
    kind: Annotated[str, Doc("compiler, downloads or snapshots.")]
    entries: int
    size: int
    used: Annotated[float, Doc("When an entry was last used, in seconds since 1970.")]


class WarmReport(TypedDict):
    """These are the warm files of one machine."""

    machine: str
    quota: Annotated[int | None, Doc("In bytes, for all repositories together.")]
    caches: list[WarmCacheSummary]
    error: Annotated[str | None, Doc("Why an agent's files were not listed or removed.")]


def warm_report(home: Home, machine: str, quota_bytes: int, repository: str, *, clear: bool) -> WarmReport:
    """Describe the warm files of a repository or of all, and with `clear` remove them."""
    entries = list_entries(home, repository)
    for entry in entries if clear else ():
        entry.remove()
    return WarmReport(machine=machine, quota=quota_bytes, caches=summarize(entries), error=None)


def summarize(entries: Iterable[WarmEntry]) -> list[WarmCacheSummary]:
    """Sum up entries by repository and kind."""
    groups: defaultdict[tuple[str, str], list[WarmEntry]] = defaultdict(list)
    for entry in entries:
        groups[entry.repository, entry.kind].append(entry)
    return [
        WarmCacheSummary(
            repository=repository,
            kind=kind,
            entries=len(group),
            size=sum(entry.size for entry in group),
            used=max(entry.used for entry in group),
        )
        for (repository, kind), group in sorted(groups.items())
    ]
