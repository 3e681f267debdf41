"""Apply the retention periods to all that is stored."""

import os
import time

from bringup.engine.config import Config
from bringup.forge import sources
from bringup.host.files import remove_tree
from bringup.isolation.work_folder import remove_abandoned
from bringup.store import artifacts, cache
from bringup.store.database import Database
from bringup.store.logs import logs_folder
from bringup.store.runs import RunStore

_DAY = 86_400

Removed = list[tuple[str, int]]  # what, and its bytes


def collect_garbage(database: Database, config: Config, *, dry_run: bool) -> Removed:
    retention = config.retention
    if not dry_run:
        remove_abandoned(database.home)
    return [
        *_old_runs(database, retention.runs_days * _DAY, dry_run),
        *artifacts.collect_garbage(database, dry_run=dry_run),
        *cache.collect_garbage(
            database, unused_seconds=retention.cache_days * _DAY, quota_bytes=config.cache_quota_bytes, dry_run=dry_run
        ),
        *sources.collect_garbage(database.home, retention.mirrors_days * _DAY, dry_run=dry_run),
    ]


def _old_runs(database: Database, seconds: float, dry_run: bool) -> Removed:
    store, removed = RunStore(database), []
    for run in store.finished_before(time.time() - seconds):
        folder = logs_folder(database.home, run)
        removed.append(
            (f"run {run}", sum(log.stat().st_size for log in os.scandir(folder)) if os.path.isdir(folder) else 0)
        )
        if not dry_run:
            remove_tree(folder)  # first, so that a kill in between leaves no log without its run
            store.delete(run)
    return removed
