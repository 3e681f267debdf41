"""Schedule one run. The same facts always give the same commands, so a run can be replayed."""

from __future__ import annotations

from collections.abc import Collection

from bringup.expressions.values import Value
from bringup.schedule.messages import CancelRequested, CarryOver, Command, Conclude, Fact, Finished
from bringup.schedule.progress import WorkflowProgress
from bringup.schedule.selection import JobRerun, MatrixFilter
from bringup.schedule.state import ScheduleState, worst
from bringup.workflow.model import Result, Workflow


class Scheduler:
    """The scheduler takes the facts of one run and returns commands."""

    def __init__(
        self,
        workflow: Workflow,
        github: Value,
        inputs: Value,
        variables: Value,
        wanted: MatrixFilter,
        leg_keys: Collection[str] = (),
        rerun: JobRerun | None = None,
    ) -> None:
        """Prepare a workflow that is linked to its callees.

        With `leg_keys`, only those legs run, and the jobs that they need. Raises WorkflowError if the workflow's
        concurrency group cannot be evaluated.
        """
        self._state = ScheduleState(github, inputs, variables, wanted, rerun or JobRerun())
        self._root = WorkflowProgress(self._state, workflow, inputs, leg_keys)

    def start(self, *, is_dry_run: bool = False) -> list[Command]:
        """Return the first commands."""
        self._state.is_dry_run = is_dry_run
        return self._advance()

    def handle(self, fact: Fact) -> list[Command]:
        """Apply a fact, and return the commands that follow from it."""
        if self._root.result:
            return []
        if isinstance(fact, Finished):
            self._state.legs.pop(fact.key)(fact)
        elif isinstance(fact, CancelRequested):
            self._root.cancel(fact.reason, fact.force)
        elif claimant := self._state.claims.get(fact.key):  # news of a claim can cross with its release
            claimant(fact)
        return self._advance()

    def _advance(self) -> list[Command]:
        self._root.advance()
        commands, self._state.commands = self._state.commands, []
        if self._root.result:
            commands += self._conclude(self._root.result)
        return commands

    def _conclude(self, result: Result) -> list[Command]:
        """End the run. An earlier failure still counts if an edit or a variable has since removed its leg."""
        remaining = self._state.rerun.remaining.values()
        if not self._root.cancelled_for:
            result = worst([result, *(leg.result for leg in remaining)])
        return [*(CarryOver(leg.key) for leg in remaining), Conclude(result, self._root.cancelled_for)]
