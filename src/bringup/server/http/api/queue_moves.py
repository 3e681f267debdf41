"""Serve the route that moves a run up in the queue."""

from fastapi import APIRouter, Request

from bringup.errors import Conflict
from bringup.server.http.api.models import ResponseModel
from bringup.server.http.context import RunDeveloper, TheRunId, TheServer, audit, caller_of
from bringup.store.queue_moves import add_move, unfinished_moves

router = APIRouter(tags=["runs"])


class QueueMoveResult(ResponseModel):
    """This says how far a run has been moved up."""

    ahead_of_all: bool
    """Whether it is ahead of the runs of all repositories, or only of the others of its own."""


@router.post("/runs/{run}/move-up")
def move_run_up(_: RunDeveloper, run: TheRunId, server: TheServer, request: Request) -> QueueMoveResult:
    """Put a run's jobs first in the queue, also those that join it later. No running job is stopped.

    A developer's move passes the other runs of that repository. Only an admin of the server passes all.
    """
    record = server.operations.load(run)
    if record.result:
        raise Conflict(f"run {run} has ended", "'bringup queue' shows the runs that wait")
    ahead_of_all = caller_of(request).has("admin")
    with server.launcher.lock:  # so that the queue is told of two moves in the order in which they were stored
        add_move(server.database, record, ahead_of_all=ahead_of_all)
        server.dispatcher.set_moves(unfinished_moves(server.database))
    audit(request, "run.move-up", f"run {run}, ahead of {'all' if ahead_of_all else 'its repository'}")
    move = server.dispatcher.move_of(record)
    return QueueMoveResult(ahead_of_all=bool(move and move.ahead_of_all))
