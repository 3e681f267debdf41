"""Work out the run triggers for a push: `push` itself, `create` or `delete`, and a group of the merge queue."""

import re
from collections.abc import Iterator
from typing import Any

from bringup.errors import BringupError
from bringup.expressions.values import text_at
from bringup.git.command import lines
from bringup.git.origin import HEADS, TAGS, is_object_id
from bringup.secrets.trust import DEPENDABOT, DEPENDABOT_BRANCHES
from bringup.server.background import log
from bringup.server.runs.planning import RunTrigger
from bringup.server.triggers.context import RepoContext
from bringup.server.triggers.merge_queue import merge_group_payload, merge_group_triggers
from bringup.store.deliveries import InboxDelivery, Payload
from bringup.store.refs import RefUpdate
from bringup.tuples import NamedTuple

_MAX_COMPARED_COMMITS = 1000  # past this, GitHub lets every path filter pass
_MAX_DESCRIBED_COMMITS = 20
_FILE_LISTS = ("added", "removed", "modified")  # which workflows do not get
_SKIP = r"\[(skip ci|ci skip|no ci|skip actions|actions skip)\]|\n\n(.+\n)*skip-checks: ?true\s*\Z"


class PushedCommits(NamedTuple):
    """The commits that a push brought."""

    base: str  # to compare with; "" for the tip's parent
    commits: list[str]  # the newest first
    is_forced: bool = False


def push_triggers(context: RepoContext, key: str, delivery: InboxDelivery, update: RefUpdate) -> Iterator[RunTrigger]:
    """Yield the triggers for a push."""
    payload, actor = delivery.payload, text_at(delivery.payload, "sender", "login")
    about_ref = {"ref": update.ref.split("/", 2)[-1], "ref_type": "tag" if update.ref.startswith(TAGS) else "branch"}
    about_ref |= {
        "pusher_type": "user",
        **{name: payload[name] for name in ("repository", "sender") if name in payload},
    }
    if not update.after:
        yield from context.on_default_branch(key, "delete", actor or "bringup", about_ref)
        return
    pushed = _pushed_commits(context, update)
    payload = _complete_payload(context, payload, update, pushed)
    actor = text_at(payload, "sender", "login")
    if asks_to_skip(text_at(payload, "head_commit", "message")):
        log.debug("%s: it starts no run, since the commit's message asks to skip CI", context.repo.name)
    else:
        yield RunTrigger(key, "push", update.ref, update.after, actor, payload, pushed.base)
    yield from merge_group_triggers(context, merge_group_payload(payload, update.after))
    if not update.before:
        about_ref["master_branch"] = context.repo.default_branch
        yield RunTrigger(f"{key} create", "create", update.ref, update.after, actor, about_ref)


def _pushed_commits(context: RepoContext, update: RefUpdate) -> PushedCommits:
    bare_repo = context.bare_repo
    if update.before and (pushed := _compare(context, update.before, update.after)):
        return pushed
    if not bare_repo.ensure_commit(update.after):
        raise BringupError(f"{context.repo.url} has no commit {update.after} for {update.ref}")
    if (
        update.before
        and bare_repo.ensure_commit(update.before)
        and (pushed := _compare(context, update.before, update.after))
    ):
        return pushed
    # A new branch is compared with the parent of the deepest commit that came with it.
    others = {sha for ref, sha in context.known_refs.all().items() if ref.startswith(HEADS) and ref != update.ref}
    wanted = lines([update.after, *(f"^{sha}" for sha in others if is_object_id(sha))])
    listing = "rev-list", "--ignore-missing", "--topo-order", "--parents", f"-{_MAX_COMPARED_COMMITS + 1}", "--stdin"
    rows = [line.split() for line in bare_repo.git(*listing, stdin=wanted).splitlines()]
    if not rows:
        return PushedCommits("", [], bool(update.before))
    base = rows[-1][1] if len(rows[-1]) > 1 and len(rows) <= _MAX_COMPARED_COMMITS else _empty_tree(context)
    return PushedCommits(base, [row[0] for row in rows], bool(update.before))


def _compare(context: RepoContext, before: str, after: str) -> PushedCommits | None:
    """Return the commits between two, or None if the clone lacks either."""
    marked = context.bare_repo.git.ask("rev-list", "--left-right", f"{before}...{after}", "--").split()
    commits = [commit[1:] for commit in marked if commit.startswith(">")]
    base = before if len(commits) <= _MAX_COMPARED_COMMITS else _empty_tree(context)
    return PushedCommits(base, commits, len(commits) < len(marked)) if marked else None


def _empty_tree(context: RepoContext) -> str:
    """Return the id of the empty tree, from which every file differs."""
    return context.bare_repo.git.ask("hash-object", "-t", "tree", "--stdin")


def _complete_payload(context: RepoContext, payload: Payload, update: RefUpdate, pushed: PushedCommits) -> Payload:
    """Add the fields that GitHub sends, and that Gitea or a poll leaves out."""

    def described(sha: str) -> Any:
        return context.bare_repo.repository(sha, update.ref, "").head_commit

    head = payload.get("head_commit") or described(update.after)
    if not (commits := payload.get("commits")):
        newest = pushed.commits[:_MAX_DESCRIBED_COMMITS]
        commits = [head if sha == update.after else described(sha) for sha in reversed(newest)]
    name = _likely_pusher(update, pushed, head)
    return {
        "before": "0" * len(update.after),
        "pusher": {"name": name},
        "sender": {"login": name, "type": "User"},
        "base_ref": None,
        **payload,
        "created": not update.before,
        "deleted": False,
        "forced": pushed.is_forced,
        "head_commit": _without_files(head),
        "commits": list(map(_without_files, commits)),
    }


def _likely_pusher(update: RefUpdate, pushed: PushedCommits, head: Payload) -> str:
    """Guess who pushed, which a poll does not see: the commit's author, with care about Dependabot.

    Dependabot makes a branch and then pushes to it by force. Anywhere else, a person has merged or tagged its commit.
    """
    author, committer = (text_at(head, role, "name") for role in ("author", "committer"))
    if update.ref.startswith(HEADS + DEPENDABOT_BRANCHES):
        return DEPENDABOT
    is_new_work = update.ref.startswith(HEADS) and pushed.commits and (not update.before or pushed.is_forced)
    if author != DEPENDABOT or is_new_work:
        return author
    return "bringup" if committer == DEPENDABOT else committer


def _without_files(commit: Payload) -> Payload:
    return {name: value for name, value in commit.items() if name not in _FILE_LISTS}


def asks_to_skip(message: str) -> bool:
    """Tell whether a commit message says `[skip ci]` or the like.

    Only `push` and `pull_request` heed it, and only in the head commit.
    """
    return bool(re.search(_SKIP, message, re.IGNORECASE))
