"""The flags that choose workflows, jobs and legs, which `run` and `plan` share."""

import argparse
import os
from functools import partial
from typing import Any, NamedTuple

from bringup.cli.assignments import gather, pair, pair_or_name, read_payload
from bringup.cli.completing import completes
from bringup.engine.config import Config, load_config
from bringup.engine.loading import WORKFLOWS, callee_loader, read_workflow_file, with_callees, yaml_files
from bringup.engine.requests import Declined, Request, Wishes, choose
from bringup.engine.services import SharedSources
from bringup.errors import BringupError, did_you_mean, one_of
from bringup.forge.repository import Repository, open_repository
from bringup.store.home import Home
from bringup.workflow.events import EVENTS
from bringup.workflow.model import Workflow
from bringup.workflow.source import Problem, WorkflowError


class Project(NamedTuple):
    home: Home
    config: Config
    repository: Repository
    sources: SharedSources


def add_workflows(parser: argparse.ArgumentParser, verb: str) -> None:
    text = f"a file, or its name in {WORKFLOWS} (default: {verb})"
    completes(parser.add_argument("workflows", nargs="*", metavar="WORKFLOW", help=text), _workflow_paths)


def add_selecting_flags(parser: argparse.ArgumentParser) -> None:
    add_workflows(parser, "all there that the event starts")
    event = parser.add_argument_group("the event")
    text = "the event, whose branch, tag and path filters then apply (default: push, with no filters)"
    completes(event.add_argument("--event", metavar="NAME", help=text), lambda: EVENTS)
    event.add_argument("--ref", help="the ref to name in the event; the checkout is what runs (default: its branch)")
    event.add_argument("--payload", metavar="FILE", help="the event's JSON (default: made up from the checkout)")
    many: dict[str, Any] = {"action": "append", "default": []}
    event.add_argument("--input", metavar="K=V", type=pair, **many, help="an input of workflow_dispatch")
    narrowing = parser.add_argument_group("narrowing, each repeatable")
    completes(narrowing.add_argument("--job", metavar="ID", **many, help="only this job, and those it needs"), _job_ids)
    narrowing.add_argument("--matrix", metavar="K=V", type=pair, **many, help="only the legs with this value")
    values = parser.add_argument_group("values, each repeatable; K alone is read from the environment")
    for name, what in (
        ("secret", "a secret, masked wherever it is shown"),
        ("var", "an entry of the vars context"),
        ("env", "a variable of every job"),
    ):
        values.add_argument(f"--{name}", metavar="K[=V]", type=pair_or_name, **many, help=what)
        values.add_argument(f"--{name}-file", metavar="FILE", **many, help="the same, from a dotenv file")


def open_project(*, uncommitted: bool = True, offline: bool = False) -> Project:
    home = Home.from_environment()
    config, repository = load_config(home), open_repository(os.getcwd())
    return Project(
        home, config, repository, SharedSources(home, repository, config, uncommitted=uncommitted, offline=offline)
    )


def select(
    project: Project, arguments: argparse.Namespace, token: str, *, callees_required: bool
) -> tuple[list[Request], list[Declined]]:
    if arguments.event and arguments.event not in EVENTS:
        raise BringupError(f"there is no event '{arguments.event}'", one_of(arguments.event, EVENTS))
    wishes = Wishes(
        event=arguments.event,
        ref=arguments.ref,
        payload=read_payload(arguments.payload) if arguments.payload else None,
        jobs=arguments.job,
        matrix={key: [value for own, value in arguments.matrix if own == key] for key, _ in arguments.matrix},
        inputs=dict(arguments.input),
        variables=gather(arguments.var_file, arguments.var),
        named_files=bool(arguments.workflows),
    )
    load = callee_loader(project.repository.root, project.sources, token)
    workflows = read_workflows(arguments.workflows, project.repository.root)
    return choose(workflows, project.repository, wishes, partial(with_callees, load=load, required=callees_required))


def read_workflows(names: list[str], root: str) -> list[Workflow]:
    """Raises one WorkflowError with the errors of them all."""
    folder = os.path.join(root, WORKFLOWS)
    paths = [path for name in names for path in _find(name, folder)] if names else yaml_files(folder)
    workflows = []
    problems: list[Problem] = []
    for path in dict.fromkeys(paths):
        try:
            workflows.append(read_workflow_file(path, root))
        except WorkflowError as error:
            problems += error.problems
    if problems:
        raise WorkflowError(problems)
    return workflows


def _find(name: str, folder: str) -> list[str]:
    known = {os.path.basename(path): path for path in yaml_files(folder)}
    if os.path.isfile(name) or name.startswith("/dev/"):
        return [name]
    if found := [known[file] for file in (name, f"{name}.yml", f"{name}.yaml") if file in known][:1] or yaml_files(
        name
    ):
        return found
    raise BringupError(
        f"there is no workflow '{name}'", did_you_mean(os.path.basename(name), known) or one_of(name, known)
    )


def _workflow_paths() -> list[str]:
    from glob import glob

    typed = os.environ.get("COMP_LINE", "").rpartition(" ")[2]
    nearby = [path + "/" * os.path.isdir(path) for path in glob(f"{typed}*")] if typed else []
    names = map(os.path.basename, yaml_files(os.path.join(open_repository(".").root, WORKFLOWS)))
    return [*names, *(path for path in nearby if path.endswith(("/", ".yml", ".yaml")))]


def _job_ids() -> list[str]:
    return [job for workflow in read_workflows([], open_repository(".").root) for job in workflow.jobs]
