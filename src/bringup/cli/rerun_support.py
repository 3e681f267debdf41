"""Open a stored run in its checkout again, for `rerun`, `resume` and `shell`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Mapping
from contextlib import closing

from bringup.cli.execute import PendingRun, execute_runs
from bringup.cli.options.key_values import read_key_values
from bringup.cli.options.selection import Project, open_project, select
from bringup.errors import BringupError
from bringup.expressions.values import find_key
from bringup.git.repository import open_repository
from bringup.isolation.select import choose_isolation
from bringup.runs.request import RunRequest, only_request
from bringup.runs.rerun import PreviousAttempt, StoredInvocation
from bringup.store.database import Database
from bringup.store.records import RunRecord
from bringup.system.stop_token import StopToken


def load_invocation(
    database: Database, run: RunRecord, arguments: argparse.Namespace, commit: str | None = None, offline: bool = False
) -> tuple[StoredInvocation, Project, Mapping[str, str]]:
    """Return a run's invocation, its project, and the secrets of its command line.

    Those secrets may be given again, or be in the environment.
    """
    stored = StoredInvocation.load(database, run.id)
    if stored.github_url:
        remedy = f"run it again on GitHub, or here with 'bringup run {stored.github_url}'"
        raise BringupError(f"run {run.id} is a job that GitHub's runner ran", remedy)
    if not os.path.isdir(stored.root):
        raise BringupError(f"the checkout of run {run.id}, {stored.root}, is gone")
    repository = open_repository(stored.root)._replace(uses_machine_logins=stored.uses_machine_logins)
    project = open_project(repository, uncommitted=not stored.committed, offline=offline, commit=commit)
    secrets = {name: os.environ[name] for name in stored.secrets if name in os.environ}
    secrets |= read_key_values(arguments.secret_file, arguments.secret)
    available = {**secrets, **(project.values.entries.secrets if project.values else {})}
    if missing := [name for name in stored.secrets if not find_key(available, name)]:
        names = ", ".join(missing)
        print(f"Secrets are never stored, so {names} will be empty; pass them with --secret.", file=sys.stderr)
    return stored, project, secrets


def start_new_attempt(
    database: Database, previous_attempt: PreviousAttempt, arguments: argparse.Namespace, first: str | None = None
) -> int:
    """Rerun or resume a local run, and return the exit code. `first` names the step to resume from."""
    run = previous_attempt.run
    if not run.result:
        remedy = f"wait for it, or end it with 'bringup cancel {run.id}'"
        raise BringupError(f"run {run.id} is still in progress", remedy)
    commit = None if previous_attempt.resumes else run.info.sha
    stored, project, secrets = load_invocation(database, run, arguments, commit=commit, offline=arguments.offline)
    with closing(project.sources):
        if project.is_behind:
            print(f"HEAD has moved; this runs {run.info.sha[:12]} again, with no uncommitted work.", file=sys.stderr)
            project = project._replace(files=project.sources().own_tree(StopToken()).path)
        first_reading = stored.with_secrets(secrets)
        request = _request(project, first_reading, secrets)
        # Only now is it known which secrets of config.toml the run has, and its flags may have repeated one.
        invocation = stored.with_secrets(project.secrets(project.secrets_wanted_by(request), secrets))
        request = request if invocation == first_reading else _request(project, invocation, secrets)
        request = request._replace(resume_from=first, skip_steps=[*request.skip_steps, *arguments.skip_steps])
        if arguments.warm is not None:
            request = request._replace(warm=arguments.warm)
        pending = PendingRun(request, invocation, previous_attempt, invocation.run_options.variables)
        kind, _ = choose_isolation(invocation.isolation, project.home)
        return execute_runs([pending], project, kind, secrets, arguments)


def _request(project: Project, invocation: StoredInvocation, secrets: Mapping[str, str]) -> RunRequest:
    paths = [os.path.join(project.files, invocation.path)]
    return only_request(*select(project, paths, invocation.run_options, secrets, callees_required=True))
