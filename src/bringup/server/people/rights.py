"""Ask the forge what one person may do, and turn the answer into their roles."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from authlib.oauth2.rfc6749 import OAuth2Token

from bringup.forge.accounts import Account, Permission, read_account, read_permission
from bringup.forge.api import ForgeApi, ForgeError, RateLimited
from bringup.forge.oauth import GrantRefused, OAuthApp
from bringup.server.access import NO_ROLES, Roles
from bringup.server.background import log
from bringup.server.people.settings import SignInSettings
from bringup.store.repos import RepoRecord
from bringup.store.tokens import Role

_ROLES: dict[Permission, Role] = {"public": "viewer", "read": "viewer", "write": "developer", "admin": "admin"}
_PARALLEL_CALLS = 5
_RENEW_SECONDS = 300  # before a token expires, so that it lasts through a check


class ForgeRights:
    """This reads one person's rights with their own token, so the calls count against their own rate limit."""

    def __init__(self, settings: SignInSettings, oauth_app: OAuthApp, token: OAuth2Token) -> None:
        self.token = token
        self._settings = settings
        self._oauth_app = oauth_app
        self._api = ForgeApi(settings.api_url)

    def account(self, on_renewal: Callable[[], None] = lambda: None) -> Account:
        """Return the person's account, and renew the token first if need be. Raises GrantRefused if it is void."""
        can_renew = "refresh_token" in self.token
        is_due = can_renew and self.token.is_expired(_RENEW_SECONDS)
        if not is_due and (account := self._account_unless_refused()):
            return account
        if can_renew:
            self.token = self._oauth_app.refresh_token(self.token)
            on_renewal()
            if account := self._account_unless_refused():
                return account
        raise GrantRefused(f"{self._settings.forge_name} no longer takes the token that it gave", "sign in again")

    def roles(self, name: str, repos: Sequence[RepoRecord]) -> Roles:
        """Return the roles of the person, who has `name` on this server."""
        if name.lower() in self._settings.admins:
            return Roles("admin", {})
        hosted = [repo for repo in repos if self._settings.hosts(repo)]
        with ThreadPoolExecutor(_PARALLEL_CALLS, "rights") as pool:
            permissions = list(pool.map(self._permission, hosted))  # an error cancels the calls that have not begun
        is_stranger = set(permissions) <= {"none", "public"}
        if is_stranger and not self._settings.allow_strangers:
            return NO_ROLES
        by_repo = zip(hosted, permissions, strict=True)
        return Roles(None, {repo.id: _ROLES[permission] for repo, permission in by_repo if permission != "none"})

    def _account_unless_refused(self) -> Account | None:
        try:
            return read_account(self._api, self.token["access_token"])
        except ForgeError as error:
            if error.status != 401:
                raise ForgeError(error.cause, status=error.status) from None  # its remedy is about a repository
        return None

    def _permission(self, repo: RepoRecord) -> Permission:
        try:
            return read_permission(self._api, self.token["access_token"], repo.full_name)
        except RateLimited:
            raise
        except ForgeError as error:  # whose message names a repository that may be hidden from this person
            log.warning("%s: %s", repo.name, error.cause)
            raise ForgeError("the forge failed to answer for a repository", "the server's log says which") from None
