"""Serve the cache and the artifacts to a job on an agent, with the rights that it would have on the server."""

import time
from typing import Annotated

from fastapi import Body, Depends, Path, Query, Response
from pydantic import BaseModel, Field, FiniteFloat

from bringup.agent.transfers import PIECE_BYTES
from bringup.server.fleet.callers import TheHost
from bringup.server.fleet.host import AgentHost
from bringup.server.fleet.job_routes import Bytes, Name, TheBody, TheServices, TheStaging, job_router, slow, stream_from
from bringup.server.fleet.outdated_agents import downgraded_artifact
from bringup.server.http.api.models import raw_json_response
from bringup.server.http.context import body_limit
from bringup.store.artifacts import Artifact
from bringup.store.blobs import Corrupt
from bringup.store.cache import CacheEntry, check_can_save, check_keys

cache_router = job_router("cache")
artifacts_router = job_router("artifacts")

Row = Annotated[int, Path(ge=0, le=2**62)]
Number = Annotated[int, Field(ge=0, le=2**62)]
Text = Annotated[str, Field(max_length=1024)]  # which also refuses what is not Unicode
TextField = Annotated[Text, Body(embed=True)]
KeysField = Annotated[list[Text], Body(max_length=10)]


class CacheUpload(BaseModel):
    """The key under which an upload is to be saved in the cache."""

    key: Text
    version: Text
    digest: Text


class ArtifactUpload(BaseModel):
    """The name and the options with which an upload is to be saved as an artifact."""

    name: Text
    digest: Text
    zipped: bool
    days: Number
    replacing: Number | None


def _cache_entry(number: Row, services: TheServices) -> CacheEntry:
    """Return a cache entry. One that the job may not read looks the same as one that was evicted."""
    if not (entry := services.cache.with_id(number)):
        raise Corrupt("its file is gone")
    return entry


def _artifacts_of(services: TheServices, repository: str | None, run: int) -> list[Artifact]:
    """Return the artifacts of a run, which with no repository is the job's own."""
    return services.artifacts.of_this_run() if repository is None else services.artifacts.of_run(repository, run)


def _artifact(
    number: Row, services: TheServices, repository: Text | None = None, run: Annotated[Number, Query()] = 0
) -> Artifact:
    for artifact in _artifacts_of(services, repository, run):
        if artifact.id == number:
            return artifact
    raise Corrupt("its file is gone")


def _row(artifact: Artifact, host: AgentHost) -> list[object]:
    return downgraded_artifact(artifact) if host.is_outdated else list(artifact)


TheEntry = Annotated[CacheEntry, Depends(_cache_entry)]
TheArtifact = Annotated[Artifact, Depends(_artifact)]


@cache_router.post("/find")
def find_cache_entry(keys: KeysField, version: TextField, services: TheServices) -> Response:
    """Return the best match for a key and its restore keys."""
    return raw_json_response(services.cache.find(keys, version))


@cache_router.post("/claim")
def claim(
    keys: KeysField, version: TextField, will_save: Annotated[bool, Body()], services: TheServices, staging: TheStaging
) -> Response:
    """Return the job to wait for, if another is building the entry."""
    check_keys(keys or [""])
    try:
        return raw_json_response(services.cache.claim(keys, version, will_save=will_save))
    finally:
        staging.track()  # afterwards, in case the job has been lost meanwhile


@cache_router.post("/release")
def release(key: TextField, version: TextField, services: TheServices) -> None:
    """Release the job's claim on an entry."""
    services.cache.release(key, version)


@cache_router.post("/release-all")
def release_all(services: TheServices) -> None:
    """Release all of the job's claims."""
    services.cache.release_all()


@cache_router.post("/is-taken")
def is_taken(key: TextField, version: TextField, services: TheServices) -> bool:
    """Tell whether the job's scope has an entry with that key."""
    return services.cache.is_taken(key, version)


