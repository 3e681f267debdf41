"""Model an agent as the server knows it."""

from __future__ import annotations

import json
import time
from collections.abc import Callable

from bringup import __version__
from bringup.agent.protocol import OLDEST_PROTOCOL, PROTOCOL, cache_hints_for
from bringup.engine.executor import JobRequest
from bringup.server.fleet.placement import Placement
from bringup.server.queue.hosts import Host, QueueEntry
from bringup.server.queue.reasons import why_draining
from bringup.store.agent_limits import AgentLimits
from bringup.store.agents import AgentRow
from bringup.tuples import NamedTuple
from bringup.worker.capacity import Capacity


class AgentSession(NamedTuple):
    """This identifies the process that has an agent's name."""

    token: int
    state_id: str  # of its AgentState
    digest: str  # of its session header; empty once the process has left
    version: str
    protocol: int


class AgentCallbacks(NamedTuple):
    """These are the functions by which a host acts on its agent."""

    start: Callable[[AgentHost, QueueEntry], None]
    cancel: Callable[[AgentHost, Placement], None]
    reattach: Callable[[AgentHost, QueueEntry], bool]
    discard_kept_job: Callable[[str, JobRequest], None]


class AgentHost(Host):
    """This is an agent as the dispatcher sees it. The dispatcher's lock guards it."""

    def __init__(self, name: str, capacity: Capacity, session: AgentSession, callbacks: AgentCallbacks) -> None:
        super().__init__(name, capacity)
        self._callbacks = callbacks
        self.session = session
        self.limits = AgentLimits()  # of its token
        self.cache_hints: frozenset[str] = frozenset()
        self.report_size = 0  # at most how much memory its last report takes
        self.placements: dict[str, Placement] = {}
        self.orphans: set[str] = set()  # the ids of placements from the last server, until the engine comes to them
        self.seen = time.time()
        self.is_connected = False
        self.is_leaving = False  # by a signal
        self.closed = self.why_closed()

    @property
    def is_outdated(self) -> bool:
        """Tell whether it speaks an older protocol than the server."""
        return self.session.protocol < PROTOCOL

    @property
    def is_too_old(self) -> bool:
        """Tell whether the server has stopped speaking its protocol since it joined."""
        return self.session.protocol < OLDEST_PROTOCOL

    def why_closed(self) -> str | None:
        """Say why it takes no new job, if it takes none."""
        if not self.is_connected:
            return "is not connected"
        if self.is_too_old:
            return f"runs bringup {self.session.version} and the server {__version__}, so it must be upgraded"
        if self.drain:
            return why_draining(self.drain)
        return "is draining" if self.is_leaving else None

    def why_unfit(self, entry: QueueEntry) -> str | None:
        """Return a reason not to start the job that lies in the machine itself, or in its release."""
        if self.is_outdated and (feature := entry.requirements.new_feature):
            return f"must be upgraded, since the job needs {feature}, which bringup {self.session.version} lacks"
        return super().why_unfit(entry)

    def cache_affinity(self, entry: QueueEntry) -> float:
        """Count the job's cache hints that the agent has."""
        wanted = cache_hints_for(entry.repository, entry.request.run.info.workflow, entry.request.leg.key)
        return len(self.cache_hints.intersection(wanted))

    def start(self, entry: QueueEntry) -> None:
        """Place a job on the agent."""
        self._callbacks.start(self, entry)

    def reattach(self, entry: QueueEntry) -> bool:
        """Follow a job again if it has outlived the last server here, and say whether it has."""
        return bool(self.orphans) and self._callbacks.reattach(self, entry)

    def discard_kept_job(self, request: JobRequest) -> None:
        """Have the agent remove the files of a job's earlier attempt."""
        self._callbacks.discard_kept_job(self.name, request)

    def as_row(self) -> AgentRow:
        """Return what is stored of it."""
        report = {"offer": self.capacity.as_json(), "holdings": sorted(self.cache_hints), "leaving": self.is_leaving}
        return AgentRow(self.name, *self.session, json.dumps(report), self.seen)

    def cancel(self, entry: QueueEntry) -> None:
        """Pass a job's cancellation on to the agent."""
        for placement in self.placements.copy().values():
            if placement.entry is entry:
                self._callbacks.cancel(self, placement)

    def close(self) -> None:
        """Do nothing, since its jobs go on and the next server finds them."""
