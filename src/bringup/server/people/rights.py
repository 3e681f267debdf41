"""Ask the forge what one person may do, and turn the answer into their roles."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from authlib.oauth2.rfc6749 import OAuth2Token

from bringup.forge.accounts import Account, Permission, read_access, read_account
from bringup.forge.api import ForgeApi, ForgeError, RateLimited
from bringup.forge.oauth import GrantRefused, OAuthApp
from bringup.server.access import NO_ROLES, Roles
from bringup.server.background import log
from bringup.server.people.repo_ids import ForgeRepoIds
from bringup.server.people.role_cache import CheckedRoles, repo_failed
from bringup.server.people.settings import SignInSettings
from bringup.store.repos import RepoRecord
from bringup.store.tokens import Role

_ROLES: dict[Permission, Role] = {"public": "viewer", "read": "viewer", "write": "developer", "admin": "admin"}
_PARALLEL_CALLS = 5
_RENEW_SECONDS = 300  # before a token expires, so that it lasts through a check
_NOT_OF_ONE_REPO = (0, 401)  # the statuses for no answer and for a void token, which the next repository would get too


class ForgeRights:
    """This reads one person's rights with their own token, so the calls count against their own rate limit."""

    def __init__(
        self, settings: SignInSettings, oauth_app: OAuthApp, repo_ids: ForgeRepoIds, token: OAuth2Token
    ) -> None:
        self.token = token
        self._settings = settings
        self._oauth_app = oauth_app
        self._repo_ids = repo_ids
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

    def check(self, name: str, repos: Sequence[RepoRecord], started: float) -> CheckedRoles:
        """Return the roles of the person, who has `name` on this server. A repository that fails gives none."""
        repo_ids = frozenset(repo.id for repo in repos)
        if name.lower() in self._settings.admins:
            return CheckedRoles(Roles("admin", {}), repo_ids, started)
        hosted = [repo for repo in repos if self._settings.hosts(repo)]
        with ThreadPoolExecutor(_PARALLEL_CALLS, "rights") as pool:
            answers = list(pool.map(self._permission, hosted))  # an error cancels the calls that have not begun
        permissions = {repo.id: answer for repo, answer in zip(hosted, answers, strict=True) if answer}
        failed = frozenset(repo.id for repo in hosted if repo.id not in permissions)
        roles = Roles(None, {repo_id: _ROLES[one] for repo_id, one in permissions.items() if one != "none"})
        is_stranger = set(permissions.values()) <= {"none", "public"}
        if is_stranger and not self._settings.allow_strangers:
            roles = NO_ROLES
        if failed and roles == NO_ROLES:  # theirs may be the one that failed
            raise repo_failed()
        return CheckedRoles(roles, repo_ids, started, failed)

    def _account_unless_refused(self) -> Account | None:
        try:
            return read_account(self._api, self.token["access_token"])
        except ForgeError as error:
            if error.status != 401:
                raise ForgeError(error.cause, status=error.status) from None  # its remedy is about a repository
        return None

    def _permission(self, repo: RepoRecord) -> Permission | None:
        """Return the person's permission, or None if the forge fails for this one repository."""
        try:
            access = read_access(self._api, self.token["access_token"], repo.full_name)
        except RateLimited:
            raise
        except ForgeError as error:
            log.warning("%s: %s", repo.name, error.cause)
            if error.status in _NOT_OF_ONE_REPO:
                raise repo_failed() from None
            return None
        return access.permission if access and self._repo_ids.matches(repo, access.forge_id) else "none"
