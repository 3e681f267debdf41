"""Find a job's file from outside, where the kernel would follow an absolute link into the host."""

import errno
import os

from bringup.isolation.sandbox.plan import WORK

_MAX_LINKS = 40


def reach(path: str, root: str, work: str) -> str:
    """The result leads through no link. It is a link itself only if that leads to the same place from outside."""

    def outside(inner: str) -> str:
        return work + inner[len(WORK) :] if _is_work(inner) else root + (inner or "/")

    resolved, pending = "", path.split("/")[::-1]
    last_link, links = None, 0
    strayed = False  # whether the way from the last link differs outside
    while pending:
        name, before = pending.pop(), resolved
        if name == "..":
            resolved = resolved.rpartition("/")[0]
            strayed |= not before or before == WORK
        elif name not in ("", "."):
            resolved = f"{before}/{name}"
            try:
                target = os.readlink(outside(resolved))
            except OSError:  # no link, or nothing yet
                continue
            if not pending and last_link is None:
                last_link, strayed = resolved, False
            if (links := links + 1) > _MAX_LINKS:
                if last_link and not strayed:
                    break
                return f"{os.devnull}/{errno.errorcode[errno.ELOOP]}"  # which nothing can open
            strayed |= target.startswith("/")
            resolved = "" if target.startswith("/") else before
            pending += target.split("/")[::-1]
    return outside(resolved if strayed or last_link is None else last_link)


def _is_work(path: str) -> bool:
    return path == WORK or path.startswith(f"{WORK}/")
