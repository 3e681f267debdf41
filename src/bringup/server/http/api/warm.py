"""Serve the routes for the warm caches and snapshots of the server and of its agents."""

import asyncio

from fastapi import APIRouter, Request
from pydantic import TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool

from bringup.errors import BringupError
from bringup.server.core import Server
from bringup.server.fleet.callers import fleet_of
from bringup.server.fleet.fleet import Fleet
from bringup.server.fleet.host import AgentHost
from bringup.server.http.api.storage import Repository
from bringup.server.http.context import (
    TheCaller,
    TheServer,
    audit,
    require_role,
)
from bringup.system import this_machine
from bringup.warm.report import WarmReport, warm_report

router = APIRouter(prefix="/cache/warm", tags=["storage"])

_AGENT_SECONDS = 20
_REPORT = TypeAdapter(WarmReport)


@router.get("")
async def list_warm_files(
    caller: TheCaller, server: TheServer, request: Request, repo: Repository = ""
) -> list[WarmReport]:
    """Sum up the warm caches and snapshots of the server, and then those of each agent."""
    repository = await run_in_threadpool(server.repos.full_name, repo, caller.visible)
    reports = await _reports(server, request, repository or "", clear=False)
    if caller.visible is not None:
        visible = {name.lower() for name in caller.visible}  # as the folders of warm files are named
        for report in reports:
            report["caches"] = [cache for cache in report["caches"] if cache["repository"] in visible]
    return reports


@router.delete("")
async def clear_warm_files(
    caller: TheCaller, server: TheServer, request: Request, repo: Repository = ""
) -> list[WarmReport]:
    """Remove the warm caches and snapshots of the server and of each agent that answers, and sum them up."""
    repository = await run_in_threadpool(server.repos.full_name, repo, caller.visible)
    require_role(request, "admin", repository)
    reports = await _reports(server, request, repository or "", clear=True)
    await run_in_threadpool(audit, request, "cache.clear", f"{repo or 'every repository'}: warm files")
    return reports


async def _reports(server: Server, request: Request, repository: str, *, clear: bool) -> list[WarmReport]:
    arguments = server.home, this_machine.host_name(), server.config.warm.quota_bytes, repository
    reports = [await run_in_threadpool(warm_report, *arguments, clear=clear)]
    if fleet := fleet_of(request):
        reports += await asyncio.gather(
            *(_of_agent(fleet, host, repository, clear) for _, host in sorted(fleet.hosts.items()))
        )
    return reports


async def _of_agent(fleet: Fleet, host: AgentHost, repository: str, clear: bool) -> WarmReport:
    try:
        answer = await fleet.bridge.ask(host, "warm", {"repository": repository, "clear": clear}, _AGENT_SECONDS)
        return _REPORT.validate_python(answer)
    except (BringupError, ValidationError) as error:
        return WarmReport(machine=host.name, quota=None, caches=[], error=str(error))
