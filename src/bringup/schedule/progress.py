"""Track how far a workflow, each of its jobs, and each of their legs have got.

Each `advance` does all that the facts so far allow, and may be called at any time. A leg that calls a workflow holds
another WorkflowProgress, so the three nest.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Literal

from bringup.expressions.evaluator import Scope
from bringup.expressions.values import UNKNOWN, Undecided, Value, overlaid
from bringup.schedule.concurrency import ConcurrencyGate
from bringup.schedule.conditions import condition_holds, might_run_if_passed, why_skipped
from bringup.schedule.legs import stand_in, strategy_of
from bringup.schedule.messages import (
    FAIL_FAST_REASON,
    Announce,
    CallFrame,
    Cancel,
    CarryOver,
    Finished,
    Leg,
    Settle,
    Start,
)
from bringup.schedule.selection import EarlierLeg, job_path_of, keys_by_job, keys_in_leg, name_in, selects
from bringup.schedule.state import ScheduleState, worst
from bringup.workflow.inputs import inputs_from_call
from bringup.workflow.model import Job, Result, Workflow, WorkflowCall
from bringup.workflow.rendering import render
from bringup.workflow.source import WorkflowError


class WorkflowProgress:
    """This tracks the run's workflow, or one that a leg calls."""

    def __init__(
        self,
        state: ScheduleState,
        workflow: Workflow,
        inputs: Value,
        leg_keys: Collection[str],
        caller: LegProgress | None = None,
    ) -> None:
        """Claim the workflow's concurrency group, or raise WorkflowError if it cannot be evaluated."""
        self.state = state
        self.workflow = workflow
        self.inputs = inputs
        self.caller = caller
        self.result: Result | None = None
        self.cancelled_for: str | None = None
        self.forced = False
        self.jobs = {
            name: JobProgress(self, workflow.jobs[name], keys) for name, keys in keys_by_job(workflow, leg_keys).items()
        }
        key, held = (f"{caller.leg.key}/", caller.gate.held) if caller else ("/", frozenset[str]())
        self.gate: ConcurrencyGate = ConcurrencyGate(state, key, held, self.cancel)
        self.gate.claim(None if caller and caller.is_carried else workflow.concurrency, self._scope())

    def advance(self) -> None:
        """Advance every job, and set the result once all have ended."""
        if self.result or not (self.gate.is_open or self.cancelled_for):
            return
        open_jobs = [job for job in self.jobs.values() if not job.result]
        while open_jobs:
            for job in open_jobs:
                job.advance()
            if not any(job.result for job in open_jobs):  # one that ends may let another begin
                break
            open_jobs = [job for job in open_jobs if not job.result]
        if not open_jobs:
            self.result = "cancelled" if self.cancelled_for else worst(job.result for job in self.jobs.values())
            self.gate.release()

    def cancel(self, reason: str, force: bool = False) -> None:
        """Cancel the jobs whose conditions no longer hold, or with `force` all of them."""
        self.cancelled_for = self.cancelled_for or reason
        self.forced |= force or not self.gate.is_open  # one that never began has nothing to clean up
        for job in self.jobs.values():
            job.reconsider(reason, force)

    def outputs(self) -> dict[str, Value]:
        """Return the outputs of a called workflow."""
        declared = self.workflow.triggers["workflow_call"].outputs
        scope = self._scope(jobs={name: job.context() for name, job in self.jobs.items()})
        try:
            return {name: render(node, scope, "") for name, node in declared.items()}
        except Undecided:
            return dict.fromkeys(declared, UNKNOWN)

    def _scope(self, **more: Value) -> Scope:
        return Scope({**self.state.contexts, "inputs": self.inputs, **more})


