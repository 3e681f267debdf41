"""A dispatcher with machines that run nothing."""

import itertools

import pytest

from bringup.devices.needs import LabelNeed
from bringup.engine.executor import JobRequest
from bringup.job.spec import JobControl
from bringup.schedule.messages import Leg
from bringup.server.queue.dispatcher import Dispatcher, QueueRules
from bringup.server.queue.hosts import Host
from bringup.store.events import JobQueued
from bringup.store.records import RunInfo, RunRecord
from bringup.worker.capacity import Capacity, DeviceCapacity

NEEDS = {
    "npu": LabelNeed(frozenset(["npu"]), 1),
    "pair": LabelNeed(frozenset(["npu"]), 2),
    "perf": LabelNeed(whole=True),
    "urgent": LabelNeed(priority=5),
}
CARDS = [DeviceCapacity("npu0", "npu", ["npu"]), DeviceCapacity("npu1", "npu", ["npu"])]


class Machine(Host):
    """Takes jobs and runs nothing."""

    def start(self, entry):
        pass

    cancel = start

    def close(self):
        pass


class Queue:
    def __init__(self, home):
        self.dispatcher = Dispatcher(home, QueueRules(retries=1, timeout_seconds=60))
        self.requests = {}
        self.ids = itertools.count(1)

    def machine(self, name="m", **capacity):
        self.dispatcher.join(Machine(name, Capacity(**{"labels": ["x"], "slots": 2, "needs": NEEDS, **capacity})))

    def add(self, name, *labels, group="", options=(), event="push"):
        """The first letter of its name is its repository."""
        run = RunRecord(next(self.ids), 1, 1, RunInfo(name[0], "", "", event, "", ""), 0)
        run.apply(name, JobQueued(name, name, None, (), labels, False, group=group), 0)
        leg = Leg(name, name, name, (), runs_on=labels, group=group)
        self.requests[name] = JobRequest(
            run,
            run.jobs[name],
            leg,
            JobControl(),
            lambda event, moment=None: run.apply(name, event, 0),
            None,
            lambda: options,
        )
        self.dispatcher.submit(self.requests[name])

    def running(self, *, after=None):
        if after:
            self.dispatcher.retire(self.requests[after].control)
        self.dispatcher.dispatch()
        return {entry.request.leg.key for entry in self.dispatcher.running()}

    def machines(self):
        """The machine of each job that runs."""
        self.dispatcher.dispatch()
        return {entry.request.leg.key: entry.host.name for entry in self.dispatcher.running()}

    def why(self):
        self.dispatcher.dispatch()
        return [self.dispatcher.why_waiting(entry) for entry in self.dispatcher.waiting()]


@pytest.fixture
def queue(home):
    return Queue(home)
