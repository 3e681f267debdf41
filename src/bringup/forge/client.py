"""Manage a repository's statuses, check runs, pull requests and webhooks on GitHub or Gitea, whose APIs are alike."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from bringup.forge import gitea
from bringup.forge.api import ForgeApi, ForgeError, checking_responses
from bringup.forge.github_app import GitHubApp, InstallationToken
from bringup.forge.protection import is_protected_on_gitea, is_protected_on_github

MAX_OPEN_PULLS = 2000
_PAGE = 100


class ForgeClient:
    """This calls a forge's API for one repository."""

    def __init__(self, api: ForgeApi, name: str, token: str, app: GitHubApp | None, *, is_gitea: bool) -> None:
        self.app = app
        self.has_credentials = bool(token or app)
        self._api = api
        self._path = f"/repos/{name}"
        self._token = token
        self._installation_token = app and InstallationToken(app)
        self._is_gitea = is_gitea

    def token(self) -> str:
        """Return the App's installation token or the configured token, or ""."""
        return self._installation_token.token() if self._installation_token else self._token

    @checking_responses()
    def describe(self) -> dict[str, Any]:
        """Return the forge's description of the repository."""
        return dict(self._api.get_cached(self._path, self.token()))

    @checking_responses()
    def describe_other(self, name: str) -> dict[str, Any] | None:
        """Return the description of another repository, or None if these credentials do not show one."""
        try:
            return dict(self._api.get_cached(f"/repos/{name}", self.token()))
        except ForgeError as error:
            if error.status != 404:
                raise
        return None

    @checking_responses()
    def actions_access_level(self) -> str | None:
        """Return with whom a private repository shares its actions, or None if the credentials cannot read that."""
        try:
            return str(self._api.get_cached(f"{self._path}/actions/permissions/access", self.token())["access_level"])
        except ForgeError as error:
            if error.status not in (403, 404):
                raise
        return None

    def set_status(self, sha: str, context: str, state: str, description: str, url: str) -> None:
        """Set a commit status."""
        body = {"context": context, "state": state, "description": description, "target_url": url}
        self._call("POST", f"/statuses/{sha}", body)

    def can_write_checks(self) -> bool:
        """Tell whether check runs can be made, which takes an App with that permission."""
        return self.app is not None and self.app.installation().permissions.get("checks") == "write"

    @checking_responses()
    def create_check_run(self, sha: str, fields: Mapping[str, Any]) -> int:
        """Create a check run on a commit, and return its id."""
        return int(self._call("POST", "/check-runs", {"head_sha": sha, **fields})["id"])

    def update_check_run(self, check_run: int, fields: Mapping[str, Any]) -> None:
        """Update a check run. Annotations are added to those that it has."""
        self._call("PATCH", f"/check-runs/{check_run}", fields)

    def rate_limit_key(self) -> str:
        """Return a name for the credential, which is the same for all repositories that share its rate limits."""
        if self.app:
            return f"{self._api.url} installation {self.app.installation().id}"
        return f"{self._api.url} token {hashlib.sha256(self._token.encode()).hexdigest()[:16]}"

    @checking_responses()
    def open_pulls(self) -> list[dict[str, Any]]:
        """Return all open pull requests, in GitHub's shape."""
        pulls: list[dict[str, Any]] = []
        for page in range(1, MAX_OPEN_PULLS):
            # Gitea's pages are as long as its admin allows, so there only an empty one is the last.
            size = "limit" if self._is_gitea else "per_page"
            found = self._api.get_cached(f"{self._path}/pulls?state=open&{size}={_PAGE}&page={page}", self.token())
            pulls += map(self._as_github_pull, found)
            if len(pulls) > MAX_OPEN_PULLS:
                raise ForgeError(f"more than {MAX_OPEN_PULLS} pull requests are open", "use a webhook for them")
            if len(found) < (1 if self._is_gitea else _PAGE):
                break
        return pulls

    @checking_responses()
    def pull(self, number: int) -> dict[str, Any]:
        """Return a pull request, in GitHub's shape."""
        return self._as_github_pull(self._call("GET", f"/pulls/{number}"))

    @checking_responses()
    def is_protected(self, ref: str) -> bool:
        """Tell whether branch protection or a ruleset applies to a branch or a tag."""
        is_protected = is_protected_on_gitea if self._is_gitea else is_protected_on_github
        return is_protected(lambda path: self._api.call("GET", self._path + path, self.token()), ref)

    def add_webhook(self, url: str, secret: str, events: Sequence[str]) -> None:
        """Create a webhook, in place of any other with that URL."""
        self.remove_webhook(url)
        config = {"url": url, "content_type": "json", "secret": secret}
        own = {"type": "gitea", "events": gitea.EVENTS} if self._is_gitea else {"name": "web", "events": events}
        self._call("POST", "/hooks", {**own, "config": config, "active": True})

    @checking_responses()
    def remove_webhook(self, url: str) -> None:
        """Delete the webhooks that have a URL."""
        for hook in self._call("GET", f"/hooks?per_page={_PAGE}"):
            if hook["config"].get("url") == url:
                self._call("DELETE", f"/hooks/{hook['id']}")

    def _call(self, method: str, path: str, body: object = None) -> Any:
        try:
            return self._api.call(method, self._path + path, self.token(), body)
        except ForgeError as error:
            if error.status in (401, 403) and self._installation_token:
                self._installation_token.forget()
            raise

    def _as_github_pull(self, pull: dict[str, Any]) -> dict[str, Any]:
        if not pull.keys() >= {"number", "state", "user", "head", "base"}:
            raise ValueError
        return gitea.pull_request(pull) if self._is_gitea else pull
