"""Validate what an agent sends. Nothing that it says is believed beyond its own machine and its own jobs."""

import json
import struct
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, create_model

from bringup.agent import event_frames
from bringup.agent.protocol import MAX_CACHE_HINTS
from bringup.errors import BringupError
from bringup.job.runner import MAX_OUTPUT_CHARACTERS
from bringup.server.fleet.request_memory import parsed_size
from bringup.server.http.api.models import Line, RequestModel
from bringup.store import events
from bringup.store.events import Event, JobFinished, Output, Style
from bringup.worker.capacity import Capacity

MAX_JOBS = 10_000  # of one agent at once
_FRAME_BYTES = 500  # of memory, beside its body

_Count = Annotated[int, Field(ge=0, lt=2**62)]
_Labels = Annotated[list[Line], Field(max_length=1000)]
_Ids = Annotated[list[Line], Field(max_length=MAX_JOBS)]


class _Need(RequestModel):
    of: _Labels
    devices: _Count
    whole: bool
    priority: float
    cores: _Count
    memory: _Count
    disk: _Count


class _Device(RequestModel):
    id: Line
    kind: Line
    labels: _Labels
    quarantined: str | None
    taken_by: str | None


class _Capacity(RequestModel):
    labels: _Labels | None
    slots: Annotated[int, Field(ge=1, le=MAX_JOBS)]
    needs: Annotated[dict[Line, _Need], Field(max_length=1000)]
    devices: Annotated[list[_Device], Field(max_length=1000)]
    image_labels: _Labels
    leases_need_slots: bool
    cores: _Count
    memory: _Count
    out_of_service: str | None
    os: Line
    architecture: Line
    reserved_by: str | None = None
    is_quarantined: bool = False
    disk_warning: str | None = None
    group: Annotated[str, Field(max_length=100, pattern=r"^[^/\x00-\x1f]+$")] | None = None


class AgentReport(RequestModel):
    """This has an agent's capacity (`offer`) and cache hints (`holdings`), under the keys that are stored."""

    offer: _Capacity
    holdings: Annotated[list[str], Field(max_length=MAX_CACHE_HINTS)]
    leaving: bool

    @property
    def size(self) -> int:
        """Return at most how much memory it takes."""
        return parsed_size(self.model_dump_json().encode())

    def as_capacity(self) -> Capacity:
        """Return the capacity that it reports."""
        return Capacity.from_json(self.offer.model_dump())


class JoinRequest(RequestModel):
    """An agent sends this to join. `seat` is the id of its AgentState."""

    version: Annotated[str, Field(pattern=r"^[0-9A-Za-z.+!_-]{1,50}$")]
    seat: Line
    report: AgentReport


class Heartbeat(RequestModel):
    """An agent sends this with each poll, to name its jobs."""

    seen: Line
    running: _Ids
    dropped: _Ids


class RpcReply(RequestModel):
    """This has the result of an RPC, or its error."""

    model_config = ConfigDict(str_max_length=None)
    value: Any = None
    cause: str = ""
    remedy: str = ""


_FIELD_TYPES: dict[str, object] = {
    "step": Annotated[int, Field(ge=0, lt=2**32)],
    "seconds": Annotated[float, Field(ge=0, le=1e9)],
    "cpu_seconds": Annotated[float, Field(ge=0, le=1e12)] | None,
    "peak_memory_bytes": Annotated[int, Field(ge=0, lt=2**63)] | None,
    "level": Literal["error", "warning", "notice"],
    "fault": Literal["device", "memory", "machine"] | None,
    "devices": Annotated[list[Annotated[dict[str, str | None], Field(max_length=20)]], Field(max_length=1000)],
}
_KINDS = {
    kind.__name__: kind
    for kind in (
        events.Waiting,
        events.JobStarted,
        events.JobRetried,
        events.StepStarted,
        events.Annotation,
        events.StepFinished,
        events.Findings,
        JobFinished,
    )
}


def _checker(kind: Any) -> TypeAdapter[Any]:
    hints = get_type_hints(kind)
    fields: dict[str, Any] = {name: (_FIELD_TYPES.get(name, hints[name]), None) for name in kind._fields}
    return TypeAdapter(create_model(kind.__name__, __config__=ConfigDict(strict=True), **fields))


_CHECKERS = {name: _checker(kind) for name, kind in _KINDS.items()}
_COLUMNS = TypeAdapter(tuple[_Count, _Labels])  # what SQLite gets as it is: an event's number, and devices' ids


def read_batch(batch: bytes, reserve_memory: Callable[[int], None]) -> list[tuple[event_frames.EventFrame, Event]]:
    """Decode and validate a batch of a job's events."""
    try:
        read = list(_events(batch, reserve_memory))
        if any(isinstance(event, JobFinished) for _, event in read[:-1]):
            raise ValueError
    except (struct.error, ValueError, LookupError, TypeError, RecursionError):
        raise BringupError("the server cannot read this job's events", "run the same version on both") from None
    return read


def _events(batch: bytes, reserve_memory: Callable[[int], None]) -> Iterator[tuple[event_frames.EventFrame, Event]]:
    for frame in event_frames.unpack(batch):
        reserve_memory(_FRAME_BYTES + (0 if frame.is_output else parsed_size(frame.body)))
        if frame.is_output:
            step, style = event_frames.OUTPUT.unpack_from(frame.body)
            yield frame, Output(step, Style(style), frame.body[event_frames.OUTPUT.size :])
            continue
        kind, fields = json.loads(frame.body)
        _CHECKERS[kind].validate_python(fields)
        _COLUMNS.validate_python((frame.number, [device["id"] for device in fields.get("devices", ())]))
        outputs = fields.get("outputs", {})
        if sum(len(name) + len(value) for name, value in outputs.items()) > 2 * MAX_OUTPUT_CHARACTERS:
            raise ValueError
        yield frame, event_frames.shortened(_KINDS[kind](**fields))
