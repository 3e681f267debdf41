"""Check the devices of one lease, and reset or quarantine the unhealthy ones."""

from __future__ import annotations

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext

from bringup.devices.claims import ResourceClaim
from bringup.devices.commands import DeviceCommandRunner, why_skipped
from bringup.devices.device import Device, DeviceCommand
from bringup.devices.open_handles import find_open_handles
from bringup.devices.quarantine import Quarantine
from bringup.devices.waiter import Waiter
from bringup.errors import OutOfResources
from bringup.system import memlock
from bringup.system.limits import Limits
from bringup.system.stop_token import StopToken

_BUSY_CODE = os.EX_TEMPFAIL
_MAX_RECOVERIES = 3  # of one device, for one job that has not even started
_BUSY_PAUSE_SECONDS = 0.25
_LOW_MEMLOCK_BYTES = 64 * 2**20


class DeviceBusy(Exception):
    """A process outside bringup uses a device, so it is neither to be leased nor to be reset."""

    def __init__(self, device: str, reason: str) -> None:
        super().__init__(f"{device} is busy: {reason}.")
        self.device = device
        self.reason = reason


class MemlockTooLow(OutOfResources):
    """A health check has failed for lack of locked memory, which says nothing of the device."""


class HealthChecker:
    """This checks and recovers devices for one lease."""

    def __init__(
        self,
        all_devices: Sequence[Device],
        quarantine: Quarantine,
        runner: DeviceCommandRunner,
        tell: Callable[[str], None],
        holder: str,
        lease: str,
    ) -> None:
        self._all_devices = all_devices
        self._quarantine = quarantine
        self._runner = runner
        self._tell = tell
        self._holder = holder
        self._lease = lease
        self._awaited = ""

    def make_ready(self, devices: Sequence[Device], recoveries: Counter[str], stop: StopToken) -> bool:
        """Check the devices, and return whether a job can start on them.

        After a recovery it cannot: it queues again, since other resets may be waiting.
        """
        _refuse_busy(devices, dying_too=True)
        for device in devices:
            if self._quarantine.reason(device.id) or device.missing_node():
                return False
            self._runner.read_facts(device, stop)
            if problem := self.check(device, stop):
                recoveries[device.id] += 1
                if recoveries[device.id] > _MAX_RECOVERIES:
                    self._give_up(device, f"{problem}, again after {_MAX_RECOVERIES} cures")
                else:
                    self.recover_device(device, problem, stop)
                return False
            if self._can_run(device.health, f"The health check of {device.id}"):
                self._tell(f"{device.id} passed its health check.")
            if shortage := memlock_shortage(device, self._runner.limits):
                self._tell(f"{shortage}.")
            self._quarantine.end_probation(device.id)
        return True

    def check(self, device: Device, stop: StopToken) -> str:
        """Return what is wrong with a device, or "". Raises DeviceBusy or MemlockTooLow."""
        if reason := device.missing_node():
            return reason
        if not device.health.script or why_skipped(device.health):
            return ""
        outcome = self._runner.run(device.health, device, stop)
        if outcome.code == _BUSY_CODE:
            raise DeviceBusy(device.id, "its health check says so")
        if outcome.failure:
            _refuse_busy([device], dying_too=False)
            limits = self._runner.limits
            if memlock_shortage(device, limits) or memlock.blames_memlock(outcome.output, limits):
                cause = f"the health check of {device.id} {outcome.failure}, and {memlock.describe_memlock(limits)}"
                raise MemlockTooLow(cause, memlock.REMEDY)
        return outcome.failure and f"its health check {outcome.failure}"

    def recover_device(self, device: Device, problem: str, stop: StopToken) -> None:
        """Reset a device, and quarantine it if that does not help. Raises DeviceBusy."""
        self._tell(f"{device.id} is sick: {problem}.")
        if memlock.memlock_bytes(self._runner.limits) <= _LOW_MEMLOCK_BYTES and not device.missing_node():
            self._tell(f"Some checks fail on a sound device when {memlock.describe_memlock(self._runner.limits)}.")
        if self._quarantine.reason(device.id):
            return
        remedies = {"reset": device.reset}
        if not self._quarantine.entry(device.id):  # or one reboot would follow another
            remedies["last resort"] = device.last_resort
        history, is_last, was_missing = problem, False, bool(device.missing_node())
        for name, remedy in remedies.items():
            if not self._can_run(remedy, f"The {name} of {device.id}"):
                continue
            with nullcontext() if remedy.scope == "device" else self._exclusive_access(device, remedy.scope, stop):
                if remedy.scope != "device" and not self.check(device, stop):
                    self._tell(f"{device.id} has recovered meanwhile.")
                    return
                if is_last := name == "last resort":
                    self._quarantine.start_probation(device.id, history)
                self._tell(f"Running the {name} of {device.id}.")
                failure = self._runner.run(remedy, device, _OnlyForced(math.inf, stop)).failure
                if not self.check(device, stop):
                    self._quarantine.end_probation(device.id)
                    self._tell(f"{device.id} is healthy after its {name}.")
                    return
                history += f"; its {name} {failure or 'did not help'}"
        if was_missing and device.missing_node():  # which keeps jobs from it for just as long as is needed
            self._tell(f"{device.id} goes to no job until its node is back.")
        else:
            self._give_up(device, history, until_reboot=is_last)

    def _can_run(self, command: DeviceCommand, name: str) -> bool:
        if reason := why_skipped(command):
            self._tell(f"{name} is left out, since {reason}.")
        return bool(command.script) and not reason

    def _give_up(self, device: Device, reason: str, *, until_reboot: bool = False) -> None:
        self._quarantine.add(device.id, reason, lease=self._lease, until_reboot=until_reboot)
        self._tell(f"{device.id} is quarantined: {reason}.")

    @contextmanager
    def _exclusive_access(self, device: Device, scope: str, stop: StopToken) -> Iterator[None]:
        """Wait until nobody uses anything in the scope, and keep it so."""
        reached = [other for other in self._all_devices if scope == "machine" or other.kind == device.kind]
        claim = ResourceClaim(scope == "machine", len(reached), tuple(other.keys for other in reached))
        with closing(Waiter(f"a reset for {self._holder}", resting=self._lease)) as waiter:
            while not (grant := waiter.take(claim, disregarding=self._abandoned_leases(reached))):
                self._tell_of_wait(device, waiter.blockers())
                waiter.pause(stop)
        with closing(grant):
            while open_handles := find_open_handles(reached, dying_too=False):
                self._tell_of_wait(device, ", ".join(dict.fromkeys(open_handles.values())))
                time.sleep(_BUSY_PAUSE_SECONDS)
                stop.check()
            yield

    def _abandoned_leases(self, devices: Sequence[Device]) -> list[str]:
        """Return the leases that ended in a quarantine, which a process that cannot die may hold for ever."""
        return [entry.lease for device in devices if (entry := self._quarantine.entry(device.id))]

    def _tell_of_wait(self, device: Device, users: str) -> None:
        if users != self._awaited:
            self._awaited = users
            self._tell(f"Curing {device.id} would disturb others, so it waits for {users}.")