class JobProgress:
    """This tracks one job and its legs."""

    def __init__(self, parent: WorkflowProgress, job: Job, leg_keys: Collection[str]) -> None:
        self.parent = parent
        self.leg_keys = leg_keys
        self.job = job
        self.result: Result | None = None
        self.outputs: Value = {}
        self._legs: list[LegProgress] = []
        self._carried: list[Result] = []  # of the legs from the attempt before, which fail-fast ignores
        self._runs_again = False  # in a rerun of chosen jobs, and so those that need it do too
        self._is_left_out = False
        self._fail_fast, self._max_parallel = True, 1
        self._ancestry: dict[str, Result | None] = {}

    def context(self) -> Value:
        """Return the job's entry in the `needs` and `jobs` contexts."""
        return {"result": self.result, "outputs": self.outputs}

    @property
    def is_incomplete(self) -> bool:
        """Tell whether the job failed or was cancelled, or any part of it was left out."""
        did_not_pass = self.result in ("failure", "cancelled")
        return did_not_pass or self._is_left_out or any(leg.is_incomplete for leg in self._legs)

    def advance(self) -> None:
        """Expand the job into legs once the jobs that it needs have ended, and advance those legs."""
        if not self._legs:
            needed = [self.parent.jobs[name] for name in self.job.needs]
            if not all(job.result for job in needed):
                return
            for job in needed:
                self._ancestry |= {**job._ancestry, job.job.id: job.result}
            self._expand()
        while self._advance_a_leg():
            pass
        if self._legs and all(leg.result for leg in self._legs):
            self.result = worst([*self._carried, *(leg.result for leg in self._legs)])

    def reconsider(self, reason: str, force: bool) -> None:
        """Cancel the legs of a cancelled workflow's job, unless the job's condition still holds."""
        try:
            keep = not force and bool(self._legs) and self._condition_holds()
        except (WorkflowError, Undecided):
            keep = False
        if not keep:
            for leg in self._legs:
                leg.cancel(reason, force)

    def _advance_a_leg(self) -> bool:
        """Advance the legs, and return whether one began or ended, which may let another begin."""
        failures = (leg for leg in self._legs if leg.result == "failure" and not leg.is_carried)
        if self._fail_fast and (failed := next(failures, None)):
            for leg in self._legs:
                if not leg.is_carried:
                    leg.cancel(f"'{failed.leg.name}' {FAIL_FAST_REASON}")
        active = [leg for leg in self._legs if leg.stage in ("claiming", "running")]
        for leg in active:
            leg.advance()
            if leg.result:
                return True
        waiting = next((leg for leg in self._legs if leg.stage == "waiting"), None)
        if waiting and len(active) < self._max_parallel:
            waiting.begin()
            return True
        return False

    def _expand(self) -> None:
        state, caller = self.parent.state, self.parent.caller.leg if self.parent.caller else None
        base = stand_in(self.job, caller)
        earlier = self._earlier_legs(base.key)
        has_called = any("/" in leg.key.removeprefix(base.key) for leg in earlier)
        if earlier and not (self._runs_again or has_called):
            for one in earlier:
                self._carry_over(state.rerun.remaining.pop(one.key))
            self.result = worst(self._carried)
            return None
        try:
            try:
                # Its condition held for the earlier legs, and a skip now would hide their results.
                has_held = bool(earlier) and not self.parent.cancelled_for
                runs = has_held or (not self.parent.forced and self._condition_holds())
            except Undecided:
                runs, base = True, base._replace(caveat=f"it runs if {self.job.condition}")
            if not runs:
                return self._skip(base)
            contexts = self._contexts()
            strategy = strategy_of(self.job, base, caller, {**state.contexts, **contexts}, state.matrix_filter)
        except WorkflowError as error:
            return self._settle(base, "failure", str(error))
        for key in self.leg_keys:
            if name_in(key) and not any(selects(key, leg) for leg, _ in strategy.legs):
                if state.is_dry_run:  # the names depend on outputs that it does not have
                    self.leg_keys = [job_path_of(own) for own in self.leg_keys]
                    break
                names = ", ".join(f"'{leg.name}'" for leg, _ in strategy.legs[:10]) or "none"
                return self._settle(base, "failure", f"it has no leg '{name_in(key)}'; its legs are {names}")
        legs = [(leg, own) for leg, own in strategy.legs if keys_in_leg(leg, self.leg_keys) is not None]
        if not legs:
            return self._settle(base, "skipped", "none of its legs passes --matrix")
        self._fail_fast, self._max_parallel = strategy.fail_fast, strategy.max_parallel
        for leg, own in legs:
            self._add_leg(leg, {**contexts, **own})
        if not self._legs:
            self.result = worst(self._carried)
        return None

    def _earlier_legs(self, key: str) -> list[EarlierLeg]:
        """Return the job's legs of the attempt before, or none if it runs as a whole."""
        rerun = self.parent.state.rerun
        is_stale = any(self.parent.jobs[name]._runs_again for name in self.job.needs)
        if is_stale or key in rerun.chosen:
            rerun.forget(key)
        self._runs_again = is_stale or rerun.has_chosen(key)
        return rerun.within(key)

    def _add_leg(self, leg: Leg, contexts: Mapping[str, Value]) -> None:
        state = self.parent.state
        if earlier := state.rerun.take(leg):
            self._carry_over(earlier)
            return
        self._legs.append(LegProgress(self, leg, contexts))
        if not self.job.call:
            state.commands.append(Announce(leg))

    def _carry_over(self, earlier: EarlierLeg) -> None:
        self._carried.append(earlier.result)
        self._is_left_out |= earlier.left_out
        self.outputs |= {name: value for name, value in earlier.outputs.items() if value != ""}
        self.parent.state.commands.append(CarryOver(earlier.key))

    def _settle(self, leg: Leg, result: Result, reason: str) -> None:
        self.result = result
        self.parent.state.commands += [Announce(leg), Settle(leg.key, result, reason, self._is_left_out)]

    def _contexts(self) -> dict[str, Value]:
        return {
            "inputs": self.parent.inputs,
            "needs": {name: self.parent.jobs[name].context() for name in self.job.needs},
        }

    def _condition_holds(self) -> bool:
        contexts = {**self.parent.state.contexts, **self._contexts()}
        return condition_holds(self.job, self._ancestry, contexts, cancelled=self.parent.cancelled_for is not None)

    def _skip(self, leg: Leg) -> None:
        """End a job whose condition does not hold."""
        if self.parent.cancelled_for:
            self._settle(leg, "cancelled", self.parent.cancelled_for)
            return
        contexts = {**self.parent.state.contexts, **self._contexts()}
        incomplete = [name for name in self._ancestry if self.parent.jobs[name].is_incomplete]
        self._is_left_out = might_run_if_passed(self.job, self._ancestry, contexts, incomplete)
        self._settle(leg, "skipped", why_skipped(self.job, self._ancestry))


