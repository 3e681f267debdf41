"""Check whether this machine has what any job needs: room on a working disk, descriptors and processes."""

from __future__ import annotations

import errno
import os
import re
import tempfile
import threading
from collections.abc import Iterable

from bringup.errors import OUT_OF_RESOURCES, out_of_resources
from bringup.system.limits import free_descriptors
from bringup.system.processes import program_output

OUT_OF_PROCESSES = "bringup is at its limit of processes and threads"

_MIB = 2**20
_LOW_BYTES = 10 * 1024 * _MIB
_LOW_INODES = 100_000
_SPARE_PROCESSES = 8
_SPARE_DESCRIPTORS = 32  # a job takes about twenty to start
_NO_ROOM_MESSAGES = [
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT)),
    "out of diskspace",  # git's
    "database or disk is full",  # SQLite's
]
_MESSAGES = [
    *_NO_ROOM_MESSAGES,
    *map(os.strerror, (*OUT_OF_RESOURCES, errno.EROFS, errno.ESTALE)),
    "database is locked",  # like the next two, this is SQLite's
    "disk I/O error",
    "unable to open database file",
    "can't start new thread",
    "unable to create thread",
    "cannot make the job's sandbox",
    "Cannot connect to the Docker daemon",
]


def is_machine_error(error: BaseException) -> bool:
    """Tell whether an error of bringup's own is its machine's fault: it has run out of something, or is broken."""
    return bool(out_of_resources(error)) or names_machine_error(str(error))


def names_machine_error(text: str) -> bool:
    """Tell whether a text speaks of a failure of the machine, outside the quotes that hold what a user wrote.

    It goes by words and not by numbers, since git and other programs report the system's errors as text.
    """
    unquoted = re.sub(r"(?<!\w)'[^'\n]*'", "", text).lower()
    return any(message.lower() in unquoted for message in _MESSAGES)


def says_disk_is_full(text: str) -> bool:
    """Tell whether a message or a log speaks of a full disk."""
    return any(message.lower() in text.lower() for message in _NO_ROOM_MESSAGES)


def check_room(folder: str, *, nearly: bool) -> str | None:
    """Say that a folder's disk is full or has no inodes left, or with `nearly` that it is close to that."""
    disk = os.statvfs(folder)
    size, free = disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize
    if free < min(size / 100, 16 * _MIB):
        return f"the disk of {folder} is full"
    if disk.f_favail < min(disk.f_files / 100, 10):
        return f"the disk of {folder} is out of inodes"
    if nearly and free < min(size / 20, 256 * _MIB):
        return f"the disk of {folder} is nearly full"
    if nearly and disk.f_favail < min(disk.f_files / 20, 1000):
        return f"the disk of {folder} is nearly out of inodes"
    return None


def low_disk_warning(folder: str) -> str | None:
    """Say that a folder's disk is filling up, well before `check_room` would keep jobs from it."""
    disk = os.statvfs(folder)
    size, free = disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize
    if free < min(size / 10, _LOW_BYTES):
        return f"the disk of {folder} has less than 10% free"
    if disk.f_favail < min(disk.f_files / 10, _LOW_INODES):
        return f"the disk of {folder} has less than 10% of its inodes free"
    return None


def check_resources(folders: Iterable[str], *, thorough: bool) -> str | None:
    """Say what the machine lacks for a new job. A `thorough` check also waits for the disk and starts a process."""
    free, limit = free_descriptors()
    if free < _SPARE_DESCRIPTORS:
        return f"bringup is out of file descriptors, with a limit of {limit:,} open files"
    for folder in folders:
        try:
            if problem := check_room(folder, nearly=True):
                return problem
            write_test_file(folder, sync=thorough)
        except OSError as error:
            return f"{folder} cannot be written to: {_cause(error)}"
    return _check_processes() if thorough else None


def confirm_machine_error(output: str, folders: Iterable[str]) -> str | None:
    """Say what is wrong with the machine, if that explains why a command has failed with this output.

    What a command prints is only a reason to look, since a test may print anything. So a check must find the same
    trouble. bringup's own descriptors do not count, since each process has its own.
    """
    for folder in folders:
        try:
            if problem := check_room(folder, nearly=says_disk_is_full(output)):  # it may have removed what it wrote
                return problem
            if names_machine_error(output):
                write_test_file(folder, sync=True)
        except OSError as error:
            if _cause(error) in output.lower() and error.errno != errno.EMFILE:
                return f"{folder} cannot be written to: {_cause(error)}"
    could_not_fork = os.strerror(errno.EAGAIN) in output
    return OUT_OF_PROCESSES if could_not_fork and _check_processes() == OUT_OF_PROCESSES else None


def write_test_file(folder: str, size: int = 4096, *, sync: bool = False) -> None:
    """Write a file that has no name, to see whether that raises OSError."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(size))
        file.flush()
        if sync:
            os.fsync(file.fileno())


def _check_processes() -> str | None:
    """Start a process while some threads run, which count towards the same limits."""
    done, threads = threading.Event(), []
    try:
        for _ in range(_SPARE_PROCESSES):
            (thread := threading.Thread(target=done.wait)).start()
            threads.append(thread)
        program_output(["/bin/sh", "-c", ":"])
    except RuntimeError:
        return OUT_OF_PROCESSES
    except OSError as error:
        return OUT_OF_PROCESSES if error.errno == errno.EAGAIN else f"no process can be started: {_cause(error)}"
    finally:
        done.set()
        for thread in threads:
            thread.join()
    return None


def _cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
