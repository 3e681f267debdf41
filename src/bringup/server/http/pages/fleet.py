"""Render the pages of the machines, the devices and the queue."""

import time
from collections import defaultdict
from functools import lru_cache

from fastapi import APIRouter, Request, Response

from bringup.errors import BringupError, one_of, quoted
from bringup.server.core import Server
from bringup.server.http.api.machines import list_machines
from bringup.server.http.context import TheCaller, TheServer
from bringup.server.http.pages.rendering import page
from bringup.server.queue.anonymous import anonymize_jobs, declared_labels
from bringup.server.reports.capacity import LabelDemand, demands_of, shortage_among, usage_of
from bringup.server.runs.queries import running_jobs, waiting_jobs
from bringup.store.usage import UsageTotals
from bringup.units import DAY, whole_duration

router = APIRouter()

_PERIODS = {"1": "24 hours", "7": "7 days", "30": "30 days", "90": "90 days"}
_STALE_SECONDS = 10
_USAGE_PERIODS = {"24 hours": DAY, "7 days": 7 * DAY}
_USAGE_STALE_SECONDS = 30
_MAX_QUEUE_ROWS = 200


@router.get("/machines")
def machines_page(request: Request, caller: TheCaller, server: TheServer, days: str = "7") -> Response:
    """Show the machines, what runs on each, and how long jobs wait for them."""
    if days not in _PERIODS:
        raise BringupError(f"there are no figures for {quoted(days)} days", one_of(days, list(_PERIODS)))
    jobs = defaultdict(list)
    for job in anonymize_jobs(server, running_jobs(server), caller):
        jobs[job["machine"]].append(job)
    demands = _demands(server, int(days), int(time.time() / _STALE_SECONDS))
    if caller.visible is not None:
        declared = declared_labels(server)
        demands = [demand for demand in demands if declared.issuperset(demand.labels)]
    return page(
        request,
        "machines.html",
        machines=list_machines(caller, server),
        is_fleet=not server.local_host,
        jobs=jobs,
        periods=_PERIODS,
        days=days,
        demands=demands,
        shortage=shortage_among(demands),
    )


@lru_cache(len(_PERIODS))
def _demands(server: Server, days: int, _moment: int) -> list[LabelDemand]:
    return demands_of(server, days * DAY)


@router.get("/devices")
def devices_page(request: Request, caller: TheCaller, server: TheServer) -> Response:
    """Show the devices of all machines, with their holders, health and usage."""
    with server.dispatcher.lock:
        hosts = sorted(server.dispatcher.hosts.values(), key=lambda host: host.name)
    return page(
        request,
        "devices.html",
        hosts=[host for host in hosts if host.capacity.devices],
        holders={
            (job["machine"], device): job
            for job in anonymize_jobs(server, running_jobs(server), caller)
            for device in job["devices"]
        },
        uses=_uses(server, int(time.time() / _USAGE_STALE_SECONDS)),
    )


@lru_cache(1)
def _uses(server: Server, _moment: int) -> dict[str, UsageTotals]:
    """Return the usage by the name of its period. On a new server, the last period is the time since it was set up."""
    uses: dict[str, UsageTotals] = {}
    for name, seconds in _USAGE_PERIODS.items():
        use = usage_of(server, seconds)
        if use.end - use.start < seconds:
            return uses | {whole_duration(use.end - use.start): use}
        uses[name] = use
    return uses


@router.get("/queue")
def queue_page(request: Request, caller: TheCaller, server: TheServer) -> Response:
    """Show which jobs wait and why, and which run where."""
    return page(
        request,
        "queue.html",
        waiting=anonymize_jobs(server, waiting_jobs(server, limit=_MAX_QUEUE_ROWS + 1), caller),
        running=anonymize_jobs(server, running_jobs(server), caller),
        limit=_MAX_QUEUE_ROWS,
        is_draining=server.dispatcher.is_draining,
        drain=server.dispatcher.drain,
    )
