"""Tell who is calling, and which role they have in each repository and on the server as a whole."""

from collections.abc import Callable, Mapping

from bringup.store.repos import Repos
from bringup.store.tokens import AccessToken, Role
from bringup.tuples import NamedTuple

_MAX_CACHED_CALLERS = 256
_INCLUDES: dict[Role | None, tuple[Role, ...]] = {
    None: (),
    "viewer": ("viewer",),
    "developer": ("viewer", "developer"),
    "admin": ("viewer", "developer", "admin", "agent"),
    "agent": ("agent",),
}


class Caller(NamedTuple):
    """This is who makes a request, with the roles that they have at that moment."""

    name: str
    server_role: Role | None  # it also holds in every repository, and for the history of removed ones
    repo_roles: Mapping[str, Role] = {}  # by owner/name, as runs have it

    def has(self, role: Role, repository: str | None = None) -> bool:
        """Tell whether the caller has a role in a repository (owner/name), or without one on the server as a whole."""
        if role in _INCLUDES[self.server_role]:
            return True
        return repository is not None and role in _INCLUDES[self.repo_roles.get(repository)]

    def has_anywhere(self, role: Role) -> bool:
        """Tell whether the caller has a role in at least one repository."""
        return self.has(role) or any(role in _INCLUDES[own] for own in self.repo_roles.values())

    def sees(self, repository: str) -> bool:
        """Tell whether the caller may see a repository (owner/name), with its runs and history."""
        return self.has("viewer", repository)

    @property
    def visible(self) -> frozenset[str] | None:
        """Return owner/name of each repository that the caller may see, or None if they see everything."""
        return None if self.has("viewer") else frozenset(self.repo_roles)


NOBODY = Caller("", None)


class Roles(NamedTuple):
    """These are a person's roles on the server as a whole, and in repositories by their ids."""

    server: Role | None
    repos: Mapping[int, Role]


NO_ROLES = Roles(None, {})

PersonRoles = Callable[[int], Roles]
"""Return the present roles of the person with an id.

It is called on the event loop and from threads, for each request and each message of a stream. So it answers from
memory, and never waits for the forge or the database.
"""


class _CachedCaller(NamedTuple):
    """This is a caller, with copies of all that it was worked out from."""

    token: AccessToken
    roles: Roles
    full_names: Mapping[int, str]
    caller: Caller


class Callers:
    """This works out what a token may do now."""

    def __init__(self, repos: Repos, person_roles: PersonRoles | None = None) -> None:
        self._full_names = repos.full_names
        self._person_roles = person_roles
        self._cached: dict[int, _CachedCaller] = {}  # by the token's id

    def of(self, token: AccessToken | None) -> Caller:
        """Return the caller behind a token. A person's token has no more than the person has, nor than it says."""
        if not token:
            return NOBODY
        if token.person is None and token.repos is None:
            return Caller(token.name, token.role)
        roles = Roles(token.role, {})
        if token.person is not None:
            roles = self._person_roles(token.person) if self._person_roles else NO_ROLES
        # A stream asks for each message. All inputs are compared each time, so a right that ends does so at once.
        cached = self._cached.get(token.id)
        if cached and (cached.token, cached.roles, cached.full_names) == (token, roles, self._full_names):
            return cached.caller
        roles, full_names = Roles(roles.server, dict(roles.repos)), dict(self._full_names)
        caller = _caller_of(token, roles, full_names)
        if len(self._cached) >= _MAX_CACHED_CALLERS:
            self._cached.clear()
        self._cached[token.id] = _CachedCaller(token, roles, full_names, caller)
        return caller


def _caller_of(token: AccessToken, roles: Roles, full_names: Mapping[int, str]) -> Caller:
    repo_roles = {}
    for repo_id in roles.repos if token.repos is None else token.repos:
        role = _lower(_higher(roles.server, roles.repos.get(repo_id)), token.role)
        if role and (full_name := full_names.get(repo_id)):
            repo_roles[full_name] = role
    server_role = _lower(roles.server, token.role) if token.repos is None else None
    return Caller(token.name, server_role, repo_roles)


def _lower(one: Role | None, other: Role) -> Role | None:
    if one in _INCLUDES[other]:
        return one
    return other if other in _INCLUDES[one] else None


def _higher(one: Role | None, other: Role | None) -> Role | None:
    return other if other and other not in _INCLUDES[one] else one