class _OnlyForced(StopToken):
    """This token stops only when forced, since half a reset is worse than none."""

    @property
    def stopped(self) -> bool:
        return self.forced


def create_missing_nodes(devices: Sequence[Device], limits: Limits, stop: StopToken) -> None:
    """Run the health check of each device that lacks a node, since a driver may make its nodes on first use."""
    runner = DeviceCommandRunner(limits)
    for device in devices:
        if device.missing_node() and device.health.script and not why_skipped(device.health):
            runner.read_facts(device, stop)
            runner.run(device.health, device, stop)


def memlock_shortage(device: Device, limits: Limits) -> str:
    """Return a sentence that says that a device needs more locked memory, or "". The limit does not bind root."""
    if not device.memlock_bytes or os.geteuid() == 0 or memlock.memlock_bytes(limits) > device.memlock_bytes:
        return ""
    need = f"{device.id} needs more than {device.memlock_bytes >> 20} MiB"
    return f"{need}, and {memlock.describe_memlock(limits)}; {memlock.REMEDY}"


def _refuse_busy(devices: Sequence[Device], *, dying_too: bool) -> None:
    if open_handles := find_open_handles(devices, dying_too=dying_too):
        name, open_handle = next(iter(open_handles.items()))
        raise DeviceBusy(name, f"{open_handle} has it open")
