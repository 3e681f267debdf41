"""Relay the frames of a shell to the agent that has its job. An RPC opens it, and the agent calls for the rest."""

import asyncio
import math
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from bringup.errors import BringupError, Conflict, Gone
from bringup.server.fleet.affinity import run_arguments
from bringup.server.fleet.callers import TheHost
from bringup.server.fleet.fleet import Fleet
from bringup.server.fleet.host import AgentHost
from bringup.server.fleet.outdated_agents import downgraded_shell_request
from bringup.server.fleet.request_memory import AgentRoute
from bringup.server.http.api.downloads import BYTES, DownloadResponse, read_pieces
from bringup.server.http.api.models import raw_json_response
from bringup.store.records import RunRecord
from bringup.worker.shell.frames import UNKNOWN_CODE, FrameKind, FrameReader, frame
from bringup.worker.shell.session import ShellRequest

router = APIRouter(prefix="/shells/{shell}", route_class=AgentRoute)

_OPEN_SECONDS = 20
_CHECK_SECONDS = 0.5


class _Shell:
    """This relays an open shell on an agent. `reader` and `writer` lead to its user."""

    def __init__(
        self, host: AgentHost, shell_request: ShellRequest, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.id = secrets.token_hex(16)
        self.host = host
        self.shell_request = shell_request
        self.opened: asyncio.Future[object] = asyncio.Future()  # the agent listens for input
        self.is_broken = False
        self.code: int | None = None
        self.supervisor: asyncio.Task[None]
        self.reader, self.writer = reader, writer
        self._frames = FrameReader()
        self._received = 0

    async def read_input(self) -> AsyncIterator[bytes]:
        if not self.opened.done():
            self.opened.set_result(None)
        try:
            async for piece in read_pieces(self.reader):
                yield piece
        except asyncio.CancelledError:
            self.is_broken = True
            raise

    def forward_output(self, piece: bytes, offset: int) -> None:
        """Pass on only whole frames, so that the server can add a last one of its own. A piece may come twice."""
        if offset == self._received:
            self._received += len(piece)
            for kind, data in self._frames.feed(piece):
                self.send_frame(kind, data)

    def send_frame(self, kind: int, data: bytes) -> None:
        if self.code is None and not self.writer.is_closing():
            self.writer.write(frame(kind, data))
        if self.code is None and kind == FrameKind.EXIT and data:
            self.code = data[0]


_open: dict[str, _Shell] = {}


async def connect_through_agent(
    fleet: Fleet, run: RunRecord, shell_request: ShellRequest, why_end: Callable[[], str], ended: Callable[[int], None]
) -> socket.socket:
    """Start a shell on the agent that has a job's files, and return the socket to it."""
    if not (name := run.kept_job_machines().get(shell_request.job)):
        raise Conflict(f"the files of '{run.jobs[shell_request.job].leg.name}' were not kept")
    if not (host := fleet.hosts.get(name)):
        raise Conflict(f"the job's files are on {name}, which is no longer in the fleet")
    if host.is_outdated and not shell_request.trusted:  # it would show all of the machine's variables
        cause = f"{name} runs bringup {host.session.version}, which lacks the limits on a developer's shell"
        raise Conflict(cause, "upgrade its agent, which keeps the job's files")
    call = "shell", run_arguments(run) | {"job": shell_request.job}
    return await relay_to_agent(fleet, host, call, shell_request, why_end, ended)


async def relay_to_agent(
    fleet: Fleet,
    host: AgentHost,
    call: tuple[str, Mapping[str, object]],
    shell_request: ShellRequest,
    why_end: Callable[[], str],
    ended: Callable[[int], None] = lambda code: None,
) -> socket.socket:
    """Open a shell with an RPC, which `call` gives the kind and the arguments of, and return the socket to it."""
    ours, theirs = socket.socketpair()
    shell = _Shell(host, shell_request, *await asyncio.open_connection(sock=theirs))
    _open[shell.id], (kind, arguments) = shell, call
    rpc = asyncio.ensure_future(fleet.bridge.ask(host, kind, {**arguments, "shell": shell.id}, math.inf))
    await asyncio.wait([rpc, shell.opened], timeout=_OPEN_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    if not shell.opened.done():
        _close(shell, rpc)
        ours.close()
        if rpc.done() and isinstance(error := rpc.exception(), BringupError):
            raise Conflict(error.cause, error.remedy)
        raise Conflict(f"{host.name} has not answered in {_OPEN_SECONDS} s", "try again")
    shell.supervisor = asyncio.create_task(_supervise(shell, rpc, why_end, ended))
    return ours


async def _supervise(
    shell: _Shell, rpc: asyncio.Future[object], why_end: Callable[[], str], ended: Callable[[int], None]
) -> None:
    reason, lost = "", f"the connection to {shell.host.name} was lost"
    while not (rpc.done() or reason):
        await asyncio.wait([rpc], timeout=_CHECK_SECONDS)
        reason = lost if shell.is_broken or not shell.host.is_connected else await run_in_threadpool(why_end)
    if rpc.done() and (error := rpc.exception()):
        reason = str(error)
    shell.send_frame(FrameKind.EXIT, bytes([UNKNOWN_CODE]) + (reason or lost).encode(errors="replace")[:1000])
    _close(shell, rpc)
    await run_in_threadpool(ended, shell.code or 0)


def _close(shell: _Shell, rpc: asyncio.Future[object]) -> None:
    del _open[shell.id]
    rpc.cancel()
    shell.writer.close()


async def _own_shell(shell: str, host: TheHost) -> _Shell:
    if not ((found := _open.get(shell)) and found.host is host):
        raise Gone("this shell has ended")
    return found


_TheShell = Annotated[_Shell, Depends(_own_shell)]


@router.get("")
async def get_shell_request(own: _TheShell) -> Response:
    """Give the agent the shell's command and secrets."""
    fields = own.shell_request._asdict()
    return raw_json_response(downgraded_shell_request(fields) if own.host.is_outdated else fields)


@router.get("/in")
async def stream_input(own: _TheShell) -> Response:
    """Stream the user's input to the agent."""
    if own.opened.done():
        raise Gone("this shell has been opened before")
    return DownloadResponse(own.read_input(), headers={"X-Accel-Buffering": "no"}, media_type=BYTES)


@router.post("/out", status_code=204)
async def receive_output(own: _TheShell, offset: int, request: Request) -> None:
    """Take a piece of the shell's output."""
    own.forward_output(await request.body(), offset)
    with suppress(ConnectionError):
        await own.writer.drain()
