"""Pin a thread that makes many traced calls to the tracer's core, where neither has to wake another core.

That wake is most of a call's cost, above all in a virtual machine. The step must not see a pin or pass it on.
"""

from __future__ import annotations

import ctypes
import os
import time
from _thread import allocate_lock, get_native_id, start_new_thread

# The pin is taken off before a call that shows it, passes it on, or could end the tracer's right to take it off.
UNPINNING_CALLS = {
    *("sched_getaffinity", "sched_setaffinity"),
    *("clone", "clone3", "fork", "vfork"),
    *("execve", "execveat", "setuid", "setreuid", "setresuid"),
}

_CALLS_BEFORE_PINNING = 4  # in a row, by one thread
_PIN_SECONDS = 0.1  # then the kernel may choose a better core


class CorePinner:
    """This pins at most one thread at a time. The tracer's thread makes it, and tells it of each call."""

    def __init__(self) -> None:
        self._tracer = get_native_id()
        self._current_core = ctypes.CDLL(None).sched_getcpu
        self._thread = self._calls = 0
        self._own_cores: dict[int, set[int]] = {}  # of the pinned thread and the tracer
        self._lock = allocate_lock()
        start_new_thread(self._unpin_regularly, ())

    def before_call(self, thread: int, name: str) -> None:
        """Count the call of a paused thread, and pin or unpin it."""
        if thread != self._thread or name in UNPINNING_CALLS:
            self.unpin()
            self._thread = thread
        self._calls += 1
        if self._calls == _CALLS_BEFORE_PINNING:
            self._pin(thread)

    def unpin(self) -> None:
        """Give the pinned thread and the tracer their own cores again."""
        with self._lock:
            for thread, cores in self._own_cores.items():
                try:
                    os.sched_setaffinity(thread, cores)
                except OSError:  # it has ended
                    continue
            self._own_cores.clear()
            self._calls = 0

    def _pin(self, paused: int) -> None:
        core = self._current_core()
        with self._lock:
            for thread in paused, self._tracer:
                try:
                    cores = os.sched_getaffinity(thread)
                    if core not in cores:
                        return
                    os.sched_setaffinity(thread, {core})
                except OSError:  # it has been killed, or is beyond the tracer's rights
                    return
                self._own_cores[thread] = cores

    def _unpin_regularly(self) -> None:
        while True:
            time.sleep(_PIN_SECONDS)
            self.unpin()
