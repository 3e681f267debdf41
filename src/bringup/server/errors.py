"""Refusals that have an HTTP status of their own. So has NotFound; any other BringupError is a bad request."""

from __future__ import annotations

from bringup.errors import BringupError


class Forbidden(BringupError):
    pass


class Conflict(BringupError):
    """It cannot be done in the state that things are in."""


class Gone(BringupError):
    """An agent speaks of a job that is not its own any more."""


class NotYet(BringupError):
    """The caller is to ask again."""
