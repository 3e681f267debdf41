"""Remove what every run can quickly see to be out of date. `garbage.py` removes the rest."""

from __future__ import annotations

import os

from bringup.config.home import Home
from bringup.config.model import Config
from bringup.isolation.kept_jobs import discard_kept, expired, list_kept
from bringup.isolation.work_folder import remove_abandoned
from bringup.store.logs import logs_folder
from bringup.store.records import RunRecord
from bringup.system.removal import discard_tree
from bringup.units import DAY

Removed = list[tuple[str, int]]  # what, and its bytes


def apply_retention(home: Home, config: Config, *, dry_run: bool = False) -> Removed:
    """Remove what killed runs left, and the kept jobs whose time or room is up."""
    if not dry_run:
        if os.path.isdir(os.path.join(home.path, "containers", "running")):  # most homes never had a container
            from bringup.isolation.container.cleanup import remove_leftovers

            remove_leftovers(home)
        remove_abandoned(home)
    jobs = list(expired(home, config.retention.kept_days * DAY, config.retention.kept_gib * 2**30))
    if not dry_run:
        for job in jobs:
            discard_kept(home, job)
    return [(f"the files of run {job.run}, {job.key}", job.size) for job in jobs]


def clear_for_attempt(home: Home, run: RunRecord) -> None:
    """Remove the logs and the kept jobs that a new attempt would take for its own.

    There are some if the database was replaced by a new or an older one, which gives the same ids again.
    """
    logs = logs_folder(home, run.id)
    has_logs = os.path.isdir(logs)
    if run.attempt > 1:
        for name in os.listdir(logs) if has_logs else ():
            if name.startswith(f"{run.attempt}-"):
                os.unlink(os.path.join(logs, name))
    elif has_logs or not os.path.isdir(os.path.join(home.path, "agents")):  # an agent keeps jobs by its server's ids
        discard_files_of_run(home, run.id)


def discard_files_of_run(home: Home, run: int) -> None:
    """Remove a run's kept jobs and logs."""
    for job in list_kept(home, run):
        discard_kept(home, job)
    if os.path.isdir(logs := logs_folder(home, run)):
        discard_tree(logs, home.folder("trash"))
