"""Decide what a bisection runs at each commit: which workflow file, and with which options."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
from collections.abc import Iterator

from bringup.cli.options.key_values import read_key_values
from bringup.cli.options.name_checks import check_filters
from bringup.cli.options.selection import Project, run_options_of, select, workflow_paths
from bringup.errors import BringupError
from bringup.git.command import Git
from bringup.git.repository import at_commit
from bringup.insight.bisect.bisection import CommitRun
from bringup.insight.bisect.commits import actions_missing_from, export_workflows, workflow_files
from bringup.insight.bisect.graph import CommitGraph
from bringup.isolation.protocol import IsolationKind
from bringup.runs.request import RunRequest, only_request
from bringup.runs.rerun import StoredInvocation
from bringup.system.stop_token import StopToken
from bringup.worker.resources import SharedSources
from bringup.workflow.model import Workflow


class BisectPlan:
    """This chooses the workflow and the options that a bisection runs at each commit."""

    def __init__(
        self, project: Project, graph: CommitGraph, arguments: argparse.Namespace, kind: IsolationKind | None
    ) -> None:
        """Check the flags and choose the workflow. `kind` is None for a server, which has its own isolation."""
        self.kind = kind
        self.project = project
        self.secrets = read_key_values(arguments.secret_file, arguments.secret)
        self._git = Git(project.repository.root)
        self.run_options = run_options_of(arguments)._replace(filters=False, device=arguments.device)
        self._folders: dict[tuple[tuple[str, str], ...], str] = {}
        self.uses_own_workflows = arguments.workflow_from == "commit"
        paths = workflow_paths(arguments.workflows, project.files)
        if len(paths) != 1:
            raise BringupError(f"{arguments.workflows[0]} holds {len(paths)} workflows", "name one")
        self._file = paths[0]
        current = self._request(project, project.files)
        self.path = current.workflow.source.path
        check_filters([current], project, arguments.skip_steps)
        if not arguments.workflow_from:
            self.uses_own_workflows = self._can_use_own_workflows(current.workflow, graph)
        self.run_options = self.run_options._replace(bisection=self._digest(current, is_timed=bool(arguments.metric)))
        if arguments.warm is None:  # after the digest, since it changes no result. A metric may be the time of a build.
            self.run_options = self.run_options._replace(warm=not arguments.metric)

    @property
    def configuration(self) -> str:
        """Return a digest of all that a result depends on, except the commit."""
        return self.run_options.bisection

    def describe(self) -> str:
        """Return the words that tell the user whose workflow runs."""
        return f"each commit's own {self.path}" if self.uses_own_workflows else f"your {self.path}"

    def project_at(self, commit: str) -> Project:
        """Return the project at a commit, whose sources the caller must close.

        The checkout's workflow brings along the local actions that the commit lacks.
        """
        project, repository = self.project, at_commit(self.project.repository, commit)
        missing = [] if self.uses_own_workflows else actions_missing_from(self._git, commit)
        lent = {f"./{one}{end}".lower(): os.path.join(repository.root, one) for one in missing for end in ("", "/")}
        config = project.config._replace(actions={**lent, **project.config.actions})
        sources = SharedSources(project.home, repository, config, uncommitted=False, offline=project.sources.offline)
        return project._replace(config=config, repository=repository, sources=sources)

    def request(self, project: Project) -> RunRequest | CommitRun:
        """Return the request for a commit, or a CommitRun that says why its workflow cannot start."""
        commit = project.repository.sha
        try:
            return self._request(project, self._workflows_of(commit) if self.uses_own_workflows else project.files)
        except BringupError as error:
            return CommitRun(commit, None, f"its workflow cannot start: {error.cause}")

    def _request(self, project: Project, files: str) -> RunRequest:
        path = self._file if files == project.files else os.path.join(files, self.path)
        project = project._replace(files=files)
        return only_request(*select(project, [path], self.run_options, self.secrets, callees_required=bool(self.kind)))

    def _can_use_own_workflows(self, current: Workflow, graph: CommitGraph) -> bool:
        """Return whether each commit runs its own workflow.

        Code and workflow change together. But a workflow that was written or edited for the search is meant to run.
        """
        try:
            _, bad = (self._request(self.project, self._workflows_of(end)) for end in (graph.good, graph.bad))
        except BringupError:
            return False
        return not self.path.startswith(("/", "..")) and [*_texts(bad.workflow)] == [*_texts(current)]

    def _workflows_of(self, commit: str) -> str:
        key = tuple(workflow_files(self._git, commit).items())
        if key not in self._folders:
            self._folders[key] = os.path.realpath(self.project.sources().source_cache.scratch(StopToken()))
            export_workflows(self._git, commit, self._folders[key])
        return self._folders[key]

    def _digest(self, current: RunRequest, *, is_timed: bool) -> str:
        """Hash the configuration. `is_timed` sets apart the runs that had the machine to themselves."""
        project = self.project
        run_options = self.run_options._replace(variables=current.variables, ref=current.event_context.ref)
        invocation = StoredInvocation(
            run_options, project.repository.name, self.path, self.kind or "none", True, sorted(self.secrets)
        )
        texts = [] if self.uses_own_workflows else [*_texts(current.workflow)]
        parts = [invocation.stored(self.secrets), texts, project.config.actions, project.config.repositories, is_timed]
        parts += project.config.skip_steps_of(project.repository.name)
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _texts(workflow: Workflow) -> Iterator[str]:
    yield workflow.source.text.replace("\r\n", "\n")
    for callee in workflow.callees.values():
        yield from _texts(callee)
