"""Simulate a run in which every job succeeds, to see its legs without running any."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from bringup.expressions.values import UNKNOWN
from bringup.schedule.messages import Admitted, Announce, CallFrame, Claim, Finished, Leg, Settle, Start
from bringup.schedule.scheduler import Scheduler
from bringup.tuples import NamedTuple
from bringup.workflow.model import Result
from bringup.workflow.parser import parse_workflow
from bringup.workflow.source import SourceFile


class PlannedLeg(NamedTuple):
    """A leg of a dry run, with the result that it would have."""

    leg: Leg
    result: Result = "success"
    reason: str | None = None  # why it would not run
    frame: CallFrame | None = None  # of a leg that would run


def dry_run(scheduler: Scheduler, why_not_here: Callable[[Leg], str | None]) -> list[PlannedLeg]:
    """Return the legs of a run in which every job succeeds that can run here."""
    legs: dict[str, PlannedLeg] = {}
    commands = deque(scheduler.start(is_dry_run=True))
    while commands:
        match commands.popleft():
            case Announce(leg):
                legs[leg.key] = PlannedLeg(leg)
            case Settle(key, result, reason):
                legs[key] = PlannedLeg(legs[key].leg, result, reason)
            case Claim(key):
                commands += scheduler.handle(Admitted(key))
            case Start(leg) if obstacle := why_not_here(leg):
                legs[leg.key] = PlannedLeg(leg, "skipped", obstacle)
                commands += scheduler.handle(Finished(leg.key, "skipped", {}))
            case Start(leg, (*_, frame)):
                legs[leg.key] = PlannedLeg(leg, frame=frame)
                job = parse_workflow(SourceFile(frame.path, frame.text)).jobs[frame.job]
                outputs = {name.value: UNKNOWN for name, _ in job.outputs.entries()}
                commands += scheduler.handle(Finished(leg.key, "success", outputs))
    return list(legs.values())