class LegProgress:
    """This tracks one leg, which runs steps or calls a workflow."""

    def __init__(self, parent: JobProgress, leg: Leg, contexts: Mapping[str, Value]) -> None:
        above = parent.parent
        self.leg = leg
        self.is_carried = above.state.rerun.is_carried(leg.key)  # it calls a workflow of which no job runs again
        self.stage: Literal["waiting", "claiming", "running", "ended"] = "waiting"
        self.result: Result | None = None  # as other jobs see it, so success if it failed and may fail
        self.gate = ConcurrencyGate(above.state, leg.key, above.gate.held, self.cancel)
        own_frame = CallFrame(*above.workflow.source, parent.job.id, contexts, above.workflow.origin)
        self._frames: tuple[CallFrame, ...] = (*(above.caller._frames if above.caller else ()), own_frame)
        self._parent = parent
        self._state = above.state
        self._scope = Scope({**above.state.contexts, **contexts})
        self._callee: WorkflowProgress | None = None
        self._asked_to_end = False

    @property
    def is_incomplete(self) -> bool:
        """Tell whether no machine took the leg, or a job of the workflow that it calls is incomplete."""
        if self._callee:
            return any(job.is_incomplete for job in self._callee.jobs.values())
        return self.result == "skipped"

    def begin(self) -> None:
        """Claim the leg's concurrency group."""
        self.stage = "claiming"
        try:
            self.gate.claim(None if self.is_carried else self._parent.job.concurrency, self._scope)
        except WorkflowError as error:
            self._settle("failure", str(error))

    def advance(self) -> None:
        """Start the leg once it holds its concurrency group, and advance the workflow that it calls."""
        try:
            if self.stage == "claiming" and self.gate.is_open:
                self.stage = "running"
                self._start(self._parent.job.call)
            if self._callee:
                self._callee.advance()
                if self._callee.result:
                    self._end(self._callee.result, self._callee.outputs())
        except WorkflowError as error:
            self._settle("failure", str(error))

    def cancel(self, reason: str, force: bool = False) -> None:
        """Ask the leg to end, or end it at once if it has not started."""
        if self.result or (self._asked_to_end and not force):
            return
        self._asked_to_end = True
        if self._callee:
            self._callee.cancel(reason, force)
        elif self.stage == "running":
            self._state.commands.append(Cancel(self.leg.key, reason, force))
        else:
            self._settle("cancelled", reason)

    def _start(self, call: WorkflowCall | None) -> None:
        if call is None:
            self._state.legs[self.leg.key] = self._handle
            self._state.commands.append(Start(self.leg, self._frames))
        elif callee := self._parent.parent.workflow.callees.get(self._parent.job.id):
            own = inputs_from_call(callee.triggers["workflow_call"].inputs, call, self._scope)
            inputs = overlaid(self._state.dispatch_inputs, own)
            leg_keys = keys_in_leg(self.leg, self._parent.leg_keys) or ()
            self._callee = WorkflowProgress(self._state, callee, inputs, leg_keys, self)
        else:  # only a plan goes on without a callee
            caveat = f"it calls {call.workflow.text}, which is not at hand"
            self._state.commands.append(Announce(self.leg._replace(caveat=caveat)))
            self._parent.outputs = UNKNOWN
            self._end("success", {})

    def _handle(self, fact: Finished) -> None:
        self._end(fact.result, fact.outputs)

    def _settle(self, result: Result, reason: str) -> None:
        if self._parent.job.call:
            self._state.commands.append(Announce(self.leg))
        self._state.commands.append(Settle(self.leg.key, result, reason))
        self._end(result, {})

    def _end(self, result: Result, outputs: Mapping[str, Value]) -> None:
        self.stage = "ended"
        self.result = "success" if result == "failure" and self.leg.may_fail else result
        merged, yields = self._parent.outputs, self._callee and result != "success"  # to a call that did succeed
        for name, value in outputs.items():
            if value != "" and not (yields and name in merged):  # an empty one leaves room for another leg's
                merged[name] = value
        self.gate.release()
