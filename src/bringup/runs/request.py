"""Decide which workflows an event starts, and build the request for each run. Laptop and server both use this."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from bringup.config.model import Config
from bringup.errors import BringupError, one_of
from bringup.expressions.evaluator import Scope
from bringup.expressions.values import UNKNOWN, Value, find_key, overlaid, to_string
from bringup.git.repository import Repository
from bringup.runs.event import EventContext, event_context_for
from bringup.schedule.messages import Leg
from bringup.schedule.scheduler import Scheduler
from bringup.schedule.selection import JobRerun, MatrixFilter, is_name_of, job_of, with_only
from bringup.secrets.trust import Trust
from bringup.store.records import RunInfo, RunRecord
from bringup.tuples import NamedTuple
from bringup.workflow.filters import other_ref_type, why_not
from bringup.workflow.inputs import inputs_from_text
from bringup.workflow.model import Job, Workflow
from bringup.workflow.rendering import render


class RunOptions(NamedTuple):
    """These are the options that select and shape a run, as the flags of `bringup run` give them."""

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
    skip_steps: Sequence[str] = ()
    warm: bool | None = None  # None leaves it to config.toml
    device: str = ""  # the id of the one that the jobs in `jobs` must have

    def for_event(self, event_context: EventContext) -> RunOptions:
        """Return the options that give this very event again, with any payload that was made up for it."""
        _, event, ref, payload = event_context
        return self._replace(event=event, ref=ref, payload=payload, filters=False)

    def for_request(self, request: RunRequest) -> RunOptions:
        """Return the options that give this request again: its event, and the jobs and inputs that are its own."""
        declared = {name.lower() for name in request.inputs}
        inputs = {name: value for name, value in self.inputs.items() if name.lower() in declared}
        return self.for_event(request.event_context)._replace(jobs=list(request.named_jobs), inputs=inputs)


class VarsAndSecrets(NamedTuple):
    """These are the variables and secrets that an environment gives to the jobs that name it."""

    variables: Mapping[str, str] = {}
    secrets: Mapping[str, str] = {}


class RunRequest(NamedTuple):
    """A run that is about to be made."""

    workflow: Workflow
    event_context: EventContext
    inputs: Mapping[str, Value]
    variables: Mapping[str, str]
    matrix: MatrixFilter
    env: Mapping[str, str]
    breaks: Sequence[str] = ()
    resume_from: str | None = None
    trust: Trust = Trust()
    triggering_actor: str = ""  # who asked for a later attempt
    ref_in_jobs: str = ""  # if it is not the one that the run and its cache entries go under
    skip_steps: Sequence[str] = ()
    named_jobs: Mapping[str, Sequence[str]] = {}  # each --job that is this workflow's, with the keys of its legs
    warm: bool | None = None  # None leaves it to config.toml
    device: str = ""  # the id of the one that the named jobs must have

    def run_info(self) -> RunInfo:
        """Return what is known of the run before it is stored."""
        repository, event, ref, _ = self.event_context
        return RunInfo(repository.name, self.workflow.source.path, self.workflow.name, event, ref, repository.sha)

    def jobs(self) -> Iterator[Job]:
        """Yield the workflow's jobs, and those of the workflows that it calls."""
        pending = [self.workflow]
        while pending:
            yield from (workflow := pending.pop()).jobs.values()
            pending += workflow.callees.values()

    def steps_to_skip(self, config: Config) -> dict[str, str]:
        """Return the lower-case names of the steps not to run, each with what asks for that."""
        configured = {name.lower(): "config.toml" for name in config.skip_steps_of(self.event_context.repository.name)}
        return configured | {name.lower(): "--skip-step" for name in self.skip_steps}

    def on_device(self, leg: Leg) -> Leg:
        """Return a leg with the label of --device, unless it runs only because a named job needs it."""
        if self.device and any(job_of(key) == job_of(leg.key) for keys in self.named_jobs.values() for key in keys):
            return leg._replace(runs_on=(*leg.runs_on, self.device))
        return leg

    def is_warm(self, config: Config) -> bool:
        """Return whether the run's jobs use the warm caches and snapshots."""
        if self.warm is not None:
            return self.warm
        return self.event_context.event in config.warm_of(self.event_context.repository.name).events

    def github_context(self, run: RunRecord, retention_days: float) -> dict[str, Value]:
        """Return the whole `github` context of an attempt."""
        github = self.event_context._replace(ref=self.ref_in_jobs or self.event_context.ref).github_context()
        return github | {
            "workflow": self.workflow.name,
            "workflow_ref": f"{github['repository']}/{self.workflow.source.path}@{github['ref']}",
            "workflow_sha": github["sha"],
            "run_id": str(run.id),
            "run_number": str(run.number),
            "run_attempt": str(run.attempt),
            "triggering_actor": self.triggering_actor or github["actor"],
            "secret_source": self.trust.secret_source,
            "retention_days": str(int(retention_days)),
        }

    def dry_run_context(self) -> dict[str, Value]:
        """Return the `github` context for a dry run, which has no record."""
        return self.github_context(RunRecord(1, 1, 1, self.run_info(), 0), 90)

    def run_name(self, github: Value) -> str:
        """Evaluate `run-name`, or else return the workflow's name."""
        scope = Scope({"github": github, "inputs": self.inputs, "vars": self.variables})
        return " ".join(render(self.workflow.run_name, scope, "").split()) or self.workflow.name

    def scheduler(self, github: Value, rerun: JobRerun | None = None) -> Scheduler:
        """Create the run's scheduler."""
        leg_keys = [key for keys in self.named_jobs.values() for key in keys]
        return Scheduler(self.workflow, github, self.inputs, self.variables, self.matrix, leg_keys, rerun)