@cache_router.put("/uploads/{name}", dependencies=[body_limit(PIECE_BYTES)])
def receive_cache_piece(
    name: Name, offset: Bytes, size: Bytes, piece: TheBody, services: TheServices, staging: TheStaging
) -> int:
    """Take a piece of a cache entry, and return how many bytes the server has."""
    check_can_save(services.cache.mode)
    services.cache.check_size(size)
    return staging.append(name, piece, offset, size)


@cache_router.post("/uploads/{name}")
@slow
def save_cache_entry(name: Name, body: CacheUpload, services: TheServices, staging: TheStaging) -> Response:
    """Save a complete upload in the cache."""
    check_keys([body.key])
    with staging.saving(name, body.digest) as (chunks, upload):
        return raw_json_response(services.cache.save(body.key, body.version, chunks, upload))


@cache_router.get("/entries/{number}/digest")
@slow
def get_cache_digest(entry: TheEntry, services: TheServices, staging: TheStaging) -> Response:
    """Return the SHA-256 of a cache entry."""
    with staging.lock(f"digest-{entry.id}"):
        return Response(services.cache.digest(entry))


@cache_router.get("/entries/{number}")
@slow
def send_cache_entry(entry: TheEntry, offset: Bytes, services: TheServices) -> Response:
    """Send a cache entry from an offset on."""
    return stream_from(services.cache.open(entry), offset)


@cache_router.delete("/entries/{number}")
@slow
def drop(number: Row, services: TheServices) -> None:
    """Delete a damaged cache entry."""
    if entry := services.cache.with_id(number):
        services.cache.drop(entry)


@artifacts_router.post("/list")
def list_artifacts(
    services: TheServices,
    host: TheHost,
    repository: Annotated[Text | None, Body()] = None,
    run: Annotated[Number, Body()] = 0,
) -> Response:
    """List the artifacts of a run, by default the job's own."""
    return raw_json_response([_row(artifact, host) for artifact in _artifacts_of(services, repository, run)])


@artifacts_router.post("/find")
def find_artifact(name: TextField, services: TheServices, host: TheHost) -> Response:
    """Return the artifact with that name in the job's run."""
    artifact = services.artifacts.named(name)
    return raw_json_response(_row(artifact, host) if artifact else None)


@artifacts_router.put("/uploads/{name}", dependencies=[body_limit(PIECE_BYTES)])
def receive_artifact_piece(name: Name, offset: Bytes, size: Bytes, piece: TheBody, staging: TheStaging) -> int:
    """Take a piece of an artifact, and return how many bytes the server has."""
    return staging.append(name, piece, offset, size)


@artifacts_router.post("/uploads/{name}")
@slow
def save_artifact(
    name: Name, body: ArtifactUpload, services: TheServices, staging: TheStaging, host: TheHost
) -> Response:
    """Save a complete upload as an artifact of the job's run."""
    with staging.saving(name, body.digest) as (chunks, upload):
        holder = services.artifacts.named(body.name)
        replacing = holder if holder and holder.id == body.replacing else None
        saved = services.artifacts.save(
            body.name, chunks, zipped=body.zipped, retention_days=body.days, replacing=replacing, upload=upload
        )
    return raw_json_response(_row(saved, host))


@artifacts_router.get("/entries/{number}/digest")
async def get_artifact_digest(artifact: TheArtifact) -> Response:
    """Return the SHA-256 of an artifact."""
    return Response(artifact.digest)


@artifacts_router.get("/entries/{number}")
@slow
def send_artifact(artifact: TheArtifact, offset: Bytes, services: TheServices) -> Response:
    """Send an artifact from an offset on."""
    return stream_from(services.artifacts.open(artifact), offset)


@artifacts_router.delete("/entries/{number}")
@slow
def delete_artifact(number: Row, services: TheServices) -> None:
    """Delete an artifact of the job's own run."""
    for artifact in services.artifacts.of_this_run():
        if artifact.id == number:
            services.artifacts.delete(artifact)


@artifacts_router.post("/forget")
@slow
def forget(seconds: Annotated[FiniteFloat, Body(embed=True)], services: TheServices) -> None:
    """Delete what the job has uploaded in the last seconds."""
    services.artifacts.delete_own(time.time() - seconds)
