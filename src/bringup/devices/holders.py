"""Read the name under which a job holds a lease, which is "run 12, build", or "a reset for run 12, build"."""

from __future__ import annotations

import re

_JOB = r"((?:a reset for )?run ([0-9]{1,18})), "


def run_of(holder: str) -> int | None:
    """Return the id of a holder's run, or None if the holder is no job."""
    found = re.match(_JOB, holder)
    return int(found[2]) if found else None


def without_job(holder: str) -> str:
    """Return a holder's name without the key of its job, which other repositories' people must not read."""
    found = re.match(_JOB, holder)
    return found[1] if found else holder
