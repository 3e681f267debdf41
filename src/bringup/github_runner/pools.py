"""Work out the kinds of runner that a machine offers.

A runner is not told which of its labels a job asked for. So each job gets all that its runner's labels lease.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from bringup.devices.device import Device
from bringup.devices.needs import LabelNeed, need_of
from bringup.errors import BringupError
from bringup.system import this_machine
from bringup.tuples import NamedTuple
from bringup.worker.machine import LocalMachine


class RunnerPool(NamedTuple):
    """These are the runners with one set of labels."""

    labels: Sequence[str]
    need: LabelNeed  # of each of their jobs

    def __str__(self) -> str:
        return f"[{', '.join(self.labels)}]"


def runner_pools(machine: LocalMachine) -> list[RunnerPool]:
    """Return a pool for each kind of device and each section of [labels], and a plain one if there is no device."""
    devices, needs = machine.device_manager.devices, machine.device_manager.needs
    common = ["self-hosted", this_machine.OS, this_machine.architecture(), *(machine.config.labels or ())]
    common += [label for label, need in needs.items() if not need.is_scarce]
    own_labels = [_labels_of(device) for device in devices] or [[]]
    of_devices = {label for device in devices for label in device.labels}
    own_labels += [
        [*sorted(need.of), label] for label, need in needs.items() if need.is_scarce and label not in of_devices
    ]
    pools: dict[frozenset[str], RunnerPool] = {}
    for own in own_labels:
        labels = _without_repeats([*common, *own])
        need = need_of(labels, needs)
        if sum(need.of.issubset(device.labels) for device in devices) >= need.devices:
            pools.setdefault(frozenset(map(str.lower, labels)), RunnerPool(labels, need))
    if not pools:
        raise BringupError("no device has all of this machine's labels", "compare them with 'bringup devices'")
    return list(pools.values())


def _labels_of(device: Device) -> list[str]:
    """Return a device's labels without its id, which would tie a job to it even if it turns out to be sick."""
    return [label for label in device.labels if label != device.id.lower()] or list(device.labels)


def _without_repeats(labels: Iterable[str]) -> list[str]:
    first: dict[str, str] = {}
    for label in labels:
        first.setdefault(label.lower(), label)
    return list(first.values())
