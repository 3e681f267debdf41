"""Keep track of a server's agents, and decide what becomes of a job that one fails."""

import json
import time
from collections.abc import Sequence
from functools import partial

from bringup.agent.event_frames import EventFrame
from bringup.agent.protocol import PROTOCOL
from bringup.errors import BringupError, Conflict, Gone, NotFound, NotYet, did_you_mean, quoted
from bringup.server.background import log
from bringup.server.core import Server
from bringup.server.fleet.affinity import KeptJobLocator
from bringup.server.fleet.event_quota import EventQuota
from bringup.server.fleet.host import AgentCallbacks, AgentHost, AgentSession
from bringup.server.fleet.models import AgentReport
from bringup.server.fleet.outdated_agents import upgraded_capacity
from bringup.server.fleet.placement import Placement
from bringup.server.fleet.request_memory import parsed_size
from bringup.server.fleet.temporal.address import TemporalAddress
from bringup.server.fleet.temporal.bridge import TemporalBridge
from bringup.server.fleet.timeouts import TimeoutEnforcer
from bringup.server.fleet.token_limits import check_group_change, check_limits, check_name, limited_capacity
from bringup.server.queue.hosts import QueueEntry
from bringup.server.queue.retries import retry, should_retry
from bringup.store.agent_limits import AgentLimits, AgentLimitStore
from bringup.store.agents import AgentStore
from bringup.store.drains import DrainRecord, DrainStore
from bringup.store.events import Event, JobFinished
from bringup.store.tokens import Tokens
from bringup.worker.capacity import Capacity

MAX_AGENTS = 5000
_MAX_REPORT_BYTES = 512 * 2**20
_CHECK_SECONDS = 1


