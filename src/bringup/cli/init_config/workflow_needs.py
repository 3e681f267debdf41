"""Find what workflows ask of a machine and of a repository's settings, whatever their conditions are."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from bringup.actions.resolution import read_action
from bringup.check.reads import ANY, reads
from bringup.errors import BringupError
from bringup.expressions.evaluator import Scope
from bringup.expressions.values import UNKNOWN, Undecided, Value, find_key
from bringup.git.repository import Repository
from bringup.runs.event import event_context_for
from bringup.schedule.legs import stand_in, strategy_of
from bringup.tuples import NamedTuple
from bringup.warm.gains import builds_or_installs
from bringup.workflow.action import Composite, Docker
from bringup.workflow.inputs import inputs_from_call
from bringup.workflow.model import Job, Reference, Script, Step, Use, Workflow
from bringup.workflow.nodes import Node, Table, as_table, templates
from bringup.workflow.rendering import render

MAX_LEGS = 50_000  # calls multiply their matrices

_WARM_EVENTS = "pull_request", "push", "merge_group"  # a nightly or a release is best left cold
_ON_THE_RUNNER = ("steps", "env", "container", "services", "outputs", "defaults")  # where an environment's values are


class JobLocation(NamedTuple):
    """A workflow file, or a job in one."""

    file: str
    job: str = ""

    def __str__(self) -> str:
        return f"{self.file} ({self.job})" if self.job else self.file


class Uses(dict[str, dict[JobLocation, None]]):
    """The places where each name is used. Names ignore case."""

    def add(self, name: str, place: JobLocation) -> None:
        """Record that a name is used in a place."""
        self.setdefault(find_key(self, name) or name, {})[place] = None


class WorkflowNeeds:
    """This collects the labels, images, environments, vars and secrets that workflows use."""

    def __init__(self, repository: Repository, variables: Mapping[str, str]) -> None:
        self.labels, self.images, self.environments = Uses(), Uses(), Uses()
        self.values: dict[tuple[str, str], Uses] = {}  # by "vars" or "secrets", and by environment or ""
        self.gaps: dict[str, dict[str, None]] = {}  # what could not be found out, by the reason
        self.warm_events = Uses()  # those of the events that should be warm, with their jobs that build or install
        self._repository = repository
        self._variables = variables
        self._seen: set[object] = set()
        self._legs = 0

    def add(self, workflow: Workflow, events: Iterable[str]) -> None:
        """Record what a workflow that is linked to its callees needs for each event, with its default inputs."""
        for event in events:
            github = event_context_for(self._repository, event, None, None).github_context()
            shared = {"github": github, "vars": self._variables, "needs": UNKNOWN}
            declared = workflow.triggers[event].inputs
            inputs = {name: _known(one.default, Scope(shared)) for name, one in declared.items()}
            inputs |= {name: UNKNOWN for name, one in declared.items() if one.required and not one.default}
            self._workflow(workflow, {**shared, "inputs": inputs}, inherits=True)

    def miss(self, reason: str, what: object) -> None:
        """Record something that could not be found out, and why."""
        self.gaps.setdefault(reason, {})[str(what)] = None

    def _workflow(self, workflow: Workflow, contexts: Mapping[str, Value], *, inherits: bool) -> None:
        if not self._is_new(workflow.source.path, contexts["github"]["event_name"], repr(contexts["inputs"]), inherits):
            return
        file = os.path.basename(workflow.source.path)
        outside_jobs = [node for key, node in workflow.node.entries() if key.value != "jobs"]
        self._read(outside_jobs, JobLocation(file), "", inherits)
        for job in workflow.jobs.values():
            place, callee = JobLocation(file, job.id), workflow.callees.get(job.id)
            scripts = [step.body.text.text for step in job.steps if isinstance(step.body, Script)]
            if (event := contexts["github"]["event_name"]) in _WARM_EVENTS and any(map(builds_or_installs, scripts)):
                self.warm_events.add(event, place)
            if job.call and not callee:
                self.miss("called workflows that are not at hand", job.call.workflow.text)
            environments = {""} if job.environment is None else set()
            for scope in self._scopes(job, contexts):
                environments |= self._leg(job, scope, place)
                if job.call and callee:
                    try:
                        inputs = inputs_from_call(callee.triggers["workflow_call"].inputs, job.call, scope)
                    except BringupError:
                        inputs = dict.fromkeys(callee.triggers["workflow_call"].inputs, UNKNOWN)
                    callee_inherits = inherits and job.call.secrets is None
                    self._workflow(callee, {**contexts, "inputs": inputs}, inherits=callee_inherits)
            for environment in sorted(environments) or [""]:
                if self._is_new(workflow.source.path, job.id, environment, inherits):
                    for key, node in job.node.entries():
                        self._read([node], place, environment if key.value in _ON_THE_RUNNER else "", inherits)
                    self._steps(job.steps, place)

    def _scopes(self, job: Job, contexts: Mapping[str, Value]) -> list[Scope]:
        """Return a scope for each leg of a job."""
        if self._legs > MAX_LEGS:
            self.miss(f"jobs after the first {MAX_LEGS:,} legs", job.id)
            return []
        legs: list[Mapping[str, Value]] = [{"matrix": UNKNOWN, "strategy": UNKNOWN}]
        with suppress(BringupError):
            bare = job._replace(name=None, runs_on=None, environment=None, continue_on_error=None)
            legs = [own for _, own in strategy_of(bare, stand_in(job, None), None, contexts, {}).legs]
        self._legs += len(legs)
        return [Scope({**contexts, **own}) for own in legs]

    def _leg(self, job: Job, scope: Scope, place: JobLocation) -> set[str]:
        """Record a leg's labels, images and environment, and return the environment's name if it is known."""

        def note(uses: Uses, node: Node | None, key: str, what: str) -> set[str]:
            value = _known(node.get(key) if isinstance(node, Table) else node, scope)
            if value is UNKNOWN:
                self.miss(f"{what} that only a run can tell", place)
            value = value.get(key) if isinstance(value, dict) else value
            names = [name for name in (value if isinstance(value, list) else [value]) if name and isinstance(name, str)]
            for name in names:
                uses.add(name.removeprefix("docker://"), place)
            return {find_key(uses, name) or name for name in names}

        note(self.labels, job.runs_on, "labels", "labels")
        for container in (job.container, *(node for _, node in as_table(job.services, job.at).pairs)):
            note(self.images, container, "image", "images")
        return note(self.environments, job.environment, "name", "environments")

    def _steps(self, steps: Iterable[Step], place: JobLocation) -> None:
        for reference in (step.body.action for step in steps if isinstance(step.body, Use)):
            if reference.kind == "docker":
                self.images.add(reference.path, place)
            elif reference.kind != "remote" and self._is_new(reference.path, place):
                self._action(reference, place)

    def _action(self, reference: Reference, place: JobLocation) -> None:
        try:
            runs = read_action(os.path.join(self._repository.root, reference.path), reference).runs
        except BringupError:
            self.miss("local actions that cannot be read", reference.text)
            return
        if isinstance(runs, Composite):
            self._read([step.node for step in runs.steps], place, "", inherits=False)
            self._steps(runs.steps, place)
        elif isinstance(runs, Docker) and runs.image.startswith("docker://"):
            self.images.add(runs.image.removeprefix("docker://"), place)

    def _read(self, nodes: Iterable[Node], place: JobLocation, environment: str, inherits: bool) -> None:
        """Record the vars and secrets that the nodes read.

        A workflow that does not inherit its secrets has them under names of its own.
        """
        for context, name in _values_read(nodes):
            if name == "GITHUB_TOKEN":
                self.values.setdefault((context, ""), Uses()).add(name, place)
            elif name == ANY:
                self.miss(f"{context} that are not read by name", place)
            elif context == "vars" or inherits or environment:
                self.values.setdefault((context, environment), Uses()).add(name, place)

    def _is_new(self, *key: object) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new


def _values_read(nodes: Iterable[Node]) -> Iterator[tuple[str, str]]:
    for read in (read for node in nodes for template in templates(node) for read in reads(template.tree)):
        if read.path == ("github", "token"):
            yield "secrets", "GITHUB_TOKEN"
        elif read.path[0] in ("vars", "secrets"):
            yield read.path[0], (*read.path, ANY)[1].upper()


def _known(node: Node | None, scope: Scope) -> Value:
    try:
        return render(node, scope)
    except (Undecided, BringupError):
        return UNKNOWN
