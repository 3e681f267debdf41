"""Paths on the two sides of a container's mounts."""

import errno
import os
from collections.abc import Collection, Mapping

from bringup.errors import BringupError

_MAX_LINKS = 40


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def translate(text: str, places: Mapping[str, str]) -> str:
    """`text`, moved to the other side if it is a path in one of the `places`."""
    nearest = max((place for place in places if is_within(text, place)), key=len, default=None)
    return text if nearest is None else places[nearest] + text.removeprefix(nearest)


def inverted(places: Mapping[str, str]) -> dict[str, str]:
    return {there: here for here, there in places.items()}


class Files:
    """The files of a running container, as bringup opens them."""

    def __init__(self, pid: int, shared: Mapping[str, str], mount_points: Collection[str]) -> None:
        """`shared` has the host's folder for those `mount_points` that are the job's own."""
        self.root = f"/proc/{pid}/root"
        self._places = {"": self.root, **{point: self.root + point for point in mount_points}, **shared}
        self.is_open = os.access(self.root, os.X_OK)  # not to an ordinary user, if the engine runs as root

    def reach(self, path: str) -> str:
        """A link stays one, unless the host would follow it to another place than the container does."""
        folder, name = os.path.split(path)
        reached = translate(self._resolve(path), self._places)
        link = translate(os.path.join(self._resolve(folder), name), self._places)
        if link != reached and os.path.islink(link) and _is_same(link, reached):
            reached = link
        if is_within(reached, self.root) and not self.is_open:
            remedy = "keep it in the workspace, in RUNNER_TEMP or under ~, or use podman"
            raise BringupError(f"{path} is inside the container, where this user cannot reach it", remedy)
        return reached

    def _resolve(self, path: str) -> str:
        """`realpath` as the container would do it. The kernel would start an absolute link from the host's root."""
        resolved, names, links = "", path.split("/")[::-1], 0
        while names:
            name = names.pop()
            if name == "..":
                resolved = resolved.rpartition("/")[0]
            elif name not in ("", "."):
                try:
                    target = os.readlink(translate(f"{resolved}/{name}", self._places))
                except OSError:
                    resolved += f"/{name}"
                    continue
                if (links := links + 1) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                resolved = "" if target.startswith("/") else resolved
                names += target.split("/")[::-1]
        return resolved or "/"


def _is_same(first: str, second: str) -> bool:
    try:
        return os.path.samefile(first, second)
    except OSError:
        return False
