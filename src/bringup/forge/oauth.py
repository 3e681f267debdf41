"""Get and renew a person's token from GitHub or Gitea with OAuth 2.0, whose routes are the same on both."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from authlib.oauth2 import OAuth2Client, OAuth2Error
from authlib.oauth2.rfc6749 import OAuth2Token

from bringup.forge.api import ForgeError, checking_responses, http_client

# A GitHub App ignores the scope. An OAuth app sees private repositories with no lesser one.
_SCOPES = {"github": "repo", "gitea": "read:user read:repository"}
_GRANT_ERRORS = ("bad_refresh_token", "bad_verification_code", "invalid_grant", "unauthorized_client")
_NO_AUTH = httpx.Auth()  # the client's credentials go in the form, as GitHub documents it


class GrantRefused(ForgeError):
    """The forge does not take a person's code or token, so they must sign in again."""


class OAuthApp:
    """An OAuth application that is registered at a forge."""

    def __init__(self, forge: str, url: str, client_id: str, client_secret: str) -> None:
        self._url = url
        self._token_url = f"{url}/login/oauth/access_token"
        self._scope = _SCOPES[forge]
        self._credentials: dict[str, Any] = {"client_id": client_id, "client_secret": client_secret, "auth": _NO_AUTH}

    def authorization_url(self, redirect_uri: str, state: str, code_verifier: str) -> str:
        """Return the page at which the forge asks a person to let this application in."""
        page = f"{self._url}/login/oauth/authorize"
        url, _ = self._client().create_authorization_url(
            page, state, code_verifier, redirect_uri=redirect_uri, scope=self._scope
        )
        return url

    def fetch_token(self, redirect_uri: str, code: str, code_verifier: str) -> OAuth2Token:
        """Exchange the code that the forge sent a person back with for their token."""
        with self._explaining_failures():
            token = self._client().fetch_token(
                self._token_url, code=code, code_verifier=code_verifier, redirect_uri=redirect_uri, **self._credentials
            )
            return _checked(token)

    def refresh_token(self, token: OAuth2Token) -> OAuth2Token:
        """Exchange a token for a new one. The old one may stop working."""
        with self._explaining_failures():
            refresh_token = token["refresh_token"]
            return _checked(self._client().refresh_token(self._token_url, refresh_token, **self._credentials))

    def _client(self) -> OAuth2Client[OAuth2Token, httpx.Response]:
        """Return a new client, since a client holds one person's token."""
        return OAuth2Client(http_client(), self._credentials["client_id"], code_challenge_method="S256")

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            with checking_responses():
                yield
        except OAuth2Error as error:
            cause = f"the forge gives no token: {str(error.description or error.error)[:200].rstrip('.')}"
            if error.error in _GRANT_ERRORS and "client secret" not in cause:  # Gitea has one code for both
                raise GrantRefused(cause, "sign in again") from None
            raise ForgeError(cause, "an admin must check the client id, the secret and the callback URL") from None
        except httpx.HTTPStatusError as error:
            raise ForgeError(f"the forge answers with {error.response.status_code} at {self._token_url}") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ForgeError(f"cannot reach {self._url} ({str(error) or 'it did not answer in time'})") from None


def _checked(token: OAuth2Token) -> OAuth2Token:
    if not isinstance(token["access_token"], str):
        raise ValueError
    return token
