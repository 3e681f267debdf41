"""Filter queries of history by a set of repositories."""

from __future__ import annotations

import json

from bringup.errors import well_formed

Repositories = frozenset[str] | None  # owner/name of each; None lets all through


def chosen_repositories(repository: str | None, visible: Repositories) -> Repositories:
    """Return the repository that was asked for, or else all of them, less those that are not visible."""
    if repository is None:
        return visible
    return frozenset([repository]) if visible is None else visible & {repository}


def is_among(column: str, parameter: str) -> str:
    """Return SQL for whether a column passes the filter in a numbered parameter, which is from `as_parameter`."""
    return f"({parameter} IS NULL OR {column} IN (SELECT value FROM json_each({parameter})))"


def as_parameter(repositories: Repositories) -> str | None:
    """Return a filter as the parameter of `is_among`."""
    return (
        None if repositories is None else json.dumps([well_formed(name) for name in repositories], ensure_ascii=False)
    )
