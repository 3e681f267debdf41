"""Choose workflows, jobs and legs from the flags that `run`, `plan`, `submit` and `bisect` share."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING

from bringup.cli.options import set_completer
from bringup.cli.options.key_values import add_secret_flags, add_value_flags, pair, read_key_values, read_payload
from bringup.cli.options.run_flags import add_skip_step_flag
from bringup.config.home import Home
from bringup.config.model import Config, load_config
from bringup.errors import BringupError, did_you_mean, one_of
from bringup.expressions.values import look_up
from bringup.git.repository import NO_COMMIT, Repository, open_repository
from bringup.runs.event import event_context_for
from bringup.runs.request import RunOptions, RunRequest, SkippedWorkflow, VarsAndSecrets, choose_workflows
from bringup.runs.workflow_files import WORKFLOWS, callee_loader, read_workflow_file, with_callees, yaml_files
from bringup.secrets.trust import Trust
from bringup.store.database import Database
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple
from bringup.worker.resources import RunResources, SharedSources
from bringup.workflow.events import EVENTS
from bringup.workflow.model import Reference, Workflow
from bringup.workflow.source import Problem, SourceFile, WorkflowError

if TYPE_CHECKING:
    from bringup.runs.project_values import ProjectValues


class Project(NamedTuple):
    """A checkout, with the home and the configuration that its runs use."""

    home: Home
    config: Config
    repository: Repository
    sources: SharedSources
    files: str  # the folder that workflows are read from
    is_behind: bool  # whether it stands at another commit than HEAD
    values: ProjectValues | None = None  # if config.toml has [projects]

    @property
    def variables(self) -> Mapping[str, str]:
        """Return the `vars` that config.toml has for this repository."""
        return self.values.entries.variables if self.values else {}

    def secrets(self, wanted: Collection[str], given: Mapping[str, str]) -> Mapping[str, str]:
        """Return the secrets of the command line, and the wanted ones of config.toml."""
        return self.values.secrets(wanted, given) if self.values else given

    def secrets_wanted_by(self, request: RunRequest) -> Collection[str]:
        """Return the names of the secrets in config.toml that a run gets."""
        return self.values.wanted_by(request) if self.values else ()

    def resources(self, database: Database, wanted: Collection[str], given: VarsAndSecrets) -> RunResources:
        """Return the database, sources, secrets and environments that a run's jobs use."""
        resources = RunResources(database, self.config, self.sources, self.secrets(wanted, given.secrets))
        if not self.values:
            return resources
        return resources._replace(environments=partial(self.values.environment, wanted, given))

    def uncommitted_paths(self) -> Collection[str]:
        """Return the paths of the uncommitted work that a run would have."""
        return self.sources().own_work(StopToken()).snapshot.changes

    def hidden(self, given: Mapping[str, str]) -> Collection[str]:
        """Return the names of the environment variables that hold secrets, which jobs must not inherit."""
        return {*given, *(self.values.hidden if self.values else ())}


def add_workflows(parser: argparse.ArgumentParser, verb: str) -> None:
    """Add the optional names of workflows."""
    text = f"a workflow file, or its name in {WORKFLOWS} (default: {verb})"
    set_completer(parser.add_argument("workflows", nargs="*", metavar="WORKFLOW", help=text), _workflow_completions)


def add_selecting_flags(
    parser: argparse.ArgumentParser, *, for_server: bool = False, one_workflow: bool = False
) -> None:
    """Add the flags that choose the workflows, the event, the jobs and their values.

    A server decides on the ref, the payload and the secrets itself.
    """
    parser.set_defaults(warm=None)
    if one_workflow:
        text = f"a workflow file, or its name in {WORKFLOWS}"
        set_completer(parser.add_argument("workflows", nargs=1, metavar="WORKFLOW", help=text), _workflow_completions)
    else:
        add_workflows(parser, "all that the event starts")
    event = parser.add_argument_group("the event")
    text = "simulate this event, and apply its branch, tag and path filters (default: push, with no filters)"
    if for_server or one_workflow:
        text = "simulate this event, without applying its filters (default: push)"
    if for_server:
        parser.set_defaults(ref=None, payload=None)
    set_completer(event.add_argument("--event", metavar="NAME", help=text), lambda: EVENTS)
    if not for_server:
        text = "name this ref in the event; the checkout is still what runs (default: its branch)"
        event.add_argument("--ref", help=text)
        event.add_argument("--payload", metavar="FILE", help="read the event's JSON (default: built from the checkout)")
    text = "set an input of workflow_dispatch"
    event.add_argument("--input", metavar="K=V", type=pair, action="append", default=[], help=text)
    narrowing = parser.add_argument_group("choosing jobs and steps (each flag can be repeated)")
    text = "run only this job or leg, by its id or the name that 'plan' prints, and the jobs that it needs"
    set_completer(narrowing.add_argument("--job", metavar="NAME", action="append", default=[], help=text), _job_ids)
    text = "run only the legs with this value"
    narrowing.add_argument("--matrix", metavar="K=V", type=pair, action="append", default=[], help=text)
    add_skip_step_flag(narrowing)
    values = parser.add_argument_group("values (each flag can be repeated; K alone is read from the environment)")
    if not for_server:
        add_secret_flags(values)
    add_value_flags(values, "var", "set an entry of the vars context")
    add_value_flags(values, "env", "set an environment variable of every job, overriding the workflow's own")


