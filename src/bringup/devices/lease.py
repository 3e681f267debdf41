"""Hold what one job has been granted."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence

from bringup.devices.device import Device
from bringup.devices.inventory import EVERYONES_NODES
from bringup.devices.waiter import LEASE_VARIABLE, Grant, outer_leases
from bringup.system.process_marks import LeaseFds
from bringup.system.stop_token import StopToken

FaultCheck = Callable[[StopToken], tuple[str | None, tuple[str, ...]]]


class Lease:
    """A job holds these devices and reservations."""

    def __init__(self, grant: Grant | None, leased: Sequence[Device], all_devices: Sequence[Device]) -> None:
        self._grant = grant
        self.devices = tuple(device.id for device in leased)
        self.nodes = _nodes(leased)
        self.mounts = tuple(dict.fromkeys(path for device in leased for path in device.mounts))
        usable = {*map(os.path.realpath, self.nodes)}
        self.withheld = tuple(node for node in _nodes(all_devices) if os.path.realpath(node) not in usable)
        descriptors = (grant.descriptor,) if grant else ()
        self.descriptors = LeaseFds(descriptors) if grant and not grant.claim.is_plain else descriptors
        self.cores = grant.claim.cores if grant else ()
        self.memory_bytes = grant.claim.memory if grant else 0
        self.env = {name: "" for device in all_devices for name in ("BRINGUP_DEVICES", *device.selecting_variables())}
        if grant:
            self.env[LEASE_VARIABLE] = ",".join([*outer_leases(), grant.name])
        self.confined_env: dict[str, str | None] = dict(self.env)  # where no other device is visible; None unsets
        self.record: list[dict[str, str | None]] = []
        self.avoid: tuple[str, ...] = ()  # after `find_device_fault`: for the `acquire` of the retry
        self.check_after_failure: FaultCheck = lambda _: (None, ())

    def find_device_fault(self, stop: StopToken) -> str | None:
        """Return how a device caused a job's failure, if one did. Raises Stopped.

        The job's processes must have been ended.
        """
        reason, self.avoid = self.check_after_failure(stop)
        return reason

    def close(self) -> None:
        """Give the lease up. It ends once no process has its descriptors either."""
        if self._grant:
            grant, self._grant = self._grant, None
            grant.close()


def _nodes(devices: Iterable[Device]) -> tuple[str, ...]:
    nodes = dict.fromkeys(node for device in devices for node in (*device.nodes, *device.shared_nodes))
    return tuple(node for node in nodes if os.path.exists(node) and os.path.realpath(node) not in EVERYONES_NODES)
