"""Find what jobs need and this machine lacks before any runs: an image, sudo, a container engine or a newer Node.

`bringup run` warns of these, and offers to add a missing image.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import TextIO

from bringup.actions.resolution import read_action, resolve
from bringup.check.messages import listed
from bringup.check.reachability import scope_before_run, truth
from bringup.cli.offline_actions import FetchedRepos
from bringup.cli.options.selection import Project, select, workflow_paths
from bringup.cli.views.text import Painter, is_terminal, print_note, printable
from bringup.errors import BringupError
from bringup.expressions.values import Undecided, Value
from bringup.git.urls import without_credentials
from bringup.isolation.container.settings import read_settings
from bringup.isolation.github_defaults import BUILD_TOOLS, add_command, hosted_label
from bringup.isolation.node import missing_node_majors, read_node_settings
from bringup.isolation.protocol import IsolationKind
from bringup.job.contexts import definition
from bringup.job.steps.names import skip_reason
from bringup.runs.request import RunOptions, RunRequest
from bringup.schedule.dry_run import PlannedLeg, dry_run
from bringup.system import this_machine
from bringup.system.user_namespace import is_privileged, subordinate_ids
from bringup.tuples import NamedTuple
from bringup.units import size
from bringup.worker.machine import LocalMachine
from bringup.workflow.action import Composite, Docker, JavaScript
from bringup.workflow.model import Reference, Script, Step, Use
from bringup.workflow.nodes import Node, Scalar, Table, Template, descendants
from bringup.workflow.rendering import render

_NEEDS_ROOT = re.compile(
    r"(?m)(?<![\w.-])sudo\s|(?:^|[;&|(])\s*(?:\w+=\S*\s+)*apt(?:-get)?\s+(?:-\S+\s+)*(?:install|update)\b"
)
_MESSAGE_OR_COMMENT = re.compile(
    r"""(?m)\b(?:echo|printf)(?:[ \t]+(?:-\w+|"(?:[^"`$\n]|\$(?!\())*"|'[^'\n]*'))+|(?:^|\s)#.*"""
)
_BUILD_TOOL = re.compile(rf"(?<![\w./-])({BUILD_TOOLS})(?![\w./+-])")


class Requirement(NamedTuple):
    """A thing that jobs need and this machine lacks."""

    jobs: Sequence[str]
    need: str  # follows "needs"
    remedy: str
    label: str = ""  # whose image would meet it, if that is one of GitHub's
    is_likely_to_fail: bool = True

    def summary(self) -> str:
        """Return a sentence that says which jobs need what."""
        return f"{', '.join(self.jobs)} {'needs' if len(self.jobs) == 1 else 'need'} {self.need}"


class _Uses:
    """A record of what the steps of one leg use."""

    def __init__(self) -> None:
        self.root = False
        self.engine = False  # for services or Docker actions
        self.tools: set[str] = set()
        self.runtimes: set[str] = set()


def find_requirements(
    requests: Iterable[RunRequest], project: Project, local_machine: LocalMachine
) -> list[Requirement]:
    """Return what the legs that would run here lack. Only actions that have been fetched before are read."""
    legs: dict[Requirement, dict[str, list[str]]] = {}  # their names, by job
    with closing(FetchedRepos(project.repository)) as fetched:
        for request in requests:
            reader = _StepReader(request, project, fetched)
            scheduler = request.scheduler(request.dry_run_context())
            for planned in dry_run(scheduler, lambda leg: local_machine.why_not_here(leg.runs_on)):
                for requirement in _of_leg(planned, reader, local_machine):
                    legs.setdefault(requirement, {}).setdefault(planned.leg.job, []).append(planned.leg.name)
    return [requirement._replace(jobs=_job_names(jobs)) for requirement, jobs in legs.items()]


def _job_names(legs: Mapping[str, Sequence[str]]) -> list[str]:
    return [names[0] if len(set(names)) == 1 else f"{job} ({len(names)} legs)" for job, names in legs.items()]


def _of_leg(planned: PlannedLeg, reader: _StepReader, local_machine: LocalMachine) -> Iterator[Requirement]:
    if not planned.frame:
        return
    uses, labels = reader.read(planned), planned.leg.runs_on
    for major in missing_node_majors(local_machine.home, uses.runtimes):
        mirror = without_credentials(read_node_settings(local_machine.config.settings).mirror)
        remedy = f"a run or 'bringup fetch' downloads it once from {mirror}"
        yield Requirement((), f"Node.js {major} for an action, which this machine lacks", remedy)
    if uses.engine and not _has_engine(local_machine):
        yield Requirement((), "a container engine, for services or a Docker action", "install podman or docker")
    has_container_label = any(label.lower() in local_machine.container_labels() for label in labels)
    has_container = has_container_label or local_machine.kind == "container"
    if reader.has_container(planned) or (has_container and not local_machine.image_for(labels)):
        yield from _of_container(local_machine)
    elif local_machine.kind != "none" and not local_machine.image_for(labels):
        yield from _of_host(uses, labels)


def _has_engine(local_machine: LocalMachine) -> bool:
    engine = read_settings(local_machine.config.settings).engine
    return any(map(shutil.which, [engine] if engine else ["podman", "docker"]))


def _of_container(local_machine: LocalMachine) -> Iterator[Requirement]:
    if not _has_engine(local_machine):
        try:
            subordinate_ids()
        except BringupError as error:
            yield Requirement((), f"a container's image, but {error.cause}", error.remedy)


def _of_host(uses: _Uses, labels: Sequence[str]) -> Iterator[Requirement]:
    label = hosted_label(labels)
    remedy = f"add one with: {add_command(labels)}"
    if uses.root and not is_privileged():
        yield Requirement((), "sudo, which an ordinary user's job has only on an image", remedy, label or "")
    elif not label:
        return
    elif not uses.root and (missing := sorted(tool for tool in uses.tools if not shutil.which(tool))):
        yield Requirement((), f"{listed(missing, 5)}, which an image has and this machine lacks", remedy, label)
    else:
        need = f"an image for {label} to have GitHub's tools in place of this machine's"
        yield Requirement((), need, remedy, label, is_likely_to_fail=False)


class _StepReader:
    """This reads the steps that a leg may run, and those of its actions."""

    def __init__(self, request: RunRequest, project: Project, fetched: FetchedRepos) -> None:
        self._project = project
        self._fetched = fetched
        self._skipped = request.steps_to_skip(project.config)
        runner = {"os": this_machine.OS, "arch": this_machine.architecture()}
        self._shared = {"github": request.dry_run_context(), "vars": request.variables, "runner": runner}

    def read(self, planned: PlannedLeg) -> _Uses:
        assert planned.frame
        (workflow, job), contexts = definition(planned.frame), {**self._shared, **planned.frame.contexts}
        uses = _Uses()
        uses.engine = bool(job.services)
        for variables in workflow.env, job.env:
            uses.tools |= set(_BUILD_TOOL.findall(_text(variables, contexts)))
        self._read_steps(job.steps, contexts, uses, set())
        return uses

    def has_container(self, planned: PlannedLeg) -> bool:
        assert planned.frame
        node = definition(planned.frame)[1].container
        image = node.get("image") if isinstance(node, Table) else node
        try:
            return bool(render(image, scope_before_run({**self._shared, **planned.frame.contexts})))
        except Undecided:
            return True
        except BringupError:  # an expression that gives no image turns the container off
            return False

    def _read_steps(self, steps: Iterable[Step], contexts: dict[str, Value], uses: _Uses, read: set[str]) -> None:
        for step in steps:
            if truth(step.condition.tree, scope_before_run(contexts)) is False or skip_reason(step, self._skipped):
                continue
            if isinstance(step.body, Script):
                script = _MESSAGE_OR_COMMENT.sub("", _text(step.body.text, contexts))
                uses.root |= bool(_NEEDS_ROOT.search(f"{_text(step.body.shell, contexts)}\n{script}"))
                uses.tools |= set(_BUILD_TOOL.findall(f"{script}\n{_text(step.env, contexts)}"))
            elif isinstance(step.body, Use) and step.body.action.text not in read:
                read.add(step.body.action.text)
                self._read_action(step.body.action, uses, read)

    def _read_action(self, written: Reference, uses: _Uses, read: set[str]) -> None:
        with suppress(BringupError, OSError):  # the job itself reports an action that is missing or invalid
            target = resolve(written, self._project.config.actions)
            reference = target.reference
            uses.engine |= reference.kind == "docker" and not target.skipped
            if target.builtin or target.skipped or reference.kind == "docker":
                return
            if reference.kind == "remote":
                folder = self._fetched.find(reference)
            else:
                folder = os.path.join(self._project.repository.root, reference.path)
            runs = read_action(folder, reference).runs if folder else None
            uses.engine |= isinstance(runs, Docker)
            if isinstance(runs, JavaScript):
                uses.runtimes.add(runs.using)
            elif isinstance(runs, Composite):
                self._read_steps(runs.steps, self._shared, uses, read)


def _text(node: Node | None, contexts: dict[str, Value]) -> str:
    """Return the texts in a node, with the expressions filled in that can be before a run."""
    texts = []
    for part in descendants(node):
        if isinstance(part, Scalar | Template):
            try:
                texts.append(str(render(part, scope_before_run(contexts))))
            except (Undecided, BringupError):
                texts.append(part.text)
    return "\n".join(texts)


def before_run(requests: Sequence[RunRequest], project: Project, kind: IsolationKind, *, may_ask: bool) -> None:
    """Warn of what is likely to fail, and on a terminal offer the images that would prevent it."""
    found = find_requirements(requests, project, LocalMachine(project.home, project.config, kind))
    likely = [requirement for requirement in found if requirement.is_likely_to_fail]
    print_requirements(likely, sys.stderr)
    if may_ask and sys.stdin.isatty() and is_terminal(sys.stderr) and os.tcgetpgrp(0) == os.getpgrp():
        for label in dict.fromkeys(requirement.label.lower() for requirement in likely if requirement.label):
            _offer_image(project, label)


def requirements_of_checkout(project: Project, names: list[str]) -> list[Requirement]:
    """Return what the checkout's workflows lack, each for the event that `bringup run FILE` would give it."""
    requests: list[RunRequest] = []
    for path in workflow_paths(names, project.files):
        try:
            requests += select(project, [path], RunOptions(named_files=True), {}, callees_required=False)[0]
        except BringupError:  # it is invalid, which `bringup check` shows, or needs an input
            continue
    return find_requirements(requests, project, LocalMachine(project.home, project.config, "sandbox"))


def print_requirements(requirements: Sequence[Requirement], stream: TextIO) -> None:
    """Print each requirement with its remedy."""
    paint = Painter(stream)
    for requirement in requirements:
        mark = paint("!", "yellow") if requirement.is_likely_to_fail else paint("-", "dim")
        print(f"{mark} {printable(requirement.summary())}\n  → {printable(requirement.remedy)}", file=stream)


def _offer_image(project: Project, label: str) -> None:
    from bringup.cli.image_adding import add_image, shareable_image
    from bringup.isolation.images import packages
    from bringup.isolation.images.add import check_support

    refusal = os.path.join(project.home.folder("declined-images"), label.replace("/", "+"))
    if os.path.exists(refusal):
        return
    try:
        check_support(project.home)
    except BringupError as error:
        print_note(f"! {error.cause}\n  → {error.remedy}")
        return
    if shared := shareable_image(project.home, label):
        cost = f"It shares the files of {shared.label}."
    else:
        download, disk = size(packages.ESTIMATED_DOWNLOAD), size(packages.ESTIMATED_SIZE)
        cost = f"It takes about {download} to fetch and {disk} of disk."
    print(printable(f"Add the image for {label} now? {cost} [y/N/never] "), end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().strip().lower()
    if answer in ("y", "yes"):
        add_image(project.home, label, None)
    elif answer == "never":
        open(refusal, "w").close()
