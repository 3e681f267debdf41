"""Merge a pull request in the server's clone, where the forge gives no merge commit."""

from bringup.expressions.values import text_at
from bringup.git.merges import MERGE_EMAIL, make_merge, parents_of
from bringup.git.repository import Repository
from bringup.server.repos.bare_repo import BareRepo


def is_own_merge(repository: Repository) -> bool:
    """Tell whether a run's commit is a merge that the server made, and so one that the forge does not have."""
    return (
        repository.ref.startswith("refs/pull/") and text_at(repository.head_commit, "committer", "email") == MERGE_EMAIL
    )


def merge_commit(bare_repo: BareRepo, ref: str, base: str, head: str) -> str:
    """Return the merge of a pull request's head into its base, or "" if they conflict.

    The commit at `ref` is used only if it has these very parents, since it may lag or be ahead.
    """
    if parents_of(bare_repo.git, ref) == [base, head]:
        return bare_repo.tip(ref)
    if sha := make_merge(bare_repo.git, base, head):
        bare_repo.git.ask("update-ref", ref, sha)
    return sha
