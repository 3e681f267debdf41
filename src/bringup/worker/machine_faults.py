"""Give a failed job the fault `machine` where that is due, and say whether a server may try it again."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from bringup.isolation.kept_jobs import folders_of
from bringup.isolation.protocol import MachineSpec
from bringup.job.state import JobStatus
from bringup.store.events import JobFinished, Retry
from bringup.system.resource_checks import check_room

_OWN_SHARE = 0.1  # of a full disk, from which a job's files count as a cause


def with_machine_fault(finished: JobFinished, status: JobStatus, machine_spec: MachineSpec) -> JobFinished:
    """Return the end of a failed try with its fault, its reason and its `retry`. The job's files must still be there.

    A job that may have caused the fault is not tried again, since it would do the same to the next machine.
    """
    has_run_commands, problem = status.has_run_commands, status.machine_problem
    if not problem:
        is_hook = finished.fault == "machine" and not has_run_commands
        return finished._replace(retry="hook") if is_hook else finished
    retry: Retry | None = None
    full_folders = [folder for folder in folders_of(machine_spec.work) if is_short_of_room(folder)]
    if any(map(_takes_much_of_its_disk, full_folders)):
        problem += ", and the job's own files take much of it"
    elif not has_run_commands:
        retry = "setup"
    elif full_folders and machine_spec.kind == "sandbox":  # no other job shows all that it has written
        retry = "interrupted"
    return finished._replace(reason=problem, fault="machine", retry=retry)


def is_short_of_room(folder: str) -> bool:
    """Tell whether a folder's disk is too full for the next job."""
    with suppress(OSError):
        return bool(check_room(folder, nearly=True))
    return False


def _takes_much_of_its_disk(folder: str) -> bool:
    disk, size = os.statvfs(folder), 0
    for count, file in enumerate(_files_in(folder)):
        size += file.st_blocks * 512
        if size > _OWN_SHARE * disk.f_blocks * disk.f_frsize or count > _OWN_SHARE * disk.f_files > 0:
            return True
    return False


def _files_in(folder: str) -> Iterator[os.stat_result]:
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            with suppress(OSError):
                yield os.lstat(os.path.join(parent, name))
