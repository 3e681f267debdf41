"""Remove old warm files, for `bringup gc`."""

from __future__ import annotations

import time

from bringup.config.home import Home
from bringup.config.model import Config
from bringup.units import DAY
from bringup.warm.quota import list_entries, surplus_entries
from bringup.warm.report import summarize


def collect_garbage(home: Home, config: Config, *, dry_run: bool) -> list[tuple[str, int]]:
    """Remove what has expired, has been unused for too long or is over the quota. Returns what, with its bytes."""
    entries = list_entries(home, snapshot_days=config.warm.snapshot_days)
    surplus = surplus_entries(entries, config.warm.quota_bytes, time.time() - config.retention.cache_days * DAY)
    if not dry_run:
        for entry in surplus:
            entry.remove()
    return [
        (f"warm files of {cache['repository']}: {cache['kind']} ({cache['entries']})", cache["size"])
        for cache in summarize(surplus)
    ]
