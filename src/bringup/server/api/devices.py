"""The devices of the server's own machine."""

from __future__ import annotations

from typing import Literal

from fastapi import APIRouter, Request, Response

from bringup.devices.lab import Lab
from bringup.devices.quarantine import MACHINE
from bringup.devices.status import Status
from bringup.errors import one_of, quoted
from bringup.server.api.models import Answer, Line, Time, Wish, verbatim
from bringup.server.errors import NotFound
from bringup.server.web import Admin, TheServer, audit

router = APIRouter(prefix="/devices", tags=["devices"])


class Quarantine(Wish):
    reason: Line = ""


class Claim(Answer):
    name: str
    uid: int
    pid: int
    since: Time
    whole_machine: bool
    devices: int
    cores: int
    memory_bytes: int
    disk_bytes: int


class Device(Answer):
    id: str
    kind: str
    state: Literal["free", "leased", "quarantined"]
    labels: list[str]
    nodes: list[str]
    reason: str | None
    """Of its quarantine."""
    busy: str | None
    """The process that has it open with no lease."""
    holders: list[Claim]
    waiters: list[Claim]


@router.get("", response_model=list[Device])
def list_devices(server: TheServer) -> Response:
    """There are none if the server runs no jobs itself."""
    return verbatim(Status(server.own_host.site.lab).devices() if server.own_host else [])


@router.put("/{device}/quarantine", status_code=204)
def quarantine_device(
    by: Admin, device: str, server: TheServer, request: Request, wish: Quarantine | None = None
) -> None:
    """Give it to no more jobs. One that has it is left to finish. `@machine` stands for the whole machine."""
    reason = (wish and wish.reason) or f"{by.name} said so"
    _lab_with(server, device).quarantine.add(device, reason)
    _tell_the_queue(server)
    audit(request, "device.quarantine", f"{device}: {reason}")


@router.delete("/{device}/quarantine", status_code=204)
def restore_device(_: Admin, device: str, server: TheServer, request: Request) -> None:
    _lab_with(server, device).quarantine.remove(device)
    _tell_the_queue(server)
    audit(request, "device.restore", device)


def _lab_with(server: TheServer, device: str) -> Lab:
    if not server.own_host:
        raise NotFound("the server runs no jobs itself", "use 'bringup devices' on the machine that has the device")
    lab = server.own_host.site.lab
    if device not in (known := [*(one.id for one in lab.devices), MACHINE]):
        raise NotFound(f"there is no device {quoted(device)}", one_of(device, known))
    return lab


def _tell_the_queue(server: TheServer) -> None:
    if server.own_host and server.own_host.look_again():
        server.dispatcher.reconsider()
