"""Combine the statuses of all runs of a commit, since the forge keeps only the last one that is sent for a context.

A context is a success only if everything that shares it is: workflows and jobs with one name, and the runs of other
branches, tags and pull requests.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence

from bringup.server.triggers.statuses import AttemptStatuses, description_of
from bringup.store.statuses import PASSING, Status

_BEST_FIRST = ("skipped", "success", "queued", "pending", "left_out", "cancelled", "failure")


def combine_statuses(
    attempts: Sequence[AttemptStatuses], closed_refs: Collection[str] = (), missed_runs: Sequence[AttemptStatuses] = ()
) -> list[Status]:
    """Return one status for each context. `attempts` are of one commit and one event, the oldest first.

    The run that a disabled workflow has missed counts until that workflow has a run of the commit.
    """
    have_run = {attempt.workflow for attempt in attempts}
    missed_runs = [missed for missed in missed_runs if missed.workflow not in have_run]
    current = [*current_attempts(attempts, closed_refs), *missed_runs]
    attempts = [*attempts, *missed_runs]
    sharing: dict[str, list[tuple[AttemptStatuses, Status]]] = defaultdict(list)
    for attempt in current:
        for status in attempt.whole, *attempt.jobs:
            sharing[status.context.casefold()].append((attempt, status))
    latest = {status.context: (attempt, status) for attempt in attempts for status in (attempt.whole, *attempt.jobs)}
    combined = []
    # GitHub ignores the case of a context and Gitea does not, so each spelling gets the status of all.
    for context, (attempt, status) in latest.items():
        shared = sharing.get(context.casefold()) or _in_place_of(attempt, status, current)
        worst = _worst([*shared, *_unexpanded_namesakes(context, current)])
        combined.append(_held_for_upcoming_jobs(worst._replace(context=context), current))
    return combined


def current_attempts(attempts: Sequence[AttemptStatuses], closed_refs: Collection[str] = ()) -> list[AttemptStatuses]:
    """Return the attempts that no later one replaces."""
    last_of_run = {attempt.whole.run: attempt for attempt in attempts}
    last_attempts = [attempt for attempt in attempts if attempt is last_of_run[attempt.whole.run]]
    of_open_refs = [attempt for attempt in last_attempts if attempt.ref not in closed_refs]
    last_attempts = [attempt for attempt in last_attempts if not _is_unapproved_copy(attempt, of_open_refs)]
    current = []
    for index, attempt in enumerate(last_attempts):
        is_closed = attempt.ref in closed_refs
        if not any(_replaces(later, attempt, is_closed=is_closed) for later in last_attempts[index + 1 :]):
            current.append(attempt)
    return current


def _is_unapproved_copy(attempt: AttemptStatuses, attempts: Sequence[AttemptStatuses]) -> bool:
    """Tell whether a fork's unapproved run only repeats another pull request's, which a stranger must not block."""
    alike = [other for other in attempts if (other.workflow, other.base) == (attempt.workflow, attempt.base)]
    return attempt.is_unapproved and any(other.ref != attempt.ref and not other.is_unapproved for other in alike)


def _replaces(later: AttemptStatuses, earlier: AttemptStatuses, *, is_closed: bool) -> bool:
    """Tell whether an attempt does the work of another run's earlier attempt again."""
    if (later.workflow, later.inputs) != (earlier.workflow, earlier.inputs):
        return False
    if later.ref != earlier.ref and not is_closed:
        return False
    if later.ref == earlier.ref and later.whole.run < earlier.whole.run:  # it reruns an older event and an older merge
        return False
    # A run that skips a job, as for a label on a pull request, says nothing new about that job.
    return all(_has_passed(earlier, status.job) for status in later.jobs if status.state == "skipped")


def _has_passed(attempt: AttemptStatuses, job: str) -> bool:
    return all(status.state in PASSING for status in _legs_of(attempt, job) or [attempt.whole])


def _legs_of(attempt: AttemptStatuses, job: str) -> list[Status]:
    return [status for status in attempt.jobs if status.job == job or status.job.startswith((f"{job}[", f"{job}/"))]


def _in_place_of(
    replaced: AttemptStatuses, status: Status, current: Sequence[AttemptStatuses]
) -> list[tuple[AttemptStatuses, Status]]:
    """Return what stands for a context that only a replaced attempt has.

    A forge cannot delete one. A job that never got to its matrix has a single context, which follows its later legs,
    and so does that of a workflow that was invalid. Earlier legs follow such a job in turn, unless it was only skipped.
    """
    successors = [attempt for attempt in current if attempt.workflow == replaced.workflow]
    if not status.job:
        return [(attempt, attempt.whole) for attempt in successors]
    legs = [(attempt, leg) for attempt in successors for leg in _legs_of(attempt, status.job) if leg.job != status.job]
    own = [one for one in replaced.jobs if one.context.casefold() == status.context.casefold()]
    unexpanded = [
        (attempt, job)
        for attempt in successors
        for job in attempt.jobs
        if job.state not in PASSING and status.job.startswith((f"{job.job}[", f"{job.job}/"))
    ]
    return legs or unexpanded or [(replaced, one) for one in own]


def _unexpanded_namesakes(context: str, current: Sequence[AttemptStatuses]) -> list[tuple[AttemptStatuses, Status]]:
    """Return the jobs that did not pass, and would have had a leg with a context if they had run."""
    return [
        (attempt, status)
        for attempt in current
        for start, status in attempt.unexpanded.items()
        if context.casefold().startswith(start.casefold()) and not _has_job(attempt, context)
    ]


def _worst(sharing: Sequence[tuple[AttemptStatuses, Status]]) -> Status:
    """Return the worst status, with the workflow or the ref that it is from if the others have another."""

    def badness(shared: tuple[AttemptStatuses, Status]) -> tuple[int, bool]:
        attempt, status = shared
        return _BEST_FIRST.index(status.state), not status.job and any(one.state == "left_out" for one in attempt.jobs)

    attempt, worst = max(sharing, key=badness)
    if any(other.workflow != attempt.workflow for other, _ in sharing):
        source = os.path.basename(attempt.workflow)
    elif any(other.ref != attempt.ref for other, _ in sharing):
        source = attempt.ref.removeprefix("refs/").removeprefix("heads/")
    else:
        return worst
    return worst._replace(description=description_of(f"{source}: {worst.description}"))


def _held_for_upcoming_jobs(status: Status, current: Sequence[AttemptStatuses]) -> Status:
    """Keep a job's success pending while another job that will have its name still waits for its needs."""
    if status.job and status.state in PASSING and any(_may_get(attempt, status.context) for attempt in current):
        return status._replace(state="pending", description="Waiting for another job that may have this name")
    return status


def _may_get(attempt: AttemptStatuses, context: str) -> bool:
    """Tell whether an attempt may yet get a job with a context."""
    context = context.casefold()
    if any(context.startswith(start.casefold()) for start in attempt.upcoming):
        return True
    is_possible = any(context.startswith(start.casefold()) for start in attempt.possible)
    return is_possible and not _has_job(attempt, context)


def _has_job(attempt: AttemptStatuses, context: str) -> bool:
    return any(job.context.casefold() == context.casefold() for job in attempt.jobs)
