"""Say why a job waits for a machine."""

import time
from collections.abc import Sequence

from bringup.server.queue.host_pool import HostPool
from bringup.server.queue.hosts import Host, QueueEntry
from bringup.store.drains import DrainRecord
from bringup.system import this_machine
from bringup.worker.labels import processors_named, system_named

_NAMED_HOSTS = 3


def why_no_host_takes(entry: QueueEntry, hosts: Sequence[Host]) -> str:
    """Say why none of the machines that have a job's labels has taken it. Those that never could are left out."""
    if capable := [host for host in hosts if not host.why_incapable(entry)]:
        reasons = [f"{host.name} {host.why_blocked(entry) or 'is about to take it'}" for host in capable[:_NAMED_HOSTS]]
    else:
        reasons = [f"{host.name} {host.why_incapable(entry)}" for host in hosts[:_NAMED_HOSTS]]
    if entry.pinned:
        return f"its files are on {entry.pinned}, and {reasons[0]}"
    if more := len(capable or hosts) - len(reasons):
        reasons.append(f"{more} more {'machines' if more > 1 else 'machine'} cannot take it either")
    return "; ".join(reasons) if capable else f"no machine can ever run it: {'; '.join(reasons)}"


def why_no_host(entry: QueueEntry, pool: HostPool) -> str:
    """Say why a job's labels, group, repository or kept files allow no machine."""
    labels = entry.request.leg.runs_on
    if entry.pinned:
        return f"its files are on {entry.pinned}, which {_why_not_pinned_host(entry, pool)}; rerun it instead"
    if not pool.hosts:
        return "no machine has joined"
    if reason := _why_no_group_takes(entry, pool):
        return reason
    for label in labels:
        if pool.hosts_with([label]):
            continue
        if label.lower() in pool.device_labels:
            remedy = f"if it needs none any more, run 'bringup machines forget-label {label}'"
            return f"no machine has a device for the label '{label}'; {remedy}"
        return f"no machine has the label '{label}'"
    return f"no one machine has all of the labels {', '.join(labels)}"


def _why_not_pinned_host(entry: QueueEntry, pool: HostPool) -> str:
    if not (host := pool.hosts.get(entry.pinned or "")):
        return "is no longer in the fleet"
    if not pool.is_open(host.group, entry.requirements.allowed_groups):
        return "is now reserved for other repositories"
    return "no longer has its labels" if pool.required_group(entry) in (None, host.group) else "is not in its group"


def _why_no_group_takes(entry: QueueEntry, pool: HostPool) -> str | None:
    remedy = "an admin can change that with 'bringup group reserve'"
    if group := pool.required_group(entry):
        if not pool.is_open(group, entry.requirements.allowed_groups):
            return f"the group '{group}' is reserved for other repositories; {remedy}"
        if not any(host.group == group for host in pool.hosts.values()):
            return f"no machine has joined the group '{group}'"
        labels = entry.request.leg.runs_on
        return f"no machine of the group '{group}' has the label{'s' if labels[1:] else ''} {', '.join(labels)}"
    if groups := sorted({host.group for host in pool.hosts_with(entry.labels)}):
        return f"the machines with its labels are reserved for other repositories, in '{groups[0]}'; {remedy}"
    return None


def why_draining(drain: DrainRecord) -> str:
    """Say that a machine or the server is draining, as the rest of a sentence that starts with its name."""
    if not drain.reason:
        return "is draining"
    since = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(drain.time))
    return f"is draining: {drain.reason} ({drain.actor}, {since})"


def why_no_machine_fits(entry: QueueEntry, pool: HostPool) -> str | None:
    """Name a label for an operating system or a processor that neither the server nor any machine has."""
    if pool.hosts_for(entry):
        return None
    systems = {None, this_machine.OS, *(host.capacity.os for host in pool.hosts.values())}
    architectures = {this_machine.architecture(), *(host.capacity.architecture for host in pool.hosts.values())}
    for label in entry.request.leg.runs_on:
        if label.lower() in pool.device_labels:  # its machine may come back
            continue
        if system_named(label) not in systems:
            return f"'{label}' asks for {system_named(label)}, and none is here"
        is_given = any(host.capacity.has([label]) for host in pool.hosts.values())
        if (processors := processors_named(label)) and architectures.isdisjoint(processors) and not is_given:
            return f"'{label}' asks for {processors[0]}, and none is here"
    return None