class Fleet:
    """The fleet holds a server's agents. It waits for locks and for the disk, so no event loop may call it."""

    def __init__(self, server: Server, tokens: Tokens, temporal: TemporalAddress) -> None:
        """Load the stored agents. Call this before the server starts."""
        self.server = server
        self.timing = server.settings.timing
        self._tokens = tokens
        self._dispatcher = server.dispatcher
        self._store = AgentStore(server.database)
        self._drains = DrainStore(server.database)
        self._limit_store = AgentLimitStore(server.database)
        self._orphans = {(row.run, row.attempt, row.job): row for row in self._store.placements()}
        self._unsaved: set[AgentHost] = set()
        self._event_quota = EventQuota()
        self._timeouts = TimeoutEnforcer(self._dispatcher, self._move_away)
        self.bridge = TemporalBridge(temporal, self._store.fleet_id(), self.timing, self.lose)
        self.hosts: dict[str, AgentHost] = {}
        self.kept_jobs = KeptJobLocator(self.hosts, self.bridge, self.timing)
        limits = self._limit_store.all()
        for row in self._store.agents():
            report = json.loads(row.report)
            session = AgentSession(row.token, row.seat, row.session, row.version, row.protocol)
            host = self._add_host(row.name, Capacity.from_json(report["offer"]), session)
            host.cache_hints, host.is_leaving = frozenset(report["holdings"]), report["leaving"]
            host.limits, host.seen = limits.get(row.token, AgentLimits()), row.seen
            host.report_size = parsed_size(row.report.encode())
        server.add_periodic_task("fleet", self._check_agents)
        server.add_periodic_task("timeouts", self._check_timeouts)

    def named(self, name: str) -> AgentHost:
        """Return an agent, or raise NotFound."""
        if not (host := self.hosts.get(name)):
            raise NotFound(f"there is no agent {quoted(name)}", did_you_mean(name, list(self.hosts)))
        return host

    def placement(self, host: AgentHost, placement: str) -> Placement:
        """Return a job of an agent, without taking a lock. Raises Gone or NotYet."""
        is_orphan = placement in host.orphans  # first, since it turns from one into the other
        if found := host.placements.get(placement):
            return found
        raise NotYet("the server has just started") if is_orphan else Gone("this job is not this agent's any more")

    def join(self, name: str, session: AgentSession, report: AgentReport) -> None:
        """Add an agent, or give its name to a new process."""
        with self._dispatcher.lock:
            self._check_report_size(name, session.token, report.size)
            host, limits_by_token = self.hosts.get(name), self._limits_by_token()
            limits = limits_by_token.get(session.token, AgentLimits())
            check_limits(name, report.as_capacity(), limits)
            check_name(name, session.token, host, limits_by_token)
            capacity = limited_capacity(report.as_capacity(), limits)
            if not limits.group:
                check_group_change(host, capacity, self._dispatcher.pool.reserved_groups)
            if host:
                self._replace_session(host, session)
            elif len(self.hosts) >= MAX_AGENTS:
                raise BringupError(f"there are already {MAX_AGENTS:,} agents", "remove those that are gone")
            else:
                host = self._add_host(name, capacity, session)
            host.is_connected, host.limits = True, limits
            host.capacity = host.capacity._replace(group=capacity.group)  # `report` sets the rest
            self.report(host, report)
            self._dispatcher.reconsider()
            self._store.save_agents([host.as_row()])
        log.info("%s has joined", name)

    def report(self, host: AgentHost, report: AgentReport) -> None:
        """Take an agent's report of its machine."""
        with self._dispatcher.lock:
            if (size := report.size) > host.report_size:
                self._check_report_size(host.name, host.session.token, size)
            host.report_size = size
            host.cache_hints, host.is_leaving, host.seen = frozenset(report.holdings), report.leaving, time.time()
            capacity = limited_capacity(report.as_capacity(), host.limits)
            capacity = capacity._replace(group=host.capacity.group)  # which was checked when it joined
            if host.is_outdated:
                capacity = upgraded_capacity(capacity)
            if capacity != host.capacity:
                host.set_capacity(capacity)
                self._dispatcher.reconsider()
            self._update_closed(host)

    def leave(self, host: AgentHost) -> None:
        """Take note that an agent has stopped and killed its jobs. That does not use up a job's retry."""
        with self._dispatcher.lock:
            host.is_connected, host.session = False, host.session._replace(digest="")
            self._update_closed(host)
            self._store.save_agents([host.as_row()])
            for placement in host.placements.copy().values():
                self._move(placement, f"{host.name} was stopped")

    def set_drain(self, host: AgentHost, drain: DrainRecord | None) -> None:
        """Give an agent no more jobs, or with None give it jobs again."""
        with self._dispatcher.lock:
            host.drain = drain
            self._update_closed(host)

    def remove(self, host: AgentHost, reason: str) -> None:
        """Remove an agent, which loses its jobs and frees its name."""
        with self._dispatcher.lock:
            if self.hosts.get(host.name) is host:
                self._store.delete_agent(host.name)
                self._drains.save(host.name, None)
                del self.hosts[host.name]
                self._dispatcher.leave(host)
                self._lose_all(host, reason)
                self.bridge.remove_host(host)

    def set_connected(self, host: AgentHost, session: str, *, connected: bool) -> None:
        """Note whether an agent is connected. That decides only where new jobs go; Temporal says if a job is lost."""
        with self._dispatcher.lock:
            if host.session.digest == session and host.is_connected != connected:
                host.is_connected = connected
                self._update_closed(host)

    def record(self, placement: Placement, batch: Sequence[tuple[EventFrame, Event]], clock_offset: float) -> None:
        """Store a batch of a job's events. A job that its machine has failed may be moved instead of ended."""
        if batch and isinstance(end := batch[-1][1], JobFinished) and end.fault:
            placement.record(batch[:-1], clock_offset, self._event_quota)
            with self._dispatcher.lock:
                entry = placement.entry
                if not placement.is_over and should_retry(self._dispatcher, entry, end) and placement.withdraw():
                    return retry(self._dispatcher, entry, end)
        return placement.record(batch, clock_offset, self._event_quota)

    def lose(self, placement: Placement, reason: str) -> None:
        """Retry or fail a lost job. One that never reached the agent only goes back into the queue."""
        with self._dispatcher.lock:
            if not placement.withdraw():
                return
            if placement.has_payload:
                log.warning("job %s is lost: %s", placement.id, reason)
                placement.entry.log.note_interruption(reason)
                self._dispatcher.retry_or_fail(placement.entry, reason)
            else:
                self._dispatcher.requeue(placement.entry)

    def requeue_for_newer_agent(self, placement: Placement, feature: str) -> None:
        """Take a job back from an outdated agent that lacks a feature, and keep it from all such agents."""
        with self._dispatcher.lock:
            if placement.withdraw():
                entry = placement.entry
                entry.requirements = entry.requirements._replace(new_feature=feature)
                self._dispatcher.requeue(entry)

    def _limits_by_token(self) -> dict[int, AgentLimits]:
        valid = self._tokens.valid_ids()
        return {token: limits for token, limits in self._limit_store.all().items() if token in valid}

    def _add_host(self, name: str, capacity: Capacity, session: AgentSession) -> AgentHost:
        if session.protocol < PROTOCOL:
            capacity = upgraded_capacity(capacity)
        actions = AgentCallbacks(self._start, self.bridge.cancel, self._reattach, self.kept_jobs.discard)
        host = self.hosts[name] = AgentHost(name, capacity, session, actions)
        host.drain = self._drains.of(name)
        host.orphans.update(orphan.id for orphan in self._orphans.values() if orphan.agent == name)
        self._dispatcher.join(host)
        return host

    def _start(self, host: AgentHost, entry: QueueEntry) -> None:
        self._adopt(host, Placement(self.server, host.name, entry, partial(self._end, host)))

    def _adopt(self, host: AgentHost, placement: Placement) -> None:
        host.placements[placement.id] = placement
        self.bridge.follow(placement)

    def _end(self, host: AgentHost, placement: Placement) -> None:
        host.placements.pop(placement.id, None)
        self.bridge.end(host, placement)

    def _replace_session(self, host: AgentHost, session: AgentSession) -> None:
        before = host.session
        if (before.token, before.digest) != (session.token, session.digest):
            if host.is_connected and before.state_id != session.state_id:
                remedy = f"choose another --name; if that one is dead, try again in {self.timing.silence_seconds:g} s"
                raise Conflict(f"an agent called '{host.name}' is already connected", remedy)
            self._lose_all(host, f"the agent on {host.name} was restarted while it ran")
            host.session = session

    def _lose_all(self, host: AgentHost, reason: str) -> None:
        self._forget_orphans(host.name)
        host.orphans.clear()  # it may have left `hosts`
        for placement in host.placements.copy().values():
            self.lose(placement, reason)

    def _move(self, placement: Placement, reason: str) -> None:
        if not placement.withdraw():
            return
        if placement.has_payload:
            placement.entry.log.note_interruption(reason)
        self._dispatcher.requeue(placement.entry, reason if placement.has_payload else "")

    def _move_away(self, placement: Placement, reason: str) -> None:
        if not placement.is_over:
            placement.entry.avoid(placement.agent)
            self._move(placement, reason)

    def _check_report_size(self, name: str, token: int, size: int) -> None:
        """Refuse a report that would make those of one token's agents take too much memory."""
        others = [host for host in self.hosts.values() if host.session.token == token and host.name != name]
        if size + sum(host.report_size for host in others) > _MAX_REPORT_BYTES:
            cause = (
                f"the reports of this token's agents take over {_MAX_REPORT_BYTES // 2**20} MiB of the server's memory"
            )
            raise BringupError(cause, "remove the agents that are gone, or give this one another token")

    def _update_closed(self, host: AgentHost) -> None:
        self._unsaved.add(host)
        if (closed := host.why_closed()) != host.closed:
            log.debug("%s %s", host.name, closed or "takes jobs")
            host.closed = closed
            self._dispatcher.reconsider()
            self.bridge.wake(host)
        for placement in host.placements.copy().values():
            if closed and not placement.is_offered:
                self.lose(placement, "")

    def _reattach(self, host: AgentHost, entry: QueueEntry) -> bool:
        request = entry.request
        job = request.run.id, request.run.attempt, request.job.key
        orphan = self._orphans.get(job)
        if not orphan or orphan.agent != host.name:
            return False
        entry.since, entry.waited = orphan.placed, orphan.waited
        self._adopt(host, Placement(self.server, host.name, entry, partial(self._end, host), orphan))
        host.orphans.discard(orphan.id)
        del self._orphans[job]
        return True

    def _forget_orphans(self, agent: str | None = None) -> None:
        for job, orphan in list(self._orphans.items()):
            if agent in (None, orphan.agent):
                self._store.delete_placement(orphan.id)
                if host := self.hosts.get(orphan.agent):
                    host.orphans.discard(orphan.id)
                del self._orphans[job]

    def _check_timeouts(self) -> float:
        for host in list(self.hosts.values()):
            for placement in host.placements.copy().values():
                self._timeouts.check(host, placement)
        return _CHECK_SECONDS

    def _check_agents(self) -> float:
        now = time.time()
        valid = self._tokens.valid_ids()
        for host in list(self.hosts.values()):
            if host.session.token not in valid:
                log.warning("%s is removed, since its token is revoked or has expired", host.name)
                self.remove(host, f"the token of {host.name} was revoked")
            elif host.is_connected and host.seen < now - self.timing.silence_seconds:
                self.set_connected(host, host.session.digest, connected=False)
        with self._dispatcher.lock:
            if self._dispatcher.has_begun:
                self._forget_orphans()
            self._store.save_agents([host.as_row() for host in self._unsaved if self.hosts.get(host.name) is host])
            self._unsaved.clear()
        return _CHECK_SECONDS
