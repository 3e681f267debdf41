"""Serve the routes by which people borrow a device, attach to its shell, extend it and give it back."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from bringup.errors import Conflict, Forbidden
from bringup.server.borrowing.borrowings import Borrowings
from bringup.server.borrowing.planning import NO_REPO
from bringup.server.borrowing.queries import Borrowing, describe_borrowing
from bringup.server.fleet.callers import fleet_of
from bringup.server.fleet.shells import relay_to_agent
from bringup.server.http.api.downloads import DownloadResponse
from bringup.server.http.api.models import Line, RequestModel
from bringup.server.http.api.shells import SHELL_RESPONSE, ShellOptions, ShellResponse, check_shell_count, why_cut_off
from bringup.server.http.context import (
    AnyDeveloper,
    Id,
    TheCaller,
    TheServer,
    audit,
    caller_of,
    request_state_of,
    require_role,
    server_of,
    token_of,
)
from bringup.server.runs import shells
from bringup.server.runs.operations import User
from bringup.store.borrowings import BorrowingRecord
from bringup.store.run_search import repository_of
from bringup.worker.borrowing import borrowed_shell
from bringup.worker.shell.session import ShellRequest

router = APIRouter(prefix="/borrowings", tags=["borrowings"])

_EXTEND_SECONDS = 10  # for an agent's answer

Label = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f{}]+$")]  # braces could make it an expression
Minutes = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class BorrowingRequest(RequestModel):
    """This says which device to borrow, for how long, and with which checkout."""

    labels: Annotated[list[Label], Field(min_length=1, max_length=20)]
    """As in `runs-on`. One of them must lease a device."""
    minutes: Minutes | None = None
    """By default 60, or the server's limit if that is lower."""
    repo: Line = ""
    """The repository to check out. With none, the workspace is empty."""
    commit: Line = ""
    """One that was pushed or uploaded; by default the tip of the default branch."""
    branch: Annotated[Line, Field(min_length=1, max_length=200)] = "borrow"
    """The run's ref is refs/uploads/ACTOR/BRANCH."""


class BorrowingExtension(RequestModel):
    """This says by how much to extend a borrowing."""

    minutes: Minutes


def borrowings_of(request: Request) -> Borrowings:
    """Return the server's borrowings."""
    borrowings: Borrowings = request.app.state.borrowings
    return borrowings


def describe_unfinished(request: Request) -> list[Borrowing]:
    """Describe the borrowings that wait or hold a device to the caller, the oldest first."""
    return [_described(request, record) for record in borrowings_of(request).store.unfinished()]


def _described(request: Request, record: BorrowingRecord) -> Borrowing:
    is_own = borrowings_of(request).is_owner(record, token_of(request))
    return describe_borrowing(server_of(request), record, caller_of(request), is_own=is_own)


def _own_borrowing(_: AnyDeveloper, borrowing: Id, request: Request) -> BorrowingRecord:
    record = borrowings_of(request).find(borrowing)
    if not borrowings_of(request).is_owner(record, token_of(request)):
        raise Forbidden(f"borrowing {borrowing} belongs to {record.owner}", "borrow a device of your own")
    if record.repo != NO_REPO.id:
        require_role(request, "developer", repository_of(server_of(request).database, borrowing, None))
    return record


OwnBorrowing = Annotated[BorrowingRecord, Depends(_own_borrowing)]


@router.get("")
def list_borrowings(_: TheCaller, request: Request) -> list[Borrowing]:
    """List the borrowings that wait or hold a device, the oldest first."""
    return describe_unfinished(request)


@router.post("", status_code=201)
def start_borrowing(_: AnyDeveloper, body: BorrowingRequest, server: TheServer, request: Request) -> Borrowing:
    """Queue for a device. Send heartbeats until it is active, and then attach to its shell."""
    token, repo, commit = token_of(request), NO_REPO, ""
    assert token
    if body.repo:
        repo = server.repos.named(body.repo, caller_of(request).visible)
        require_role(request, "developer", repo.full_name)
        commit = body.commit or server.resource_provider.bare_repo(repo).resolve(repo.default_branch)[1]
    record = borrowings_of(request).start(token, body.labels, body.minutes, repo, commit, body.branch)
    subject = f"borrowing {record.run}: {','.join(body.labels)} for {record.seconds / 60:g} minutes"
    audit(request, "borrowing.request", subject + (f", with {repo.name} at {commit}" if commit else ""))
    return _described(request, record)


