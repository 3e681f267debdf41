"""Serve the routes for the secrets and variables of a repository and of its environments."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request

from bringup.server.http.api.models import RequestModel, ResponseModel
from bringup.server.http.context import RepoAdmin, TheRepo, TheServer, audit
from bringup.store.run_json import Time
from bringup.store.vault import SecretScope

router = APIRouter(prefix="/repos/{repo}", tags=["secrets and variables"])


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


class Variable(ResponseModel):
    """This is a variable with its value."""

    name: str
    value: str
    updated: Time


def _scope(
    repo: TheRepo, server: TheServer, environment: Annotated[str, Query(description="or the whole repository")] = ""
) -> SecretScope:
    return SecretScope(repo.id, environment and server.environments.named(repo.id, environment).name)


TheScope = Annotated[SecretScope, Depends(_scope)]


@router.get("/secrets")
def list_secrets(scope: TheScope, server: TheServer) -> list[Secret]:
    """List the names of secrets. No route gives a secret's value."""
    return [Secret(**entry._asdict()) for entry in server.vault.entries(scope, "secret")]


@router.put("/secrets/{name}", status_code=204)
def set_secret(
    _: RepoAdmin, repo: TheRepo, scope: TheScope, name: str, secret: NewSecret, server: TheServer, request: Request
) -> None:
    """Create or replace a secret."""
    was_protected = any(one.protected and one.name == name.upper() for one in server.vault.entries(scope, "secret"))
    protected = bool(scope.environment) or (was_protected if secret.protected is None else secret.protected)
    server.vault.put(scope, "secret", name, secret.value, protected=protected)
    subject = _subject(repo, scope, name)
    audit(request, "secret.set", f"{subject}, protected" if protected else subject)


@router.delete("/secrets/{name}", status_code=204)
def remove_secret(_: RepoAdmin, repo: TheRepo, scope: TheScope, name: str, server: TheServer, request: Request) -> None:
    """Remove a secret."""
    server.vault.remove(scope, "secret", name)
    audit(request, "secret.remove", _subject(repo, scope, name))


@router.get("/variables")
def list_variables(scope: TheScope, server: TheServer) -> list[Variable]:
    """List variables with their values."""
    with server.database.transaction():
        entries, values = server.vault.entries(scope, "variable"), server.vault.values(scope, "variable")
    return [Variable(name=name, value=values[name], updated=updated) for name, _, updated in entries]


@router.put("/variables/{name}", status_code=204)
def set_variable(
    _: RepoAdmin, repo: TheRepo, scope: TheScope, name: str, variable: NewVariable, server: TheServer, request: Request
) -> None:
    """Create or replace a variable."""
    server.vault.put(scope, "variable", name, variable.value)
    audit(request, "variable.set", _subject(repo, scope, name))


@router.delete("/variables/{name}", status_code=204)
def remove_variable(
    _: RepoAdmin, repo: TheRepo, scope: TheScope, name: str, server: TheServer, request: Request
) -> None:
    """Remove a variable."""
    server.vault.remove(scope, "variable", name)
    audit(request, "variable.remove", _subject(repo, scope, name))


def _subject(repo: TheRepo, scope: SecretScope, name: str) -> str:
    subject = f"{repo.name}: {name.upper()}"
    return f"{subject} of {scope.environment}" if scope.environment else subject
