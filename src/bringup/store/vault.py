"""Store secrets, variables and forge credentials, encrypted under a key that is kept outside the database."""

from __future__ import annotations

import os
import re
import time
from typing import Literal

from bringup.errors import BringupError, quoted
from bringup.store.database import Database
from bringup.system.files import write_private
from bringup.tuples import NamedTuple

Kind = Literal["variable", "secret", "credential"]

KEY_FILE = "vault.key"
MAX_VALUE_BYTES = 48 * 1024  # as on GitHub
MAX_ENTRIES = 500  # of one kind in one scope
_NONCE_BYTES = 12
_IN_SCOPE = "repo = ? AND environment = ? AND kind = ?"


class SecretScope(NamedTuple):
    """A repository, or one of its environments, to which secrets and variables belong."""

    repo: int
    environment: str = ""


ALL_REPOS = SecretScope(0)


class VaultEntry(NamedTuple):
    """A stored secret, variable or credential, without its value."""

    name: str
    protected: bool  # only for code that was pushed to the forge and that nobody has changed here
    updated: float
    all_repos: bool = False


class Vault:
    """This encrypts and decrypts the stored values. It creates the key file if the vault is empty."""

    def __init__(self, database: Database) -> None:
        # This is in the server extra, which `bringup backup` does without.
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        self._database = database
        self._path = os.path.join(database.home.path, KEY_FILE)
        if not os.path.exists(self._path):
            if has_entries(database):
                remedy = "put it back, or if it is lost, give up what it encrypts with 'bringup serve --forget-secrets'"
                raise BringupError(f"{self._path} is missing", remedy)
            write_private(self._path, os.urandom(32).hex() + "\n")
        try:
            with open(self._path) as file:
                self._cipher = AESGCM(bytes.fromhex(file.read()))
        except ValueError:
            raise BringupError(f"{self._path} is not a key", "put it back from a backup") from None

    def put(self, scope: SecretScope, kind: Kind, name: str, value: str, *, protected: bool = False) -> None:
        """Validate a name and a value, and create or replace the entry."""
        if not re.fullmatch(r"(?i)(?!github_)[a-z_][a-z0-9_]{0,254}", name, re.ASCII):
            remedy = "use letters, digits and _, and start with neither a digit nor GITHUB_"
            raise BringupError(f"a {kind} cannot be called {quoted(name)}", remedy)
        if len(data := value.encode(errors="replace")) > MAX_VALUE_BYTES or "\0" in value:
            raise BringupError(f"a {kind} must be text of at most 48 KiB", "encode it, or keep it in a file")
        name = name.upper()
        encrypted = self.encrypt(data, _label(scope, kind, name))
        with self._database.transaction() as connection:
            if len({name, *(entry.name for entry in self.entries(scope, kind))}) > MAX_ENTRIES:
                raise BringupError(f"there are already {MAX_ENTRIES} {kind}s here", "remove one")
            columns = "repo, environment, kind, name, value, protected, updated"
            values = *scope, kind, name, encrypted, protected, time.time()
            connection.execute(f"REPLACE INTO vault ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def remove(self, scope: SecretScope, kind: Kind, name: str) -> bool:
        """Delete an entry, and tell whether there was one."""
        with self._database.transaction() as connection:
            sql = f"DELETE FROM vault WHERE {_IN_SCOPE} AND name = ?"
            return bool(connection.execute(sql, (*scope, kind, name)).rowcount)

    def entries(self, scope: SecretScope, kind: Kind) -> list[VaultEntry]:
        """List the entries of one kind in a scope."""
        rows = self._database.query(f"SELECT name, protected, updated FROM vault WHERE {_IN_SCOPE}", *scope, kind)
        return [VaultEntry(row["name"], bool(row["protected"]), row["updated"], scope == ALL_REPOS) for row in rows]

    def values(self, scope: SecretScope, kind: Kind, *, protected_too: bool = True) -> dict[str, str]:
        """Return the decrypted values of one kind in a scope, by upper-case name."""
        sql = f"SELECT name, value FROM vault WHERE {_IN_SCOPE} AND protected <= ?"
        rows = self._database.query(sql, *scope, kind, protected_too)
        return {row["name"]: self.decrypt(row["value"], _label(scope, kind, row["name"])) for row in rows}

    def all_secrets(self, repo: int) -> list[str]:
        """Return the values of the secrets of a repository, of its environments, and of all repositories."""
        rows = self._database.query("SELECT DISTINCT environment FROM vault WHERE repo = ? AND kind = 'secret'", repo)
        scopes = [ALL_REPOS, *(SecretScope(repo, row["environment"]) for row in rows)]
        return [value for scope in scopes for value in self.values(scope, "secret").values()]

    def credential(self, repo: int, name: str) -> str:
        """Return one of a repository's credentials, or "" if it has none of that name."""
        return self.values(SecretScope(repo), "credential").get(name, "")

    def encrypt(self, data: bytes, label: bytes) -> bytes:
        """Encrypt a text. `label` says what it is for, and it decrypts only with the same label."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, label)

    def decrypt(self, encrypted: bytes, label: bytes) -> str:
        """Decrypt a text, or raise BringupError if the key or the label is another."""
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(encrypted[:_NONCE_BYTES], encrypted[_NONCE_BYTES:], label).decode()
        except InvalidTag:
            cause = f"a stored value does not match {self._path}"
            raise BringupError(cause, "restore the key that belongs to this database, or set it again") from None


def has_entries(database: Database) -> bool:
    """Tell whether the vault holds anything. This needs no key."""
    return bool(database.query("SELECT 1 FROM vault LIMIT 1"))


def forget_unreadable(database: Database) -> None:
    """Empty the vault if its key file is gone."""
    if not os.path.exists(os.path.join(database.home.path, KEY_FILE)):
        database.query("DELETE FROM vault")


def _label(scope: SecretScope, kind: Kind, name: str) -> bytes:
    """Return the data that is authenticated with a value, so that the value cannot be moved to another row."""
    return f"{scope.repo}\n{scope.environment}\n{kind}\n{name}".encode().lower()
