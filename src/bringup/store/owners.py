"""Tell by a file lock whether the owner of a run or a claim is alive. Process ids are reused, and local to a host."""

from __future__ import annotations

import os
from contextlib import suppress

from bringup.errors import BringupError
from bringup.host.locks import try_lock
from bringup.store.home import Home

SERVER = "server"  # whose runs outlast its process, and go on when it starts again


class Owner:
    """This process, for as long as it holds the lock of its name."""

    def __init__(self, home: Home, *, serves: bool = False) -> None:
        self.serves = serves
        self._lock = None
        while self._lock is None:
            self.name = SERVER if serves else os.urandom(8).hex()
            self._path = os.path.join(home.folder("owners"), self.name)
            self._lock = try_lock(self._path)
            if serves and self._lock is None:
                raise BringupError(f"a server is already running in {home.path}", "stop it, or set BRINGUP_HOME")

    def close(self) -> None:
        if self._lock:
            with suppress(FileNotFoundError):
                os.unlink(self._path)
            self._lock.release()


def is_alive(home: Home, name: str) -> bool:
    if name == SERVER:
        return True
    path = os.path.join(home.folder("owners"), name)
    if (lock := try_lock(path)) is None:
        return True
    os.unlink(path)
    lock.release()
    return False