def names_url(workflows: Collection[str]) -> bool:
    """Tell whether a URL stands in the place of a workflow. A browser may show one without its scheme."""
    return any("://" in name or "/actions/runs/" in name for name in workflows)


def open_project(
    repository: Repository | None = None, *, uncommitted: bool = True, offline: bool = False, commit: str | None = None
) -> Project:
    """Open the project of a repository, by default that of the current folder.

    With `commit`, the project stands at that commit even if HEAD has moved on.
    """
    repository = repository or open_repository(os.getcwd())
    home = Home.from_environment()
    config = load_config(home)
    if is_behind := commit not in (None, repository.sha, NO_COMMIT):
        repository, uncommitted = repository._replace(sha=commit or ""), False
    sources = SharedSources(home, repository, config, uncommitted=uncommitted, offline=offline)
    project = Project(home, config, repository, sources, repository.root, is_behind)
    if "projects" not in config.settings:
        return project
    from bringup.runs.project_values import ProjectValues

    return project._replace(values=ProjectValues(config.settings, repository.name))


def run_options_of(arguments: argparse.Namespace) -> RunOptions:
    """Return the options that the selecting flags give."""
    if arguments.event and arguments.event not in EVENTS:
        raise BringupError(f"there is no event '{arguments.event}'", one_of(arguments.event, EVENTS))
    return RunOptions(
        event=arguments.event,
        ref=arguments.ref,
        payload=read_payload(arguments.payload) if arguments.payload else None,
        jobs=arguments.job,
        matrix={key: [value for own, value in arguments.matrix if own == key] for key, _ in arguments.matrix},
        inputs=dict(arguments.input),
        variables=read_key_values(arguments.var_file, arguments.var),
        env=read_key_values(arguments.env_file, arguments.env),
        named_files=bool(arguments.workflows),
        filters=bool(arguments.event),
        skip_steps=arguments.skip_steps,
        warm=arguments.warm,
    )


def select(
    project: Project, names: list[str], run_options: RunOptions, secrets: Mapping[str, str], *, callees_required: bool
) -> tuple[list[RunRequest], list[SkippedWorkflow]]:
    """Return a request for each named workflow that runs, and the reasons why the others do not."""
    link = partial(with_callees, load=_loader(project, run_options, secrets), required=callees_required)
    return choose_workflows(
        read_workflows(names, project.files),
        project.repository,
        run_options,
        link,
        variables=project.variables,
        trust=Trust(),
        match_ref_type=all(map(os.path.isdir, names)),
        uncommitted_paths=project.uncommitted_paths,
    )


def _loader(project: Project, run_options: RunOptions, secrets: Mapping[str, str]) -> Callable[[Reference], SourceFile]:
    """Return a loader of called workflows.

    The token of config.toml is fetched only for a workflow from elsewhere, and never for a fork.
    """

    def load(reference: Reference) -> SourceFile:
        event = run_options.event or "push"
        event_context = event_context_for(project.repository, event, run_options.ref, run_options.payload)
        trust = Trust().for_event(event_context.github_context())
        wanted = ["github_token"] if reference.kind == "remote" and trust.is_full else []
        token = look_up(project.secrets(wanted, secrets), "GITHUB_TOKEN") or ""
        return callee_loader(project.files, project.sources, token)(reference)

    return load


def read_workflows(names: list[str], root: str) -> list[Workflow]:
    """Read the named workflows, or raise one WorkflowError with the errors of them all."""
    workflows = []
    problems: list[Problem] = []
    for path in workflow_paths(names, root):
        try:
            workflows.append(read_workflow_file(path, root))
        except WorkflowError as error:
            problems += error.problems
    if problems:
        raise WorkflowError(problems)
    return workflows


def workflow_paths(names: list[str], root: str) -> list[str]:
    """Return the files of the named workflows, or of all if none is named."""
    folder = os.path.join(root, WORKFLOWS)
    return list(dict.fromkeys(path for name in names for path in _find(name, folder))) if names else yaml_files(folder)


def _find(name: str, folder: str) -> list[str]:
    known = {os.path.basename(path): path for path in yaml_files(folder)}
    if os.path.isfile(name) or name.startswith("/dev/"):
        return [name]
    for file in (name, f"{name}.yml", f"{name}.yaml"):
        if file in known:
            return [known[file]]
    if in_folder := yaml_files(name):
        return in_folder
    remedy = did_you_mean(os.path.basename(name), known) or one_of(name, known)
    raise BringupError(f"there is no workflow '{name}'", remedy)


def _workflow_completions() -> list[str]:
    from glob import glob

    typed = os.environ.get("COMP_LINE", "").rpartition(" ")[2]
    nearby = [f"{path}/" if os.path.isdir(path) else path for path in glob(f"{typed}*")] if typed else []
    names = map(os.path.basename, yaml_files(os.path.join(open_repository(".").root, WORKFLOWS)))
    return [*names, *(path for path in nearby if path.endswith(("/", ".yml", ".yaml")))]


def _job_ids() -> list[str]:
    return [job for workflow in read_workflows([], open_repository(".").root) for job in workflow.jobs]
