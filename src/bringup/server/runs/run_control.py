"""Start, rerun and cancel runs for a job that asks through GitHub's API. The API has checked its permissions."""

import json
import os
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence

from bringup.errors import BringupError, Conflict, Forbidden, NotFound
from bringup.expressions.values import Value, find_key, look_up
from bringup.github_api.request import ApiError
from bringup.runs.request import RunOptions
from bringup.server.repos.bare_repo import BareRepo, RemoteUnreachable
from bringup.server.repos.credentials import ForgeCredentials
from bringup.server.repos.workflows import Workflows, workflows_for_event
from bringup.server.runs.launcher import Launcher, WorkflowDisabled
from bringup.server.runs.operations import RunOperations, User
from bringup.server.runs.planning import RunTrigger
from bringup.server.runs.resources import ResourceProvider
from bringup.store.database import DatabaseUnavailable
from bringup.store.repos import RepoRecord, Repos
from bringup.workflow.model import Input, Workflow

ACTOR = "github-actions[bot]"  # as on GitHub, where workflows compare `github.actor` with it
MAX_STARTS_PER_HOUR = 1000  # GitHub's rate limit for the jobs of one repository, which ends a loop of dispatches


class ServerRunControl:
    """This is the RunControl that the jobs of one repository share."""

    def __init__(
        self,
        repos: Repos,
        repo_id: int,
        provider: ResourceProvider,
        forges: ForgeCredentials,
        launcher: Launcher,
        operations: RunOperations,
    ) -> None:
        self._repos = repos
        self._repo_id = repo_id
        self._provider = provider
        self._forges = forges
        self._launcher = launcher
        self._operations = operations
        self._starts: deque[float] = deque(maxlen=MAX_STARTS_PER_HOUR)
        self._lock = threading.Lock()

    def workflow_names(self) -> dict[str, str]:
        """Return the name of each workflow of the default branch, by its path."""
        bare_repo = self._provider.bare_repo(self._repo)
        try:
            workflows = Workflows(bare_repo, bare_repo.resolve(bare_repo.repo.default_branch)[1]).read_all()
        except NotFound:
            return {}
        return {path: workflow.name if isinstance(workflow, Workflow) else path for path, workflow in workflows.items()}

    def is_disabled(self, path: str) -> bool:
        """Tell whether a workflow is disabled."""
        return self._launcher.disabled_workflow(self._repo_id, path) is not None

    def dispatch_workflow(self, path: str, ref: str, inputs: Mapping[str, str]) -> int:
        """Start a workflow at a branch or a tag, and return the run's id."""
        bare_repo = self._fetched()
        ref, sha = _resolve(bare_repo, ref)
        workflows = Workflows(bare_repo, sha)
        try:
            triggers = workflows.read(path).triggers if path in workflows.paths else {}
            if "workflow_dispatch" not in triggers:
                raise BringupError("Workflow does not have 'workflow_dispatch' trigger")
            _check_inputs(triggers["workflow_dispatch"].inputs, inputs)
            trigger = RunTrigger(_new_key(), "workflow_dispatch", ref, sha, ACTOR, workflows=[path])
            return self._start(trigger._replace(options=RunOptions(inputs=inputs)))[0]
        except WorkflowDisabled:
            raise ApiError(422, "Cannot trigger a 'workflow_dispatch' on a disabled workflow") from None
        except (ApiError, DatabaseUnavailable):
            raise
        except BringupError as error:
            raise ApiError(422, error.cause) from None

    def dispatch_event(self, event_type: str, client_payload: Value, *, was_forwarded: bool) -> None:
        """Start the workflows of a `repository_dispatch`, unless an App's webhook is about to bring it."""
        if was_forwarded and self._forges.forge_client(self._repo).app:
            return
        bare_repo = self._fetched()
        ref, sha = _resolve(bare_repo, branch := bare_repo.repo.default_branch)
        payload = {"action": event_type, "branch": branch, "client_payload": client_payload}
        payload["sender"] = {"login": ACTOR, "type": "Bot"}
        if workflows_for_event(bare_repo, sha, "repository_dispatch"):
            self._start(RunTrigger(_new_key(), "repository_dispatch", ref, sha, ACTOR, payload))

    def rerun(self, run_id: int, *, only_failed: bool = False, jobs: Sequence[str] = ()) -> None:
        """Start a new attempt at a run. `jobs` has the keys of chosen jobs."""
        if not (result := self._operations.load(run_id).result):
            raise ApiError(403, "This workflow is already running")
        if only_failed and result == "success":
            raise ApiError(403, "This workflow run cannot be retried: it has no failed jobs")
        self._count_start()
        try:
            self._operations.rerun(run_id, User(ACTOR), only_failed=only_failed, jobs=jobs)
        except WorkflowDisabled:
            raise ApiError(403, "Unable to re-run disabled workflow") from None
        except Conflict as error:
            raise ApiError(403, error.cause) from None

    def cancel(self, run_id: int, *, force: bool) -> None:
        """Cancel a run, also one that waits for approval."""
        try:
            self._operations.cancel(run_id, User(ACTOR), force=force)
        except Forbidden as error:
            raise ApiError(403, error.cause) from None

    @property
    def _repo(self) -> RepoRecord:
        return self._repos.with_id(self._repo_id)

    def _fetched(self) -> BareRepo:
        """Return the clone with what the job may just have pushed."""
        bare_repo = self._provider.bare_repo(self._repo)
        try:
            bare_repo.fetch()
        except RemoteUnreachable as error:
            raise ApiError(502, error.cause) from None
        return bare_repo

    def _start(self, trigger: RunTrigger) -> list[int]:
        self._count_start()
        return self._launcher.start(self._repo, trigger)

    def _count_start(self) -> None:
        with self._lock:
            if len(self._starts) == MAX_STARTS_PER_HOUR and self._starts[0] > time.monotonic() - 3600:
                cause = f"jobs may start runs {MAX_STARTS_PER_HOUR:,} times an hour"
                raise ApiError(403, f"API rate limit exceeded: {cause}")
            self._starts.append(time.monotonic())


def _resolve(bare_repo: BareRepo, name: str) -> tuple[str, str]:
    try:
        return bare_repo.resolve(name)
    except NotFound:
        raise ApiError(422, f"No ref found for: {name}") from None


def _check_inputs(declared: Mapping[str, Input], given: Mapping[str, str]) -> None:
    """Refuse inputs in GitHub's words, which actions look for."""
    if unexpected := [name for name in given if not find_key(declared, name)]:
        raise BringupError(f"Unexpected inputs provided: {json.dumps(unexpected)}")
    for name, declaration in declared.items():
        value = look_up(given, name)
        if declaration.required and not value and declaration.default is None:
            raise BringupError(f"Required input '{name}' not provided")
        allowed = {"choice": declaration.options, "boolean": ("true", "false")}.get(declaration.type)
        if value and allowed and value not in allowed:
            raise BringupError(f"Provided value '{value}' for input '{name}' not in the list of allowed values")


def _new_key() -> str:
    return f"dispatch {os.urandom(16).hex()}"
