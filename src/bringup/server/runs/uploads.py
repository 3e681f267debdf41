"""Accept the commits that people upload before they push them, and start their runs."""

import os
import re
from collections.abc import Sequence

from bringup.errors import BringupError
from bringup.git.command import Git, GitError, lines
from bringup.git.objects import Objects, object_format
from bringup.git.origin import UPLOADS, digest, is_ref_name
from bringup.runs.request import RunOptions
from bringup.server.core import Server
from bringup.server.repos.bare_repo import BareRepo
from bringup.server.runs.planning import RunTrigger, plan_runs
from bringup.store.repos import RepoRecord
from bringup.system.stop_token import Stopped, StopToken

MAX_BUNDLE_MIB = 256
_CHECK_SECONDS = 600
_HEADER_BYTES = 1 << 20
_FETCH = "fetch --quiet --no-tags --no-recurse-submodules --no-auto-gc --no-write-fetch-head"


def known_commits(git: Git, commits: Sequence[str]) -> list[str]:
    """Return those of the commits that a repository has."""
    found = git("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=lines(commits) or "\n")
    return re.findall(r"(?m)^(\w+) commit$", found)


def import_bundle(server: Server, bare_repo: BareRepo, bundle: str, sha: str) -> None:
    """Check an uploaded bundle, and add its commit to the bare repository.

    It is unpacked in its own scratch folder, and the one commit is fetched from there, so none of its refs counts.
    """
    with open(bundle, "rb") as file:
        header = file.read(_HEADER_BYTES).partition(b"\n\n")[0].decode(errors="replace")
    bases = known_commits(bare_repo.git, re.findall(r"(?m)^-([0-9a-f]{40,64})\b", header))
    stop, ref = StopToken(_CHECK_SECONDS, server.stop), UPLOADS + sha
    objects = Objects((os.path.join(bare_repo.folder, "objects"),), frozenset(), object_format(sha))
    try:
        beside = objects.make_repository(f"{bundle}.git", stop, sorted(set(bases)))
        beside("bundle", "unbundle", bundle)
        if not known_commits(beside, [sha]):
            raise BringupError(f"the bundle does not hold the commit {sha}")
        beside("update-ref", ref, sha)
        strict = bare_repo.git._replace(stop=stop).using("fetch.fsckObjects=true", "protocol.file.allow=always")
        strict(*_FETCH.split(), "--", beside.folder, f"{ref}:{ref}")
    except GitError as error:
        reason = error.reason.replace(bundle, "it")
        raise BringupError(f"git refuses the upload: {reason}", "check your clone with 'git fsck'") from None
    except Stopped:
        raise BringupError(f"the upload was not checked in {_CHECK_SECONDS} seconds, or the server stops") from None


def upload_ref(actor: str, branch: str) -> str:
    """Return the ref of a person's uploads of a branch. They share it, so `cancel-in-progress` works among them."""
    return UPLOADS + "/".join(part if is_ref_name(part) else digest(part) for part in (actor, branch))


def upload_trigger(sha: str, actor: str, branch: str, event: str, workflow: str, options: RunOptions) -> RunTrigger:
    """Return the trigger for one workflow of an upload."""
    key, ref = f"upload {os.urandom(16).hex()}", upload_ref(actor, branch)
    return RunTrigger(key, event, ref, sha, actor, origin="upload", workflows=[workflow], options=options)


def start_all(server: Server, repo: RepoRecord, triggers: Sequence[RunTrigger]) -> list[int]:
    """Start the runs of all triggers, or none if one cannot start."""
    for trigger in triggers[1:]:
        plan_runs(server.resource_provider, repo, trigger)
    return [run for trigger in triggers for run in server.launcher.start(repo, trigger)]
