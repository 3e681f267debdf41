"""Lease this machine's devices, cores, memory and disk to jobs."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from bringup.config.home import Home
from bringup.config.reader import Section
from bringup.devices.claims import ResourceClaim
from bringup.devices.device import Device
from bringup.devices.inventory import take_inventory
from bringup.devices.lease import Lease
from bringup.devices.lock_dir import HELD, WAITING, WHOLE, LockDirectory, lock_directory_path
from bringup.devices.needs import LabelNeed, need_of, read_needs
from bringup.devices.quarantine import MACHINE, Quarantine
from bringup.devices.waiter import Grant, Waiter, outer_leases
from bringup.errors import BringupError
from bringup.system.limits import Limits
from bringup.system.stop_token import StopToken

if TYPE_CHECKING:
    from bringup.devices.request import LeaseRequest

_NO_LIMITS = Limits()


class DeviceManager:
    """This hands out leases. One serves all threads of a process."""

    def __init__(
        self,
        home: Home,
        settings: Section,
        limits: Limits = _NO_LIMITS,
        *,
        root: str = "",
        heeds_other_homes: bool = True,
    ) -> None:
        """`limits` are for health and reset commands. /dev, /sys and /proc/driver are looked for under `root`."""
        self.home = home
        self.limits = limits
        self.devices = take_inventory(home, settings, root)
        if self.devices:
            from bringup.system.memlock import raise_memlock

            raise_memlock()
        self.quarantine = Quarantine(home, self.devices, heeds_other_homes=heeds_other_homes)
        device_labels = {label for device in self.devices for label in device.labels}
        self.needs = read_needs(settings.section("labels"), device_labels)
        self.labels = frozenset(self.needs)
        self.busy: dict[str, str] = {}  # why each device was busy, when it was last about to be leased
        self._has_swept = False

    def needs_scarce(self, labels: Iterable[str]) -> bool:
        """Return whether the labels lease or reserve anything."""
        return need_of(labels, self.needs).is_scarce

    def acquire(
        self,
        labels: Iterable[str],
        *,
        holder: str,
        stop: StopToken,
        tell: Callable[[str], None],
        avoid: Collection[str] = (),
        busy_seconds: float = math.inf,
        named: Sequence[Device] = (),
    ) -> Lease:
        """Wait for all that the labels ask for. Raises Stopped, or BringupError if it can never be granted.

        Raises DeviceBusy if it would have to wait for a device that is still busy after `busy_seconds`.
        If the labels ask for no device, the job leases those of the `named` ones that are in service.
        """
        need = need_of(labels, self.needs)
        if named and not (need.devices or need.whole):
            usable = [device for device in named if not (self.quarantine.reason(device.id) or device.missing_node())]
            ids = [device.id for device in usable or named]
            return self._request(need._replace(devices=len(ids)), holder, tell, ids).wait(stop, avoid, busy_seconds)
        if need.is_scarce:
            return self._request(need, holder, tell).wait(stop, avoid, busy_seconds)
        self.quarantine.check_in_service()
        return Lease(self._wait_without_claim(holder, need.priority, stop, tell), [], self.devices)

    def why_unavailable(self, labels: Iterable[str], *, holder: str) -> str | None:
        """Say why a job with these labels could not have its lease at once. The leases of `holder` do not count."""
        try:
            return self._request(need_of(labels, self.needs), holder, lambda _: None).why_not_now()
        except BringupError as error:
            return str(error)

    def check_busy_device(self, device_id: str, stop: StopToken) -> None:
        """Lease a busy device for a moment, which takes it out of `busy` if it is free. Raises as `acquire` does."""
        others = [device.id for device in self.devices if device.id != device_id]
        request = self._request(LabelNeed(devices=1), f"a check of {device_id}", lambda _: None)
        request.wait(stop, others, busy_seconds=0).close()

    def reserved_by(self) -> str | None:
        """Name the other process that holds the whole machine or waits for it, if there is one."""
        with suppress(BringupError), closing(LockDirectory(lock_directory_path())) as lock_dir:
            for entry in (lock_dir.read(HELD + WHOLE) | lock_dir.read(WAITING + WHOLE)).values():
                if entry.pid != os.getpid() and not outer_leases():  # under a lease, its jobs may use that
                    return entry.holder
        return None

    def take_out_of_service(self, reason: str) -> None:
        """Keep all jobs from this machine."""
        self.quarantine.add(MACHINE, reason)

    def out_of_service(self) -> str | None:
        """Return why the machine takes no jobs, if it takes none."""
        return self.quarantine.reason(MACHINE)

    def _request(
        self, need: LabelNeed, holder: str, tell: Callable[[str], None], named: Collection[str] = ()
    ) -> LeaseRequest:
        from bringup.devices.request import LeaseRequest

        return LeaseRequest(self.home, self.devices, self.quarantine, self.limits, need, holder, tell, self.busy, named)

    def _wait_without_claim(
        self, holder: str, priority: float, stop: StopToken, tell: Callable[[str], None]
    ) -> Grant | None:
        """Queue a job that reserves nothing, which waits only for those that reserve the whole machine."""
        try:
            waiter = Waiter(holder, priority=priority)
        except BringupError:  # so it can do without the queue
            return None
        with closing(waiter), suppress(OSError):
            if not self._has_swept:
                self._has_swept = True
                waiter.sweep()
            told = ""
            while not (grant := waiter.take(ResourceClaim())):
                if (blockers := waiter.blockers()) != told:
                    told = blockers
                    tell(f"Waiting behind {blockers}, for whom the whole machine is reserved.")
                waiter.pause(stop)
                self.quarantine.check_in_service()
            return grant
        return None
