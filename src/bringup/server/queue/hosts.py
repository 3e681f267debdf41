"""Model a machine as the queue sees it: its capacity, the jobs that are placed on it, and what else would fit."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import Literal

from bringup.config.home import Home
from bringup.devices.needs import LabelNeed, need_of
from bringup.engine.executor import JobRequest
from bringup.isolation.container.device_requests import GPU_OPTION
from bringup.server.queue.job_log import QueuedJobLog
from bringup.store.drains import DrainRecord
from bringup.store.usage import UsageInterval
from bringup.tuples import NamedTuple
from bringup.worker.capacity import Capacity, DeviceCapacity
from bringup.worker.labels import group_key

_MAX_UNCHECKED_CAPACITIES = 8


class Requirements(NamedTuple):
    """Jobs with the same requirements fit the same machines."""

    labels: tuple[str, ...]
    pinned: str | None
    avoided: frozenset[str] = frozenset()  # the machines that it goes to only if no other takes jobs
    wants_gpu: bool = False  # by an option of its containers, such as --gpus
    group: str | None = None  # the `group_key` of the one that it names
    allowed_groups: frozenset[str] = frozenset()  # those that are reserved for its repository
    new_feature: str | None = None  # what it needs that an outdated agent lacks, once that is known


class QueueEntry:
    """A job, from when it joins the queue until the scheduler has been told of its end."""

    def __init__(self, home: Home, request: JobRequest, number: int, pinned: str | None) -> None:
        self.request = request
        self.number = number
        self.repository = request.run.info.repository
        self.labels = tuple(sorted({label.lower() for label in request.leg.runs_on}))
        self.pinned = pinned  # the one machine that can run it, since that has its files
        self.requirements = Requirements(
            self.labels,
            pinned,
            wants_gpu=any(map(GPU_OPTION.fullmatch, request.container_options())),
            group=group_key(request.leg.group) if request.leg.group else None,
            new_feature="'bringup borrow'" if request.run.info.is_borrowing else None,
        )
        self.machine_faults = 0  # how many of its tries have ended with that fault
        self.since = time.time()  # when it began to wait, or to run
        self.waited = 0.0
        self.log = QueuedJobLog(home, request)
        self.host: Host | None = None
        self.need = LabelNeed()
        self.expected_devices: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.repository}: job {self.request.job.key} of run {self.request.run.id}"

    @property
    def devices(self) -> Sequence[str]:
        """Return the ids of its devices. The machine has the last word on which it gets."""
        start = self.request.job.start
        return [device["id"] for device in start.devices] if start else self.expected_devices

    @property
    def why_waiting_on_host(self) -> str | None:
        """Say what a job that is placed still waits for on its machine, as for a lease that someone took meanwhile."""
        job = self.request.job
        wait = job.waits[-1] if job.waits and not job.start else None
        if self.host and wait and wait.until is None and wait.since >= self.since:
            return f"on {self.host.name}, {wait.reason}"
        return None

    @property
    def has_lent_device(self) -> bool:
        """Tell whether it is a borrowing whose time has begun. Another try could not bring back its shell."""
        return self.request.run.info.is_borrowing and self.request.job.borrow_step is not None

    def avoid(self, host: str) -> None:
        """Prefer any other machine from now on. The job must not be waiting."""
        self.requirements = self.requirements._replace(avoided=self.requirements.avoided | {host})

    def usage(self) -> UsageInterval:
        """Return what the job has used of its machine until now."""
        assert self.host
        return UsageInterval(self.host.name, self.labels, tuple(self.devices), self.waited, self.since, time.time())


class Host(ABC):
    """A machine that the dispatcher can place jobs on."""

    def __init__(self, name: str, capacity: Capacity) -> None:
        self.name = name
        self.capacity = capacity
        self.unchecked_capacities = deque([capacity], _MAX_UNCHECKED_CAPACITIES)  # which alerts have yet to look at
        self._needs: tuple[Capacity, dict[tuple[str, ...], LabelNeed]] = capacity, {}
        self.closed: str | None = None  # why it takes no new job, as "is draining"
        self.drain: DrainRecord | None = None  # by an admin, until one undoes that
        self.entries: set[QueueEntry] = set()
        self.reserved_for: QueueEntry | None = None  # a large job, which small ones would otherwise keep out for ever

    @property
    def group(self) -> str:
        """Return the `group_key` of its group."""
        return group_key(self.capacity.group)

    def set_capacity(self, capacity: Capacity) -> None:
        """Take note of what it offers now. Alerts see each change, even one that is undone a moment later."""
        self.capacity = capacity
        self.unchecked_capacities.append(capacity)

    @abstractmethod
    def start(self, entry: QueueEntry) -> None:
        """Start a job without blocking. Its last event is a JobFinished, unless the queue is told that it is lost."""

    @abstractmethod
    def cancel(self, entry: QueueEntry) -> None:
        """Pass on that a job's control has been cancelled."""

    @abstractmethod
    def close(self) -> None:
        """Let go of its jobs, since the server is ending."""

    def reattach(self, entry: QueueEntry) -> bool:
        """Follow a job again if it has outlived the last server here, and say whether it has."""
        return False

    def discard_kept_job(self, request: JobRequest) -> None:  # noqa: B027
        """Have the files of a job's earlier attempt removed, without blocking."""

    def cache_affinity(self, entry: QueueEntry) -> float:
        """Return how much of what the job would fetch is here already. The machine with the most is preferred."""
        return 0

    def why_blocked(self, entry: QueueEntry) -> str | None:
        """Say why it cannot start that job now, as the rest of a sentence that starts with its name."""
        return self.why_never(entry) or self._why_busy(entry)

    def why_never(self, entry: QueueEntry) -> str | None:
        """Return a reason not to start the job that the end of its other jobs would not remove."""
        return self.closed or self.why_unfit(entry)

    def why_unfit(self, entry: QueueEntry) -> str | None:
        """Return a reason not to start the job that lies in the machine itself."""
        if reason := self.why_incapable(entry):
            return reason
        if self.capacity.out_of_service:
            return f"is out of service: {self.capacity.out_of_service}"
        need = self.need_of(entry)
        fitting = self._fitting_devices(need)
        quarantined = [device for device in fitting if device.quarantined]
        if len(fitting) - len(quarantined) < need.devices:
            return f"has {quarantined[0].id} in quarantine: {quarantined[0].quarantined}"
        return None

    def why_incapable(self, entry: QueueEntry) -> str | None:
        """Return a reason not to start the job that would hold even if the machine and all its devices were well."""
        need = self.need_of(entry)
        if need.cores > self.capacity.cores or need.memory > self.capacity.memory:
            return f"is too small for {LabelNeed(cores=need.cores, memory=need.memory)}"
        if (count := len(self._fitting_devices(need))) < need.devices:
            return f"does not have {LabelNeed(need.of, need.devices)}, but {count or 'none'}"
        return None

    def take(self, entry: QueueEntry) -> None:
        """Count a job as placed here, with the devices that it is expected to lease."""
        entry.need = self.need_of(entry)
        entry.expected_devices = self._free_devices(entry.need)[: entry.need.devices]
        entry.host = self
        self.entries.add(entry)

    def need_of(self, entry: QueueEntry) -> LabelNeed:
        """Return the devices, cores and memory that a job's labels lease here."""
        if self._needs[0] is not self.capacity:
            self._needs = self.capacity, {}
        if entry.labels not in (known := self._needs[1]):
            known[entry.labels] = need_of(entry.labels, self.capacity.needs)
        return known[entry.labels]

    def device_state(self, device: DeviceCapacity) -> Literal["free", "leased", "quarantined"]:
        """Return the state of one of its devices. Call it with the dispatcher's lock held."""
        if device.quarantined:
            return "quarantined"
        return "leased" if device.taken_by or any(device.id in entry.devices for entry in self.entries) else "free"

    def _why_busy(self, entry: QueueEntry) -> str | None:
        capacity, need, held = self.capacity, self.need_of(entry), [other.need for other in self.entries]
        if capacity.reserved_by:
            return f"is reserved whole by {capacity.reserved_by}"
        if any(other.whole for other in held):
            return "is held whole by another job"
        if need.whole and held:
            return "still runs other jobs, and this one needs all of it"
        if self.reserved_for not in (None, entry) and (need.is_scarce or self.need_of(self.reserved_for).whole):
            return "is being emptied for a larger job that came first"
        taken = next((one for one in self._fitting_devices(need) if one.taken_by and not one.quarantined), None)
        if need.devices and len(self._free_devices(need)) < need.devices:
            since = f", since {taken.id} is busy with {taken.taken_by}" if taken else ""
            return f"does not have {LabelNeed(need.of, need.devices)} free{since}"
        if need.whole and taken:
            return f"has {taken.id} busy with {taken.taken_by}, and this job needs all of it"
        if need.cores and need.cores + sum(other.cores for other in held) > capacity.cores:
            return "has its cores reserved"
        if need.memory and need.memory + sum(other.memory for other in held) > capacity.memory:
            return "has its memory reserved"
        if self._takes_a_slot(need) and sum(map(self._takes_a_slot, held)) >= capacity.slots:
            return f"is running {capacity.slots} {'jobs' if capacity.slots > 1 else 'job'}, which is its limit"
        return None

    def _takes_a_slot(self, need: LabelNeed) -> bool:
        return self.capacity.leases_need_slots or not need.is_scarce

    def _fitting_devices(self, need: LabelNeed) -> list[DeviceCapacity]:
        if not (need.devices or need.whole):
            return []
        return [device for device in self.capacity.devices if need.of.issubset(device.labels)]

    def _free_devices(self, need: LabelNeed) -> list[str]:
        used = {device for other in self.entries for device in other.devices}
        return [
            device.id
            for device in self._fitting_devices(need)
            if not (device.quarantined or device.taken_by or device.id in used)
        ]
