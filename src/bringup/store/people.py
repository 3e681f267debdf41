"""Store the people who have signed in, with their encrypted tokens for the forge."""

from __future__ import annotations

import time

from bringup.store.database import Database
from bringup.tuples import NamedTuple


class PersonRecord(NamedTuple):
    """A person who has signed in with a forge."""

    id: int
    account_id: int  # at the forge
    name: str  # their login when they first signed in, which they keep here
    signed_in: float  # the last time
    forge_token: bytes | None  # None once they are signed out


class PersonStore:
    """This reads and writes the people of one forge."""

    def __init__(self, database: Database, forge_url: str) -> None:
        self._database = database
        self._forge_url = forge_url

    def all(self) -> list[PersonRecord]:
        """Return all people, sorted by name."""
        sql = f"SELECT {', '.join(PersonRecord._fields)} FROM people WHERE forge_url = ? ORDER BY name"
        return [PersonRecord(**row) for row in self._database.query(sql, self._forge_url)]

    def with_account(self, account_id: int) -> PersonRecord | None:
        """Return the person who has an account, if they have ever signed in."""
        return next((person for person in self.all() if person.account_id == account_id), None)

    def named(self, name: str) -> PersonRecord | None:
        """Return the person who has a name, in any case."""
        return next((person for person in self.all() if person.name.lower() == name.lower()), None)

    def sign_in(self, account_id: int, name: str, forge_token: bytes) -> PersonRecord:
        """Add a person or record another sign-in of theirs, and return them."""
        sql = (
            "INSERT INTO people (forge_url, account_id, name, signed_in, forge_token) VALUES (?1, ?2, ?3, ?4, ?5)"
            " ON CONFLICT (forge_url, account_id) DO UPDATE SET signed_in = ?4, forge_token = ?5"
        )
        self._database.query(sql, self._forge_url, account_id, name, time.time(), forge_token)
        person = self.with_account(account_id)
        assert person
        return person

    def set_forge_token(self, person_id: int, forge_token: bytes | None) -> None:
        """Replace or erase a person's token for the forge."""
        self._database.query("UPDATE people SET forge_token = ? WHERE id = ?", forge_token, person_id)

    def remove(self, person_id: int) -> None:
        """Delete a person."""
        self._database.query("DELETE FROM people WHERE id = ?", person_id)
