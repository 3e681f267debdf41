"""Keep the machines that a server's jobs can go to, and choose one for a job."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence

from bringup.errors import Conflict, NotFound, one_of, quoted
from bringup.server.queue.hosts import Host, QueueEntry, Requirements

_MAX_DEVICE_LABELS = 10_000  # an agent could report new ones for ever


class HostPool:
    """These are a dispatcher's machines. The caller holds its lock, except to look machines up by their labels."""

    def __init__(self, lock: threading.RLock, device_labels: Iterable[str]) -> None:
        self.hosts: dict[str, Host] = {}
        self.device_labels = set(device_labels)  # all that have ever leased a device, on any machine
        self.reserved_groups: Mapping[str, Collection[str]] = {}  # each with its repositories' owner/name
        self._lock = lock
        self._candidates: dict[Requirements, list[Host]] = {}
        self._maybe_free: dict[Requirements, dict[Host, None]] = {}  # the candidates that are not known to be full

    def refresh(self) -> None:
        """Forget what was worked out about the machines, after one has changed."""
        self._candidates.clear()
        self._maybe_free.clear()
        for host in self.hosts.values():
            host.reserved_for = None
            if len(self.device_labels) < _MAX_DEVICE_LABELS:
                self.device_labels |= host.capacity.device_labels()

    def note_room(self, host: Host) -> None:
        """Take note that a job has left a machine."""
        for requirements, maybe_free in self._maybe_free.items():
            if host in self._candidates[requirements]:
                maybe_free[host] = None

    def hosts_with(self, labels: Sequence[str]) -> list[Host]:
        """Return the machines that have these labels. One that leases a device anywhere must do so there too."""
        with self._lock:
            leased = self.device_labels.intersection(map(str.lower, labels))
            hosts = [host for host in self.hosts.values() if host.capacity.has(labels)]
            return [host for host in hosts if leased <= host.capacity.device_labels()]

    def machines_with_device(self, device: str) -> list[str]:
        """Return the names of the machines that have a device with this id or label."""
        with self._lock:
            return sorted(name for name, host in self.hosts.items() if device.lower() in host.capacity.device_labels())

    def forget_device_label(self, label: str) -> None:
        """Take a label out of `device_labels`, or raise an error if a machine still leases a device for it."""
        if label not in self.device_labels:
            raise NotFound(f"{quoted(label)} is no label of a device", one_of(label, sorted(self.device_labels)))
        for host in self.hosts.values():
            if label in host.capacity.device_labels():
                remedy = "take the label out of that machine's config.toml and restart it, or remove the machine"
                raise Conflict(f"{quoted(label)} still leases a device on {host.name}", remedy)
        self.device_labels.remove(label)

    def allowed_groups(self, repository: str) -> frozenset[str]:
        """Return the groups that are reserved for a repository."""
        groups = self.reserved_groups.items()
        return frozenset(group for group, names in groups if repository.lower() in map(str.lower, names))

    def is_open(self, group: str, allowed_groups: Collection[str]) -> bool:
        """Tell whether a group's machines take the jobs of a repository with these `allowed_groups`."""
        return group not in self.reserved_groups or group in allowed_groups

    def has_group(self, group: str) -> bool:
        """Tell whether a group is reserved, or any machine is in it, even one that is offline."""
        return group in self.reserved_groups or any(host.group == group for host in self.hosts.values())

    def required_group(self, entry: QueueEntry) -> str | None:
        """Return the group that a job must run in. One that this server does not have is ignored."""
        group = entry.requirements.group
        return group if group and self.has_group(group) else None

    def hosts_for(self, entry: QueueEntry) -> list[Host]:
        """Return the machines that a job's labels, group, repository, --gpus and kept files allow."""
        if entry.requirements not in self._candidates:
            group = self.required_group(entry)
            hosts = [
                host
                for host in self.hosts_with(entry.labels)
                if entry.pinned in (None, host.name)
                and group in (None, host.group)
                and self.is_open(host.group, entry.requirements.allowed_groups)
            ]
            if entry.requirements.wants_gpu:  # if none has a known card, a container engine may know of one
                hosts = [host for host in hosts if host.capacity.has_nvidia_card()] or hosts
            preferred = [host for host in hosts if host.name not in entry.requirements.avoided]
            if len(preferred) < len(hosts) and not all(host.why_never(entry) for host in preferred):
                hosts = preferred
            self._candidates[entry.requirements] = hosts
        return self._candidates[entry.requirements]

    def best_host(self, entry: QueueEntry) -> Host | None:
        """Return the machine to start a job on. If none is free, a large job reserves one."""
        hosts = self.hosts_for(entry)
        if (maybe_free := self._maybe_free.get(entry.requirements)) is None:
            maybe_free = self._maybe_free[entry.requirements] = dict.fromkeys(hosts)
        for host in sorted(maybe_free, key=lambda host: (-host.cache_affinity(entry), len(host.entries))):
            if not host.why_blocked(entry):
                return host
            if not host.reserved_for:
                del maybe_free[host]
        if not any(host.reserved_for and host.reserved_for.requirements == entry.requirements for host in hosts):
            fitting = [
                host
                for host in hosts
                if not host.reserved_for and host.need_of(entry).is_large and not host.why_never(entry)
            ]
            if fitting:
                min(fitting, key=lambda host: len(host.entries)).reserved_for = entry
        return None

    def has_reservation(self, entry: QueueEntry) -> bool:
        """Tell whether a machine is being emptied for a job."""
        return any(host.reserved_for is entry for host in self.hosts_for(entry))
