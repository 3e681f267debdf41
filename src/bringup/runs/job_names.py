"""Find the legs that --job names, by the names that `plan` prints."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from fnmatch import fnmatchcase

from bringup.check.reads import names_in
from bringup.errors import BringupError, one_of
from bringup.schedule.dry_run import dry_run
from bringup.schedule.messages import Leg
from bringup.schedule.scheduler import Scheduler
from bringup.schedule.selection import key_by_name, normalized, with_only
from bringup.tuples import NamedTuple
from bringup.workflow.model import Workflow
from bringup.workflow.nodes import Scalar, Template

_MAX_SUGGESTIONS = 5


class UnknownJob(BringupError):
    """No job or leg has this name."""

    def __init__(self, name: str, remedy: str) -> None:
        super().__init__(f"there is no job '{name}'", remedy)
        self.name = name


def leg_keys_by_name(
    workflow: Workflow,
    wanted: Collection[str],
    scheduler: Callable[[Workflow], Scheduler],
    link: Callable[[Workflow], Workflow],
) -> dict[str, list[str]]:
    """Return the keys of a workflow's legs under each of their names.

    A called workflow may have to be fetched, so it is read only if a wanted name leads into it.
    """
    legs = _legs(workflow, scheduler)
    callers = {
        leg.job
        for leg in legs
        for name in wanted
        if workflow.jobs[leg.job].call
        and normalized(name).startswith((f"{normalized(leg.name)} /", f"{leg.job.lower()}/"))
    }
    keys: dict[str, list[str]] = {}
    if callers:
        workflow = workflow._replace(callees=link(with_only(workflow, callers)).callees)
        legs += _legs(workflow, scheduler)
    for leg in legs:
        keys.setdefault(leg.name, []).append(leg.key)
    for name, job in _job_names(workflow, "", ""):
        keys.setdefault(name, []).append(job)
    return keys


def keys_of_undecided_legs(workflow: Workflow, wanted: str) -> list[str]:
    """Return the key for a leg whose name depends on the outputs of other jobs, or none if no job can have it."""
    fitting = [one for one in name_patterns(workflow) if one.is_undecided and one.fits(wanted)]
    most = max((one.fixed_length for one in fitting), default=0)
    paths = [one.path for one in fitting if one.fixed_length == most]
    if len(paths) > 1:
        raise BringupError(f"'{wanted}' may be a leg of {' or '.join(paths)}", "choose with --job and --matrix")
    return [key_by_name(path, wanted) for path in paths]


class NamePattern(NamedTuple):
    """The names that the legs of a job can have."""

    path: str
    glob: str
    fixed_length: int  # of the text that no expression gives
    is_undecided: bool  # whether they depend on the outputs of other jobs

    def fits(self, name: str) -> bool:
        """Tell whether one of the legs may have this name, which GitHub may have cut short."""
        name = normalized(name)
        if not name.endswith("..."):
            return fnmatchcase(name, self.glob)
        starts = (self.glob[:length] for length in range(1, len(self.glob) + 1))
        return any(fnmatchcase(name.removesuffix("..."), start) for start in starts)


def name_patterns(workflow: Workflow, caller: NamePattern | None = None) -> Iterator[NamePattern]:
    """Yield a pattern for each job of a workflow and of those that it calls."""
    for job in workflow.jobs.values():
        written = job.name.text if isinstance(job.name, Scalar | Template) else job.id
        fixed = re.split(r"(?s)\$\{\{.*?\}\}", normalized(written))
        glob = "*".join(re.sub(r"[][*?]", "?", text.strip()) for text in fixed)
        if job.strategy and not names_in("matrix", job.name):
            glob += "*" if isinstance(job.name, Template) else " (*)"
        is_undecided = bool(names_in("needs", job.name, job.strategy, job.call.inputs if job.call else None))
        own = NamePattern(job.id, glob, len(glob.replace("*", "")), is_undecided)
        if caller:
            length, is_undecided = caller.fixed_length + own.fixed_length, caller.is_undecided or is_undecided
            own = NamePattern(f"{caller.path}/{job.id}", f"{caller.glob} / {glob}", length, is_undecided)
        if callee := workflow.callees.get(job.id):
            yield from name_patterns(callee, own)
        else:
            yield own


def unknown_job(wanted: str, names: Sequence[str]) -> UnknownJob:
    """Return the error for a --job that names nothing, with the nearest names."""
    from difflib import get_close_matches

    by_normalized = {normalized(name): name for name in reversed(names)}
    near = get_close_matches(normalized(wanted)[:200], by_normalized, n=_MAX_SUGGESTIONS, cutoff=0.6)
    suggestions = " or ".join(f"'{by_normalized[name]}'" for name in near)
    remedy = f"did you mean {suggestions}?" if near else one_of(wanted, dict.fromkeys(names))
    return UnknownJob(wanted, remedy)


def _legs(workflow: Workflow, scheduler: Callable[[Workflow], Scheduler]) -> list[Leg]:
    try:
        return [seen.leg for seen in dry_run(scheduler(workflow), lambda _: None)]
    except BringupError:  # this is reported if the workflow is chosen, and must not keep another from running
        return []


def _job_names(workflow: Workflow, caller_path: str, caller_name: str) -> Iterator[tuple[str, str]]:
    """Yield the names that stand for all legs of a job, each with the job's path."""
    for job in workflow.jobs.values():
        path, name = caller_path + job.id, caller_name + job.id
        if isinstance(job.name, Scalar | Template):
            name = caller_name + job.name.text
        yield path, path
        yield name, path
        if callee := workflow.callees.get(job.id):
            yield from _job_names(callee, f"{path}/", f"{name} / ")