class SkippedWorkflow(NamedTuple):
    """A workflow that the event does not start, with the reason."""

    workflow: Workflow
    reason: str
    for_ref_type: bool = False  # only tags start it and the ref is a branch, or the reverse


def choose_workflows(
    workflows: Sequence[Workflow],
    repository: Repository,
    options: RunOptions,
    link: Callable[[Workflow], Workflow],
    *,
    variables: Mapping[str, str],
    trust: Trust,
    match_ref_type: bool = False,
    uncommitted_paths: Callable[[], Collection[str]] | None = None,
) -> tuple[list[RunRequest], list[SkippedWorkflow]]:
    """Return a request for each workflow that the event starts, and why each other one is skipped.

    `link` adds a workflow's callees, which only one that starts needs.
    `variables` are the repository's, which those of the options win over. `trust` is what a server gives the code.
    With `match_ref_type`, a branch starts no workflow that is only for tags, and the reverse, even without filters.
    `uncommitted_paths` is given for a user's checkout, and not on a server, whose events say what changed.
    """
    options = options._replace(variables=overlaid(variables, options.variables))

    @cache
    def context_of(event: str) -> EventContext:
        event_context = event_context_for(repository, event, options.ref, options.payload)
        if uncommitted_paths and options.filters and options.payload is not None:
            return event_context.with_base_commit()
        return event_context

    contexts = [_event_context(workflow, context_of, options, match_ref_type) for workflow in workflows]
    named_jobs = _find_jobs(workflows, contexts, options, link)
    chosen, skipped = [], []
    for whole, event_context, named in zip(workflows, contexts, named_jobs, strict=True):
        workflow = with_only(whole, [job_of(key) for keys in named.values() for key in keys]) if options.jobs else whole
        if workflow.jobs and match_ref_type and (ref_type := _other_ref_type(workflow, event_context)):
            skipped.append(_skipped_for_ref_type(workflow, event_context, ref_type))
        elif reason := _why_not(workflow, event_context, options, uncommitted_paths or tuple):
            skipped.append(SkippedWorkflow(workflow, reason))
        else:
            chosen.append((link(workflow), event_context, named))
    declared = {
        name: None for workflow, event_context, _ in chosen for name in workflow.triggers[event_context.event].inputs
    }
    for name in options.inputs:
        if chosen and not find_key(declared, name):
            remedy = one_of(name, declared) or f"none is declared for the event '{chosen[0][1].event}'"
            raise BringupError(f"there is no input '{name}'", remedy)
    requests = [
        _request(workflow, event_context, options)._replace(
            named_jobs=named, trust=trust.for_event(event_context.github_context())
        )
        for workflow, event_context, named in chosen
    ]
    return requests, skipped


def only_request(requests: Sequence[RunRequest], skipped: Sequence[SkippedWorkflow]) -> RunRequest:
    """Return what `choose_workflows` made of a single workflow. Raises BringupError if it is skipped."""
    if skipped:
        raise BringupError(f"{skipped[0].workflow.source.path} does not run: {skipped[0].reason}")
    return requests[0]


def _find_jobs(
    workflows: Sequence[Workflow],
    contexts: Sequence[EventContext],
    options: RunOptions,
    link: Callable[[Workflow], Workflow],
) -> list[dict[str, list[str]]]:
    """Return, for each workflow, the keys of the legs that each --job names in it. An id wins over a name."""
    found = [{name: [job] for name in options.jobs if (job := find_key(workflow.jobs, name))} for workflow in workflows]
    names = [name for name in options.jobs if not any(name in own for own in found)]
    if not names:
        return found
    from bringup.runs.job_names import keys_of_undecided_legs, leg_keys_by_name, unknown_job

    known = []
    for workflow, event_context, own in zip(workflows, contexts, found, strict=True):
        for name, keys in leg_keys_by_name(
            workflow, names, partial(_dry_run_scheduler, event_context, options), link
        ).items():
            known.append(name)
            for wanted in names:
                if is_name_of(wanted, name):
                    own.setdefault(wanted, []).extend(keys)
    for wanted in names:
        if any(wanted in own for own in found):
            continue
        # Such a job may take any name, so a misspelt one must not start a workflow that was not asked for.
        is_one_named_file = options.named_files and len(workflows) == 1
        if not (keys := keys_of_undecided_legs(link(workflows[0]), wanted) if is_one_named_file else []):
            raise unknown_job(wanted, known)
        found[0][wanted] = keys
    return found


