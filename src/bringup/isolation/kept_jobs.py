"""Store and list the work folders of jobs that stopped, which are kept for a shell or a resume."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from bringup.config.home import Home
from bringup.errors import BringupError
from bringup.system.removal import discard_tree
from bringup.tuples import NamedTuple

KEPT_FILE = "kept.json"  # in the folder; a folder that has it is never taken for abandoned
KEPT_IMAGE = "_container/image.json"
_FORMAT = 1


class KeptJob(NamedTuple):
    """This describes a kept job. It is stored in the job's folder."""

    run: int
    key: str
    origin: str  # the name of the work folder, which it gets back when it is used: builds record their paths
    time: float
    size: int
    contents: Mapping[str, Any]

    def folder(self, home: Home) -> str:
        """Return where the job's files lie while it is not in use. It is a link if they are on another mount."""
        return os.path.join(home.folder("kept"), f"{self.run}-{self.origin}")


class ContainerRecord(NamedTuple):
    """The images that were kept of a job's container."""

    command: Sequence[str]  # the engine's
    written: str  # the image that the workflow names
    names: Sequence[str]  # the newest first


def folders_of(work: str) -> list[str]:
    """Return all folders that hold a job's files. A sandbox's layers may lie outside the home."""
    layers = os.path.join(work, "@sandbox/layers")
    return [work, os.path.realpath(layers)] if os.path.islink(layers) else [work]


def write_kept_job(folder: str, kept: KeptJob) -> None:
    """Mark a work folder as kept."""
    with open(os.path.join(folder, f"{KEPT_FILE}.new"), "w") as file:
        json.dump({"format": _FORMAT, **kept._asdict()}, file)
    os.replace(file.name, os.path.join(folder, KEPT_FILE))


def read_kept_job(folder: str) -> KeptJob | None:
    """Return the description of a kept job, or None if the folder is not one."""
    try:
        with open(os.path.join(folder, KEPT_FILE)) as file:
            fields = json.load(file)
    except (OSError, ValueError):
        return None
    if fields.pop("format") > _FORMAT:
        raise BringupError(f"{folder} was kept by a newer bringup", "upgrade bringup")
    return KeptJob(**fields)


def list_kept(home: Home, run: int | None = None) -> list[KeptJob]:
    """Return the kept jobs that are not in use, the oldest first."""
    folder = home.folder("kept")
    names = [name for name in os.listdir(folder) if run is None or name.startswith(f"{run}-")]
    found = [kept for name in names if (kept := read_kept_job(os.path.join(folder, name)))]
    return sorted(found, key=lambda kept: kept.time)


def kept_jobs_of(home: Home, run: int, sha: str) -> list[KeptJob]:
    """Return the kept jobs of a server's run. A short secret may have been blanked out of the commit's id."""
    commits = [(job, job.contents["spec"]["github"]["sha"]) for job in list_kept(home, run)]
    return [job for job, commit in commits if commit == sha or "***" in commit]


def expired(home: Home, seconds: float, quota_bytes: float) -> Iterator[KeptJob]:
    """Yield the kept jobs that are too old, and the oldest of those that overfill the quota."""
    everything = list_kept(home)
    total = sum(kept.size for kept in everything)
    for kept in everything:
        if total > quota_bytes or kept.time < time.time() - seconds:
            total -= kept.size
            yield kept


def discard_kept(home: Home, kept: KeptJob) -> None:
    """Remove a kept job."""
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(kept.folder(home), KEPT_FILE))
    discard_folder(home, kept.folder(home))


def discard_folder(home: Home, work: str) -> None:
    """Remove a work folder, with the image of its container if one was kept."""
    if os.path.exists(os.path.join(work, KEPT_IMAGE)):
        _remove_container_images(work)
    if os.path.islink(work) and os.path.dirname(work) == home.folder("kept"):
        discard_tree(os.path.realpath(work), home.folder("trash"))
        with suppress(FileNotFoundError):
            os.unlink(work)
    else:
        discard_tree(work, home.folder("trash"))


def container_record_path(work: str) -> str:
    """Return the path of the record of a kept container's images.

    It names a command to run, so it lies in the home. The job's folder, which it can write to, has only a key.
    """
    with open(os.path.join(work, KEPT_IMAGE), "rb") as file:
        key = file.read(32).hex()
    return os.path.join(Home(os.path.dirname(os.path.dirname(work))).folder("containers", "kept"), f"{key}.json")


def read_container_record(work: str) -> ContainerRecord | None:
    """Return the record of a kept container's images, if there is one."""
    with suppress(OSError, ValueError), open(container_record_path(work)) as file:
        return ContainerRecord(**json.load(file))
    return None


def _remove_container_images(work: str) -> None:
    from bringup.isolation.container.client import EngineClient

    if record := read_container_record(work):
        for name in record.names:
            with suppress(OSError):
                EngineClient(record.command, False, os.environ).succeeds("rmi", name)
        os.unlink(container_record_path(work))
