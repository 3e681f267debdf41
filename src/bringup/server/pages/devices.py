"""The devices of all machines, with their holders, health and use."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from fastapi import APIRouter, Request, Response

from bringup.server.core import Server
from bringup.server.listing import running_jobs
from bringup.server.pages.rendering import page
from bringup.server.usage import Stay, busy_seconds
from bringup.server.web import TheServer
from bringup.tuples import NamedTuple

router = APIRouter()

_PERIODS = {"24 hours": 86_400, "7 days": 7 * 86_400}
_STALE_SECONDS = 30


class Use(NamedTuple):
    """By machine and device."""

    shares: Mapping[tuple[str, str], float]  # of the time
    jobs: Mapping[tuple[str, str], int]


@router.get("/devices")
def devices_page(request: Request, server: TheServer) -> Response:
    with server.dispatcher.lock:
        hosts = sorted(server.dispatcher.hosts.values(), key=lambda host: host.name)
    return page(
        request,
        "devices.html",
        hosts=[host for host in hosts if host.offer.devices],
        own_host=server.own_host,
        holders={(job["machine"], device): job for job in running_jobs(server) for device in job["devices"]},
        uses=_uses(server, int(time.time() / _STALE_SECONDS)),
    )


@lru_cache(1)
def _uses(server: Server, _period: int) -> dict[str, Use]:
    now, uses = time.time(), {}
    with server.dispatcher.lock:
        current = [Stay.of(ticket) for ticket in server.dispatcher.running()]
    stays = server.usage.since(now - max(_PERIODS.values())) + current
    for name, seconds in _PERIODS.items():
        recent = [stay for stay in stays if stay.ended > now - seconds]
        shares = {place: min(1, busy / seconds) for place, busy in busy_seconds(recent, now - seconds).items()}
        uses[name] = Use(shares, Counter((stay.machine, device) for stay in recent for device in stay.devices))
    return uses
