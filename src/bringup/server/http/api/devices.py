"""Serve the routes for the devices of the server's own machine, or of its agents."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool

from bringup.devices.quarantine import MACHINE
from bringup.devices.status import DeviceStatus
from bringup.devices.status_json import Device, Machine
from bringup.errors import BringupError, Conflict, NotFound, one_of, quoted
from bringup.server.core import Server
from bringup.server.fleet.callers import fleet_of
from bringup.server.fleet.fleet import Fleet
from bringup.server.fleet.host import AgentHost
from bringup.server.http.api.models import Line, RequestModel, raw_json_response
from bringup.server.http.context import Admin, TheCaller, TheServer, audit, server_of
from bringup.server.queue.anonymous import anonymize_claims
from bringup.server.queue.local_host import LocalHost
from bringup.server.runs.queries import borrowers_of_devices
from bringup.system.stop_token import POLL_SECONDS, StopToken
from bringup.worker.capacity import DeviceCapacity

router = APIRouter(prefix="/devices", tags=["devices"])


class Quarantine(RequestModel):
    """This has the reason for a quarantine."""

    reason: Line = ""


_LIST_SECONDS = 3
_CHANGE_SECONDS = 10
_DEVICES = TypeAdapter(list[Device])
MachineName = Annotated[str | None, Query(description="in a fleet, whose device it is, if several have one of that id")]


@router.get("", response_model=list[Device])
async def list_devices(caller: TheCaller, server: TheServer, request: Request) -> Response:
    """List the devices, with the jobs that hold them or wait for them."""
    if fleet := fleet_of(request):
        devices = await _fleet_devices(fleet)
    else:
        devices = await run_in_threadpool(lambda: DeviceStatus(_local_host(server).machine.device_manager).devices())
    borrowers = await run_in_threadpool(borrowers_of_devices, server)
    own_name = server.local_host.name if server.local_host else None
    for device in devices:
        await run_in_threadpool(anonymize_claims, server, device, caller)
        device["borrower"] = borrowers.get((device.get("machine", own_name), device["id"]))
    return raw_json_response(devices)


@router.get("/machine", response_model=Machine | None)
def get_own_machine(caller: TheCaller, server: TheServer) -> Response:
    """Describe the server's own machine, or return null if the server runs no jobs itself."""
    if not server.local_host:
        return raw_json_response(None)
    machine = DeviceStatus(server.local_host.machine.device_manager).machine()
    anonymize_claims(server, machine, caller)
    return raw_json_response(machine)


@router.put("/{device}/quarantine", status_code=204)
async def quarantine_device(
    by: Admin, device: str, request: Request, body: Quarantine | None = None, machine: MachineName = None
) -> None:
    """Give a device to no more jobs. One that has it is left to finish. `@machine` stands for the whole machine."""
    reason = (body and body.reason.strip()) or f"{by.name} said so"
    subject = await _change(request, machine, device, reason)
    await run_in_threadpool(audit, request, "device.quarantine", f"{subject}: {reason}")


@router.delete("/{device}/quarantine", status_code=204)
async def restore_device(_: Admin, device: str, request: Request, machine: MachineName = None) -> None:
    """End the quarantine of a device."""
    subject = await _change(request, machine, device, "")
    await run_in_threadpool(audit, request, "device.restore", subject)


async def _change(request: Request, machine: str | None, device: str, reason: str) -> str:
    """Quarantine a device, or with no reason restore it. Returns its full name."""
    if fleet := fleet_of(request):
        return f"{await _change_on_agent(fleet, machine, device, reason)}/{device}"
    await run_in_threadpool(_change_locally, server_of(request), machine, device, reason)
    return device


def _change_locally(server: Server, machine: str | None, device: str, reason: str) -> None:
    host = _local_host(server)
    manager = host.machine.device_manager
    if machine not in (None, host.name):
        raise NotFound(f"there is no machine {quoted(machine or '')}")
    if device not in (known := [*(one.id for one in manager.devices), MACHINE]):
        raise NotFound(f"there is no device {quoted(device)}", one_of(device, known))
    manager.quarantine.change(device, reason)
    host.refresh_capacity()


def _local_host(server: Server) -> LocalHost:
    if not server.local_host:
        raise NotFound("the server runs no jobs itself")
    return server.local_host


async def _fleet_devices(fleet: Fleet) -> list[Device]:
    hosts = [host for _, host in sorted(fleet.hosts.items()) if host.capacity.devices]
    lists = zip(hosts, await asyncio.gather(*(_devices_on(fleet, host) for host in hosts)), strict=True)
    return [{**device, "machine": host.name} for host, devices in lists for device in devices]


async def _change_on_agent(fleet: Fleet, machine: str | None, device: str, reason: str) -> str:
    """Quarantine or restore an agent's device, wait until the queue knows, and return the agent's name."""
    host = _owner(fleet, machine, device)
    await fleet.bridge.ask(host, "quarantine", {"device": device, "reason": reason}, _CHANGE_SECONDS)
    deadline = StopToken(_LIST_SECONDS)
    while _quarantines(host).get(device, False) != bool(reason) and not deadline.stopped:
        await asyncio.sleep(POLL_SECONDS)
    return host.name


async def _devices_on(fleet: Fleet, host: AgentHost) -> list[Device]:
    with suppress(BringupError, ValidationError):
        told = await fleet.bridge.ask(host, "devices", None, _LIST_SECONDS)
        return _DEVICES.validate_python(told)
    return list(map(_as_last_reported, host.capacity.devices))


def _as_last_reported(device: DeviceCapacity) -> Device:
    return Device(
        id=device.id,
        kind=device.kind,
        labels=device.labels,
        reason=device.quarantined,
        state="unknown",
        nodes=[],
        busy=None,
        holders=[],
        waiters=[],
    )


def _owner(fleet: Fleet, machine: str | None, device: str) -> AgentHost:
    hosts = [fleet.named(machine)] if machine else list(fleet.hosts.values())
    if not (owners := [host for host in hosts if device in _quarantines(host)]):
        known = sorted({one for host in hosts for one in _quarantines(host)})
        raise NotFound(f"there is no device {quoted(device)}", one_of(device, known))
    if len(owners) > 1:
        raise Conflict(f"{len(owners)} machines have a '{device}'", f"name one, such as {owners[0].name}")
    return owners[0]


def _quarantines(host: AgentHost) -> dict[str, bool]:
    devices = {device.id: bool(device.quarantined) for device in host.capacity.devices}
    return devices | {MACHINE: host.capacity.is_quarantined}
