"""Define what an agent and its server say to each other, as JSON under /api/agent/. Events are in `event_frames`."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from typing import Any

from bringup.actions.api import ApiCall, ApiResponse
from bringup.units import DAY

# Raise PROTOCOL in a release whose jobs an agent of the last one cannot read, or would run with less care. Then teach
# `server/fleet/outdated_agents.py` what the last one lacks, and make that one the oldest.
PROTOCOL = 2
OLDEST_PROTOCOL = 1

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"
NAME_HEADER = "Bringup-Agent"
SESSION_HEADER = "Bringup-Session"  # one for each process
MAX_CACHE_HINTS = 1000


@dataclass(frozen=True)
class Timing:
    """These are the timeouts that the server sets for its agents."""

    silence_seconds: float = 20  # with no heartbeat, after which Temporal offers a job to its agent again
    grace_seconds: float = 40  # for the agent to take it then
    cut_off_seconds: float = DAY  # with no word from the server, after which an agent ends its jobs

    @property
    def heartbeat_seconds(self) -> float:
        """Return the time between two heartbeats."""
        return min(self.silence_seconds / 4, self.grace_seconds / 8, 20)


@dataclass(frozen=True)
class DesiredState:
    """This is all that the server wants of an agent now. It is never a difference, so a lost one does no harm."""

    timing: Timing
    jobs: list[str]  # by the ids of their placements; any other job is to be killed
    cancels: dict[str, tuple[str, bool]]  # the reason, and whether by force
    errands: dict[str, tuple[str, Any]]  # the kind, and its arguments
    closed: str | None  # why it is given no jobs
    epoch: str  # changes with the server's process, which may then lack the agent's last report

    @classmethod
    def from_json(cls, given: dict[str, Any]) -> DesiredState:
        """Read it, and ignore unknown fields, since jobs must go on when the server is upgraded."""
        return cls(**_known(cls, given | {"timing": Timing(**_known(Timing, given["timing"]))}))


@dataclass(frozen=True)
class JobPayload:
    """This is the part of a job's inputs that travels to the agent as data."""

    spec: str
    labels: list[str]
    first_step: int
    repository: dict[str, Any]
    substitutions: dict[str, str]
    secrets: dict[str, str] = field(repr=False)
    environment_secrets: dict[str, str] = field(repr=False)
    shown_token: str | None = field(repr=False)
    resumes: bool = False  # in the files that this agent has kept
    has_app_token: bool = False
    enterprise_owners: list[str] = field(default_factory=list)


def _known(kind: type, given: dict[str, Any]) -> dict[str, Any]:
    return {one.name: given[one.name] for one in fields(kind)}


def cache_hints_for(repository: str, workflow: str, job: str) -> list[str]:
    """Return names for what a job leaves on its machine: the repository's mirror and tools, and its own caches."""
    return [repository[:200], f"{repository} {workflow} {job}"[:500]]


def pack_api_message(message: ApiCall | ApiResponse) -> bytes:
    """Encode a call or a response as a line of JSON, followed by the body as it is."""
    fields = message._asdict() | {"headers": dict(message.headers), "body": None}
    return json.dumps(fields).encode() + b"\n" + message.body


def unpack_api_message(packed: bytes) -> dict[str, Any]:
    """Return the fields of an encoded call or response."""
    line, _, body = packed.partition(b"\n")
    return {**json.loads(line), "body": body}
