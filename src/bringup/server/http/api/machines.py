"""Serve the routes for the machines that run the server's jobs: its agents, or else its own."""

import time
from collections.abc import Mapping
from typing import Literal

from fastapi import APIRouter, Request

from bringup import __version__
from bringup.errors import NotFound, one_of, quoted
from bringup.server.fleet.callers import TheFleet, fleet_of
from bringup.server.fleet.host import AgentHost
from bringup.server.http.api.models import Line, RequestModel, ResponseModel
from bringup.server.http.context import Admin, TheCaller, TheServer, audit, server_of
from bringup.server.queue.host_pool import HostPool
from bringup.server.queue.hosts import Host
from bringup.server.queue.local_host import LocalHost
from bringup.server.runs.queries import borrowers_of_devices
from bringup.store.drains import DrainRecord, DrainStore
from bringup.store.run_json import Borrower, Time

router = APIRouter(prefix="/machines", tags=["machines"])

State = Literal["ready", "draining", "drained", "outdated", "out_of_service", "offline"]


class MachineDevice(ResponseModel):
    """This is a device, as its machine last reported it."""

    id: str
    kind: str
    state: Literal["free", "leased", "quarantined"]
    borrower: Borrower | None


class DrainDetails(ResponseModel):
    """This says why a machine was drained, by whom and when. Of a drain by bringup 0.1, none of that is known."""

    reason: str
    actor: str
    time: Time | None


class NewDrain(RequestModel):
    """This has the reason for a drain."""

    reason: Line = ""


def drain_record(body: NewDrain | None, actor: str) -> DrainRecord:
    """Return the record of a drain that begins now."""
    return DrainRecord(body.reason.strip() if body else "", actor, time.time())


class ListedMachine(ResponseModel):
    """This is a machine with its state, labels and devices."""

    name: str
    state: State
    reason: str | None
    """Why it is out of service."""
    disk_warning: str | None
    """That a disk is filling up, which keeps no job away yet."""
    quarantined: bool
    """Whether it stays out of service until it is restored."""
    drained: bool
    """Whether an admin has drained it, whatever its state."""
    drain: DrainDetails | None
    version: str
    outdated: bool
    """Whether it runs an earlier release, and so may not take every job."""
    last_heard: Time
    os: str
    architecture: str
    labels: list[str] | None
    """Null if it takes any."""
    group: str | None
    """Null for the default group."""
    reserved: bool
    """Whether its group is reserved for some repositories."""
    slots: int
    running: int
    """How many jobs are running."""
    devices: list[MachineDevice]


@router.get("")
def list_machines(_: TheCaller, server: TheServer) -> list[ListedMachine]:
    """List the machines. An agent is listed until it is removed, with what it last reported."""
    borrowers = borrowers_of_devices(server)
    with server.dispatcher.lock:
        return [_listed(host, server.dispatcher.pool, borrowers) for _, host in sorted(server.dispatcher.hosts.items())]


def _listed(host: Host, pool: HostPool, borrowers: Mapping[tuple[str | None, str], Borrower]) -> ListedMachine:
    agent, capacity = host if isinstance(host, AgentHost) else None, host.capacity
    return ListedMachine(
        name=host.name,
        state=_state(host, agent),
        reason=capacity.out_of_service,
        disk_warning=capacity.disk_warning,
        quarantined=capacity.is_quarantined,
        drained=bool(host.drain),
        drain=DrainDetails(**host.drain._asdict()) if host.drain else None,
        outdated=bool(agent and agent.is_outdated),
        version=agent.session.version if agent else __version__,
        last_heard=agent.seen if agent else time.time(),
        os=capacity.os,
        architecture=capacity.architecture,
        labels=None if capacity.labels is None else list(capacity.labels),
        group=capacity.group,
        reserved=host.group in pool.reserved_groups,
        slots=capacity.slots,
        running=len(host.entries),
        devices=[
            MachineDevice(
                id=one.id, kind=one.kind, state=host.device_state(one), borrower=borrowers.get((host.name, one.id))
            )
            for one in capacity.devices
        ],
    )


def _state(host: Host, agent: AgentHost | None) -> State:
    if agent and not agent.is_connected:
        return "offline"
    if agent and agent.is_too_old:
        return "outdated"
    if host.closed:
        return "draining" if host.entries else "drained"
    return "out_of_service" if host.capacity.out_of_service else "ready"


class MachineDrain(ResponseModel):
    """This says whether a machine is draining, and how many jobs it runs."""

    draining: bool
    running: int
    """How many jobs are running."""


@router.get("/{machine}/drain")
def get_machine_drain(_: TheCaller, machine: str, request: Request) -> MachineDrain:
    """Tell whether a machine is draining."""
    return _drain_state(machine, request)


def _drain_state(machine: str, request: Request) -> MachineDrain:
    host = _named(request, machine)
    if isinstance(host, AgentHost):
        return MachineDrain(draining=bool(host.drain) or host.is_leaving, running=len(host.placements))
    return MachineDrain(draining=bool(host.drain), running=len(host.entries))


@router.put("/{machine}/drain")
def drain_machine(by: Admin, machine: str, request: Request, body: NewDrain | None = None) -> MachineDrain:
    """Let a machine's jobs end, and give it no more. That outlasts restarts of its agent and of the server."""
    _set_drain(request, machine, drain := drain_record(body, by.name))
    audit(request, "agent.drain", f"{machine}: {drain.reason}" if drain.reason else machine)
    return _drain_state(machine, request)


@router.delete("/{machine}/drain")
def undrain_machine(_: Admin, machine: str, request: Request) -> MachineDrain:
    """Give a machine jobs again."""
    _set_drain(request, machine, None)
    audit(request, "agent.undrain", machine)
    return _drain_state(machine, request)


def _named(request: Request, machine: str) -> Host:
    if fleet := fleet_of(request):
        return fleet.named(machine)
    if machine not in (hosts := server_of(request).dispatcher.hosts):
        raise NotFound(f"there is no machine {quoted(machine)}", one_of(machine, hosts))
    return hosts[machine]


def _set_drain(request: Request, machine: str, drain: DrainRecord | None) -> None:
    server, fleet = server_of(request), fleet_of(request)
    with server.dispatcher.lock:
        host = _named(request, machine)
        DrainStore(server.database).save(machine, drain)
        if fleet:
            fleet.set_drain(fleet.named(machine), drain)
        elif isinstance(host, LocalHost):
            host.set_drain(drain)


@router.delete("/{machine}", status_code=204)
def remove_machine(_: Admin, machine: str, fleet: TheFleet, request: Request) -> None:
    """Remove an agent. Its jobs count as lost, its agent exits, and any token may take its name."""
    fleet.remove(fleet.named(machine), f"{machine} was removed while it ran")
    audit(request, "agent.remove", machine)
