"""Find a job's file from outside, where the kernel would follow an absolute link into the host."""

import os

from bringup.isolation.sandbox.plan import WORK

_MAX_LINKS = 40
_IN_WORK = f"{WORK}/"
_NOWHERE = f"{os.devnull}/a-loop-of-links"


def reach(path: str, root: str, work: str) -> str:
    """The result leads through no link. It is a link itself only if that leads to the same place from outside."""

    def outside(inner: str) -> str:
        return work + inner[len(WORK) :] if f"{inner}/".startswith(_IN_WORK) else root + (inner or "/")

    resolved, pending = "", path.split("/")[::-1]
    last_link, links = None, 0
    strayed = False  # whether the way on from the last link is another one outside
    while pending and links <= _MAX_LINKS:
        name, folder = pending.pop(), resolved
        if name == "..":
            resolved = folder.rpartition("/")[0]
            strayed |= folder in ("", WORK)
        elif name not in ("", "."):
            resolved = f"{folder}/{name}"
            if resolved == WORK or not (target := _link_target(outside(resolved))):
                continue
            if not pending and last_link is None:
                last_link, strayed = resolved, False
            strayed |= target.startswith("/")
            resolved = "" if target.startswith("/") else folder
            pending += target.split("/")[::-1]
            links += 1
    if last_link and not strayed:
        return outside(last_link)
    return _NOWHERE if links > _MAX_LINKS else outside(resolved)


def _link_target(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:  # it is no link, or does not exist yet
        return ""
