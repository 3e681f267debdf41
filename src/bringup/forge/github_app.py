"""Authenticate as a GitHub App, and create and revoke its installation tokens."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from bringup.errors import BringupError
from bringup.forge.api import ForgeApi, ForgeError, checking_responses
from bringup.tuples import NamedTuple

_RENEW_SECONDS = 300  # before a token expires
_RENEW_EARLY_SECONDS = 50 * 60  # likewise, for a token that a job holds a copy of


class Installation(NamedTuple):
    """An App's installation on a repository."""

    id: int
    login: str  # of the App's bot
    permissions: Mapping[str, str]


class GitHubApp:
    """A GitHub App, as it is installed on one repository, or on an organization if the name has no slash."""

    def __init__(self, api: ForgeApi, repository: str, app_id: str, private_key: str) -> None:
        self.api = api
        self.repository = repository
        self._id = app_id
        self._key = private_key
        self._installation: Installation | None = None
        self._jwt()

    @checking_responses()
    def installation(self) -> Installation:
        """Return the App's installation, which is cached."""
        if not self._installation:
            kind = "repos" if "/" in self.repository else "orgs"
            found = self.api.call("GET", f"/{kind}/{self.repository}/installation", self._jwt())
            self._installation = Installation(found["id"], f"{found['app_slug']}[bot]", found["permissions"])
        return self._installation

    @checking_responses()
    def create_token(self, wanted: Mapping[str, str] | None) -> tuple[str, float]:
        """Create a token for this repository alone, and return it with its expiry time.

        `wanted` is as `permissions` in a workflow.
        """
        installation = self.installation()
        name = self.repository.partition("/")[2]
        body: dict[str, object] = {"repositories": [name]} if name else {}
        if wanted is not None:
            body["permissions"] = _within(wanted, installation.permissions)
        try:
            created = self.api.call("POST", f"/app/installations/{installation.id}/access_tokens", self._jwt(), body)
        except ForgeError:
            self._installation = None  # it may have been installed anew, or with other permissions
            raise
        return created["token"], datetime.fromisoformat(created["expires_at"]).timestamp()

    def _jwt(self) -> str:
        import jwt  # which is slow to import, and only an App needs

        now = int(time.time())  # GitHub allows ten minutes, by a clock that may differ from ours
        try:
            return jwt.encode({"iat": now - 60, "exp": now + 480, "iss": self._id}, self._key, "RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise BringupError("the App's key is not an RSA private key", "give the text of its .pem file") from None


class InstallationToken:
    """An installation token that is made when it is first needed, and again before it expires."""

    def __init__(self, app: GitHubApp, permissions: Mapping[str, str] | None = None) -> None:
        self._app = app
        self._permissions = permissions
        self._tokens: list[tuple[str, float]] = []
        self._lock = threading.Lock()

    def token(self) -> str:
        """Return a token that is valid for at least five more minutes."""
        return self._valid_for(_RENEW_SECONDS)[0]

    def renew(self) -> tuple[str, float]:
        """Return a token with most of its hour ahead, and the seconds after which to ask again."""
        token, expires = self._valid_for(_RENEW_EARLY_SECONDS)
        return token, max((expires - time.time()) / 4, 1)

    def _valid_for(self, seconds: float) -> tuple[str, float]:
        with self._lock:
            now = time.time()
            if not self._tokens or self._tokens[-1][1] < now + seconds:
                self._tokens = [
                    *(one for one in self._tokens if one[1] > now),
                    self._app.create_token(self._permissions),
                ]
            return self._tokens[-1]

    def forget(self) -> None:
        """Drop the token, after GitHub has refused it."""
        with self._lock:
            self._tokens = []

    def revoke(self) -> bool:
        """Revoke all the tokens that were created, and return whether none is left."""
        with self._lock, suppress(ForgeError):
            while self._tokens:
                self._revoke(*self._tokens[-1])
                self._tokens.pop()
        return not self._tokens

    def _revoke(self, token: str, expires: float) -> None:
        try:
            if expires > time.time():
                self._app.api.call("DELETE", "/installation/token", token)
        except ForgeError as error:
            if error.status != 401:
                raise


def _within(wanted: Mapping[str, str], granted: Mapping[str, str]) -> dict[str, str]:
    """Limit the wanted permissions to those granted, since GitHub refuses more.

    The result is never empty, which GitHub would take for everything.
    """
    named = {scope.replace("-", "_"): level for scope, level in wanted.items()}
    shared = {scope: "read" if granted[scope] == "read" else named[scope] for scope in named if scope in granted}
    return shared | {"metadata": "read"}
