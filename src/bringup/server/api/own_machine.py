"""The server's own machine, as `bringup devices` shows it."""

from __future__ import annotations

from fastapi import APIRouter, Response

from bringup.devices.status import Status
from bringup.server.api.devices import Claim
from bringup.server.api.models import Answer, verbatim
from bringup.server.web import TheServer

router = APIRouter(tags=["devices"])


class Machine(Answer):
    in_service: bool
    reason: str | None
    holders: list[Claim]
    waiters: list[Claim]


@router.get("/devices/machine", response_model=Machine | None)
def get_own_machine(server: TheServer) -> Response:
    """Null if the server runs no jobs itself."""
    return verbatim(server.own_host and Status(server.own_host.site.lab).machine())
