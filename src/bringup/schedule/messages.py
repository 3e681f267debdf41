"""Define the facts that the scheduler is told, and the commands that it gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from bringup.expressions.values import Value
from bringup.tuples import NamedTuple
from bringup.workflow.model import Result

FAIL_FAST_REASON = "failed, and fail-fast is on"  # why a leg is cancelled, after the name of another


class Leg(NamedTuple):
    """A job with one set of matrix values."""

    key: str  # unique in its run: "lint", "build[2]", "release[1]/upload"
    job: str  # its id, after those of the jobs that called its workflow: "release/upload"
    name: str
    needs: tuple[str, ...]
    matrix: Mapping[str, Value] | None = None
    runs_on: tuple[str, ...] = ()
    may_fail: bool = False
    caveat: str | None = None  # in a plan, what only a real run can tell
    environment: str = ""
    group: str = ""  # of machines, as `runs-on` names it


class CallFrame(NamedTuple):
    """A job in the text of its workflow, with the contexts that the scheduler settled for it."""

    path: str
    text: str
    job: str
    contexts: Mapping[str, Value]  # inputs, needs, strategy and matrix
    origin: Sequence[str] | None  # the repository and ref of a workflow that was called from elsewhere


# Facts


class Finished(NamedTuple):
    """A started leg has ended."""

    key: str
    result: Result
    outputs: Mapping[str, Value]


class Admitted(NamedTuple):
    """A claim now holds its concurrency group."""

    key: str


class Displaced(NamedTuple):
    """A newer claim on the same group cancels this one."""

    key: str
    reason: str


class CancelRequested(NamedTuple):
    """Someone has asked to cancel the run."""

    reason: str
    force: bool = False  # also what `always()` would keep running


Fact: TypeAlias = Finished | Admitted | Displaced | CancelRequested

# Commands


class Announce(NamedTuple):
    """This command makes a leg known, before it is started or settled."""

    leg: Leg


class Start(NamedTuple):
    """This command runs a leg, and is answered with Finished."""

    leg: Leg
    frames: tuple[CallFrame, ...]  # those of the jobs that called its workflow, then its own


class Cancel(NamedTuple):
    """This command asks a started leg to end."""

    key: str
    reason: str
    force: bool


class Settle(NamedTuple):
    """This command ends an announced leg without starting it."""

    key: str
    result: Result
    reason: str
    left_out: bool = False  # it is skipped, but might have run if all that it needs had run and passed


class CarryOver(NamedTuple):
    """This command copies a leg, which is not announced, from the attempt before."""

    key: str


class Claim(NamedTuple):
    """This command asks for a concurrency group, and is answered with Admitted, Displaced, or both."""

    key: str
    group: str
    cancel_in_progress: bool
    queue: bool  # whether it waits beside other waiters, or takes their place


class Release(NamedTuple):
    """This command gives up a concurrency group, or the wait for it."""

    key: str


class Conclude(NamedTuple):
    """This command ends the run with its result."""

    result: Result
    reason: str | None


Command: TypeAlias = Announce | Start | Cancel | Settle | CarryOver | Claim | Release | Conclude
