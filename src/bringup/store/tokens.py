"""Store access tokens, and the sessions that logins exchange them for. Only their digests are stored."""

from __future__ import annotations

import hashlib
import json
import re
import secrets
import threading
import time
from collections.abc import Collection
from sqlite3 import Row
from typing import Literal

from bringup.errors import BringupError, NotFound, quoted
from bringup.store.database import Database
from bringup.tuples import NamedTuple
from bringup.units import DAY

Role = Literal["viewer", "developer", "admin", "agent"]

SESSION_SECONDS = 14 * DAY
MAX_TOKENS = 10_000
MAX_SESSIONS = 100  # of one token; a further login ends the oldest
MAX_TOKENS_OF_PERSON = 50  # a further sign-in or login ends the one that would expire first
_PREFIX = "bringup_"  # by which people and scanners know one that has leaked


class AccessToken(NamedTuple):
    """An access token, without its secret. `server.access.Callers` works out what it may do."""

    id: int
    name: str
    role: Role
    created: float
    expires: float | None
    repos: tuple[int, ...] | None = None  # the ids of the repositories that it is held to, if it is
    person: int | None = None  # the id of the person who got it by signing in


class Tokens:
    """This holds all tokens and sessions, in memory too, so that checking a request never waits for the database."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._load()

    def all(self) -> list[AccessToken]:
        """Return all tokens, the oldest first."""
        return list(self._tokens.values())

    def valid_ids(self) -> set[int]:
        """Return the ids of the tokens that are neither revoked nor expired."""
        return {token.id for token in self.all() if _unexpired(token)}

    def find(self, secret: str) -> AccessToken | None:
        """Return the token that has this secret, unless it has expired."""
        return _unexpired(self._tokens.get(digest(secret)))

    def find_session(self, cookie: str) -> AccessToken | None:
        """Return the token behind a session cookie, with the session's expiry time, unless that has passed."""
        return _unexpired(self._sessions.get(digest(cookie)))

    def create(
        self,
        name: str,
        role: Role,
        seconds: float | None = None,
        *,
        repos: Collection[int] | None = None,
        person: int | None = None,
    ) -> tuple[AccessToken, str]:
        """Create a token, and return it with its secret, which cannot be read again."""
        if not re.fullmatch(r"\w[\w.@+-]{0,99}", name, re.ASCII):
            remedy = "use up to 100 letters, digits and . @ + - _"
            raise BringupError(f"a token cannot be called {quoted(name)}", remedy)
        if len(self._tokens) >= MAX_TOKENS:
            raise BringupError(f"there are already {MAX_TOKENS:,} tokens", "revoke one")
        if role == "agent" and repos is not None:
            raise BringupError("an agent's token cannot be held to repositories", "reserve its machine with a group")
        secret, now = _PREFIX + secrets.token_hex(32), time.time()
        row = {
            "name": name,
            "role": role,
            "created": now,
            "expires": None if seconds is None else now + seconds,
            "digest": digest(secret),
            "person": person,
            "repos": None if repos is None else json.dumps(sorted(set(repos))),
        }
        self._change(f"INSERT INTO tokens ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", *row.values())
        return self._tokens[digest(secret)], secret

    def create_for_person(self, person: int, name: str, seconds: float) -> tuple[AccessToken, str]:
        """Create a token that has whichever roles its person has, and return it with its secret."""
        surplus = "SELECT id FROM tokens WHERE person = ? ORDER BY expires DESC LIMIT -1 OFFSET ?"
        sql = f"DELETE FROM tokens WHERE (person IS NOT NULL AND expires < ?) OR id IN ({surplus})"
        self._change(sql, time.time(), person, MAX_TOKENS_OF_PERSON - 1)
        return self.create(name, "admin", seconds, person=person)

    def revoke_of_person(self, person: int) -> None:
        """Delete all of a person's tokens, with their sessions."""
        self._change("DELETE FROM tokens WHERE person = ?", person)

    def revoke(self, token_id: int) -> AccessToken:
        """Delete a token with its sessions, and return it."""
        if not (token := next((one for one in self.all() if one.id == token_id), None)):
            raise NotFound(f"there is no token {token_id}", "'bringup token list' shows them")
        self._change("DELETE FROM tokens WHERE id = ?", token.id)
        return token

    def open_session(self, token: AccessToken) -> str:
        """Start a session for a token, and return its cookie."""
        cookie, now = secrets.token_hex(32), time.time()
        surplus = "SELECT digest FROM sessions WHERE token = ? ORDER BY expires DESC LIMIT -1 OFFSET ?"
        sql = f"DELETE FROM sessions WHERE expires < ? OR digest IN ({surplus})"
        self._database.query(sql, now, token.id, MAX_SESSIONS - 1)
        session = "SELECT ?, id, min(?2, coalesce(expires, ?2)) FROM tokens WHERE id = ?"
        sql = f"INSERT INTO sessions (digest, token, expires) {session}"
        self._change(sql, digest(cookie), now + SESSION_SECONDS, token.id)
        return cookie

    def close_session(self, cookie: str) -> None:
        """End the session of a cookie."""
        self._change("DELETE FROM sessions WHERE digest = ?", digest(cookie))

    def _change(self, sql: str, *parameters: object) -> None:
        with self._lock:
            self._database.query(sql, *parameters)
            self._load()

    def _load(self) -> None:
        tokens = {row["digest"]: _token_of(row) for row in self._database.query("SELECT * FROM tokens ORDER BY id")}
        by_id = {token.id: token for token in tokens.values()}
        sessions = self._database.query("SELECT digest, token, expires FROM sessions")
        self._tokens = tokens
        self._sessions = {row["digest"]: by_id[row["token"]]._replace(expires=row["expires"]) for row in sessions}


def _token_of(row: Row) -> AccessToken:
    token = AccessToken(*(row[field] for field in AccessToken._fields))
    return token._replace(repos=None if row["repos"] is None else tuple(json.loads(row["repos"])))


def digest(secret: str) -> str:
    """Hash a secret. It has 256 random bits, so neither a salt nor a slow hash would add anything."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def without_tokens(text: str) -> str:
    """Mask the tokens in a text, as when someone has given a token in place of its id."""
    return re.sub(f"{_PREFIX}[0-9a-f]{{16,}}", "***", text)


def _unexpired(token: AccessToken | None) -> AccessToken | None:
    return token if token and (token.expires is None or time.time() < token.expires) else None
