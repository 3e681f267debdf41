"""Cache the runs and workflows that pages read again and again, for as long as they are unchanged."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated

from fastapi import Query

from bringup.errors import BringupError, NotFound, did_you_mean, quoted
from bringup.server.core import Server
from bringup.server.repos.workflows import Workflows
from bringup.store.attempts import run_version
from bringup.store.records import JobRecord, RunRecord
from bringup.store.repos import RepoRecord
from bringup.workflow.model import Workflow

Number = Annotated[int, Query(ge=0, le=2**62)]  # 0 if it is not given


def load_run(server: Server, run_id: int, attempt: int) -> RunRecord:
    """Return an attempt of a run, the latest for 0. The record is shared, and must not be changed."""
    return _run_as_of(server, run_id, attempt, run_version(server.database, run_id))


@lru_cache(8)
def _run_as_of(server: Server, run_id: int, attempt: int, _version: object) -> RunRecord:
    return server.operations.load(run_id, attempt or None)


def job_of(run: RunRecord, key: str) -> JobRecord:
    """Return a job of a run, or raise NotFound."""
    if key not in run.jobs:
        raise no_such_job(run, key)
    return run.jobs[key]


def no_such_job(run: RunRecord, key: str) -> NotFound:
    """Return the error for a key that no job of a run has."""
    return NotFound(f"run {run.id} has no job {quoted(key)}", did_you_mean(key, run.jobs))


@lru_cache(8)
def workflows_at(server: Server, repo: RepoRecord, sha: str) -> Mapping[str, Workflow | BringupError]:
    """Return each workflow of a commit, or the error in it, by path."""
    return Workflows(server.resource_provider.bare_repo(repo), sha).read_all()
