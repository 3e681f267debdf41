"""Hold the codes of `bringup login` until a person confirms them in a browser, as in OAuth's device flow."""

import re
import secrets
import threading
import time
from dataclasses import dataclass

from bringup.errors import Conflict, NotFound
from bringup.store.tokens import AccessToken

CODE_SECONDS = 600
MAX_CODES = 10_000
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"  # no vowels, so no words, and none that looks like a digit


@dataclass
class LoginCode:
    """A login that a command line has begun."""

    code: str  # which the person types
    secret: str  # with which the command line asks for the result
    expires: float
    confirmed_by: AccessToken | None = None


class LoginCodes:
    """This holds the logins that have begun. They are in memory only, so a restart ends them."""

    def __init__(self) -> None:
        self._by_secret: dict[str, LoginCode] = {}
        self._lock = threading.Lock()

    def begin(self) -> LoginCode:
        """Begin a login."""
        letters = "".join(secrets.choice(_LETTERS) for _ in range(8))
        login = LoginCode(f"{letters[:4]}-{letters[4:]}", secrets.token_hex(32), time.monotonic() + CODE_SECONDS)
        with self._lock:
            self._by_secret = {one.secret: one for one in self._unexpired()}
            if len(self._by_secret) >= MAX_CODES:
                raise Conflict(f"{MAX_CODES:,} logins are waiting, which is the limit", "try again in ten minutes")
            self._by_secret[login.secret] = login
        return login

    def confirm(self, typed: str, session: AccessToken) -> None:
        """Give a login to the person of a session, or raise NotFound."""
        letters = re.sub("[^A-Z]", "", typed.upper())
        with self._lock:
            for login in self._unexpired():
                if login.code.replace("-", "") == letters and not login.confirmed_by:
                    login.confirmed_by = session
                    return
        raise NotFound("that code is wrong, used or expired", "check it, or run bringup login again")

    def take_confirmed(self, secret: str) -> AccessToken | None:
        """Return, only once, the session that confirmed a login, or None while none has. Raises NotFound."""
        with self._lock:
            login = self._by_secret.get(secret)
            if not login or login.expires < time.monotonic():
                raise NotFound("the code has expired, or the server has restarted", "run 'bringup login' again")
            if login.confirmed_by:
                del self._by_secret[secret]
            return login.confirmed_by

    def _unexpired(self) -> list[LoginCode]:
        now = time.monotonic()
        return [login for login in self._by_secret.values() if now <= login.expires]
