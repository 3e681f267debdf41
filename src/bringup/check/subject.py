"""What the rules look at: the jobs of one file, or the steps of a composite action."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from bringup.errors import BringupError
from bringup.expressions.values import find_key
from bringup.workflow.action import ActionInput
from bringup.workflow.model import Input, Job, Reference, Step, Use, Workflow
from bringup.workflow.nodes import Node, Table, Template, templates
from bringup.workflow.source import Position, Problem


class Interface(NamedTuple):
    """What an action declares."""

    inputs: Mapping[str, ActionInput]
    outputs: Collection[str]
    runs_code: bool  # and so can set outputs that it does not declare


# Gives None for an action that is not at hand. Raises BringupError for a local one that is missing or faulty.
FindAction = Callable[[Reference], Interface | None]


class Unit(NamedTuple):
    """A job, a composite action, or what a workflow has outside its jobs."""

    job: Job | None
    steps: tuple[Step, ...]
    ids: Mapping[str, int]  # the index of each step, by its id in lower case
    outside_steps: tuple[Node, ...]
    intact: bool  # an error drops what is faulty, so in a unit that has one, nothing can be called missing

    @property
    def matrix(self) -> Node | None:
        strategy = self.job and self.job.strategy
        return strategy.get("matrix") if isinstance(strategy, Table) else strategy


class Site(NamedTuple):
    """A value that holds expressions, and where it stands."""

    template: Template
    unit: Unit
    position: int  # the index of its step; outside the steps, their number

    @property
    def step(self) -> Step | None:
        return self.unit.steps[self.position] if self.position < len(self.unit.steps) else None


class Subject(NamedTuple):
    workflow: Workflow | None  # None for an action
    units: Mapping[str, Unit]  # by the id of the job in lower case; "" is the rest of the file
    events: Collection[str] | None  # None where a caller decides, or an error hides them
    inputs: Mapping[str, Input] | None  # None where an error hides them
    find_action: FindAction

    def sites(self) -> Iterator[Site]:
        """What an alias repeats is judged once, at its anchor: it may be written for the job that has the anchor."""
        seen: set[Position] = set()
        for unit in self.units.values():
            for position, nodes in enumerate([*([step.node] for step in unit.steps), unit.outside_steps]):
                for template in (template for node in nodes for template in templates(node)):
                    if template.at not in seen:
                        seen.add(template.at)
                        yield Site(template, unit, position)

    def interface(self, step: Step) -> Interface | None:
        try:
            return self.find_action(step.body.action) if isinstance(step.body, Use) else None
        except BringupError:
            return None


def warning(at: Position, code: str, cause: str, remedy: str = "") -> Problem:
    return Problem(at, "warning", code, str(BringupError(cause, remedy)))


def action_name(step: Step) -> str:
    return step.body.action.name.lower() if isinstance(step.body, Use) else ""


def entry(table: Node | None, name: str) -> Node | None:
    """The value under a key, in whatever case the key is written."""
    entries = {key.value: value for key, value in table.entries()} if isinstance(table, Table) else {}
    own = find_key(entries, name)
    return entries[own] if own else None


def given(step: Step, name: str) -> Node | None:
    """What a step passes to its action for one input."""
    return entry(step.node.get("with"), name)


def title(step: Step) -> str:
    """A step as a message names it."""
    written = step.node.constant("name") or step.node.constant("id") or action_name(step)
    return f"'{written[:60]}'" if written else f"the step on line {step.node.at.line}"


def listed(names: Collection[str], most: int = 5, last: str = "and") -> str:
    shown = list(names)[:most] + [f"{len(names) - most} more"] * (len(names) > most)
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
