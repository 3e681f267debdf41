"""Get a job its devices and reservations: queue, check, and queue again if a device is unhealthy or busy."""

from __future__ import annotations

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial

from bringup.config.home import Home
from bringup.devices import capacity
from bringup.devices.claims import ResourceClaim
from bringup.devices.commands import DeviceCommandRunner
from bringup.devices.device import NODE_REMEDY, Device
from bringup.devices.health import DeviceBusy, HealthChecker, MemlockTooLow, create_missing_nodes
from bringup.devices.lease import Lease
from bringup.devices.needs import LabelNeed
from bringup.devices.quarantine import Quarantine
from bringup.devices.waiter import Grant, Waiter
from bringup.errors import BringupError
from bringup.system.limits import Limits
from bringup.system.stop_token import StopToken

_BUSY_SECONDS = 0.5  # until a busy device is looked at again


class LeaseRequest:
    """This is one job's wait for a lease."""

    def __init__(
        self,
        home: Home,
        devices: Sequence[Device],
        quarantine: Quarantine,
        limits: Limits,
        need: LabelNeed,
        holder: str,
        tell: Callable[[str], None],
        busy: dict[str, str],
        named: Collection[str] = (),
    ) -> None:
        """`busy` is kept up to date with why each device was last found busy.

        Devices that are `named` are not checked: no label asked for them, and a desktop keeps a laptop's GPU busy.
        """
        self._checks_health = not named
        self._home = home
        self._devices = devices
        self._quarantine = quarantine
        self._limits = limits
        self._need = need
        self._holder = holder
        self._tell = tell
        wants_devices = need.devices or need.whole
        self._fitting = [device for device in devices if wants_devices and need.of.issubset(device.labels)]
        if named:
            self._fitting = [device for device in self._fitting if device.id in named]
        self._busy = busy
        self._busy_until: dict[str, float] = {}
        self._give_up_at = math.inf
        self._given_up: DeviceBusy | None = None
        self._recoveries: Counter[str] = Counter()
        self._told: set[str] = set()

    def wait(self, stop: StopToken, avoid: Collection[str], busy_seconds: float) -> Lease:
        """Wait until the job has healthy devices other than those to `avoid`, and return the lease.

        Raises DeviceBusy if a device is still busy after `busy_seconds`, and no other is free.
        """
        self._give_up_at = time.monotonic() + busy_seconds
        reservation = self._reservation()
        in_service = [device for device in self._fitting if not self._quarantine.reason(device.id)]
        if sum(not device.missing_node() for device in in_service) < max(self._need.devices, 1):
            create_missing_nodes(in_service, self._limits, stop)
        with closing(Waiter(self._holder, priority=self._need.priority)) as waiter:
            while True:
                stop.check()
                self._quarantine.check_in_service()
                usable = self._usable(avoid)
                count = len(usable) if self._need.whole else self._need.devices
                idle = tuple(one.keys for one in usable if self._busy_until.get(one.id, 0) <= time.monotonic())
                claim = reservation._replace(device_count=count, devices=idle)
                if len(idle) < count:
                    waiter.withdraw()
                elif not (grant := waiter.take(claim, folder=self._home.path)):
                    self._tell_once(f"Waiting for {self._need}, behind {waiter.blockers()}.")
                elif lease := self._prepare(grant, stop):
                    return lease
                else:
                    continue
                if self._given_up:
                    raise self._given_up
                waiter.pause(stop)

    def why_not_now(self) -> str | None:
        """Say what `wait` would queue behind, without leasing or checking anything. Raises as `wait` does."""
        self._quarantine.check_in_service()
        usable = self._usable(())
        count = len(usable) if self._need.whole else self._need.devices
        claim = self._reservation()._replace(device_count=count, devices=tuple(device.keys for device in usable))
        with closing(Waiter(self._holder, priority=self._need.priority)) as waiter:
            blockers = waiter.would_wait_for(claim, folder=self._home.path, but=self._holder)
        return f"it would wait for {self._need}, behind {blockers}" if blockers else None

    def _reservation(self) -> ResourceClaim:
        need, cores, memory = self._need, capacity.cores(), capacity.memory_bytes()
        if need.cores > len(cores):
            cause = f"the job reserves {need.cores} cores, and this machine has {len(cores)}"
            raise BringupError(cause, "lower cores in config.toml")
        if need.memory > memory:
            cause = f"the job reserves {capacity.in_gib(need.memory)}, and this machine has {capacity.in_gib(memory)}"
            raise BringupError(f"{cause} of memory", "lower memory_gib in config.toml")
        volume = os.stat(self._home.folder()).st_dev if need.disk else 0
        return ResourceClaim(need.whole, 0, (), need.cores, cores if need.cores else (), need.memory, need.disk, volume)

    def _usable(self, avoid: Collection[str]) -> list[Device]:
        wanted = LabelNeed(self._need.of, self._need.devices)
        if len(self._fitting) < wanted.devices:
            cause = f"the job needs {wanted}, and this machine has {len(self._fitting) or 'none'}"
            raise BringupError(cause, "compare its labels with 'bringup devices'")
        obstacles = {device.id: self._obstacle(device, avoid) for device in self._fitting}
        usable = [device for device in self._fitting if not obstacles[device.id]]
        if len(usable) < wanted.devices:
            cause = f"the job needs {wanted}, but {', and '.join(filter(None, obstacles.values()))}"
            if all(device.missing_node() for device in self._fitting if device not in usable):
                raise BringupError(cause, NODE_REMEDY)
            raise BringupError(cause, "mend the device, then run 'bringup devices restore ID'")
        return usable

    def _obstacle(self, device: Device, avoid: Collection[str]) -> str:
        if reason := self._quarantine.reason(device.id):
            return f"{device.id} is quarantined: {reason}"
        if reason := device.missing_node():
            return f"{device.id} cannot be used: {reason}"
        return f"{device.id} has just failed this job" if device.id in avoid else ""

    def _prepare(self, grant: Grant, stop: StopToken) -> Lease | None:
        devices = [device for device in self._fitting if device.keys in grant.claim.devices]
        runner = DeviceCommandRunner(self._limits)
        checker = HealthChecker(self._devices, self._quarantine, runner, self._tell, self._holder, grant.name)
        with ExitStack() as unless_granted:
            unless_granted.callback(grant.close)
            try:
                if self._checks_health and not checker.make_ready(devices, self._recoveries, stop):
                    return None
            except DeviceBusy as busy:
                self._busy[busy.device] = busy.reason
                self._busy_until[busy.device] = time.monotonic() + _BUSY_SECONDS
                if time.monotonic() >= self._give_up_at:
                    self._busy_until[busy.device], self._given_up = math.inf, busy
                self._tell_once(str(busy))
                return None
            for device in devices:
                self._busy.pop(device.id, None)
                if not self._checks_health:
                    runner.read_facts(device, stop)
            lease = Lease(grant, devices, self._devices)
            lease.env |= runner.variables(devices)
            lease.confined_env |= runner.confined_variables(devices)
            lease.record = [runner.record(device) for device in devices]
            if self._checks_health:
                lease.check_after_failure = partial(self._check_after_failure, checker, devices)
            unless_granted.pop_all()
            return lease

    def _check_after_failure(
        self, checker: HealthChecker, devices: Sequence[Device], stop: StopToken
    ) -> tuple[str | None, tuple[str, ...]]:
        problems = {}
        for device in devices:  # all before any reset, which may cure the others too
            try:
                problems[device.id] = checker.check(device, stop)
            except (DeviceBusy, MemlockTooLow) as obstacle:
                self._tell(str(obstacle))
        sick = [device for device in devices if problems.get(device.id)]
        for device in sick:
            with suppress(DeviceBusy, MemlockTooLow):
                checker.recover_device(device, problems[device.id], stop)
        others = [one for one in self._fitting if one not in sick and not self._obstacle(one, ())]
        can_avoid = len(others) >= self._need.devices and not self._need.whole
        reason = "; ".join(f"{device.id} was sick after the job: {problems[device.id]}" for device in sick)
        return reason or None, tuple(device.id for device in sick if can_avoid)

    def _tell_once(self, sentence: str) -> None:
        if sentence not in self._told:
            self._told.add(sentence)
            self._tell(sentence)
