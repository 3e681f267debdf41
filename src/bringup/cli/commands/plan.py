"""Show the jobs and legs that a run would have, and why any would not run. Nothing is run.

It assumes that every job succeeds. What depends on a job's outputs is marked as undecided.
Like 'bringup run', it also takes the URL of a run or a job on GitHub.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from contextlib import closing

from bringup.cli.options.key_values import read_key_values
from bringup.cli.options.name_checks import check_filters, planned_legs
from bringup.cli.options.run_flags import stream_for
from bringup.cli.options.selection import (
    Project,
    add_selecting_flags,
    names_url,
    open_project,
    run_options_of,
    select,
)
from bringup.cli.preflight import find_requirements, print_requirements
from bringup.cli.views.text import Painter, print_json, printable
from bringup.runs.request import RunRequest, SkippedWorkflow
from bringup.schedule.dry_run import PlannedLeg
from bringup.store.records import finite
from bringup.units import counted
from bringup.worker.machine import LocalMachine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup plan`."""
    add_selecting_flags(parser)
    parser.add_argument("--offline", action="store_true", help="use only the called workflows fetched before")
    parser.add_argument("--json", action="store_true", help="list the legs as JSON, and the rest on stderr")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup plan`, and return its exit code."""
    if names_url(arguments.workflows):
        from bringup.cli.run_url import select_by_url

        with select_by_url(arguments) as selection:
            check_filters([selection.request], selection.project, arguments.skip_steps)
        return _show(selection.project, [selection.request], [], arguments)
    project = open_project(offline=arguments.offline)
    secrets, run_options = read_key_values(arguments.secret_file, arguments.secret), run_options_of(arguments)
    with closing(project.sources):
        requests, skipped = select(project, arguments.workflows, run_options, secrets, callees_required=False)
        check_filters(requests, project, arguments.skip_steps)
    return _show(project, requests, skipped, arguments)


def _show(
    project: Project, requests: Sequence[RunRequest], skipped: Sequence[SkippedWorkflow], arguments: argparse.Namespace
) -> int:
    plans = [(request, planned_legs(request, project)) for request in requests]
    stream = stream_for(arguments)
    paint = Painter(stream)
    if arguments.json:
        print_json([_as_json(request, leg) for request, legs in plans for leg in legs])
    else:
        for request, legs in plans:
            print("\n".join(_graph(request, legs, paint)), end="\n\n")
    for workflow, reason, _ in skipped:
        print(paint(printable(f"{workflow.source.path} would not run: {reason}"), "dim"), file=stream)
    local_machine = LocalMachine(project.home, project.config, "sandbox")
    print_requirements(find_requirements(requests, project, local_machine), stream)
    if not plans and not skipped:
        print("There is no workflow in .github/workflows.", file=stream)
    return 0


def _as_json(request: RunRequest, planned: PlannedLeg) -> dict[str, object]:
    leg = planned.leg
    return {
        "workflow": request.workflow.source.path,
        "job": leg.job,
        "name": leg.name,
        "matrix": finite(leg.matrix or {}),
        "runs_on": leg.runs_on,
        "group": leg.group or None,
        "needs": leg.needs,
        "reason": planned.reason,
        "undecided": leg.caveat,
    }


def _graph(request: RunRequest, legs: Sequence[PlannedLeg], paint: Painter) -> Iterator[str]:
    """Yield the lines of a tree in which each job hangs under the last of the jobs that it needs."""
    runnable = sum(planned.result == "success" for planned in legs)
    share = f"{runnable} of {counted(len(legs), 'leg')} would run"
    facts = f"{request.workflow.source.path} · {request.event_context.event} · {share}"
    yield f"{paint(printable(request.workflow.name), 'bold')}  {paint(printable(facts), 'dim')}"
    jobs: dict[str, list[PlannedLeg]] = {}
    for planned in legs:
        jobs.setdefault(planned.leg.job, []).append(planned)
    children: dict[str | None, list[str]] = {}
    for index, (job, own) in enumerate(jobs.items()):
        prefixes = tuple(f"{need}/" for need in own[0].leg.needs)
        needed = [other for other in list(jobs)[:index] if f"{other}/".startswith(prefixes)]
        children.setdefault(needed[-1] if needed else None, []).append(job)

    pending = [(job, "", job == children[None][-1]) for job in reversed(children.get(None, []))]
    while pending:
        job, indent, is_last = pending.pop()
        inner = indent + ("   " if is_last else "│  ")
        below = children.get(job, [])
        first, *rest = _job_lines(jobs[job], paint)
        yield paint(indent + ("└─ " if is_last else "├─ "), "dim") + first
        yield from (paint(inner + ("│ " if below else "  "), "dim") + line for line in rest)
        pending += [(child, inner, child == below[-1]) for child in reversed(below)]


def _job_lines(legs: Sequence[PlannedLeg], paint: Painter) -> list[str]:
    first = legs[0].leg
    needs = paint(f"  needs {', '.join(first.needs)}", "dim") if len(first.needs) > 1 else ""
    if len(legs) == 1 and first.name == first.job:
        return [_leg_line(legs[0], paint) + needs]
    return [paint(first.job, "bold") + needs, *(_leg_line(planned, paint) for planned in legs)]


def _leg_line(planned: PlannedLeg, paint: Painter) -> str:
    leg, name = planned.leg, printable(planned.leg.name)
    if planned.reason:
        verdict, colour = ("would fail", "red") if planned.result == "failure" else ("would not run", "yellow")
        return f"{paint(name, 'dim')}  {paint(printable(f'{verdict}: {planned.reason}'), colour)}"
    labels = paint(printable(f"  [{', '.join(leg.runs_on)}]"), "cyan") if leg.runs_on else ""
    return name + labels + (paint(printable(f"  undecided: {leg.caveat}"), "yellow") if leg.caveat else "")
