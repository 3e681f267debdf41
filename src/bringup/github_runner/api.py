"""Call GitHub's REST API for the self-hosted runners of a repository or an organization."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from bringup.errors import BringupError, missing_extra, one_of
from bringup.forge.api import ForgeApi, ForgeError, checking_responses
from bringup.git.urls import github_api_url, is_safe_for_tokens
from bringup.tuples import NamedTuple

if TYPE_CHECKING:
    from bringup.forge.github_app import InstallationToken

_URL = re.compile(
    r"(https?://[A-Za-z0-9.-]+(?::[0-9]{1,5})?)/(?:orgs/)?(\w[\w.-]*(?:/[\w.-]+?)?)(?:\.git)?/?", re.ASCII
)
_DEFAULT_GROUP = 1
_PAGE = 100


class RunnerScope(NamedTuple):
    """This is the repository or the organization whose jobs the runners take."""

    server_url: str
    name: str  # OWNER/NAME, or the organization's

    @classmethod
    def parse(cls, url: str) -> RunnerScope:
        """Read the URL of a repository or an organization."""
        if not (found := _URL.fullmatch(url)) or re.search(r"^enterprises/|/\.+$", found[2]):
            remedy = "write it as https://github.com/OWNER/REPO or https://github.com/ORG, with no login in it"
            raise BringupError("--url is not the address of a repository or an organization", remedy)
        scope = cls(found[1].lower().replace("://www.github.com", "://github.com"), found[2])
        if not is_safe_for_tokens(scope.server_url):
            raise BringupError(f"{scope.server_url} would get the token unencrypted", "write https://")
        return scope

    @property
    def url(self) -> str:
        """Return its address on the web."""
        return f"{self.server_url}/{self.name}"

    @property
    def is_organization(self) -> bool:
        """Return whether it is an organization."""
        return "/" not in self.name

    @property
    def api_url(self) -> str:
        """Return the address of the REST API."""
        return github_api_url(self.server_url)


class RunnerDownload(NamedTuple):
    """This is a release of the runner, as GitHub offers it."""

    filename: str
    url: str
    sha256: str  # which GitHub may leave out
    token: str  # GitHub Enterprise Server asks for one


class RunnersApi:
    """This is a client of the API for one scope. Any thread may call it."""

    def __init__(self, scope: RunnerScope, read_credential: Callable[[], str], app_id: str | None = None) -> None:
        """`read_credential` returns the token, or with `app_id` the App's private key."""
        self.scope = scope
        self._api = ForgeApi(scope.api_url)
        self._path = f"/{'orgs' if scope.is_organization else 'repos'}/{scope.name}/actions"
        self._app_token = self._log_in(app_id, read_credential()) if app_id else None
        self._token = self._app_token.token if self._app_token else read_credential

    @checking_responses()
    def register(self, name: str, labels: Sequence[str], group: str | None) -> tuple[int, str]:
        """Register a just-in-time runner, and return its id and its configuration."""
        group_id = self._group_id(group) if group else _DEFAULT_GROUP
        body = {"name": name, "runner_group_id": group_id, "labels": list(labels), "work_folder": "_work"}
        created = self._call("POST", "/runners/generate-jitconfig", body)
        return int(created["runner"]["id"]), str(created["encoded_jit_config"])

    @checking_responses()
    def find(self, name: str) -> int | None:
        """Return the id of the runner with this name, if there is one."""
        runners = self._list("/runners", "runners", f"&name={quote(name)}")
        return next((int(runner["id"]) for runner in runners if runner["name"] == name), None)

    def remove(self, runner_id: int) -> bool:
        """Remove a runner, and return whether it is gone. GitHub refuses while the runner has a job."""
        try:
            self._call("DELETE", f"/runners/{runner_id}")
        except ForgeError as error:
            if error.status not in (404, 422):
                raise
            return error.status == 404
        return True

    @checking_responses()
    def download(self, architecture: str) -> RunnerDownload:
        """Return the current release of the runner for Linux on an architecture, such as X64."""
        for one in self._call("GET", "/runners/downloads"):
            if (one["os"], one["architecture"]) == ("linux", architecture.lower()):
                checksum, token = one.get("sha256_checksum") or "", one.get("temp_download_token") or ""
                return RunnerDownload(one["filename"], one["download_url"], checksum, token)
        raise BringupError(f"GitHub offers no runner for Linux on {architecture}", "name one with --runner-dir")

    def close(self) -> None:
        """Revoke the App's tokens."""
        if self._app_token:
            self._app_token.revoke()

    def _log_in(self, app_id: str, key: str) -> InstallationToken:
        try:
            from bringup.forge.github_app import GitHubApp, InstallationToken
        except ModuleNotFoundError as error:
            raise missing_extra("a GitHub App", error.name, "server") from None
        permission = "organization_self_hosted_runners" if self.scope.is_organization else "administration"
        return InstallationToken(GitHubApp(self._api, self.scope.name, app_id, key), {permission: "write"})

    def _group_id(self, name: str) -> int:
        groups = {group["name"].lower(): group["id"] for group in self._list("/runner-groups", "runner_groups")}
        if name.lower() not in groups:
            raise BringupError(f"{self.scope.name} has no runner group '{name}'", one_of(name, groups))
        return int(groups[name.lower()])

    def _list(self, path: str, key: str, query: str = "") -> list[Any]:
        found: list[Any] = []
        for page in range(1, _PAGE):
            items = self._call("GET", f"{path}?per_page={_PAGE}&page={page}{query}")[key]
            found += items
            if len(items) < _PAGE:
                break
        return found

    def _call(self, method: str, path: str, body: object = None) -> Any:
        try:
            return self._api.call(method, self._path + path, self._token(), body)
        except ForgeError as error:
            if error.status not in (401, 403, 404):
                raise
            if self._app_token and error.status != 404:
                self._app_token.forget()
            raise ForgeError(error.cause, self._remedy(error.status), error.status) from None

    def _remedy(self, status: int) -> str:
        credential = "the App" if self._app_token else "the token"
        if status == 401:
            return "check the App's id and key" if self._app_token else "the token is revoked or expired, so replace it"
        permission = "Self-hosted runners" if self.scope.is_organization else "Administration"
        return f"check that {self.scope.url} exists, and that {credential} has write access to its '{permission}'"
