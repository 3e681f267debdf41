"""Find the folder that holds all state."""

from __future__ import annotations

import os
from contextlib import suppress

from bringup.errors import BringupError
from bringup.system import this_machine

NEIGHBOURS = "neighbours"


class Home:
    """This is the folder $BRINGUP_HOME."""

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)

    @classmethod
    def from_environment(cls) -> Home:
        """Return the home that BRINGUP_HOME names, or else the user's default one."""
        return cls(os.environ.get("BRINGUP_HOME") or os.path.join(this_machine.data_folder(), "bringup"))

    def neighbours(self) -> list[str]:
        """Return the links to other homes and to credentials, which a sandbox hides as it does this home."""
        try:
            return [entry.path for entry in os.scandir(os.path.join(self.path, NEIGHBOURS))]
        except FileNotFoundError:
            return []

    def add_neighbour(self, path: str) -> None:
        """Hide a folder or a file from all the sandboxes of this home."""
        import hashlib

        with suppress(FileExistsError):
            os.symlink(path, os.path.join(self.folder(NEIGHBOURS), hashlib.sha256(os.fsencode(path)).hexdigest()[:16]))

    def folder(self, *names: str) -> str:
        """Return the path of a folder in the home, and make the folder if it is missing."""
        path = os.path.join(self.path, *names)
        if not os.path.isdir(path):
            try:
                os.makedirs(self.path, mode=0o700, exist_ok=True)
                os.makedirs(path, exist_ok=True)
            except OSError as error:
                cause = f"cannot create {error.filename}: {error.strerror}"
                raise BringupError(cause, "set BRINGUP_HOME to a folder that you can write to") from error
        return path
