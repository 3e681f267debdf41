"""Render the pages of repositories and their workflows."""

import os
from collections.abc import Mapping
from itertools import islice

from fastapi import APIRouter, Request, Response

from bringup.errors import BringupError
from bringup.git.origin import HEADS
from bringup.server.core import Server
from bringup.server.http.context import TheCaller, TheRepo, TheServer
from bringup.server.http.pages.badges import badge_key
from bringup.server.http.pages.cache import workflows_at
from bringup.server.http.pages.overview import run_state
from bringup.server.http.pages.rendering import page
from bringup.server.runs.queries import find_runs
from bringup.store.attempts import is_altered
from bringup.store.disabled_workflows import DisabledWorkflows
from bringup.store.repos import RepoRecord
from bringup.store.run_json import RunSummary
from bringup.store.run_search import RunFilter
from bringup.store.vault import ALL_REPOS
from bringup.workflow.model import Workflow

router = APIRouter(prefix="/repos")

_RECENT_RUNS = 20
_SEARCHED_RUNS = 100


@router.get("")
def repos_page(request: Request, caller: TheCaller, server: TheServer) -> Response:
    """List the repositories, with the recent runs of their default branches."""
    repos = server.repos.all(caller.visible)
    return page(
        request,
        "repos.html",
        repos=[(repo, _recent_runs(server, repo)) for repo in repos],
        secrets=server.vault.entries(ALL_REPOS, "secret"),
        variables=server.vault.entries(ALL_REPOS, "variable"),
    )


@router.get("/{repo}")
def repo_page(request: Request, caller: TheCaller, server: TheServer, repo: TheRepo, ref: str = "") -> Response:
    """Show a repository's workflows at a branch or tag, with its badges and environments."""
    load_error = None
    ref = ref.strip() or repo.default_branch
    try:
        is_new_choice = ref != repo.default_branch and "x-refresh" not in request.headers
        workflows = workflows_of_ref(server, repo, ref, fetch=is_new_choice)
    except BringupError as error:
        workflows, load_error = {}, error
    may_have_key = caller.has("viewer") or caller.has("admin", repo.full_name)  # it outlasts a member's rights
    return page(
        request,
        "repo.html",
        repo=repo,
        ref=ref,
        refs=recent_refs(server, repo),
        load_error=load_error,
        workflows={path: one for path, one in workflows.items() if isinstance(one, Workflow)},
        invalid={path: one for path, one in workflows.items() if isinstance(one, BringupError)},
        badge_key=badge_key(server, repo) if may_have_key else None,
        disabled=DisabledWorkflows(server.database, repo.id).all(),
        server_url=server.url,
        environments=server.environments.of(repo.id),
        secrets=server.resource_provider.stored_entries(repo, "secret"),
        variables=server.resource_provider.stored_entries(repo, "variable"),
    )


def _recent_runs(server: Server, repo: RepoRecord) -> list[tuple[RunSummary, str]]:
    """Return the latest runs of the default branch itself with their states, and none of an upload or a fork."""
    runs = find_runs(server, RunFilter(repo.name, branch=repo.default_branch), limit=_SEARCHED_RUNS)
    own = [run for run in runs if run["ref"] == HEADS + repo.default_branch and run["origin"] == "repository"]
    unaltered = (run for run in own if not is_altered(server.database, int(run["id"]), run["attempt"]))
    return list(islice(((run, run_state(server, run)) for run in unaltered if not run["pull"]), _RECENT_RUNS))


def workflows_of_ref(
    server: Server, repo: RepoRecord, ref: str, *, fetch: bool
) -> Mapping[str, Workflow | BringupError]:
    """Return the workflows at a ref. Without `fetch`, the remote is asked only for a ref that the clone lacks."""
    bare_repo = server.resource_provider.bare_repo(repo)
    if fetch:
        bare_repo.fetch_if_reachable()
    try:
        _, sha = bare_repo.resolve(ref)
    except (BringupError, OSError):
        bare_repo.fetch()
        _, sha = bare_repo.resolve(ref)
    return workflows_at(server, repo, sha)


def recent_refs(server: Server, repo: RepoRecord) -> list[str]:
    """Return the names of the newest branches and tags in the server's clone."""
    bare_repo = server.resource_provider.bare_repo(repo)
    if not os.path.isdir(bare_repo.folder):
        return []
    return bare_repo.git.ask(
        "for-each-ref", "--count=200", "--sort=-creatordate", "--format=%(refname:lstrip=2)", "refs/heads", "refs/tags"
    ).splitlines()