def _dry_run_scheduler(event_context: EventContext, options: RunOptions, workflow: Workflow) -> Scheduler:
    """Make a scheduler for all legs of a workflow, even one that the event does not start or that lacks an input."""
    inputs: Value = UNKNOWN
    request = RunRequest(workflow, event_context, inputs, options.variables, {}, {})
    if event_context.event in workflow.triggers:
        with suppress(BringupError):
            request = _request(workflow, event_context, options._replace(matrix={}))
    return request.scheduler(request.dry_run_context())


def _event_context(
    workflow: Workflow, context_of: Callable[[str], EventContext], options: RunOptions, match_ref_type: bool
) -> EventContext:
    event_context = context_of(options.event or _default_event(workflow, options))
    # A job that is for tags and for pull requests is a test, which a branch gets through its pull request.
    is_left_out = match_ref_type and _other_ref_type(workflow, event_context)
    if is_left_out and options.jobs and not options.event and "pull_request" in workflow.triggers:
        return context_of("pull_request")
    return event_context


def _other_ref_type(workflow: Workflow, event_context: EventContext) -> str | None:
    trigger = workflow.triggers.get("push")
    return other_ref_type(trigger, event_context.ref) if trigger and event_context.event == "push" else None


def _skipped_for_ref_type(workflow: Workflow, event_context: EventContext, ref_type: str) -> SkippedWorkflow:
    file, ref_name = os.path.basename(workflow.source.path), event_context.ref.split("/", 2)[-1]
    own_type, example = ("branch", "refs/tags/TAG") if ref_type == "tag" else ("tag", "BRANCH")
    reason = f"a push starts it only for a {ref_type}, and '{ref_name}' is a {own_type}"
    return SkippedWorkflow(workflow, f"{reason}; to run it, name {file} or add --ref {example}", for_ref_type=True)


def _default_event(workflow: Workflow, options: RunOptions) -> str:
    """Choose the event without --event: a push, unless the user picked something that a push does not start."""
    preferred = ["workflow_dispatch", "workflow_call"] if options.inputs else ["push"]
    if options.named_files or options.jobs:
        preferred += ["push", "workflow_dispatch", *workflow.triggers]
        return next((event for event in preferred if event in workflow.triggers), "push")
    return preferred[0]


def _why_not(
    workflow: Workflow,
    event_context: EventContext,
    options: RunOptions,
    uncommitted_paths: Callable[[], Collection[str]],
) -> str | None:
    if not workflow.jobs:
        return "it has none of the jobs that --job names"
    if event_context.event not in workflow.triggers:
        return f"'{event_context.event}' does not start it; it runs on {', '.join(workflow.triggers) or 'no event'}"
    if not options.filters:
        return None
    return why_not(workflow.triggers[event_context.event], event_context.filter_input(uncommitted_paths))


def _request(workflow: Workflow, event_context: EventContext, options: RunOptions) -> RunRequest:
    declared = workflow.triggers[event_context.event].inputs
    in_payload = event_context.payload.get("inputs")
    given = {
        own: to_string(value)
        for place in (in_payload if isinstance(in_payload, Mapping) else {}, options.inputs)
        for name, value in place.items()
        if (own := find_key(declared, name))
    }
    scope = Scope({"github": event_context.github_context(), "vars": options.variables})
    inputs = inputs_from_text(workflow.triggers[event_context.event], given, scope)
    if declared and event_context.event == "workflow_dispatch":
        as_text = {name: to_string(value) for name, value in inputs.items()}
        event_context = event_context._replace(payload={**event_context.payload, "inputs": as_text})
    if (crons := workflow.triggers[event_context.event].crons) and "schedule" not in event_context.payload:
        event_context = event_context._replace(payload={**event_context.payload, "schedule": crons[0].value})
    request = RunRequest(workflow, event_context, inputs, options.variables, options.matrix, options.env)
    github = request.dry_run_context()
    request.run_name(github)  # if these two fail, they do so before anything is stored
    request.scheduler(github)
    return request._replace(skip_steps=options.skip_steps, warm=options.warm, device=options.device)
