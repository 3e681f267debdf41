"""Serve the routes that reserve groups of machines for repositories."""

from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import Field

from bringup.config.model import check_group_name
from bringup.errors import NotFound, one_of, quoted
from bringup.server.http.api.models import Line, RequestModel, ResponseModel
from bringup.server.http.context import Admin, TheServer, audit
from bringup.server.queue.host_pool import HostPool
from bringup.store.reserved_groups import ReservedGroupStore
from bringup.worker.labels import group_key

router = APIRouter(prefix="/groups", tags=["machines"])


class GroupReservation(RequestModel):
    """This names the repositories that a group is reserved for."""

    repos: Annotated[list[Line], Field(min_length=1, max_length=1000)]


class MachineGroup(ResponseModel):
    """This is a group of machines."""

    name: str
    machines: list[str]
    repos: list[str] | None
    """The owner/name of each repository that it is reserved for, or null if it is open to all."""


@router.get("")
def list_groups(_: Admin, server: TheServer) -> list[MachineGroup]:
    """List the groups that have a machine or are reserved."""
    pool = server.dispatcher.pool
    with server.dispatcher.lock:
        names = {*pool.reserved_groups, *(host.group for host in pool.hosts.values())}
        return [_described(name, pool) for name in sorted(names)]


@router.put("/{group}/reservation")
def reserve_group(_: Admin, group: str, body: GroupReservation, server: TheServer, request: Request) -> MachineGroup:
    """Give a group's machines the jobs of these repositories alone. Jobs that already run there go on."""
    check_group_name(group)
    repos = [server.repos.named(name) for name in body.repos]
    ReservedGroupStore(server.database).reserve(group_key(group), [repo.id for repo in repos])
    server.load_reserved_groups()
    audit(request, "group.reserve", f"{group}: {', '.join(repo.name for repo in repos)}")
    with server.dispatcher.lock:
        return _described(group_key(group), server.dispatcher.pool)


@router.delete("/{group}/reservation", status_code=204)
def release_group(_: Admin, group: str, server: TheServer, request: Request) -> None:
    """Open a group's machines to all repositories."""
    if group_key(group) not in (reserved := server.dispatcher.pool.reserved_groups):
        raise NotFound(f"there is no reserved group {quoted(group)}", one_of(group, reserved))
    ReservedGroupStore(server.database).release(group_key(group))
    server.load_reserved_groups()
    audit(request, "group.release", group)


def _described(name: str, pool: HostPool) -> MachineGroup:
    machines = sorted(host.name for host in pool.hosts.values() if host.group == name)
    repos = list(pool.reserved_groups[name]) if name in pool.reserved_groups else None
    return MachineGroup(name=name, machines=machines, repos=repos)
