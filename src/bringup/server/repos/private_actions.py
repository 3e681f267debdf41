"""Decide which private actions and reusable workflows a run may use, as GitHub does, and give the token for each."""

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from bringup.config.model import Config
from bringup.errors import BringupError
from bringup.forge.api import ForgeError, checking_responses
from bringup.forge.client import ForgeClient
from bringup.git.action_hosts import ForgeAccess
from bringup.git.command import Git
from bringup.git.host_aliases import address_behind_alias
from bringup.git.remote import RemoteNotFound
from bringup.git.urls import GITHUB, alias_in, owner_of
from bringup.server.repos.credentials import ForgeCredentials
from bringup.store.repo_sharing import RepoSharing
from bringup.store.repos import RepoRecord

_VISIBILITIES = ("public", "internal", "private")  # a repository uses only those that are at least as visible


class PrivateActions:
    """This decides which other repositories of its forge one run may use. The tokens stay on the server."""

    def __init__(
        self, forges: ForgeCredentials, sharing: RepoSharing, repo: RepoRecord, config: Config, *, is_fork_run: bool
    ) -> None:
        self._forges = forges
        self._sharing = sharing
        self._repo = repo
        self._is_fork_run = is_fork_run
        self._granted = config.project_private_actions.get(repo.full_name.lower(), ())
        self._enterprise_owners = config.sources.enterprise_owners

    def access(self) -> ForgeAccess:
        """Return this as a run's sources take it."""
        url = _forge_url(self._repo)
        if not url and alias_in(self._repo.url) and (address := address_behind_alias(self._repo.url, Git(os.sep))):
            url = address.server_url
        return ForgeAccess(url or self._repo.server_url, self._may_be_private, self._token_for)

    def _may_be_private(self, name: str) -> bool:
        owners = {owner_of(name), owner_of(self._repo.full_name)}
        is_related = len(owners) == 1 or owners <= set(self._enterprise_owners) or self._is_granted(name)
        return is_related and self._has_credentials()

    def _has_credentials(self) -> bool:
        return bool(_forge_url(self._repo)) and self._forges.forge_client(self._repo).has_credentials

    def _is_granted(self, name: str) -> bool:
        return any(fnmatchcase(name.lower(), pattern) for pattern in self._granted)

    @checking_responses()
    def _token_for(self, name: str) -> str:
        if not self._has_credentials():
            return ""
        own = self._forges.forge_client(self._repo)
        if name.lower() == self._repo.full_name.lower():
            return own.token()
        if not self._repo.api_url:  # nothing tells who may see what
            return own.token() if self._is_granted(name) and not self._is_fork_run else ""
        client, about = own, own.describe_other(name)
        try:
            if about is None and own.app:  # whose token is for its own repository, and reads only public others
                client = self._forges.client_for_other(self._repo, name)
                about = client.describe()
        except ForgeError as error:
            if error.status != 404:
                raise
        if about is None:
            cause = f"cannot find the repository {_forge_url(self._repo)}/{name}"
            raise RemoteNotFound(cause, f"check its name, and that the credentials of {self._repo.name} can read it")
        if _visibility(about) != "public" and (reason := self._why_refused(name, about, own, client)):
            section = f'[projects."{self._repo.full_name}"]'
            remedy = f"to allow it, add it to 'private_actions' of {section} in the server's config.toml"
            is_hopeless = self._is_fork_run and _visibility(own.describe()) == "public"
            raise BringupError(f"{name} is not public, and {reason}", "" if is_hopeless else remedy)
        return client.token()

    def _why_refused(self, name: str, about: Mapping[str, Any], own: ForgeClient, client: ForgeClient) -> str:
        """Return why the run may not use a repository that is not public, or "" if it may."""
        caller, visibility = self._repo.full_name, _visibility(own.describe())
        if self._is_fork_run and visibility == "public":
            return "this run is of a fork of a public repository"
        if self._is_granted(name):
            return ""
        if _VISIBILITIES.index(visibility) < _VISIBILITIES.index(_visibility(about)):
            return f"{caller} is {visibility}"
        has_same_owner = owner_of(about["full_name"]) == owner_of(caller)  # by its name today, if it was moved
        if self._repo.forge == "gitea":  # which has no setting by which a repository shares its actions
            if self._is_fork_run:
                return "this run is of a fork"
            if has_same_owner and any(self._sharing.is_withheld(one, self._repo) for one in (name, about["full_name"])):
                return f"it is not shared with {caller}, which 'bringup repo set NAME --share-with' would do"
            return "" if has_same_owner else "it has another owner"
        level = (client if own.app else self._forges.client_for_other(self._repo, name)).actions_access_level()
        if level is None:
            return "the credentials cannot read its setting Actions > Access, which takes 'Administration: read'"
        is_in_enterprise = _forge_url(self._repo) != GITHUB or self._may_be_private(about["full_name"])
        if (level in ("user", "organization") and has_same_owner) or (level == "enterprise" and is_in_enterprise):
            return ""
        return f"its setting Actions > Access does not share it with {caller}"


def _visibility(about: Mapping[str, Any]) -> str:
    """Return who can see a repository. On Gitea, `internal` is a public one of a private owner."""
    if about.get("visibility") == "internal" or about.get("internal"):
        return "internal"
    return "private" if about["private"] else "public"


def _forge_url(repo: RepoRecord) -> str:
    """Return the address of the forge that a repository's credentials are for, or "" if it is unknown.

    An SSH address does not tell it, since its host may be an alias.
    """
    if repo.url.startswith(("https://", "http://")):
        return repo.server_url
    if repo.api_url == "https://api.github.com":
        return GITHUB
    below = re.fullmatch(r"(.+)/api/v[13]", repo.api_url)
    return below[1] if below else ""
