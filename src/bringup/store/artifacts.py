"""Store the artifacts of runs.

A rerun deletes none. It supersedes them: jobs no longer see them, and the earlier attempts keep them until they expire.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from sqlite3 import Connection
from typing import BinaryIO

from bringup.errors import BringupError
from bringup.store.blobs import NO_UPLOAD, AgentUpload, AlreadyExists, Blobs
from bringup.store.database import Database
from bringup.store.run_metadata import is_upload
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple
from bringup.units import DAY

_NAME_BYTES = 255  # a name becomes the name of a folder
_NOT_IN_PATHS = '":<>|*?\r\n\0'  # GitHub refuses what NTFS cannot hold
_CURRENT = "run = ? AND superseded_in IS NULL"


class Artifact(NamedTuple):
    """An uploaded artifact, without its contents."""

    id: int
    run: int
    name: str
    zipped: bool  # else it is one file, as it was
    digest: str  # SHA-256, in hexadecimal
    size: int
    created: float
    expires: float
    attempt: int = 1  # that uploaded it


class ArtifactStore:
    """This gives one run its view of artifacts. None is kept for longer than `retention_days`."""

    def __init__(
        self,
        database: Database,
        *,
        run: int,
        retention_days: float,
        job: str = "",
        repository: str = "",
        check_other_repository: Callable[[str], None] = lambda name: None,
        reads_uploads: bool = True,
    ) -> None:
        self._reads_uploads = reads_uploads
        self._repository = repository
        self._check_other_repository = check_other_repository
        self._job = job
        self._database = database
        self._blobs = Blobs(database, "artifacts")
        self._run = run
        self._retention_days = retention_days

    def of_this_run(self) -> list[Artifact]:
        """Return the artifacts of this run, the oldest first."""
        return list_artifacts(self._database, self._run)

    def of_run(self, repository: str, run: int) -> list[Artifact]:
        """Return the artifacts of another run, if this run may read them."""
        if repository.lower() != self._repository.lower():
            self._check_other_repository(repository)
        sql = "SELECT 1 FROM runs WHERE id = ? AND repository = ? COLLATE NOCASE"
        is_hidden = not self._reads_uploads and is_upload(self._database, run)
        if is_hidden or not self._database.query(sql, run, repository):
            raise BringupError(f"{repository} has no run {run}", "'bringup runs' lists the runs that are kept")
        return list_artifacts(self._database, run)

    def named(self, name: str) -> Artifact | None:
        """Return this run's artifact with that name."""
        check_name(name)
        found = _select(self._database, f"{_CURRENT} AND name = ? AND expires > ?", self._run, name, time.time())
        return found[0] if found else None

    def save(
        self,
        name: str,
        chunks: Iterable[bytes],
        *,
        zipped: bool = True,
        retention_days: int = 0,
        replacing: Artifact | None = None,
        upload: AgentUpload = NO_UPLOAD,
        stop: StopToken | None = None,
    ) -> Artifact:
        """Store an artifact. Its name must be free, or be that of the one that it is `replacing`."""
        from hashlib import sha256

        def hashed() -> Iterator[bytes]:
            for chunk in chunks:
                digest.update(chunk)
                yield chunk

        if upload.id and (made := _select(self._database, "run = ? AND delivery = ?", self._run, upload.id)):
            return made[0]
        digest = sha256()
        days = min(retention_days or self._retention_days, self._retention_days)
        self._check_holder(name, replacing)
        with self._blobs.writing(hashed()) as (blob, size), upload.guard(), self._database.transaction() as rows:
            self._check_holder(name, replacing)
            deleted = self._withdraw(rows, "name = ?", name)
            now, attempt = time.time(), self._attempt(rows)
            values = self._run, name, zipped, digest.hexdigest(), size, now, now + days * DAY, attempt
            added = rows.execute(
                f"INSERT INTO artifacts ({', '.join(Artifact._fields[1:])}, blob, job, delivery)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*values, blob, self._job, upload.id),
            )
        self._blobs.discard(*deleted)
        return Artifact(added.lastrowid or 0, *values)

    def open(self, artifact: Artifact, stop: StopToken | None = None) -> BinaryIO:
        """Open the contents of an artifact."""
        return open_artifact(self._database, artifact)

    def delete(self, artifact: Artifact) -> None:
        """Delete an artifact from this attempt."""
        self._delete("id = ?", artifact.id)

    def delete_own(self, since: float) -> None:
        """Delete from this attempt what this job has uploaded since then, so that it can upload it again."""
        self._delete("job = ? AND created >= ?", self._job, since)

    def _delete(self, condition: str, *parameters: object) -> None:
        with self._database.transaction() as rows:
            deleted = self._withdraw(rows, condition, *parameters)
        self._blobs.discard(*deleted)

    def _withdraw(self, rows: Connection, condition: str, *parameters: object) -> list[str]:
        """Supersede what matches of earlier attempts, and delete what matches of this one. Returns its blobs."""
        where, values, attempt = f"WHERE {_CURRENT} AND {condition}", (self._run, *parameters), self._attempt(rows)
        rows.execute(f"UPDATE artifacts SET superseded_in = ? {where} AND attempt < ?", (attempt, *values, attempt))
        blobs = [row["blob"] for row in rows.execute(f"SELECT blob FROM artifacts {where}", values)]
        rows.execute(f"DELETE FROM artifacts {where}", values)
        return blobs

    def _attempt(self, rows: Connection) -> int:
        """Return the run's latest attempt, which is the only one whose jobs can be running."""
        return int(rows.execute("SELECT max(attempt) FROM attempts WHERE run = ?", (self._run,)).fetchone()[0])

    def _check_holder(self, name: str, expected: Artifact | None) -> None:
        if self.named(name) not in (None, expected):
            raise name_taken(name)


