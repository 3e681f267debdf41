"""Find an installed runner, and lay it out for a sandbox."""

from __future__ import annotations

import os
import shutil

from bringup.errors import BringupError
from bringup.isolation.protocol import Volume
from bringup.tuples import NamedTuple

_MOUNT_POINT = "/__runner"
_IN_CONDA = "lib/actions-runner"
_NODES = "node20", "node24"


class RunnerInstallation(NamedTuple):
    """This is an unpacked release of the runner, or a conda environment with `actions-runner`."""

    folder: str
    is_conda: bool = False

    @classmethod
    def find(cls, folder: str) -> RunnerInstallation:
        """Return the installation in a folder."""
        folder = os.path.realpath(folder).removesuffix(f"/{_IN_CONDA}")
        if os.path.isfile(f"{folder}/{_IN_CONDA}/bin/Runner.Listener"):
            return cls(folder, is_conda=True)
        if os.path.isfile(f"{folder}/bin/Runner.Listener"):
            return cls(folder)
        remedy = "name the folder with bin/Runner.Listener, or a conda environment with actions-runner"
        raise BringupError(f"there is no runner in {folder}", remedy)

    @property
    def root(self) -> str:
        """Return the folder in the sandbox that the runner writes its own files to."""
        return f"{_MOUNT_POINT}/{_IN_CONDA}" if self.is_conda else _MOUNT_POINT

    def lay_out(self, own_folder: str, *, sees_host: bool) -> list[Volume]:
        """Return the volumes that show the programs read-only, with `own_folder` as the root around them.

        So the credentials and the work folder of a runner that was configured there stay out of it.
        """
        root = Volume(own_folder, self.root, writable=True)
        if not self.is_conda:
            return [root, *(Volume(f"{self.folder}/{name}", f"{self.root}/{name}") for name in ("bin", "externals"))]
        # The package comes with Node.js 16 alone, which is too old for many actions.
        program = (sees_host and shutil.which("node")) or f"{_MOUNT_POINT}/bin/node"
        for node in _NODES:
            os.makedirs(f"{own_folder}/externals/{node}/bin")
            os.symlink(program, f"{own_folder}/externals/{node}/bin/node")
        programs = Volume(f"{self.folder}/{_IN_CONDA}/bin", f"{self.root}/bin")
        return [Volume(self.folder, _MOUNT_POINT), root, programs]
