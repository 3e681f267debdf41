"""Keep what a failed job changed in its container as an image, for `bringup shell` and `resume`."""

from __future__ import annotations

import json
import os
import stat
import tempfile
from collections.abc import Callable

from bringup.errors import BringupError
from bringup.isolation.container.client import EngineClient
from bringup.isolation.container.group import ContainerGroup
from bringup.isolation.container.images import EngineImage
from bringup.isolation.container.machine import ContainerMachine
from bringup.isolation.kept_jobs import KEPT_IMAGE, ContainerRecord, container_record_path, read_container_record
from bringup.system.removal import remove_tree
from bringup.system.stop_token import StopToken

_BATCH = 200


def commit_container(
    group: ContainerGroup,
    machine: ContainerMachine,
    written: str,
    holds_secret: Callable[[int], bool] | None,
    stop: StopToken,
) -> list[str]:
    """Save the container as an image, and return the files that were left out for holding a secret.

    `written` is the image that the workflow names. `holds_secret` searches a file, given its descriptor.
    Raises Stopped.
    """
    client, work = group.client, group.machine_spec.work
    machine.close()
    dropped = _with_secrets(client, machine, holds_secret, stop) if holds_secret else []
    for start in range(0, len(dropped), _BATCH):
        client("exec", "--user=0", machine.id, "rm", "-f", "--", *dropped[start : start + _BATCH])
    name, earlier = f"localhost/bringup-kept:{os.urandom(8).hex()}", read_container_record(work)
    record = ContainerRecord(client.command, written, [name, *earlier.names] if earlier else [name])
    with open(os.path.join(work, KEPT_IMAGE), "a") as file:
        file.write("" if file.tell() else json.dumps(os.urandom(15).hex()))
    with open(container_record_path(work), "w") as file:
        json.dump(record._asdict(), file)
    _commit(client, machine.id, name, work, stop)
    return dropped


def _commit(client: EngineClient, container: str, name: str, work: str, stop: StopToken) -> None:
    """Run the engine's commit. Its temporary files go into the job's folder, since a stopped podman leaves them."""
    options = ["--format=docker"] if client.is_podman else []
    scratch = tempfile.mkdtemp(prefix="@commit-", dir=work)
    if not client.is_rootless or "XDG_RUNTIME_DIR" in client.env:  # or podman looks for its state in TMPDIR
        client = client._replace(env={**client.env, "TMPDIR": scratch})
    try:
        client("commit", *options, container, name, stop=stop)
    finally:
        remove_tree(scratch)


def kept_image(group: ContainerGroup, written: str) -> EngineImage | None:
    """Return the newest image that was saved whole of this job, unless the workflow now names another."""
    record = read_container_record(group.machine_spec.work)
    names = record.names if record and record.written == written else []
    return next(filter(None, map(group.images.find, names)), None)


def _with_secrets(
    client: EngineClient, machine: ContainerMachine, holds_secret: Callable[[int], bool], stop: StopToken
) -> list[str]:
    if not machine.files.is_open:
        raise BringupError("this user cannot search them for secrets")
    changes = client("diff", machine.id, stop=stop).split("\n")
    paths = [change[2:] for change in changes if change.startswith(("A /", "C /"))]
    return [path for path in paths if _may_hold(machine.files.root + path, holds_secret)]


def _may_hold(path: str, holds_secret: Callable[[int], bool]) -> bool:
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return False
        with open(path, "rb") as file:
            return holds_secret(file.fileno())
    except PermissionError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        return False
