"""Read from git what a bisection needs."""

from __future__ import annotations

import os

from bringup.errors import BringupError, did_you_mean, quoted
from bringup.git.command import Git, lines
from bringup.insight.bisect.graph import CommitGraph
from bringup.runs.workflow_files import WORKFLOWS

MAX_COMMITS = 50_000


def graph_between(git: Git, good: str, bad: str, *, first_parent: bool) -> CommitGraph:
    """Return the commits between two revisions, which are given as the user wrote them."""
    old, new = _commit(git, "--good", good), _commit(git, "--bad", bad)
    if old == new:
        raise BringupError(f"--good and --bad are the same commit, {new[:12]}")
    if not git.ask("merge-base", old, new):
        is_shallow = git.ask("rev-parse", "--is-shallow-repository") == "true"
        remedy = "this clone is shallow, so run 'git fetch --unshallow'" if is_shallow else ""
        raise BringupError(f"{quoted(good)} and {quoted(bad)} have no history in common", remedy)
    options = ["--topo-order", "--reverse", "--parents", f"--max-count={MAX_COMMITS + 1}"]
    if first_parent:
        options.append("--first-parent")
    listed = git("rev-list", *options, new, f"^{old}", "--").splitlines()
    if not listed:
        remedy = "swap them; bisect finds where something broke, not where it was mended"
        raise BringupError(f"the bad commit {quoted(bad)} is an ancestor of the good one, {quoted(good)}", remedy)
    if len(listed) > MAX_COMMITS:
        raise BringupError(f"there are more than {MAX_COMMITS:,} commits to search", "name a later --good")
    return CommitGraph(
        old, {commit: parents[: 1 if first_parent else None] for commit, *parents in map(str.split, listed)}
    )


def workflow_files(git: Git, commit: str) -> dict[str, str]:
    """Return the blob id of each workflow file of a commit, by its path."""
    entries = (entry.partition("\t") for entry in git("ls-tree", "-z", commit, f"{WORKFLOWS}/").split("\0"))
    return {
        path: about.split()[2] for about, _, path in entries if path.endswith((".yml", ".yaml")) and "blob" in about
    }


def export_workflows(git: Git, commit: str, folder: str) -> None:
    """Write the workflow files of a commit into a folder."""
    os.makedirs(os.path.join(folder, WORKFLOWS))
    for path, blob in workflow_files(git, commit).items():
        with open(os.path.join(folder, WORKFLOWS, os.path.basename(path)), "wb") as file:
            file.write(os.fsencode(git("cat-file", "blob", blob)))


def actions_missing_from(git: Git, commit: str) -> list[str]:
    """Return the folders of the checkout's local actions that the commit does not have."""
    patterns = "*/action.yml", "*/action.yaml"
    files = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns).split("\0")
    folders = [os.path.dirname(file) for file in files if file and "\n" not in file]
    answers = git("cat-file", "--batch-check", stdin=lines(f"{commit}:{one}" for one in folders)).split("\n")
    return [folder for folder, answer in zip(folders, answers, strict=False) if answer.endswith(" missing")]


def _commit(git: Git, flag: str, revision: str) -> str:
    found = git.ask("rev-parse", "--verify", "--quiet", "--end-of-options", revision)
    if commit := found.isalnum() and git.commit_at(found):
        return commit
    names = git("for-each-ref", "--count=10000", "--format=%(refname:short)").split()
    remedy = did_you_mean(revision, names) or "name a branch, a tag or a commit that this clone has"
    raise BringupError(f"{flag} {quoted(revision)} is not a commit", remedy)
