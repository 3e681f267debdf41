"""Serve the routes for the environments of a repository."""

from fastapi import APIRouter, Request

from bringup.server.http.api.models import Line, RequestModel, ResponseModel
from bringup.server.http.context import RepoAdmin, TheRepo, TheServer, audit
from bringup.store import environments

router = APIRouter(prefix="/repos/{repo}/environments", tags=["environments"])


class Rules(RequestModel):
    """These are the branches that may use an environment, and its reviewers."""

    branches: list[Line] = []
    """Patterns of the branches that may use it. One that starts with refs/ can match tags. With none, any ref may."""
    reviewers: list[Line] = []
    """The names of people or of tokens. One of them must approve each attempt."""


class Environment(ResponseModel):
    """This is an environment with its rules."""

    name: str
    branches: list[str]
    reviewers: list[str]


@router.get("")
def list_environments(repo: TheRepo, server: TheServer) -> list[Environment]:
    """List a repository's environments."""
    return [Environment(**one._asdict()) for one in server.environments.of(repo.id)]


@router.put("/{name:path}")
def set_environment(
    _: RepoAdmin, repo: TheRepo, name: str, rules: Rules, server: TheServer, request: Request
) -> Environment:
    """Make an environment, or replace its rules. They apply at once to the jobs that wait for it."""
    server.environments.put(repo.id, environments.EnvironmentRules(name, rules.branches, rules.reviewers))
    server.approvals.reconsider()
    audit(request, "environment.set", f"{repo.name}: {name} {rules.model_dump_json()}")
    return Environment(**server.environments.named(repo.id, name)._asdict())


@router.delete("/{name:path}", status_code=204)
def remove_environment(_: RepoAdmin, repo: TheRepo, name: str, server: TheServer, request: Request) -> None:
    """Remove an environment with its secrets and variables. The jobs that wait for its reviewers fail."""
    server.environments.remove(repo.id, name)
    server.approvals.reconsider()
    audit(request, "environment.remove", f"{repo.name}: {name}")
