"""Answer the requests of `git fetch` from a bare clone, as a forge does over HTTP."""

from __future__ import annotations

import os
import subprocess
import tempfile
from typing import IO

from bringup.errors import BringupError
from bringup.git.command import Git, lines
from bringup.git.objects import Objects, object_format, read_shallow, write_text
from bringup.git.origin import HEADS, TAGS
from bringup.git.repository import Repository
from bringup.system.processes import ChildProcess, start
from bringup.system.stop_token import POLL_SECONDS, StopToken

_ADVERTISED = HEADS, TAGS, "refs/notes/", "refs/pull/"  # and so not the refs of uploads
_SETTINGS = "-c", "uploadpack.allowAnySHA1InWant=true", "-c", "uploadpack.allowFilter=true"


def upload_pack(
    repository: Repository, request: bytes | None, protocol: str, scratch: str, stop: StopToken
) -> IO[bytes]:
    """Return a temporary file with git's response to a request, or with None its advertisement of refs.

    `scratch` is an empty folder, and `protocol` the client's Git-Protocol header.
    """
    _make_repository(repository, scratch, stop)
    advertise = ["--advertise-refs"] if request is None else []
    command = ["git", *_SETTINGS, "upload-pack", "--stateless-rpc", *advertise, scratch]
    env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_PROTOCOL": protocol}
    response = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
    if request is None and "version=2" not in protocol:
        response.write(b"001e# service=git-upload-pack\n0000")
        response.flush()
    with tempfile.TemporaryFile(dir=scratch) as stdin:
        stdin.write(request or b"")
        stdin.seek(0)
        with start(command, stdin=stdin, stdout=response, stderr=subprocess.DEVNULL, env=env) as process:
            child = ChildProcess(process)
            while child.wait(POLL_SECONDS) is None:
                if stop.stopped:
                    process.kill()
    if process.returncode and not os.fstat(response.fileno()).st_size:  # otherwise the response says what is wrong
        response.close()
        raise BringupError("git cannot answer this request")
    response.seek(0)
    return response


def _make_repository(repository: Repository, folder: str, stop: StopToken) -> None:
    """Make a repository with the clone's objects and the forge's refs, where a pull request's merge is the run's."""
    root = repository.root
    objects = Objects((os.path.join(root, "objects"),), read_shallow(root), object_format(repository.sha))
    objects.make_repository(folder, stop)
    listed = Git(root, stop).using(GIT_DIR=root)("for-each-ref", "--format=%(refname) %(objectname)", *_ADVERTISED)
    refs = dict(line.split(" ") for line in listed.split("\n")[:-1])
    if repository.ref.startswith("refs/pull/"):
        refs[repository.ref] = repository.sha
    write_text(os.path.join(folder, "packed-refs"), lines(f"{tip} {name}" for name, tip in refs.items()))
    write_text(os.path.join(folder, "HEAD"), f"ref: {HEADS}{repository.default_branch}\n")
