"""Write the configuration by which `gh`, GitHub's command line, sends its requests to a socket of the job's."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from socket import socket

from bringup.isolation.protocol import JobMachine
from bringup.job.machine_io import write_file
from bringup.system.listener import Listener

GH_FOLDER_PREFIX = "_gh-"
_MAX_SOCKET_PATH = 107


def find_gh_logins(machine: JobMachine, env: Mapping[str, str]) -> str:
    """Return the file in which the job's `gh` would find its user's logins, or "" if there is none."""
    config = env.get("XDG_CONFIG_HOME") or os.path.join(env.get("HOME", ""), ".config")
    path = os.path.join(env.get("GH_CONFIG_DIR") or os.path.join(config, "gh"), "hosts.yml")
    return path if os.path.isabs(path) and os.path.exists(machine.reach(path)) else ""


def configure_gh(
    machine: JobMachine, temp: str, logins: str, serve: Callable[[socket], None], cleanup: ExitStack
) -> str:
    """Point GitHub's command line at the job's API, and return the folder for GH_CONFIG_DIR.

    `gh` ignores GITHUB_API_URL, but can send everything to a Unix socket.
    """
    name = f"{GH_FOLDER_PREFIX}{os.urandom(4).hex()}"
    os.makedirs(reached := machine.reach(folder := os.path.join(machine.folders.temp, name)))
    descriptor = os.open(reached, os.O_RDONLY | os.O_NOFOLLOW)
    cleanup.callback(os.close, descriptor)
    path, short_path = f"{temp}/{name}/api", f"/proc/{os.getpid()}/fd/{descriptor}/api"
    cleanup.enter_context(closing(Listener(serve, short_path)))
    with suppress(NotImplementedError):
        os.chmod(short_path, 0o666, follow_symlinks=False)  # for the user of a container
    if logins:
        os.symlink(logins, "hosts.yml", dir_fd=descriptor)
    address = path if len(os.fsencode(path)) <= _MAX_SOCKET_PATH else short_path  # only on the bare host is it long
    write_file(machine, f"{folder}/config.yml", f'version: "1"\nhttp_unix_socket: {json.dumps(address)}\n')
    return folder
