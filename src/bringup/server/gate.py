"""Hold back the jobs that name an environment until its rules are met."""

from __future__ import annotations

import time

from bringup.engine.executor import Order
from bringup.engine.queue.dispatcher import Dispatcher
from bringup.job.spec import Control
from bringup.server.environments import Environment, Environments
from bringup.server.served import ServedRuns
from bringup.store.events import JobFinished
from bringup.tuples import NamedTuple

REVIEW_DAYS = 30  # as on GitHub


class Held(NamedTuple):
    order: Order
    environment: Environment
    since: float


class Gate:
    """An executor in front of the dispatcher."""

    def __init__(self, dispatcher: Dispatcher, environments: Environments, served: ServedRuns) -> None:
        self._dispatcher = dispatcher
        self._environments = environments
        self._served = served
        self._held: dict[Control, Held] = {}

    def submit(self, order: Order) -> None:
        with self._dispatcher.lock:
            was_held = self._held.pop(order.control, None)
            run, name = order.run, order.leg.environment
            served = self._served.of(run) if name and not order.job.start else None
            if not (served and (environment := self._environments.find(served.provenance.repo, name))):
                if was_held:
                    return _refuse(order, f"the environment '{name}' was removed while it waited")
                return self._dispatcher.submit(order)
            since, review = order.job.queued, self._served.review_of(run, environment.name)
            if environment.branches and not served.is_genuine:
                return _refuse(order, f"the environment '{environment.name}' takes no uploaded or resumed run")
            if not environment.admits(run.heading.ref):
                return _refuse(order, f"the environment '{environment.name}' does not take {run.heading.ref}")
            if review and not review.approved:
                return _refuse(order, f"{review.reviewer} rejected it for the environment '{environment.name}'")
            if review or not environment.reviewers:
                return self._dispatcher.submit(order)
            if since < time.time() - REVIEW_DAYS * 86_400:
                return _refuse(order, f"nobody approved it in {REVIEW_DAYS} days")
            self._held[order.control] = Held(order, environment, since)
            return None

    def held(self) -> list[Held]:
        with self._dispatcher.lock:
            return list(self._held.values())

    def reconsider(self) -> None:
        """After a review, or a change to the rules."""
        with self._dispatcher.lock:
            for held in self.held():
                self.submit(held.order)
        self._dispatcher.wake()

    def dispatch(self) -> None:
        self._dispatcher.dispatch()

    def cancel(self, control: Control, reason: str, *, force: bool) -> None:
        with self._dispatcher.lock:
            self._dispatcher.cancel(control, reason, force=force)
            if held := self._held.pop(control, None):
                held.order.emit(JobFinished("cancelled", {}, reason))

    def retire(self, control: Control) -> None:
        self._dispatcher.retire(control)

    def close(self) -> None:
        self._dispatcher.close()


def _refuse(order: Order, reason: str) -> None:
    order.emit(JobFinished("failure", {}, reason))
