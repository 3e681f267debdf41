"""Set up the log of the commands that run as services: `serve`, `agent` and `runner`."""

from __future__ import annotations

import logging


def log_to_stderr(level: int) -> None:
    """Write bringup's log from a level up to stderr, with the time of each line. Libraries log from warnings up."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("bringup").setLevel(level)