@router.get("/{borrowing}")
def get_borrowing(_: TheCaller, borrowing: Id, request: Request) -> Borrowing:
    """Describe a borrowing."""
    return _described(request, borrowings_of(request).find(borrowing))


@router.post("/{borrowing}/heartbeat")
def send_borrowing_heartbeat(record: OwnBorrowing, request: Request) -> Borrowing:
    """Say that the owner still waits. Until they attach, ten seconds without this cancel the borrowing."""
    borrowings_of(request).note_heartbeat(record)
    request_state_of(request).is_audited = True  # or the log would have two entries a second
    return _described(request, record)


@router.post("/{borrowing}/shell", **SHELL_RESPONSE)
async def attach_to_borrowing(
    record: OwnBorrowing, body: ShellOptions, server: TheServer, request: Request
) -> DownloadResponse:
    """Attach to a borrowing's shell, in place of any other connection. Only its owner may.

    The first call starts the shell or the command. The answer is frames, as for a kept job, but closing it leaves
    the shell running.
    """
    check_shell_count()
    borrowings = borrowings_of(request)
    entry = await run_in_threadpool(borrowings.active_entry, record)
    machine = entry.host.name if entry.host else ""
    shell_request = body.applied_to(ShellRequest(server.home.path, record.run, entry.request.job.key, "", {}))
    borrowings.note_heartbeat(record)
    if fleet := fleet_of(request):
        rpc = "attach", {"run": record.run}
        stream = await relay_to_agent(fleet, fleet.named(machine), rpc, shell_request, why_cut_off(request))
    else:
        stream = shells.connect(borrowed_shell(server.home, record.run).attach, shell_request, why_cut_off(request))
    try:
        await run_in_threadpool(borrowings.store.set_attached, record.run, terminal=bool(body.term))
        subject = f"borrowing {record.run}: {', '.join(entry.devices)} on {machine}"
        await run_in_threadpool(audit, request, "borrowing.attach", subject)
    except BaseException:
        stream.close()
        raise
    return ShellResponse(token_of(request), stream)


_extending = asyncio.Lock()  # or two extensions at once could pass the limit together


@router.post("/{borrowing}/extend")
async def extend_borrowing(
    own: OwnBorrowing, body: BorrowingExtension, server: TheServer, request: Request
) -> Borrowing:
    """Give a borrowing more time, within the server's limits. Only its owner may."""
    borrowings, seconds = borrowings_of(request), body.minutes * 60
    async with _extending:
        record = await run_in_threadpool(borrowings.find, own.run)
        entry = await run_in_threadpool(borrowings.active_entry, record)
        await run_in_threadpool(borrowings.check_extension, record, entry, seconds)
        record = record._replace(extension=record.extension + seconds)
        if not (host := entry.host):
            raise Conflict(f"borrowing {record.run} has ended")
        if fleet := fleet_of(request):  # the machine keeps the time, so it must know first
            arguments = {"run": record.run, "seconds": record.total_seconds}
            await fleet.bridge.ask(fleet.named(host.name), "extend", arguments, _EXTEND_SECONDS)
        else:
            borrowed_shell(server.home, record.run).extend_to(record.total_seconds)
        await run_in_threadpool(borrowings.store.set_extension, record.run, record.extension)
    await run_in_threadpool(audit, request, "borrowing.extend", f"borrowing {record.run}: {body.minutes:g} minutes")
    return await run_in_threadpool(_described, request, record)


@router.delete("/{borrowing}")
def end_borrowing(by: AnyDeveloper, borrowing: Id, server: TheServer, request: Request) -> Borrowing:
    """End a borrowing, or take it out of the queue. Its owner and the server's admins may."""
    record = borrowings_of(request).find(borrowing)
    if not (by.is_admin or borrowings_of(request).is_owner(record, token_of(request))):
        raise Forbidden(f"only {record.owner} or an admin can end borrowing {borrowing}")
    server.operations.cancel(borrowing, User(by.name, is_admin=True))
    audit(request, "borrowing.cancel", f"borrowing {borrowing} of {record.owner}")
    return _described(request, record)
