"""Serve a shell in a kept job. One long response carries its frames out, and short requests carry frames in."""

import asyncio
import secrets
import shlex
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from bringup.errors import Conflict, NotFound
from bringup.server.fleet.callers import fleet_of
from bringup.server.fleet.shells import connect_through_agent
from bringup.server.http.api.downloads import BYTES, CHUNK_BYTES, SANDBOX_HEADERS, DownloadResponse, documented
from bringup.server.http.api.models import Line, RequestModel
from bringup.server.http.context import (
    AnyDeveloper,
    RunDeveloper,
    TheRunId,
    TheServer,
    audit,
    is_still_allowed,
    request_state_of,
    server_of,
    token_of,
)
from bringup.server.runs import shells
from bringup.store.tokens import AccessToken
from bringup.worker.shell.session import ShellRequest, serve_shell

router = APIRouter(tags=["shells"])

MAX_SHELLS = 64
SHELL_RESPONSE = documented(BYTES, {"X-Shell-Id": "For the frames that go in."})

Side = Annotated[int, Field(ge=0, le=65_535)]


class ShellOptions(RequestModel):
    """This names the command and the terminal of a shell."""

    command: list[Annotated[str, Field(pattern=r"^[^\x00]*$")]] = []
    """By default a shell."""
    term: Annotated[Line, Field(max_length=100)] = ""
    """The kind of the caller's terminal. With none, the command has pipes."""
    window: tuple[Side, Side] = (24, 80)
    """Rows and columns."""

    def applied_to(self, request: ShellRequest) -> ShellRequest:
        """Return a request with these options."""
        return request._replace(command=self.command, term=self.term, window=self.window)


class Shell(ShellOptions):
    """This names the job, the command and the terminal of a shell."""

    job: str
    """Its key."""


class ShellResponse(DownloadResponse):
    """This response streams a shell's output, and passes input to the shell for as long as it lasts.

    It uses the bare socket. If input reaches a shell that has just ended, asyncio's streams drop the output that is
    still unread, and the exit code with it.
    """

    def __init__(self, token: AccessToken | None, stream: socket.socket) -> None:
        self.id = secrets.token_hex()
        self.token = token
        self._stream = stream
        self._sending = asyncio.Lock()
        stream.setblocking(False)
        headers = {**SANDBOX_HEADERS, "X-Shell-Id": self.id, "X-Accel-Buffering": "no"}
        super().__init__(self._read_output(), headers=headers, media_type=BYTES)
        _open[self.id] = self

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Send the output, and then close the socket."""
        try:
            await super().__call__(scope, receive, send)
        finally:
            del _open[self.id]
            with suppress(OSError):
                self._stream.shutdown(socket.SHUT_RDWR)  # which ends a `send_input` that waits
            async with self._sending:
                self._stream.close()

    async def send_input(self, frames: bytes) -> None:
        """Send frames to the shell, unless it has ended."""
        async with self._sending:
            with suppress(OSError):
                await asyncio.get_running_loop().sock_sendall(self._stream, frames)

    async def _read_output(self) -> AsyncIterator[bytes]:
        with suppress(ConnectionError):
            while piece := await asyncio.get_running_loop().sock_recv(self._stream, CHUNK_BYTES):
                yield piece
                await asyncio.sleep(0)  # or a shell that always has output would keep other requests waiting


_open: dict[str, ShellResponse] = {}


def check_shell_count() -> None:
    """Raise Conflict if no more shells may be opened."""
    if len(_open) >= MAX_SHELLS:
        raise Conflict(f"{MAX_SHELLS} shells are open, which is the limit", "try again later")


def why_cut_off(request: Request) -> Callable[[], str]:
    """Return a function that says why the caller's shell must be cut off now, or gives ""."""

    def why() -> str:
        if server_of(request).stop.stopped:
            return "the server is stopping"
        return "" if is_still_allowed(request) else "its token was revoked or has expired, or its right has ended"

    return why


@router.get("/runs/{run}/kept")
async def list_kept_jobs(run: TheRunId, server: TheServer, request: Request) -> list[str]:
    """List the keys of the jobs that a shell can enter now."""
    record = await run_in_threadpool(server.operations.load, run)
    if fleet := fleet_of(request):
        return await fleet.kept_jobs.still_kept(record)
    return list(await run_in_threadpool(shells.kept_jobs, server, record))


@router.post("/runs/{run}/shell", **SHELL_RESPONSE)
async def open_shell(
    by: RunDeveloper, run: TheRunId, body: Shell, server: TheServer, request: Request
) -> DownloadResponse:
    """Open a shell.

    The answer is frames: a byte for the kind, four for the length, and the data. Closing it ends the shell.
    """
    check_shell_count()
    record = await run_in_threadpool(server.operations.load, run)
    shell_request = await run_in_threadpool(shells.shell_request, server, record, body.job, by)
    subject = f"run {run}, {body.job}"
    await run_in_threadpool(audit, request, "shell.open", f"{subject}: {shlex.join(body.command[:1]) or 'a shell'}")

    def ended(code: int) -> None:
        audit(request, "shell.close", f"{subject}: exit code {code}")

    shell_request, why_end = body.applied_to(shell_request), why_cut_off(request)
    if fleet := fleet_of(request):
        stream = await connect_through_agent(fleet, record, shell_request, why_end, ended)
    else:
        stream = shells.connect(serve_shell, shell_request, why_end, ended)
    return ShellResponse(token_of(request), stream)


@router.post("/shells/{shell}", status_code=204)
async def send_to_shell(_: AnyDeveloper, shell: str, request: Request) -> None:
    """Send input to a shell. The body is frames. Only the token that opened the shell may send them."""
    if not ((found := _open.get(shell)) and found.token == token_of(request)):
        raise NotFound("there is no such shell")
    request_state_of(request).is_audited = True  # or every key would be
    with suppress(ClientDisconnect):
        await found.send_input(await request.body())
