"""Serve the routes for artifacts and the cache."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Request

from bringup.errors import NotFound, one_of, quoted
from bringup.server.http.api.downloads import BYTES, DownloadResponse, documented
from bringup.server.http.api.models import ResponseModel
from bringup.server.http.api.runs import TheRun
from bringup.server.http.context import (
    TheCaller,
    TheServer,
    audit,
    require_role,
)
from bringup.store import artifacts, cache
from bringup.store.blobs import Corrupt
from bringup.store.run_json import Time

router = APIRouter(tags=["storage"])

Repository = Annotated[str, Query(description="only this repository's, by its name here or as owner/name")]
Prefix = Annotated[str, Query(description="only the keys that start with this")]


class Artifact(ResponseModel):
    """This is an artifact of a run."""

    id: int
    run: int
    name: str
    zipped: bool
    """If not, it is one file as it was."""
    digest: str
    """SHA-256, in hexadecimal."""
    size: int
    created: Time
    expires: Time
    attempt: int
    """The attempt that uploaded it."""


class CacheEntry(ResponseModel):
    """This is an entry of the cache."""

    id: int
    repository: str
    scope: str
    """The ref of the run that saved it."""
    key: str
    version: str
    size: int
    created: Time
    used: Time


@router.get("/runs/{run}/artifacts")
def list_artifacts(record: TheRun, server: TheServer) -> list[Artifact]:
    """List the artifacts of an attempt, with those that it took over from earlier ones."""
    found = artifacts.list_artifacts(server.database, record.id, record.attempt)
    return [Artifact(**artifact._asdict()) for artifact in found]


@router.get("/runs/{run}/artifacts/{name}", **documented(BYTES))
def download_artifact(record: TheRun, name: str, server: TheServer) -> DownloadResponse:
    """Download an artifact of an attempt."""
    by_name = {one.name: one for one in artifacts.list_artifacts(server.database, record.id, record.attempt)}
    if not (artifact := by_name.get(name)):
        raise NotFound(
            f"attempt {record.attempt} of run {record.id} has no artifact {quoted(name)}", one_of(name, by_name)
        )
    try:
        file = artifacts.open_artifact(server.database, artifact)
    except Corrupt as error:
        raise NotFound(f"the artifact '{name}' is damaged: {error}", "run the workflow again") from None
    filename = f"{name}.zip" if artifact.zipped else name
    disposition = f"attachment; filename*=UTF-8''{quote(filename, safe='')}"
    return DownloadResponse.of(file, artifact.size, {"Content-Disposition": disposition})


@router.get("/cache")
def list_cache(caller: TheCaller, server: TheServer, repo: Repository = "", prefix: Prefix = "") -> list[CacheEntry]:
    """List cache entries, the most recently used first."""
    entries = cache.list_entries(
        server.database, repository=server.repos.full_name(repo, caller.visible), prefix=prefix
    )
    return [CacheEntry(**entry._asdict()) for entry in entries if caller.sees(entry.repository)]


@router.delete("/cache")
def clear_cache(
    caller: TheCaller, server: TheServer, request: Request, repo: Repository = "", prefix: Prefix = ""
) -> list[CacheEntry]:
    """Remove cache entries, and list them."""
    repository = server.repos.full_name(repo, caller.visible)
    require_role(request, "admin", repository)
    entries = cache.list_entries(server.database, repository=repository, prefix=prefix)
    cache.remove_entries(server.database, entries)
    audit(request, "cache.clear", f"{repo or 'every repository'}: {prefix}* ({len(entries)} removed)")
    return [CacheEntry(**entry._asdict()) for entry in entries]
