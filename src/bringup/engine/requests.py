"""Decide which workflows a command line starts, and with what."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from bringup.engine.occasion import Occasion, occasion_for
from bringup.errors import BringupError, one_of
from bringup.expressions.evaluator import Scope
from bringup.expressions.values import Value, find_key, to_string
from bringup.forge.repository import Repository
from bringup.schedule.scheduler import Scheduler
from bringup.schedule.selection import MatrixFilter, with_only
from bringup.store.records import Heading, RunRecord
from bringup.tuples import NamedTuple
from bringup.workflow.filters import why_not
from bringup.workflow.inputs import inputs_from_text
from bringup.workflow.model import Job, Workflow
from bringup.workflow.rendering import render


class Wishes(NamedTuple):
    """The selecting flags."""

    event: str | None = None
    ref: str | None = None
    payload: Mapping[str, Value] | None = None
    jobs: Sequence[str] = ()
    matrix: MatrixFilter = {}
    inputs: Mapping[str, str] = {}
    variables: Mapping[str, str] = {}
    env: Mapping[str, str] = {}
    named_files: bool = False
    filters: bool = False  # whether those on branches, tags, paths and types apply
    bisection: str = ""  # a digest of all these and more, by which `bisect` finds its runs again


class Request(NamedTuple):
    """A run that is about to be made."""

    workflow: Workflow
    occasion: Occasion
    inputs: Mapping[str, Value]
    variables: Mapping[str, str]
    matrix: MatrixFilter
    env: Mapping[str, str]
    breaks: Sequence[str] = ()
    resume_from: str | None = None
    trusted: bool = True
    triggering_actor: str = ""  # who asked for a later attempt
    ref_in_jobs: str = ""  # if it is not the one that the run and its cache entries go under

    def heading(self) -> Heading:
        repository, event, ref, _ = self.occasion
        return Heading(repository.name, self.workflow.source.path, self.workflow.name, event, ref, repository.sha)

    def jobs(self) -> Iterator[Job]:
        """Those of the workflows that it calls too."""
        pending = [self.workflow]
        while pending:
            yield from (workflow := pending.pop()).jobs.values()
            pending += workflow.callees.values()

    def github_context(self, run: RunRecord, retention_days: float) -> dict[str, Value]:
        github = self.occasion._replace(ref=self.ref_in_jobs or self.occasion.ref).github_context()
        return github | {
            "workflow": self.workflow.name,
            "workflow_ref": f"{github['repository']}/{self.workflow.source.path}@{github['ref']}",
            "workflow_sha": github["sha"],
            "run_id": str(run.id),
            "run_number": str(run.number),
            "run_attempt": str(run.attempt),
            "triggering_actor": self.triggering_actor or github["actor"],
            "retention_days": str(int(retention_days)),
        }

    def trial_context(self) -> dict[str, Value]:
        """For a run that is only thought through."""
        return self.github_context(RunRecord(1, 1, 1, self.heading(), 0), 90)

    def run_name(self, github: Value) -> str:
        scope = Scope({"github": github, "inputs": self.inputs, "vars": self.variables})
        return " ".join(render(self.workflow.run_name, scope, "").split()) or self.workflow.name

    def scheduler(self, github: Value) -> Scheduler:
        return Scheduler(self.workflow, github, self.inputs, self.variables, self.matrix)


class Declined(NamedTuple):
    workflow: Workflow
    reason: str


def choose(
    workflows: Sequence[Workflow], repository: Repository, wishes: Wishes, link: Callable[[Workflow], Workflow]
) -> tuple[list[Request], list[Declined]]:
    """`link` adds a workflow's callees, which only one that starts needs."""
    all_jobs = {name: None for workflow in workflows for name in workflow.jobs}
    for wanted in wishes.jobs:
        if not find_key(all_jobs, wanted):
            raise BringupError(f"there is no job '{wanted}'", one_of(wanted, all_jobs))
    chosen, declined = [], []
    for whole in workflows:
        workflow = with_only(whole, wishes.jobs) if wishes.jobs else whole
        occasion = occasion_for(
            repository, wishes.event or _natural_event(workflow, wishes), wishes.ref, wishes.payload
        )
        if reason := _why_not(workflow, occasion, wishes):
            declined.append(Declined(workflow, reason))
        else:
            chosen.append((link(workflow), occasion))
    declared = {name: None for workflow, occasion in chosen for name in workflow.triggers[occasion.event].inputs}
    for name in wishes.inputs:
        if chosen and not find_key(declared, name):
            remedy = one_of(name, declared) or f"none is declared for the event '{chosen[0][1].event}'"
            raise BringupError(f"there is no input '{name}'", remedy)
    return [_request(workflow, occasion, wishes) for workflow, occasion in chosen], declined


def _natural_event(workflow: Workflow, wishes: Wishes) -> str:
    """Without --event: a push, unless the user picked something that a push does not start."""
    preferred = ["workflow_dispatch", "workflow_call"] if wishes.inputs else ["push"]
    if wishes.named_files or wishes.jobs:
        preferred += ["push", "workflow_dispatch", *workflow.triggers]
        return next((event for event in preferred if event in workflow.triggers), "push")
    return preferred[0]


def _why_not(workflow: Workflow, occasion: Occasion, wishes: Wishes) -> str | None:
    if not workflow.jobs:
        return "it has none of the jobs that --job names"
    if occasion.event not in workflow.triggers:
        return f"'{occasion.event}' does not start it; it runs on {', '.join(workflow.triggers) or 'no event'}"
    return why_not(workflow.triggers[occasion.event], occasion.occurrence()) if wishes.filters else None


def _request(workflow: Workflow, occasion: Occasion, wishes: Wishes) -> Request:
    declared = workflow.triggers[occasion.event].inputs
    in_payload = occasion.payload.get("inputs")
    given = {
        own: to_string(value)
        for place in (in_payload if isinstance(in_payload, Mapping) else {}, wishes.inputs)
        for name, value in place.items()
        if (own := find_key(declared, name))
    }
    inputs = inputs_from_text(declared, given, Scope({"github": occasion.github_context(), "vars": wishes.variables}))
    if declared and occasion.event == "workflow_dispatch":
        as_text = {name: to_string(value) for name, value in inputs.items()}
        occasion = occasion._replace(payload={**occasion.payload, "inputs": as_text})
    if (crons := workflow.triggers[occasion.event].crons) and "schedule" not in occasion.payload:
        occasion = occasion._replace(payload={**occasion.payload, "schedule": crons[0].value})
    request = Request(workflow, occasion, inputs, wishes.variables, wishes.matrix, wishes.env)
    github = request.trial_context()
    request.run_name(github)  # if these two fail, they do so before anything is stored
    request.scheduler(github)
    return request
