"""Sign people in and out, and tell which roles they have now."""

import asyncio
import json
import threading
import time
from contextlib import suppress
from functools import partial

from authlib.oauth2.rfc6749 import OAuth2Token

from bringup.errors import BringupError, Conflict, Forbidden, NotFound, NotYet, quoted
from bringup.forge.oauth import GrantRefused, OAuthApp
from bringup.server.access import NO_ROLES, Roles
from bringup.server.core import Server
from bringup.server.people.login_codes import LoginCodes
from bringup.server.people.repo_ids import ForgeRepoIds
from bringup.server.people.rights import ForgeRights
from bringup.server.people.role_cache import CheckedRoles, RoleCache
from bringup.server.people.settings import SignInSettings
from bringup.store.audit import AuditLog
from bringup.store.people import PersonRecord, PersonStore
from bringup.store.tokens import SESSION_SECONDS, AccessToken, Tokens
from bringup.tuples import NamedTuple

_WAIT_SECONDS = 15  # for which a request waits for the forge


class _SignedIn(NamedTuple):
    rights: ForgeRights
    cache: RoleCache


class People:
    """This holds the people who sign in with the server's forge."""

    def __init__(self, server: Server, tokens: Tokens, settings: SignInSettings) -> None:
        """Load the people who are signed in. Call this before the server starts."""
        self.settings = settings
        self.oauth_app = OAuthApp(settings.forge, settings.url, settings.client_id, settings.client_secret)
        self.store = PersonStore(server.database, settings.url)
        self.login_codes = LoginCodes()
        self.repo_ids = ForgeRepoIds(server, settings)
        self._server = server
        self._tokens = tokens
        self._lock = threading.RLock()  # held across writes to the database, so the event loop never takes it
        self._signed_in: dict[int, _SignedIn] = {}
        for person in self.store.all():
            if forge_token := self._decrypted(person):
                self._remember(person, ForgeRights(settings, self.oauth_app, self.repo_ids, forge_token))
        server.add_periodic_task("repository ids", self.repo_ids.read_missing)

    def sign_in(self, forge_token: OAuth2Token) -> AccessToken:
        """Sign in the owner of a forge's token, and return a token for their browser's session."""
        rights = ForgeRights(self.settings, self.oauth_app, self.repo_ids, forge_token)
        account = rights.account()
        known = self.store.with_account(account.id)
        name = known.name if known else account.login
        checked = self._read_roles(rights, name)
        if checked.roles == NO_ROLES:
            raise self._has_no_rights(account.login)
        with self._lock:
            owner = self.store.named(name)
            if owner and owner.account_id != account.id:
                cause = f"the name {name} belongs here to another account of {self.settings.forge_name}"
                raise Conflict(cause, "ask an admin to remove that person from this server")
            person = self.store.sign_in(account.id, name, self._encrypted(account.id, rights.token))
            self._remember(person, rights, checked)
            return self._tokens.create_for_person(person.id, name, SESSION_SECONDS)[0]

    def create_token(self, session: AccessToken, seconds: float) -> tuple[AccessToken, str]:
        """Create another token for the person of a session, and return it with its secret."""
        with self._lock:
            if session.person is None or session.id not in self._tokens.valid_ids():
                raise Forbidden(f"{session.name} has been signed out", "sign in again")
            return self._tokens.create_for_person(session.person, session.name, seconds)

    def named(self, name: str) -> PersonRecord:
        """Return a person, or raise NotFound."""
        if not (person := self.store.named(name)):
            raise NotFound(f"nobody called {quoted(name)} has signed in", "'bringup people list' shows who has")
        return person

    def sign_out(self, person: PersonRecord) -> None:
        """End all of a person's sessions and tokens, and erase their token for the forge."""
        with self._lock:
            self._tokens.revoke_of_person(person.id)
            self._signed_in.pop(person.id, None)
            self.store.set_forge_token(person.id, None)

    def remove(self, person: PersonRecord) -> None:
        """Sign a person out and forget them, which frees their name."""
        with self._lock:
            self.sign_out(person)
            self.store.remove(person.id)

    def roles(self, person_id: int) -> Roles:
        """Return a person's present roles from memory, and have them checked again if that is due."""
        if not (signed_in := self._signed_in.get(person_id)):
            return NO_ROLES
        signed_in.cache.check_if_due(self._server.repos.full_names)
        return signed_in.cache.roles() or NO_ROLES

    def are_roles_unknown(self, person_id: int, repo_id: int | None) -> bool:
        """Tell whether a person may lack a role in a repository, or in any, only until the forge answers."""
        signed_in = self._signed_in.get(person_id)
        return signed_in is not None and signed_in.cache.is_unknown(repo_id)

    def last_roles(self, person: PersonRecord) -> Roles | None:
        """Return a person's roles as they were last checked, or None if they have not been since the server started."""
        signed_in = self._signed_in.get(person.id)
        return signed_in.cache.checked.roles if signed_in and signed_in.cache.checked else None

    async def wait_for_roles(self, person_id: int, name: str) -> bool:
        """Wait until a person's roles are known, and tell whether they are still signed in.

        Raises NotYet if the forge does not say, and Forbidden if they have no role.
        """
        if not (signed_in := self._signed_in.get(person_id)):
            return False
        cache = signed_in.cache
        running = cache.check_if_due(self._server.repos.full_names)
        if running and cache.roles() in (None, NO_ROLES):
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(running), _WAIT_SECONDS)
        if self._signed_in.get(person_id) is not signed_in:
            return person_id in self._signed_in
        if cache.roles() is None:
            reason = cache.failure or "it has not answered yet"
            cause = f"your rights cannot be checked at {self.settings.forge_name}: {reason}"
            raise NotYet(cause, "try again in a minute")
        if cache.roles() == NO_ROLES:
            raise self._has_no_rights(name)
        return True

    def _remember(self, person: PersonRecord, rights: ForgeRights, checked: CheckedRoles | None = None) -> None:
        check = partial(self._check, person, rights)
        cache = RoleCache(person.name, check, self.settings.check_seconds, checked)
        self._signed_in[person.id] = _SignedIn(rights, cache)

    def _check(self, person: PersonRecord, rights: ForgeRights) -> CheckedRoles:
        try:
            rights.account(on_renewal=partial(self._store_renewed, person, rights))
        except GrantRefused as error:
            with self._lock:
                if self._is_in_use(person, rights):
                    self.sign_out(person)
                    AuditLog(self._server.database).write(None, "", "person.sign-out", f"{person.name}: {error.cause}")
            raise
        return self._read_roles(rights, person.name)

    def _read_roles(self, rights: ForgeRights, name: str) -> CheckedRoles:
        return rights.check(name, self._server.repos.all(), time.monotonic())

    def _store_renewed(self, person: PersonRecord, rights: ForgeRights) -> None:
        with self._lock:
            if self._is_in_use(person, rights):
                self.store.set_forge_token(person.id, self._encrypted(person.account_id, rights.token))

    def _is_in_use(self, person: PersonRecord, rights: ForgeRights) -> bool:
        """Tell whether a person has neither signed in again nor been signed out since a check began."""
        signed_in = self._signed_in.get(person.id)
        return signed_in is not None and signed_in.rights is rights

    def _encrypted(self, account_id: int, forge_token: OAuth2Token) -> bytes:
        return self._server.vault.encrypt(json.dumps(forge_token).encode(), self._label(account_id))

    def _decrypted(self, person: PersonRecord) -> OAuth2Token | None:
        if not person.forge_token:
            return None
        try:
            text = self._server.vault.decrypt(person.forge_token, self._label(person.account_id))
        except BringupError:  # the key was lost, as with a backup that lacks it; they sign in again
            return None
        return OAuth2Token(json.loads(text))

    def _label(self, account_id: int) -> bytes:
        return f"forge token\n{self.settings.url}\n{account_id}".encode()

    def _has_no_rights(self, name: str) -> Forbidden:
        cause = f"at {self.settings.forge_name}, {name} has no access to any repository of this server"
        return Forbidden(cause, "ask the owner of one for access")
