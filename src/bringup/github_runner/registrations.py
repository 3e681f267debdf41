"""Register runners at GitHub, and remove them again, even after a crash.

Before a runner is registered, it gets a locked file with its name, to which its id is written afterwards. A file that
nobody has locked thus names a registration that this home has left behind, and never one of another machine.
"""

from __future__ import annotations

import hashlib
import logging
import os
from collections.abc import Sequence
from contextlib import suppress

from bringup.config.home import Home
from bringup.errors import BringupError
from bringup.forge.api import ForgeError, RateLimited
from bringup.github_runner.api import RunnersApi
from bringup.system.locks import Lock, try_lock

MAX_NAME = 55  # of the machine; GitHub allows 64 characters for a runner

_logger = logging.getLogger(__name__)


class Registration:
    """This is one just-in-time runner at GitHub."""

    def __init__(self, api: RunnersApi, path: str, lock: Lock, runner_id: int, jit_config: str) -> None:
        self.name = os.path.basename(path)
        self.jit_config = jit_config
        self._api = api
        self._path = path
        self._lock = lock
        self._id = runner_id
        self._is_removed = False

    def remove(self) -> bool:
        """Remove it at GitHub, and return False if it has been given a job. Raises BringupError."""
        self._is_removed = self._is_removed or self._api.remove(self._id)
        return self._is_removed

    def close(self) -> None:
        """Remove it, or else leave that to `Registrations.remove_leftovers`."""
        with self._lock, suppress(BringupError):
            if self.remove():
                os.unlink(self._path)


class Registrations:
    """These are a home's runners in one repository or organization."""

    def __init__(self, home: Home, api: RunnersApi, machine_name: str, group: str | None) -> None:
        self._api = api
        self._machine_name = machine_name
        self._group = group
        scope = hashlib.sha256(api.scope.url.lower().encode()).hexdigest()[:16]
        self._folder = home.folder("github-runner", "registrations-1", scope)

    def add(self, labels: Sequence[str]) -> Registration:
        """Register a runner."""
        name = f"{self._machine_name}-{os.urandom(4).hex()}"
        path = os.path.join(self._folder, name)
        if not (lock := try_lock(path)):
            return self.add(labels)
        try:
            os.fsync(lock.descriptor)  # so that it outlasts a power cut
            runner_id, jit_config = self._api.register(name, labels, self._group)
            os.write(lock.descriptor, str(runner_id).encode())
            return Registration(self._api, path, lock, runner_id, jit_config)
        except BaseException as error:
            # With no answer, GitHub may have registered it all the same.
            if isinstance(error, RateLimited) or (isinstance(error, ForgeError) and 400 <= error.status < 500):
                os.unlink(path)
            lock.release()
            raise

    def remove_leftovers(self) -> None:
        """Remove the runners that no process has any more, but for those whose lost job GitHub still waits for."""
        for name in os.listdir(self._folder):
            if lock := try_lock(path := os.path.join(self._folder, name)):
                with lock:
                    written = os.read(lock.descriptor, 32)
                    runner_id = int(written) if written.isdigit() else self._api.find(name)
                    if runner_id is None:
                        os.unlink(path)
                    elif self._api.remove(runner_id):
                        os.unlink(path)
                        _logger.info("Removed the runner %s, which was left behind.", name)
