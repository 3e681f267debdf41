"""Serve the routes for the secrets and variables of a repository, of its environments, and of all repositories."""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request

from bringup.errors import NotFound, quoted
from bringup.server.access import Caller
from bringup.server.core import Server
from bringup.server.http.api.models import RequestModel, ResponseModel
from bringup.server.http.context import Admin, RepoAdmin, TheCaller, TheRepo, TheServer, audit, server_of
from bringup.store.repos import RepoRecord
from bringup.store.run_json import Time
from bringup.store.vault import ALL_REPOS, Kind, SecretScope, VaultEntry

router = APIRouter(tags=["secrets and variables"])


class NewVariable(RequestModel):
    """This has the value of a variable."""

    value: str


class NewSecret(NewVariable):
    """This has the value of a secret, and whether it is protected."""

    protected: bool | None = None
    """Withhold it from uploaded and resumed runs. By default a secret keeps what it had, and a new one is not."""


class Secret(ResponseModel):
    """This describes a secret, without its value."""

    name: str
    protected: bool
    """Those of an environment always are."""
    updated: Time
    all_repos: bool
    """Whether it is set for all repositories."""


class Variable(ResponseModel):
    """This is a variable with its value."""

    name: str
    value: str
    updated: Time
    all_repos: bool
    """Whether it is set for all repositories."""


class SharedSecret(Secret):
    """This describes a secret of all repositories."""

    overridden_in: list[str]
    """The repositories that have their own of this name, of those that the caller may see."""


class SharedVariable(Variable):
    """This is a variable of all repositories."""

    overridden_in: list[str]
    """The repositories that have their own of this name, of those that the caller may see."""


def _scope(
    repo: TheRepo, server: TheServer, environment: Annotated[str, Query(description="or the whole repository")] = ""
) -> SecretScope:
    return SecretScope(repo.id, environment and server.environments.named(repo.id, environment).name)


TheScope = Annotated[SecretScope, Depends(_scope)]


@router.get("/repos/{repo}/secrets")
def list_secrets(repo: TheRepo, scope: TheScope, server: TheServer) -> list[Secret]:
    """List the names of an environment's secrets, or of all that a repository gets. No route gives a value."""
    return [Secret(**entry._asdict()) for entry in _entries(server, repo, scope, "secret")]


@router.put("/repos/{repo}/secrets/{name}", status_code=204)
def set_secret(_: RepoAdmin, scope: TheScope, name: str, secret: NewSecret, request: Request) -> None:
    """Create or replace a secret."""
    _set_secret(request, scope, name, secret)


@router.delete("/repos/{repo}/secrets/{name}", status_code=204)
def remove_secret(_: RepoAdmin, scope: TheScope, name: str, request: Request) -> None:
    """Remove a secret."""
    _remove(request, scope, "secret", name)


@router.get("/repos/{repo}/variables")
def list_variables(repo: TheRepo, scope: TheScope, server: TheServer) -> list[Variable]:
    """List an environment's variables, or all that a repository gets, with their values."""
    with server.database.transaction():
        entries = _entries(server, repo, scope, "variable")
        values = server.vault.values(ALL_REPOS, "variable") | server.vault.values(scope, "variable")
    return [
        Variable(name=one.name, value=values[one.name], updated=one.updated, all_repos=one.all_repos) for one in entries
    ]


@router.put("/repos/{repo}/variables/{name}", status_code=204)
def set_variable(_: RepoAdmin, scope: TheScope, name: str, variable: NewVariable, request: Request) -> None:
    """Create or replace a variable."""
    _set_variable(request, scope, name, variable)


@router.delete("/repos/{repo}/variables/{name}", status_code=204)
def remove_variable(_: RepoAdmin, scope: TheScope, name: str, request: Request) -> None:
    """Remove a variable."""
    _remove(request, scope, "variable", name)


@router.get("/secrets")
def list_shared_secrets(caller: TheCaller, server: TheServer) -> list[SharedSecret]:
    """List the names of the secrets of all repositories."""
    overriding = _overriding_repos(server, caller, "secret")
    entries = server.vault.entries(ALL_REPOS, "secret")
    return [SharedSecret(**entry._asdict(), overridden_in=overriding[entry.name]) for entry in entries]


