"""Keep an agent's token, and its server's, from its jobs, which run as the same user."""

import ctypes
import os
import sys

from bringup.config.home import Home
from bringup.isolation.sandbox.inside.kernel import hide_process


def hide_token() -> None:
    """Erase BRINGUP_TOKEN from this process.

    /proc shows the environment that a process started with, so unsetting the variable is not enough.
    """
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    if value := getenv(b"BRINGUP_TOKEN"):
        ctypes.memset(value, 0, len(ctypes.string_at(value)))
    os.environ.pop("BRINGUP_TOKEN", None)
    if sys.platform == "linux":
        hide_process("bringup")


def hide_servers_home(home: Home, path: str) -> None:
    """Hide the server's home from jobs, if it is on this machine. It has the admin's token and the secrets."""
    if path != home.path and os.path.exists(os.path.join(path, "server.json")):
        home.add_neighbour(path)
