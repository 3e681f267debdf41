"""Do once the work that many threads need."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from bringup.system.stop_token import POLL_SECONDS, StopToken

T = TypeVar("T")


class Once:
    """This caches values, each of which only one thread computes."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._results: dict[Hashable, Any] = {}

    def get(self, key: Hashable, stop: StopToken, make: Callable[[], T]) -> T:
        """Return the first result of `make` for `key`. A failure, or a stop, affects only its own caller."""
        lock = self._locks.setdefault(key, threading.Lock())
        while not lock.acquire(timeout=POLL_SECONDS):
            stop.check()
        try:
            if key not in self._results:
                self._results[key] = make()
            result: T = self._results[key]
            return result
        finally:
            lock.release()
