"""Take back the files that a job's container left to root, or to one of the user's subordinate ids."""

from __future__ import annotations

import os
from collections.abc import Sequence
from subprocess import DEVNULL

from bringup.isolation.container.client import EngineClient, EngineError
from bringup.system.processes import program_output, start
from bringup.system.stop_token import StopToken
from bringup.system.user_namespace import call_in_namespace, is_privileged, root_id_map


def reclaim(client: EngineClient, folders: Sequence[str], images: Sequence[str], *, depth: int | None = None) -> bool:
    """Take files back through the engine, and return whether any within `depth` was another user's.

    Docker needs one of the `images` to have a shell.
    """
    folders = [folder for folder in folders if os.path.isdir(folder)]
    if not folders or not _holds_foreign(client, folders, depth):
        return False
    chown = ["chown", "-hR", "0:0", *folders]
    if os.geteuid() == 0:
        attempts = [(client._replace(command=chown[:1]), chown[1:])]
    elif client.is_podman:
        attempts = [(client, ["unshare", *chown])]  # where root is the user
    else:
        attempts = [(client, _in_container(image, folders)) for image in images]
    for program, arguments in attempts:
        try:
            program(*arguments, stop=StopToken())
            break
        except EngineError:
            continue
    return True


def _holds_foreign(client: EngineClient, folders: Sequence[str], depth: int | None) -> bool:
    find, limit = client._replace(command=["find"]), [] if depth is None else ["-maxdepth", str(depth)]
    try:
        return bool(find(*folders, *limit, "!", "-user", str(os.geteuid()), "-print", "-quit", stop=StopToken()))
    except EngineError:  # at a folder that it may not read
        return True


def _in_container(image: str, folders: Sequence[str]) -> list[str]:
    """Return the arguments that change the folders' owner from inside a container.

    The folder around them shows which id stands for the user in a container.
    """
    mounts = [f"--volume={folder}:/reclaim/{number}" for number, folder in enumerate(folders)]
    options = ["--rm", "--network=none", "--user=0:0", "--security-opt=label=disable", "--entrypoint=sh"]
    script = 'chown -hR "$(stat -c %u:%g /own)" /reclaim'
    return ["run", *options, f"--volume={os.path.dirname(folders[0])}:/own:ro", *mounts, image, "-c", script]


def reclaim_without_engine(folders: Sequence[str]) -> None:
    """Make bringup's user the owner of all that is in these folders, if it could not open them otherwise."""
    if is_privileged():
        return
    if program_output(["find", *folders, "!", "-uid", str(os.geteuid()), "-print", "-quit"]):
        call_in_namespace(root_id_map(), _give_to_root, folders)


def _give_to_root(folders: Sequence[str]) -> None:
    start(["chown", "-hR", "0:0", "--", *folders], stderr=DEVNULL).wait()