def name_taken(name: str) -> AlreadyExists:
    """Return the error for an artifact name that the run already has."""
    cause = f"an artifact with the name '{name}' already exists on the workflow run"
    return AlreadyExists(cause, "give each upload its own name, or set 'overwrite: true'")


def check_name(name: str) -> None:
    """Refuse an artifact name that GitHub refuses, or that a folder could not have."""
    if name in ("", ".", "..") or len(name.encode(errors="replace")) > _NAME_BYTES:
        remedy = f"use a name that a folder could have, of 1 to {_NAME_BYTES} bytes"
        raise BringupError(f"the artifact name {name[:_NAME_BYTES]!r} is not valid", remedy)
    _check_characters("the artifact name", name, _NOT_IN_PATHS + "\\/")


def check_path(path: str) -> None:
    """Refuse a path inside an artifact that GitHub refuses."""
    _check_characters("the path of the artifact's file", path, _NOT_IN_PATHS)


def _check_characters(what: str, text: str, forbidden: str) -> None:
    for character in text:
        # A surrogate stands for a byte that is not UTF-8.
        if character in forbidden or "\ud800" <= character <= "\udfff":
            remedy = "rename it, as not every file system can hold that character"
            raise BringupError(f"{what} {text!r} is not valid: it contains {character!r}", remedy)


def list_artifacts(database: Database, run: int, attempt: int | None = None) -> list[Artifact]:
    """Return the unexpired artifacts of an attempt, by default the latest, the oldest first.

    Those are the ones that it uploaded, and the ones that it took over from earlier attempts.
    """
    if attempt is None:
        return _select(database, f"{_CURRENT} AND expires > ?", run, time.time())
    condition = "run = ?1 AND attempt <= ?2 AND (superseded_in IS NULL OR superseded_in > ?2) AND expires > ?3"
    return _select(database, condition, run, attempt, time.time())


def open_artifact(database: Database, artifact: Artifact) -> BinaryIO:
    """Open the contents of an artifact of any run."""
    return Blobs(database, "artifacts").open(artifact.id)


def collect_garbage(database: Database, *, dry_run: bool) -> list[tuple[str, int]]:
    """Remove expired artifacts, and the files of killed uploads and deleted runs. Returns each with its size."""
    blobs = Blobs(database, "artifacts")
    expired = _select(database, "expires <= ?", time.time())
    if not dry_run:
        blobs.remove(artifact.id for artifact in expired)
    removed = [(f"artifact {artifact.name} of run {artifact.run}", artifact.size) for artifact in expired]
    return removed + blobs.sweep(dry_run=dry_run)


def _select(database: Database, condition: str, *parameters: object) -> list[Artifact]:
    rows = database.query(
        f"SELECT {', '.join(Artifact._fields)} FROM artifacts WHERE {condition} ORDER BY id", *parameters
    )
    return [Artifact(**row)._replace(zipped=bool(row["zipped"])) for row in rows]
