"""Define the JSON of `bringup devices`. These shapes are also models of the OpenAPI document."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from bringup.store.run_json import Borrower, Doc, Time


class Claim(TypedDict):
    """What a job holds or waits for."""

    name: str
    uid: int
    pid: int
    since: Time
    whole_machine: bool
    devices: int
    cores: int
    memory_bytes: int
    disk_bytes: int


class Device(TypedDict):
    """A device, with its state and the jobs that hold it or wait for it."""

    id: str
    kind: str
    state: Annotated[Literal["free", "leased", "quarantined", "unknown"], Doc("Unknown if its agent is silent.")]
    labels: Sequence[str]
    nodes: Sequence[str]
    reason: Annotated[str | None, Doc("Why it is in quarantine.")]
    busy: Annotated[str | None, Doc("The process that has it open with no lease.")]
    holders: list[Claim]
    waiters: list[Claim]
    machine: NotRequired[Annotated[str | None, Doc("The name of its agent, in a fleet.")]]
    borrower: NotRequired[Annotated[Borrower | None, Doc("Who has borrowed it; only a server says.")]]


class Machine(TypedDict):
    """A machine, with all the jobs that hold any of it or wait for it."""

    in_service: bool
    reason: str | None
    holders: list[Claim]
    waiters: list[Claim]