@router.put("/secrets/{name}", status_code=204)
def set_shared_secret(_: Admin, name: str, secret: NewSecret, request: Request) -> None:
    """Create or replace a secret of all repositories, also of those that are added later."""
    _set_secret(request, ALL_REPOS, name, secret)


@router.delete("/secrets/{name}", status_code=204)
def remove_shared_secret(_: Admin, name: str, request: Request) -> None:
    """Remove a secret of all repositories."""
    _remove(request, ALL_REPOS, "secret", name)


@router.get("/variables")
def list_shared_variables(caller: TheCaller, server: TheServer) -> list[SharedVariable]:
    """List the variables of all repositories, with their values."""
    overriding = _overriding_repos(server, caller, "variable")
    with server.database.transaction():
        entries, values = server.vault.entries(ALL_REPOS, "variable"), server.vault.values(ALL_REPOS, "variable")
    return [
        SharedVariable(name=name, value=values[name], updated=updated, all_repos=True, overridden_in=overriding[name])
        for name, _, updated, _ in entries
    ]


@router.put("/variables/{name}", status_code=204)
def set_shared_variable(_: Admin, name: str, variable: NewVariable, request: Request) -> None:
    """Create or replace a variable of all repositories, also of those that are added later."""
    _set_variable(request, ALL_REPOS, name, variable)


@router.delete("/variables/{name}", status_code=204)
def remove_shared_variable(_: Admin, name: str, request: Request) -> None:
    """Remove a variable of all repositories."""
    _remove(request, ALL_REPOS, "variable", name)


def _entries(server: Server, repo: RepoRecord, scope: SecretScope, kind: Kind) -> list[VaultEntry]:
    if scope.environment:
        return server.vault.entries(scope, kind)
    return server.resource_provider.stored_entries(repo, kind)


def _overriding_repos(server: Server, caller: Caller, kind: Kind) -> dict[str, list[str]]:
    """Return, by the name of each shared entry, the repositories that the caller sees and that have their own."""
    overriding: dict[str, list[str]] = defaultdict(list)
    shared = {entry.name for entry in server.vault.entries(ALL_REPOS, kind)}
    for repo in server.repos.all(caller.visible):
        inherited = {entry.name for entry in server.resource_provider.stored_entries(repo, kind) if entry.all_repos}
        for name in shared - inherited:
            overriding[name].append(repo.name)
    return overriding


def _set_secret(request: Request, scope: SecretScope, name: str, secret: NewSecret) -> None:
    server = server_of(request)
    was_protected = any(one.protected and one.name == name.upper() for one in server.vault.entries(scope, "secret"))
    protected = bool(scope.environment) or (was_protected if secret.protected is None else secret.protected)
    subject = _subject(server, scope, name)
    server.vault.put(scope, "secret", name, secret.value, protected=protected)
    audit(request, "secret.set", f"{subject}, protected" if protected else subject)


def _set_variable(request: Request, scope: SecretScope, name: str, variable: NewVariable) -> None:
    server = server_of(request)
    subject = _subject(server, scope, name)
    server.vault.put(scope, "variable", name, variable.value)
    audit(request, "variable.set", subject)


def _remove(request: Request, scope: SecretScope, kind: Kind, name: str) -> None:
    server = server_of(request)
    subject, place = _subject(server, scope, name), _place(server, scope)
    if not server.vault.remove(scope, kind, name):
        is_shared = any(entry.name == name.upper() for entry in server.vault.entries(ALL_REPOS, kind))
        remedy = "remove that of all repositories with --all-repos" if is_shared else ""
        where = f"{place}'s environment {scope.environment}" if scope.environment else place
        raise NotFound(f"there is no {kind} {quoted(name)} of {where}", remedy)
    audit(request, f"{kind}.remove", subject)


def _subject(server: Server, scope: SecretScope, name: str) -> str:
    subject = f"{_place(server, scope)}: {name.upper()}"
    return f"{subject} of {scope.environment}" if scope.environment else subject


def _place(server: Server, scope: SecretScope) -> str:
    return "all repositories" if scope == ALL_REPOS else server.repos.with_id(scope.repo).name
