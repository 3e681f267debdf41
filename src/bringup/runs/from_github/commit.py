"""Find the commit and the ref that a run on GitHub had. Its API names neither the merge nor the kind of the ref."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from bringup.errors import BringupError
from bringup.git.merges import make_merge, parents_of
from bringup.git.origin import HEADS, TAGS, is_object_id, is_ref_name
from bringup.runs.event import PULL_REQUEST_EVENTS
from bringup.runs.from_github.api import GitHubJob, GitHubRun, RunReader
from bringup.runs.from_github.clone import CachedClone
from bringup.tuples import NamedTuple

_MAX_LOGS = 3
_FETCHED_MERGE = r"\+([0-9a-f]{40}):refs/remotes/pull/([0-9]{1,9})/merge"  # as actions/checkout logs its fetch


class RunCommit(NamedTuple):
    """The commit that a run had, with what is uncertain about it."""

    sha: str
    ref: str
    pull_request: Mapping[str, Any] | None = None
    caveat: str = ""


class _Merge(NamedTuple):
    """What a run has recorded of its pull request's merge."""

    sha: str = ""
    number: int | None = None
    base: str = ""


def find_commit(run: GitHubRun, jobs: Sequence[GitHubJob], reader: RunReader, clone: CachedClone) -> RunCommit:
    """Find a run's commit and put it into the clone, or raise BringupError."""
    if run.event in PULL_REQUEST_EVENTS:
        return _of_pull_request(run, jobs, reader, clone)
    if run.is_from_fork:
        cause = f"run {run.id} has a fork's commit, but its event is '{run.event}' and not a pull request"
        raise BringupError(cause, "read the commit, check it out, and use 'bringup run' there")
    _fetch_head(run, clone)
    name = run.head_branch or run.repository.get("default_branch", "main")
    if not is_ref_name(name):
        raise BringupError(f"run {run.id} is of '{name}', which is not a valid ref")
    is_branch = bool(clone.git.commit_at(HEADS + name))
    is_tag = clone.git.commit_at(TAGS + name) == run.head_sha
    if run.event == "release" or (is_tag and not is_branch):
        return RunCommit(run.head_sha, TAGS + name)
    if is_branch == is_tag and run.event != "merge_group":
        caveat = f"whether '{name}' was a branch or a tag: it is run as a branch, unless you add --ref {TAGS}{name}"
        return RunCommit(run.head_sha, HEADS + name, caveat=caveat)
    return RunCommit(run.head_sha, HEADS + name)


def _of_pull_request(run: GitHubRun, jobs: Sequence[GitHubJob], reader: RunReader, clone: CachedClone) -> RunCommit:
    recorded = _recorded_merge(run, jobs, reader)
    pull_request = reader.pull_request(run, recorded.number)
    branch, ref = pull_request["base"]["ref"], f"refs/pull/{pull_request['number']}/merge"
    if run.event == "pull_request_target":
        return _of_default_branch(run, pull_request, clone)

    clone.fetch_ref(f"refs/pull/{pull_request['number']}/head")  # for a server that gives no commit by its id
    _fetch_head(run, clone)
    # The job wrote its own log, so the commit counts only if it is a merge of this very head.
    if recorded.sha and clone.fetch_commit(recorded.sha) and parents_of(clone.git, recorded.sha)[1:] == [run.head_sha]:
        return RunCommit(recorded.sha, ref, pull_request)
    if recorded.base and clone.fetch_commit(recorded.base):
        base, caveat = recorded.base, ""
    else:
        base = _base_at_start(run, pull_request, clone)
        caveat = f"which commit of {branch} it was merged into: {base[:12]} was the latest by its date"
    merge = clone.fetch_ref(ref)
    if not merge or parents_of(clone.git, merge) != [base, run.head_sha]:
        merge = make_merge(clone.git, base, run.head_sha)
        caveat = caveat or "the merge commit itself: the same two commits are merged again, under another id"
    if not merge:
        cause = f"cannot find the merge that run {run.id} had, and {run.head_sha[:12]} conflicts with {base[:12]}"
        raise BringupError(cause, "check out the pull request, and use 'bringup run --event pull_request'")
    return RunCommit(merge, ref, pull_request, caveat)


def _of_default_branch(run: GitHubRun, pull_request: Mapping[str, Any], clone: CachedClone) -> RunCommit:
    """Return the commit of `pull_request_target`, which is on the default branch whatever the base is."""
    branch = run.repository.get("default_branch") or pull_request["base"]["ref"]
    if branch == pull_request["base"]["ref"]:
        sha = _base_at_start(run, pull_request, clone)
    else:
        sha = _latest_commit(clone, HEADS + branch, run.created_at)
    if not sha:
        raise BringupError(f"{run.address.url} no longer has the commits of {branch} that run {run.id} had")
    caveat = f"which commit of {branch} ran: {sha[:12]} was the latest by its date"
    return RunCommit(sha, HEADS + branch, pull_request, caveat)


def _recorded_merge(run: GitHubRun, jobs: Sequence[GitHubJob], reader: RunReader) -> _Merge:
    """Look for the merge among the workflows that the run called, and then in the logs of its checkouts."""
    for called in run.called_workflows:
        is_own = called.path.lower().startswith(f"{run.address.name.lower()}/") and is_object_id(called.sha)
        if is_own and (found := re.fullmatch("refs/pull/([0-9]{1,9})/merge", called.ref)):
            return _Merge(called.sha, int(found[1]))
    for job in jobs[:_MAX_LOGS]:
        log = reader.log_start(job)
        merged = re.search(f"HEAD is now at [0-9a-f]+ Merge {run.head_sha} into ([0-9a-f]{{40}})", log)
        base = merged[1] if merged else ""
        if fetched := re.search(_FETCHED_MERGE, log):
            return _Merge(fetched[1], int(fetched[2]), base)
        if base:
            return _Merge(base=base)
    return _Merge()


def _base_at_start(run: GitHubRun, pull_request: Mapping[str, Any], clone: CachedClone) -> str:
    """Return the latest commit of the base branch from before the run. `base.sha` alone is often days behind."""
    branch, listed = pull_request["base"]["ref"], str(pull_request["base"]["sha"])
    has_listed = clone.fetch_commit(listed)
    on_branch = _latest_commit(clone, HEADS + branch, run.created_at - 1)
    from_listed = _latest_commit(clone, listed, run.created_at)
    if on_branch and not (from_listed and clone.git.ask("merge-base", on_branch, from_listed) == on_branch):
        return on_branch
    if not has_listed:
        raise BringupError(f"{run.address.url} no longer has the commits of {branch} that run {run.id} had")
    return from_listed or listed


def _latest_commit(clone: CachedClone, tip: str, moment: int) -> str:
    return clone.git.ask("rev-list", "-1", "--first-parent", f"--min-age={moment}", tip, "--")


def _fetch_head(run: GitHubRun, clone: CachedClone) -> None:
    if not clone.fetch_commit(run.head_sha):
        cause = f"{run.address.url} no longer has the commit {run.head_sha} of run {run.id}"
        raise BringupError(cause, "give the URL of a later run")
