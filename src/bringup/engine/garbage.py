"""Apply the retention periods to all that is stored, for `bringup gc` and for servers and agents every hour."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterable
from functools import partial

from bringup.config.home import Home
from bringup.config.model import Config
from bringup.engine.retention import Removed, apply_retention, discard_files_of_run
from bringup.engine.upload_retention import prune_uploads
from bringup.errors import BringupError
from bringup.git import source_cache
from bringup.isolation.images.store import ImageStore
from bringup.isolation.node_retention import remove_unused_nodes
from bringup.isolation.sandbox.fallback_dir import remove_fallback_layers
from bringup.store import artifacts, cache
from bringup.store.database import Database
from bringup.store.logs import logs_folder
from bringup.store.repos import Repos, clone_folder
from bringup.store.runs import RunStore
from bringup.system.files import tree_size
from bringup.system.removal import discard_tree, empty_trash
from bringup.system.stop_token import StopToken
from bringup.units import DAY
from bringup.warm import garbage as warm_garbage

_Collector = Callable[..., Removed]  # takes `dry_run` by name


def collect_garbage(database: Database, config: Config, stop: StopToken, *, dry_run: bool) -> Removed:
    """Remove all that is past its retention period, and return what that was."""
    retention = config.retention
    collectors: list[_Collector] = [
        partial(collect_garbage_of_jobs, database.home, config),
        partial(_old_runs, database, retention.runs_days * DAY),
        partial(_stray_folders, database, retention.runs_days * DAY),
        partial(artifacts.collect_garbage, database),
        partial(
            cache.collect_garbage,
            database,
            unused_seconds=retention.cache_days * DAY,
            quota_bytes=config.cache_quota_bytes,
        ),
        partial(_unused_images, database.home, retention.mirrors_days * DAY),
        partial(prune_uploads, database, retention.runs_days * DAY, stop),
    ]
    return _run_all(collectors, dry_run)


def collect_garbage_of_jobs(home: Home, config: Config, *, dry_run: bool) -> Removed:
    """Remove what jobs have left on this machine. It needs no database, which an agent lacks."""
    if not dry_run:
        remove_fallback_layers(home)
    unused_seconds = config.retention.mirrors_days * DAY
    collectors: list[_Collector] = [
        partial(apply_retention, home, config),
        partial(source_cache.collect_garbage, home, unused_seconds),
        partial(remove_unused_nodes, home, unused_seconds),
        partial(warm_garbage.collect_garbage, home, config),
    ]
    return _run_all(collectors, dry_run)


def finish_removals(home: Home) -> list[str]:
    """Wait until all that was discarded is gone, and return a warning for each folder that could not be removed."""
    left = [*empty_trash(home.folder("trash")), *source_cache.unremoved(home)]
    remedy = "remove it as root, after 'chattr -R -i' or 'umount' if that is refused"
    return [f"cannot remove {folder}, which still has {_a_path_in(folder)}; {remedy}" for folder in left]


def _a_path_in(folder: str) -> str:
    deepest = ""
    for parent, folders, files in os.walk(folder):
        if files:
            return os.path.relpath(os.path.join(parent, files[0]), folder)
        deepest = os.path.relpath(os.path.join(parent, *folders[:1]), folder)
    return deepest or "files that this user cannot see"


def _run_all(collectors: Iterable[_Collector], dry_run: bool) -> Removed:
    """Run every collector, even if one fails, and then raise the first error."""
    removed, errors = [], []
    for collect in collectors:
        try:
            removed += collect(dry_run=dry_run)
        except (BringupError, OSError) as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return removed


def _unused_images(home: Home, container_seconds: float, *, dry_run: bool) -> Removed:
    images = ImageStore(home).remove_unused(container_seconds, dry_run=dry_run)
    return [(f"the image from {image.source}", image.size) for image in images]


def _old_runs(database: Database, seconds: float, *, dry_run: bool) -> Removed:
    store, removed = RunStore(database), []
    for run in store.finished_before(time.time() - seconds):
        folder = logs_folder(database.home, run)
        logs = list(os.scandir(folder)) if os.path.isdir(folder) else []
        removed.append((f"run {run}", sum(log.stat().st_size for log in logs)))
        if not dry_run:
            discard_files_of_run(database.home, run)  # first, so that a kill in between leaves no log without its run
            store.delete(run)
    return removed


def _stray_folders(database: Database, seconds: float, *, dry_run: bool) -> Removed:
    """Remove the old logs and clones whose ids the database does not have, as when it has been replaced.

    They stay as long as runs do, since a database that was moved away may be repaired and put back.
    """
    home = database.home
    # Listed first, since a row is made before its folder.
    runs, repos = _ids_in(home.folder("logs")), _ids_in(home.folder("repos"))
    strays = [logs_folder(home, run) for run in sorted(runs - RunStore(database).ids())]
    strays += [clone_folder(home, repo) for repo in sorted(repos - {repo.id for repo in Repos(database).all()})]
    strays = [folder for folder in strays if _last_change(folder) < time.time() - seconds]
    removed = [(f"stray folder {os.path.relpath(folder, home.path)}", tree_size(folder)) for folder in strays]
    if dry_run:
        return removed
    for folder in strays:
        discard_tree(folder, home.folder("trash"))
        if os.path.lexists(folder):
            raise BringupError(f"cannot remove {folder}", "remove it as root")
    return removed


def _last_change(folder: str) -> float:
    """Return when a file was last added to a folder or to one below it."""
    return max((os.lstat(parent).st_mtime for parent, _, _ in os.walk(folder)), default=0)


def _ids_in(folder: str) -> set[int]:
    return {int(found[1]) for name in os.listdir(folder) if (found := re.fullmatch(r"([1-9][0-9]*)(\.git)?", name))}
