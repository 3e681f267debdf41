"""Keep an agent's token from its jobs, which run as the same user."""

from __future__ import annotations

import ctypes
import os
import sys

from bringup.isolation.sandbox.inside.kernel import become_opaque


def hide_token() -> None:
    """/proc shows the environment that a process started with, so unsetting the variable is not enough."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    if value := getenv(b"BRINGUP_TOKEN"):
        ctypes.memset(value, 0, len(ctypes.string_at(value)))
    os.environ.pop("BRINGUP_TOKEN", None)
    if sys.platform == "linux":
        become_opaque("bringup")
