"""Keep a job's layers in a local folder when the home cannot hold them, as on NFS or on an overlay.

They lie in a local folder, to which the work folder has a link. The work folder may be renamed, or removed by code that
knows nothing of this. So it also has one name of a file whose other name is in the home: when that file is down to one
name, the layers are garbage.
"""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from bringup.config.home import Home
from bringup.isolation.sandbox.layers import FOLDER
from bringup.system import this_machine
from bringup.system.removal import discard_tree


def fallback_dirs() -> list[str]:
    """Return the folders that may take the layers, the best first."""
    return [f"{folder}/bringup-layers-{os.geteuid()}" for folder in ("/var/tmp", "/tmp", "/dev/shm")]


def layers_folder(home: Home, work: str, fallback_dir: str) -> str:
    """Return the folder of a job's layers. With no `fallback_dir`, it is in the work folder."""
    os.makedirs(folder := os.path.join(work, FOLDER), exist_ok=True)
    if not fallback_dir:
        return folder
    _make_private(fallback_dir)
    if not os.path.islink(link := os.path.join(folder, "layers")):
        name = os.urandom(8).hex()
        open(claim := os.path.join(folder, "claim"), "w").close()
        os.link(claim, os.path.join(home.folder("sandbox", this_machine.host_name(), "spilled"), name))
        os.symlink(os.path.join(fallback_dir, name), link)
    os.makedirs(spilled := os.path.join(fallback_dir, os.path.basename(os.readlink(link))), exist_ok=True)
    return spilled


def remove_fallback_layers(home: Home) -> None:
    """Remove the layers of work folders that are gone."""
    with suppress(FileNotFoundError):
        for claim in list(os.scandir(os.path.join(home.path, "sandbox", this_machine.host_name(), "spilled"))):
            with suppress(FileNotFoundError):  # another bringup was faster
                if claim.stat().st_nlink == 1:
                    for root in filter(_is_private, fallback_dirs()):
                        discard_tree(os.path.join(root, claim.name), root)
                    os.unlink(claim)


def _make_private(folder: str) -> None:
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    if not _is_private(folder):
        raise PermissionError(f"{folder} is not a folder that only you can use")


def _is_private(folder: str) -> bool:
    with suppress(FileNotFoundError):
        status = os.lstat(folder)
        return status.st_uid == os.geteuid() and status.st_mode == stat.S_IFDIR | 0o700
    return False
