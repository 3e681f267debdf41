"""Give the runner the container engine that [sandbox] shares, and remove the containers that a job leaves there."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import httpx

from bringup.config.home import Home
from bringup.isolation.container.cleanup import start_watchdog, watchdog_attempts
from bringup.isolation.engine_socket import is_engine_socket
from bringup.isolation.protocol import Volume
from bringup.isolation.sandbox.config import SandboxConfig
from bringup.system.locks import locked, try_lock

_USUAL_SOCKET = "/var/run/docker.sock"  # where `docker` looks, and what the runner mounts into a job's container
_TIMEOUT_SECONDS = 60


def engine_volume(config: SandboxConfig) -> Volume | None:
    """Return the volume that shows the shared socket of an engine at the usual path, if one is shared."""
    return next((Volume(path, _USUAL_SOCKET, writable=True) for path in config.share if is_engine_socket(path)), None)


@contextmanager
def removing_containers(home: Home, engine: Volume, runner_settings: str, leases: Sequence[int]) -> Iterator[None]:
    """Remove a runner's containers after the block. If that fails or bringup is killed, a watchdog removes them.

    The runner labels them with a hash of `runner_settings`, the text of its file .runner.
    """
    label = hashlib.sha256(runner_settings.lower().encode()).hexdigest()[:6]
    with locked(path := os.path.join(_folder(home), label)) as lock:
        os.write(lock.descriptor, os.fsencode(engine.source))
        watchdog = start_watchdog(__name__, path, os.environ, leases)
        try:
            yield
        finally:
            if _remove(path):
                watchdog.communicate(b"\n")
            elif watchdog.stdin:
                watchdog.stdin.close()


def remove_leftover_containers(home: Home) -> None:
    """Remove the containers of the jobs that no process has any more."""
    for label in os.listdir(_folder(home)):
        if lock := try_lock(path := os.path.join(_folder(home), label)):
            with lock:
                _remove(path)


def _folder(home: Home) -> str:
    """Return the folder with a file for each label, which has the path of the engine's socket."""
    return home.folder("github-runner", "containers-1")


def _remove(path: str) -> bool:
    """Remove the containers of a label's file and then that file, and return whether they are gone."""
    with open(path) as file:
        socket = file.read()
    query = {"filters": json.dumps({"label": [os.path.basename(path)]})}
    try:
        if socket:
            transport = httpx.HTTPTransport(uds=socket, verify=False)
            with httpx.Client(transport=transport, base_url="http://engine", timeout=_TIMEOUT_SECONDS) as engine:
                for container in engine.get("/containers/json", params={**query, "all": 1}).raise_for_status().json():
                    engine.delete(f"/containers/{container['Id']}", params={"force": 1, "v": 1}).raise_for_status()
                engine.post("/networks/prune", params=query).raise_for_status()
    except httpx.HTTPError:
        return False
    os.unlink(path)
    return True


if __name__ == "__main__":
    for _ in watchdog_attempts():
        with locked(sys.argv[1]):
            if _remove(sys.argv[1]):
                break
