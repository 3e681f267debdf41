"""Serve a job's repository to its agent from the server's clone, and the actions that come from its forge."""

import os
import re
import tarfile
from typing import Annotated

from fastapi import Body, Path, Request, Response
from pydantic import BaseModel, Field, ValidationError

from bringup.agent.sources import existing_objects, lfs_path
from bringup.errors import BringupError
from bringup.git.command import Git, lines
from bringup.git.objects import Objects, object_format, read_shallow
from bringup.git.origin import UPLOADS, digest
from bringup.git.repository import Repository
from bringup.server.fleet.job_routes import Bytes, Name, TheBody, TheServices, TheStaging, job_router, slow, stream_from
from bringup.server.fleet.request_memory import memory_of, parsed_size
from bringup.server.http.api.models import raw_json_response
from bringup.server.http.context import MIB, TheServer, body_limit
from bringup.store.blobs import digest_of
from bringup.system.removal import remove_tree
from bringup.system.stop_token import StopToken

router = job_router("sources")
ObjectId = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]
RefPrefix = Annotated[str, Field(pattern=r"^refs/(pull/[0-9]{1,15}|notes)/$")]


class BundleRequest(BaseModel):
    """This lists the objects that an agent wants, and those that it has."""

    wants: Annotated[list[ObjectId], Field(min_length=1)]
    haves: list[ObjectId]


class TreeRequest(BaseModel):
    """This names the repository of an action or a reusable workflow, as a `uses` does."""

    name: str
    ref: str


@router.post("/refs")
def list_refs(services: TheServices, server: TheServer) -> Response:
    """List the refs, without those of uploads, which go only to the agents that run them."""
    listed = _git(services.sources.repository, server.stop)("for-each-ref", "--format=%(refname) %(objectname)")
    return raw_json_response(dict(line.split(" ") for line in listed.split("\n")[:-1] if not line.startswith(UPLOADS)))


@router.post("/fetch")
@slow
def update_clone(
    prefixes: Annotated[list[RefPrefix], Body(embed=True)], services: TheServices, server: TheServer
) -> Response:
    """Bring the server's clone up to date with the forge, for a job's `git fetch`."""
    services.update_clone(prefixes, server.stop)
    return raw_json_response(None)


@router.post("/bundles", dependencies=[body_limit(16 * MIB)])
@slow
def make_bundle(
    request: Request, body: TheBody, services: TheServices, staging: TheStaging, server: TheServer
) -> Response:
    """Make a bundle, and return its name, size and digest.

    It is kept, since git would not make the same bytes again.
    """
    memory_of(request).reserve(parsed_size(body))
    try:
        wanted = BundleRequest.model_validate_json(body)  # FastAPI would read it before the route's limit is set
    except ValidationError:
        raise BringupError("the server cannot read this list of objects") from None
    name = digest(wanted.model_dump_json())
    with staging.lock(name) as path:
        if not (about := path.with_suffix(".digest")).exists():
            _write_bundle(services.sources.repository, wanted, str(path), server.stop)
            with open(path, "rb") as file:
                (draft := path.with_suffix(".new")).write_text(digest_of(file))
            draft.replace(about)
        return raw_json_response([name, path.stat().st_size, about.read_text()])


@router.post("/trees")
@slow
def find_tree(request: TreeRequest, services: TheServices, server: TheServer) -> Response:
    """Return the commit of an action and a note for the log, or null if the agent is to fetch it from github.com."""
    tree = services.sources.forge_tree(request.name, request.ref, server.stop)
    return raw_json_response([tree.sha, tree.note] if tree else None)


@router.post("/archives")
@slow
def make_archive(request: TreeRequest, services: TheServices, staging: TheStaging, server: TheServer) -> Response:
    """Make a tar file of an action, and return its commit, and the file's name, size and digest."""
    if not (tree := services.sources.forge_tree(request.name, request.ref, server.stop)):
        raise BringupError(f"{request.name} does not come from the server")
    name = digest(tree.path)
    with staging.lock(name) as path:
        if not path.exists():
            with tarfile.open(draft := path.with_suffix(".new"), "w") as archive:
                archive.add(tree.path, ".")
            draft.replace(path)
        with open(path, "rb") as file:
            return raw_json_response([tree.sha, name, path.stat().st_size, digest_of(file)])


@router.get("/bundles/{name}")
@router.get("/archives/{name}")
def download_staged(name: Name, offset: Bytes, staging: TheStaging) -> Response:
    """Send a bundle or an archive from an offset on."""
    return stream_from(open(staging.folder / name, "rb"), offset)


@router.post("/lfs")
@slow
def fetch_lfs(
    sha: Annotated[ObjectId, Body(embed=True)], services: TheServices, staging: TheStaging, server: TheServer
) -> Response:
    """Fetch a commit's LFS objects, and return their sizes by their digests."""
    sources = services.sources
    with staging.lock("lfs"):
        if sources.fetch_own_lfs:
            sources.fetch_own_lfs(sha, server.stop)
    listed = _git(sources.repository, server.stop)("lfs", "ls-files", "--long", sha)
    paths = {digest: lfs_path(sources.repository, digest) for digest in re.findall(r"(?m)^[0-9a-f]{64}", listed)}
    return raw_json_response({digest: os.path.getsize(path) for digest, path in paths.items() if os.path.exists(path)})


@router.get("/lfs/{name}")
def download_lfs(
    name: Annotated[str, Path(pattern="^[0-9a-f]{64}$")], offset: Bytes, services: TheServices
) -> Response:
    """Send an LFS object from an offset on."""
    return stream_from(open(lfs_path(services.sources.repository, name), "rb"), offset)


def _write_bundle(repository: Repository, request: BundleRequest, path: str, stop: StopToken) -> None:
    known = existing_objects(_git(repository, stop), {*request.wants, *request.haves})
    if missing := set(request.wants) - known:
        raise BringupError(f"the server's copy of {repository.name} has no commit {min(missing)}")
    folders, scratch = (os.path.join(repository.root, "objects"),), f"{path}.{os.urandom(4).hex()}"
    objects = Objects(folders, read_shallow(repository.root), object_format(repository.sha))
    git = objects.make_repository(scratch, stop, sorted(set(request.wants)))
    haves = lines(f"^{have}" for have in known.intersection(request.haves))
    flags = ["--all", "--stdin"] if haves else ["--all"]
    git("bundle", "create", "--quiet", "bundle", *flags, stdin=haves)
    os.replace(os.path.join(scratch, "bundle"), path)
    remove_tree(scratch)


def _git(repository: Repository, stop: StopToken) -> Git:
    return Git(repository.root, stop).using(GIT_DIR=repository.root)
