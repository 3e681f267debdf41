"""Ask GitHub or Gitea, with a person's own token, who they are and what they may do in a repository."""

from __future__ import annotations

from typing import Any, Literal

from bringup.forge.api import ForgeApi, ForgeError, checking_responses
from bringup.tuples import NamedTuple

Permission = Literal["none", "public", "read", "write", "admin"]  # "public" is what any stranger has

# GitHub says 403 if an organization's single sign-on or its policy for apps keeps the token out.
_HIDDEN_STATUSES = (403, 404, 451)


class Account(NamedTuple):
    """An account at a forge."""

    id: int  # which stays when it is renamed
    login: str


class RepoAccess(NamedTuple):
    """What an account may do with a repository's code."""

    forge_id: int  # of the repository, which stays when it is renamed
    permission: Permission


@checking_responses()
def read_account(api: ForgeApi, token: str) -> Account:
    """Return the account that a token belongs to."""
    user = api.get_cached("/user", token)
    return Account(int(user["id"]), str(user["login"]))


@checking_responses()
def read_access(api: ForgeApi, token: str, full_name: str) -> RepoAccess | None:
    """Return what a token's account may do with a repository, or None if the forge does not show it to them."""
    try:
        repository = api.get_cached(f"/repos/{full_name}", token)
    except ForgeError as error:
        if error.status in _HIDDEN_STATUSES:
            return None
        raise
    return RepoAccess(int(repository["id"]), _permission_in(repository))


def _permission_in(repository: dict[str, Any]) -> Permission:
    permissions = repository.get("permissions") or {}
    if permissions.get("admin"):
        return "admin"
    if permissions.get("push"):
        return "write"
    if not permissions.get("pull"):
        return "none"  # on Gitea, a team may have a repository's issues and not its code
    is_hidden_from_strangers = repository["private"] or repository.get("internal")
    return "read" if is_hidden_from_strangers or permissions.get("triage") else "public"
