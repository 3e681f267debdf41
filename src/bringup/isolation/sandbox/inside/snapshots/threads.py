"""Work on large files in several threads, without `threading`, whose import would slow each start of the helper."""

from __future__ import annotations

import os
from _thread import allocate_lock, start_new_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _thread import LockType
    from collections.abc import Callable, Sequence
    from typing import Any

LARGE_FILE_BYTES = 2**17  # with a smaller one, threads mostly wait for each other's turn in the interpreter
_MAX_THREADS = 4


def call_in_threads(function: Callable[..., object], calls: Sequence[tuple[Any, ...]]) -> None:
    """Call a function with each tuple of arguments. An error ends that, and is raised once no call is under way."""
    pending = iter(calls)
    errors: list[Exception] = []

    def work(running: LockType) -> None:
        try:
            for arguments in pending:
                if not errors:
                    function(*arguments)
        except Exception as error:
            errors.append(error)
        finally:
            running.release()

    locks = [allocate_lock() for _ in range(min(len(calls), len(os.sched_getaffinity(0)), _MAX_THREADS))]
    for running in locks:
        running.acquire()
        try:
            start_new_thread(work, (running,))
        except RuntimeError:  # the job has reached its limit of processes
            work(running)
    for running in locks:
        running.acquire()
    if errors:
        raise errors[0]
