"""Serve the routes for the server as a whole: its queue, draining it, and its version."""

from fastapi import APIRouter, Request, Response

from bringup import __version__
from bringup.server.core import Server
from bringup.server.http.api.machines import NewDrain, drain_record
from bringup.server.http.api.models import ResponseModel, raw_json_response
from bringup.server.http.context import Admin, TheCaller, TheServer, audit
from bringup.server.queue.anonymous import anonymize_jobs
from bringup.server.runs.queries import running_jobs, waiting_jobs
from bringup.store.run_json import Queue

router = APIRouter(tags=["server"])


class Drain(ResponseModel):
    """This says whether the server is draining, and how many jobs it has."""

    draining: bool
    running: int
    """How many jobs are running."""
    waiting: int
    """How many jobs wait for a machine."""


class Version(ResponseModel):
    """This has the server's version of bringup."""

    version: str


@router.get("/queue", response_model=Queue)
def get_queue(caller: TheCaller, server: TheServer) -> Response:
    """List the jobs that run, and the first 1,000 that wait, each with the reason."""
    waiting = anonymize_jobs(server, waiting_jobs(server), caller)
    return raw_json_response({"waiting": waiting, "running": anonymize_jobs(server, running_jobs(server), caller)})


@router.get("/drain")
def get_drain(_: TheCaller, server: TheServer) -> Drain:
    """Tell whether the server is draining."""
    return _drain_state(server)


def _drain_state(server: Server) -> Drain:
    queue = server.dispatcher
    return Drain(draining=queue.is_draining, running=len(queue.running()), waiting=len(queue.waiting()))


@router.put("/drain")
def start_draining(by: Admin, server: TheServer, request: Request, body: NewDrain | None = None) -> Drain:
    """Take events, but start no more jobs. A restart ends that."""
    server.drain(draining=True, why=(drain := drain_record(body, by.name)))
    audit(request, "drain.start", drain.reason)
    return _drain_state(server)


@router.delete("/drain")
def stop_draining(_: Admin, server: TheServer, request: Request) -> Drain:
    """Start jobs again."""
    server.drain(draining=False)
    audit(request, "drain.stop")
    return _drain_state(server)


@router.get("/drain/own")
def count_own_jobs(_: TheCaller, server: TheServer) -> int:
    """Count the jobs that run on the server's own machine, and so would start afresh after a restart."""
    return sum(entry.host is server.local_host for entry in server.dispatcher.running())


@router.delete("/device-labels/{label:path}", status_code=204)
def forget_device_label(_: Admin, label: str, server: TheServer, request: Request) -> None:
    """Let the jobs of a label run without a device again, once no machine leases one for it."""
    server.dispatcher.forget_device_label(label.lower())
    audit(request, "label.forget", label)


@router.get("/version")
async def get_version(_: TheCaller) -> Version:
    """Return the server's version."""
    return Version(version=__version__)
