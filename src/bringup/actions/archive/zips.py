"""Pack and unpack artifacts.

They are zip files, as on GitHub, so that the toolkit's clients and the built-ins read each other's.
"""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from hashlib import sha256
from typing import IO

from bringup.actions.archive.staging import Staging, check_member
from bringup.actions.globbing import is_below
from bringup.actions.services import Artifacts
from bringup.errors import BringupError
from bringup.store.artifacts import Artifact, name_taken
from bringup.store.blobs import AlreadyExists, Corrupt
from bringup.system.files import chunks_of
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple


class ZipSource(NamedTuple):
    """A file to put in an artifact."""

    name: str
    size: int
    read: Callable[[], Iterable[bytes]]


class ZipOptions(NamedTuple):
    """The options for building and storing a zipped artifact."""

    spool: str | None  # the folder in which the zip is put together
    stop: StopToken
    retention_days: int = 0
    level: int = 6


def save_zip(
    artifacts: Artifacts,
    name: str,
    sources: Sequence[ZipSource],
    options: ZipOptions,
    replacing: Artifact | None = None,
    *,
    append: bool = False,
) -> Artifact:
    """Save files as a zipped artifact. With `append`, it also keeps the files of the one that it replaces."""
    method, stop = zipfile.ZIP_DEFLATED if options.level else zipfile.ZIP_STORED, options.stop
    with tempfile.TemporaryFile(dir=options.spool) as spool:
        if replacing and append:
            with artifacts.open(replacing, stop) as content:
                spool.writelines(chunks_of(content, stop))
        with zipfile.ZipFile(spool, "a", method, compresslevel=options.level) as archive:
            for source in sources:
                if superseded := archive.NameToInfo.pop(source.name, None):
                    archive.filelist.remove(superseded)
                # The header is written before the content, so it must leave room for a large size.
                with archive.open(source.name, "w", force_zip64=source.size > zipfile.ZIP64_LIMIT // 2) as member:
                    member.writelines(source.read())
                archive.getinfo(source.name).external_attr = (stat.S_IFREG | 0o644) << 16
        spool.seek(0)
        chunks = chunks_of(spool, stop)
        return artifacts.save(name, chunks, retention_days=options.retention_days, replacing=replacing, stop=stop)


def add_to_zip(artifacts: Artifacts, name: str, sources: Sequence[ZipSource], options: ZipOptions) -> Artifact:
    """Add files to the artifact of that name, or begin it, as version 3 does. Other jobs may be doing the same."""
    while True:
        older = artifacts.named(name)
        if older and not older.zipped:
            raise name_taken(name)
        try:
            return save_zip(artifacts, name, sources, options, older, append=True)
        except (AlreadyExists, Corrupt):
            if artifacts.named(name) == older:  # else another job was first, and we add to what it made
                raise


@contextmanager
def reading_zip() -> Iterator[None]:
    """Turn all that zipfile raises about bad data into Corrupt."""
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise Corrupt(f"its zip is corrupt ({error})") from error


def files_in(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """Return a zip's members by their checked paths. The path of a folder ends in a slash."""
    members = {member.filename.lstrip("/"): member for member in archive.infolist() if member.filename.strip("/")}
    for path in members:
        check_member(path.removesuffix("/"))
    return members


def unpack_artifact(
    artifact: Artifact, content: IO[bytes], folder: str, stop: StopToken, *, unzip: bool = True, for_job: bool = False
) -> None:
    """Put an artifact's files into `folder`: all or none.

    As on GitHub they are plain files, without modes. Those `for_job` get GitHub's modes, and others follow the umask.
    """
    with closing(Staging(folder)) as staging:
        os.makedirs(staging.path, exist_ok=True)
        resolved = cache(lambda inner: _inside(folder, inner))

        def write(path: str, source: IO[bytes]) -> None:
            inner, name = os.path.split(path)
            os.makedirs(staged_folder := os.path.join(staging.path, resolved(inner)), exist_ok=True)
            if name:
                with open(staged := os.path.join(staged_folder, name), "wb") as file:
                    file.writelines(chunks_of(source, stop))
                    if for_job:
                        os.fchmod(file.fileno(), 0o644)
                if os.path.isfile(existing := os.path.join(folder, path)) and not os.path.islink(existing):
                    shutil.copymode(existing, staged)  # the original writes into the file that is there

        if artifact.zipped and unzip:
            with reading_zip(), zipfile.ZipFile(content) as archive:
                for path, member in files_in(archive).items():
                    stop.check()
                    with archive.open(member) as source:
                        write(path, source)
        else:
            write(file_name(artifact), content)
        if for_job:
            for made, _, _ in os.walk(staging.path):
                os.chmod(made, 0o755)
        staging.move_in()


def _inside(folder: str, inner: str) -> str:
    """Return where `inner` leads below `folder`, given the links that are there."""
    real_folder, real = os.path.realpath(folder), os.path.realpath(os.path.join(folder, inner))
    if real != real_folder and not is_below(real, real_folder):
        raise BringupError(f"a link leads '{inner}' out of {folder}", "remove the link, or download to where it leads")
    return os.path.relpath(real, real_folder)


def folder_for(artifact: Artifact, parent: str) -> str:
    """Return the artifact's own folder among those of others."""
    return os.path.normpath(os.path.join(parent, _inside(parent, artifact.name)))


def file_name(artifact: Artifact) -> str:
    """Return the name of an artifact's file when it is downloaded whole."""
    return f"{artifact.name}.zip" if artifact.zipped and not artifact.name.endswith(".zip") else artifact.name


def matches_digest(artifact: Artifact, content: IO[bytes], stop: StopToken) -> bool:
    """Return whether the content has the artifact's SHA-256, and rewind it."""
    digest = sha256()
    for chunk in chunks_of(content, stop):
        digest.update(chunk)
    content.seek(0)
    return digest.hexdigest() == artifact.digest
