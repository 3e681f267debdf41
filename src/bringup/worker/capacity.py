"""Describe what a machine has for jobs, as plain data that can cross a network."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from bringup.devices import capacity
from bringup.devices.needs import LabelNeed
from bringup.system import this_machine
from bringup.system.limits import max_open_files
from bringup.tuples import NamedTuple
from bringup.worker.labels import why_not_here
from bringup.worker.machine import LocalMachine

_RESERVED_FILES = 64
_FILES_PER_JOB = 10


class DeviceCapacity(NamedTuple):
    """A device as the queue sees it."""

    id: str
    kind: str
    labels: Sequence[str]
    quarantined: str | None = None  # why
    taken_by: str | None = None  # a holder other than this bringup's jobs


class Capacity(NamedTuple):
    """This is what a machine offers to jobs: labels, slots, devices, cores and memory."""

    labels: Sequence[str] | None  # None takes every label that names no other operating system or processor
    slots: int
    needs: Mapping[str, LabelNeed] = {}  # by the labels that lease something
    devices: Sequence[DeviceCapacity] = ()
    image_labels: Sequence[str] = ()
    leases_need_slots: bool = False
    cores: int = 0
    memory: int = 0
    out_of_service: str | None = None
    os: str = this_machine.OS
    architecture: str = "X64"
    reserved_by: str | None = None  # a holder of the whole machine other than this bringup's jobs
    is_quarantined: bool = False  # so it is out of service until it is restored, and not until a check passes
    group: str | None = None  # None is the default group
    disk_warning: str | None = None  # that a disk is filling up, which keeps no job away yet

    def has(self, labels: Sequence[str]) -> bool:
        """Say whether the machine takes a job with these labels."""
        others = [label for label in labels if label.lower() not in (*self.needs, *self.image_labels)]
        return why_not_here(others, self.labels, self.os, self.architecture) is None

    def device_labels(self) -> set[str]:
        """Return the labels that lease a device here, by themselves or with the whole machine."""
        return {label for label, need in self.needs.items() if need.devices or (need.whole and self.devices)}

    def has_nvidia_card(self) -> bool:
        """Tell whether it has a device that a container's --gpus stands for."""
        return any("nvidia" in device.labels for device in self.devices)

    def as_json(self) -> dict[str, Any]:
        """Return it as a JSON object."""
        needs = {label: {**need._asdict(), "of": sorted(need.of)} for label, need in self.needs.items()}
        return {**self._asdict(), "needs": needs, "devices": [device._asdict() for device in self.devices]}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Capacity:
        """Read what `as_json` returned."""
        needs = {label: LabelNeed(**{**need, "of": frozenset(need["of"])}) for label, need in fields["needs"].items()}
        return cls(**{**fields, "needs": needs, "devices": [DeviceCapacity(**device) for device in fields["devices"]]})


def slots_of(wanted: int | None) -> int:
    """Return how many jobs run at once: by default one for each core, and never more than it has open files for."""
    fitting = max(1, (max_open_files() - _RESERVED_FILES) // _FILES_PER_JOB)
    return min(wanted or max(2, this_machine.core_count()), fitting)


def capacity_of(machine: LocalMachine, slots: int | None) -> Capacity:
    """Return what this machine offers now.

    By default there is a slot for each core, and a job that leases something is held back only by its lease.
    """
    from bringup.devices.holders import without_job
    from bringup.devices.status import DeviceStatus  # a local run only asks this module for its slots

    manager = machine.device_manager
    devices = DeviceStatus(manager).devices() if manager.devices else []
    quarantine_reason = manager.out_of_service()
    return Capacity(
        labels=machine.config.labels,
        slots=slots_of(slots),
        needs=manager.needs,
        devices=[_device_capacity(device, manager.busy.get(device["id"])) for device in devices],
        image_labels=machine.image_labels(),
        leases_need_slots=slots is not None,
        cores=len(capacity.cores()),
        memory=capacity.memory_bytes(),
        out_of_service=quarantine_reason,
        architecture=this_machine.architecture(),
        reserved_by=without_job(manager.reserved_by() or "") or None,
        is_quarantined=bool(quarantine_reason),
        group=machine.config.group,
    )


def _device_capacity(device: Mapping[str, Any], why_busy: str | None) -> DeviceCapacity:
    from bringup.devices.holders import without_job

    others = [without_job(holder["name"]) for holder in device["holders"] if holder["pid"] != os.getpid()]
    taken_by = others[0] if others else device["busy"] or (why_busy and f"another process ({why_busy})")
    return DeviceCapacity(device["id"], device["kind"], list(device["labels"]), device["reason"], taken_by)
