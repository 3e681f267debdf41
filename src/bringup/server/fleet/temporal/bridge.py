"""Stand between the agents and Temporal, on an event loop of its own.

The server polls an agent's queue only while that agent listens, and passes on a heartbeat only for a job that is placed
on it and that it says it runs. No task token leaves the server, so there is nothing else that an agent could ask for.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from bringup.agent.protocol import Timing
from bringup.errors import BringupError
from bringup.server.background import log
from bringup.server.fleet.host import AgentHost
from bringup.server.fleet.long_poll import AgentChannel
from bringup.server.fleet.models import Heartbeat
from bringup.server.fleet.placement import Placement
from bringup.server.fleet.temporal.address import TemporalAddress, TemporalUnreachable

if TYPE_CHECKING:
    from bringup.server.fleet.temporal.cluster import Cluster

T = TypeVar("T")
_PAUSE_SECONDS = 0.1
_MAX_PAUSE_SECONDS = 1
_QUIET_SECONDS = 10  # of an outage, before it is worth a line in the log


class TemporalBridge:
    """The bridge passes jobs and heartbeats between the agents and Temporal.

    Its plain methods are for any thread, and never block. Its coroutines are for `submit`.
    """

    def __init__(
        self, temporal: TemporalAddress, fleet_id: str, timing: Timing, lose: Callable[[Placement, str], None]
    ) -> None:
        self._timing = timing
        self._lose = lose
        self._loop = asyncio.new_event_loop()
        self._cluster: Cluster
        self._connected = asyncio.Event()
        self._channels: dict[AgentHost, AgentChannel] = {}
        self._followers: dict[Placement, Future[None]] = {}
        self._tasks: set[Future[Any]] = set()
        self._outage_since = self._failed_at = self._logged_at = 0.0
        self._thread = threading.Thread(target=self._loop.run_forever, name="temporal-bridge", daemon=True)
        self._spawn(self._connect(temporal, fleet_id))

    def start(self) -> None:
        """Start its event loop."""
        self._thread.start()

    def close(self) -> None:
        """Stop its event loop."""
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run a coroutine on its event loop."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def channel(self, host: AgentHost) -> AgentChannel:
        """Return an agent's channel."""
        return self._channels.get(host) or self._channels.setdefault(host, AgentChannel(host, self._timing))

    def wake(self, host: AgentHost) -> None:
        """Have an agent's poll respond now."""
        self._loop.call_soon_threadsafe(self.channel(host).wake)

    def remove_host(self, host: AgentHost) -> None:
        """End a removed agent's poll, and drop its channel."""
        self.wake(host)
        self._channels.pop(host, None)

    def follow(self, placement: Placement) -> None:
        """Start the Temporal workflow of a job, and watch for the job's loss."""
        self._followers[placement] = self._spawn(self._follow(placement))

    def cancel(self, host: AgentHost, placement: Placement) -> None:
        """Cancel a job. Temporal would tell the agent at its next heartbeat, but the open poll is quicker."""
        self.wake(host)
        self._spawn(self._cancel(placement))

    def end(self, host: AgentHost, placement: Placement) -> None:
        """End the Temporal workflow of a job that is over."""
        if follower := self._followers.pop(placement, None):
            follower.cancel()
        self.wake(host)
        self._spawn(self._complete_job(placement.id))

    async def ask(self, host: AgentHost, kind: str, arguments: Any, seconds: float) -> Any:
        """Make an RPC to an agent, from any event loop; see `agent.rpc`. Raises BringupError."""
        return await asyncio.wrap_future(self.submit(self.channel(host).ask(kind, arguments, seconds)))

    async def poll(self, host: AgentHost, heartbeat: Heartbeat) -> dict[str, object]:
        """Pass on the agent's heartbeats, and wait for news for it."""
        channel, now = self.channel(host), time.monotonic()
        for placement in filter(None, map(host.placements.get, heartbeat.running)):
            if now - placement.last_heartbeat > self._timing.heartbeat_seconds / 2 and self._connected.is_set():
                placement.last_heartbeat = now
                self._spawn(self._send_heartbeat(placement))
        for placement in filter(None, map(host.placements.get, heartbeat.dropped)):
            await asyncio.to_thread(self._lose, placement, f"{host.name} gave it up")
        if not channel.is_taking:
            channel.is_taking = True
            self._spawn(self._take(host, channel))
        return await channel.listen(heartbeat.seen)

    async def _connect(self, address: TemporalAddress, fleet_id: str) -> None:
        from bringup.server.fleet.temporal.cluster import Cluster  # an optional extra, and slow to import

        while not self._connected.is_set():
            try:
                self._cluster = await Cluster.connect(address, fleet_id)
                self._connected.set()
            except TemporalUnreachable as error:
                await self._back_off(error)
        await self._cluster.run_worker()

    async def _follow(self, placement: Placement) -> None:
        """Run Temporal workflows for a job until it is lost.

        Temporal's clock also runs while it or the server is down, so its verdict may be unfair to the agent. The job is
        lost only by a workflow that this server started, saw to its end, and that the agent never took. After any
        other, it starts one more. Each waits half of the grace.
        """
        timing, control = self._timing, placement.entry.request.control
        await self._connected.wait()
        if not placement.is_stored:
            await asyncio.shield(asyncio.wrap_future(placement.entry.log.repaired))
        while True:
            try:
                await asyncio.to_thread(placement.store)
                offer_count = placement.offer_count
                is_fresh = await self._cluster.start_job(
                    placement.id, placement.agent, timing.silence_seconds, timing.grace_seconds / 2
                )
                await self._cluster.await_end(placement.id)
                if is_fresh and (placement.offer_count == offer_count or control.stop.stopped):
                    reason = f"{placement.agent} stopped answering while it ran"
                    return await asyncio.to_thread(self._lose, placement, reason)
            except TemporalUnreachable as error:
                await self._back_off(error)
            except BringupError as error:  # the disk may be full
                log.warning("job %s: %s", placement.id, error)
                await asyncio.sleep(timing.heartbeat_seconds)

    async def _take(self, host: AgentHost, channel: AgentChannel) -> None:
        """Take jobs from an agent's queue.

        It outlasts the agent's poll, since a task is lost for a while if the call that gets it is cut short.
        """
        try:
            await self._connected.wait()
            while channel.listeners:
                try:
                    job = await self._cluster.next_job(host.name, self._timing.silence_seconds / 2)
                except TemporalUnreachable as error:
                    await self._back_off(error)
                    continue
                is_orphan = job in host.orphans
                if placement := host.placements.get(job or ""):
                    placement.offer_count += 1
                    placement.is_offered, placement.last_heartbeat = True, time.monotonic()
                    channel.wake()
                elif job and not is_orphan:
                    self._spawn(self._complete_job(job))
        finally:
            channel.is_taking = False

    async def _send_heartbeat(self, placement: Placement) -> None:
        with suppress(TemporalUnreachable):
            await self._cluster.heartbeat(placement.id)

    async def _cancel(self, placement: Placement) -> None:
        """Cancel a job in Temporal.

        Temporal waits for as long as heartbeats come, so force also ends a job that its agent cannot kill.
        """
        if not placement.is_offered:
            await asyncio.to_thread(self._lose, placement, "")
        elif self._connected.is_set():
            with suppress(TemporalUnreachable):
                await self._cluster.cancel(placement.id)
        if placement.entry.request.control.stop.forced:
            await asyncio.sleep(self._timing.silence_seconds)
            await asyncio.to_thread(self._lose, placement, f"{placement.agent} did not end it when told to")

    async def _complete_job(self, job: str) -> None:
        """Complete a job's activity. If this fails, the workflow soon ends by its timeouts."""
        if self._connected.is_set():
            with suppress(TemporalUnreachable):
                await self._cluster.complete_job(job)

    async def _back_off(self, error: TemporalUnreachable) -> None:
        now = time.monotonic()
        if now - self._failed_at > 2 * _QUIET_SECONDS:
            self._outage_since = now
        self._failed_at = now
        if now - self._outage_since > _QUIET_SECONDS and now - self._logged_at > 6 * _QUIET_SECONDS:
            self._logged_at = now
            log.warning("no job can start, since Temporal does not answer: %s", error)
        await asyncio.sleep(min(_PAUSE_SECONDS + (now - self._outage_since) / 20, _MAX_PAUSE_SECONDS))

    def _spawn(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        self._tasks.add(task := self.submit(work))
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: Future[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("the fleet failed; please report this", exc_info=error)
