"""Hold the uploads, bundles, claims and API responses of jobs on agents, for as long as they run."""

import hashlib
import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bringup.actions.api import ApiResponse
from bringup.agent.transfers import ChecksumMismatch
from bringup.errors import MAKE_ROOM, BringupError, OutOfResources
from bringup.server.core import Server
from bringup.server.fleet.placement import Placement
from bringup.store.agents import AgentStore
from bringup.store.blobs import AgentUpload
from bringup.system.locks import locked
from bringup.system.removal import remove_tree
from bringup.system.stop_token import StopToken

CHUNK_BYTES = 1 << 20
_FOLDER = "depot"
_CHECK_SECONDS = 1
_LOCK_SECONDS = 20  # for which a repeated request waits for the first, before it is told to come again
_ANSWERS = 16

Answers = deque[tuple[str, ApiResponse]]  # to API calls, by their ids; they may hold secrets
StagedJobs = dict[Placement, Answers]


class JobStaging:
    """This gives each job on an agent a folder, which outlasts a restart of the server."""

    def __init__(self, server: Server, placed: Placement, tracked: StagedJobs) -> None:
        self.folder = Path(server.home.path, _FOLDER, placed.id)
        self._server = server
        self._placed = placed
        self._tracked = tracked

    def track(self) -> Answers:
        """Have the job's claims released when it is over, however that comes about. Returns its latest answers."""
        return self._tracked.setdefault(self._placed, deque(maxlen=_ANSWERS))

    @contextmanager
    def lock(self, name: str) -> Iterator[Path]:
        """Give the path of one of the job's files, to one request at a time."""
        self._server.home.folder(_FOLDER, self._placed.id)
        path = self.folder / name
        with locked(f"{path}.lock", stop=StopToken(_LOCK_SECONDS, self._server.stop)):
            try:
                yield path
            finally:
                Path(f"{path}.lock").unlink(missing_ok=True)

    def append(self, upload: str, piece: bytes, offset: int, size: int) -> int:
        """Add what is new of a piece, unless that would leave a gap. Returns how much of the upload is here."""
        with self.lock(upload) as path, open(path, "ab") as file:
            if size - (received := file.tell()) > shutil.disk_usage(path).free:
                path.unlink()  # the agent starts again, under another name
                raise OutOfResources(f"the disk has no room for {size:,} bytes", MAKE_ROOM)
            if offset <= received:
                file.write(piece[received - offset : size - offset])
            return file.tell()

    @contextmanager
    def saving(self, upload: str, digest: str) -> Iterator[tuple[Iterator[bytes], AgentUpload]]:
        """Give an upload for a store to save, and delete it afterwards.

        Its chunks raise ChecksumMismatch if damaged.
        """
        with self.lock(upload) as path:
            try:
                yield (
                    self._verified(path, digest),
                    AgentUpload(f"{self._placed.id} {upload}", digest, self._placed.still_placed),
                )
            except (BringupError, OSError):  # the agent asks again only of a server that is stopping
                path.unlink(missing_ok=True)
                raise
            path.unlink(missing_ok=True)

    def _verified(self, path: Path, digest: str) -> Iterator[bytes]:
        found = hashlib.sha256()
        with suppress(FileNotFoundError), open(path, "rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                self._server.stop.check()
                found.update(chunk)
                yield chunk
        if found.hexdigest() != digest:
            raise ChecksumMismatch(
                "the upload keeps reaching the server damaged", "check the disks, and any proxy between"
            )


def clear_staging(server: Server, tracked: StagedJobs) -> float:
    """Release the claims and delete the files of the jobs that are over. Returns the seconds until the next call."""
    for placed in list(tracked):
        if placed.is_over:
            del tracked[placed]
            placed.job_inputs.services.cache.release_all()
    # A placement has its row before its agent hears of it, and so before it has a folder.
    root = Path(server.home.path, _FOLDER)
    if folders := {folder.name for folder in root.glob("*")}:
        for name in folders - {row.id for row in AgentStore(server.database).placements()}:
            remove_tree(str(root / name))
    return _CHECK_SECONDS
