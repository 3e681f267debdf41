"""Run an agent, which reports its machine to the server and runs the jobs that the server wants."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bringup import __version__
from bringup.agent.blob_cache import BlobCache
from bringup.agent.client import ServerClient
from bringup.agent.hardening import hide_servers_home
from bringup.agent.job_task import JobTask
from bringup.agent.protocol import PROTOCOL, DesiredState, Timing, cache_hints_for
from bringup.agent.rpc import handle_rpc
from bringup.agent.spare_descriptors import SpareDescriptors
from bringup.agent.state import AgentState
from bringup.client.errors import ServerRefused
from bringup.engine.garbage import collect_garbage_of_jobs, finish_removals
from bringup.errors import BringupError
from bringup.system.stop_token import POLL_SECONDS, Stopped, StopToken
from bringup.system.threads import in_thread, wait_for
from bringup.units import DAY
from bringup.worker.machine import LocalMachine
from bringup.worker.machine_faults import is_short_of_room
from bringup.worker.monitor import MachineMonitor

log = logging.getLogger("bringup")

_RETENTION_SECONDS = 600
_CHECK_SECONDS = 2
_LEAVE_SECONDS = 2
_KILL_SECONDS = 20  # for killed jobs to end; one that hangs in the kernel must not keep the agent
_SLACK_SECONDS = 3  # for an answer, beyond the time for which the server holds a poll


class Agent:
    """An agent keeps its jobs and RPCs in step with the state that the server wants."""

    def __init__(self, machine: LocalMachine, client: ServerClient, slots: int | None) -> None:
        self.leaving = StopToken()  # it ends when its jobs have; by force, it kills them
        self._machine = machine
        self._client = client
        self._monitor = MachineMonitor(machine, slots)
        self._spare_descriptors = SpareDescriptors()
        self._out_of_service: str | None = None
        self._state = AgentState(machine.home, machine.name, machine.config.retention.mirrors_days * DAY)
        self._timing = Timing()
        self._lock = threading.Lock()
        self._tasks: dict[str, JobTask] = {}
        self._rpcs: dict[str, StopToken] = {}
        self._closed: str | None = None
        self._epoch = self._reported_epoch = ""
        self._reporting = threading.Lock()
        self._reported: dict[str, Any] = {}
        self._ended = StopToken()
        self._failure: BaseException | None = None

    def join(self) -> tuple[list[str] | None, str | None]:
        """Join the server, and return the labels and the group that it has accepted.

        It waits for a server that is away. Raises ServerRefused or Stopped.
        """
        self._reported = self._report()
        join_request = {"version": __version__, "protocol": PROTOCOL, "seat": self._state.id, "report": self._reported}
        joining = in_thread(lambda: self._client.call("POST", "join", self.leaving, json=join_request))
        joined = wait_for(joining, self.leaving).json()
        hide_servers_home(self._machine.home, joined["home"])
        if refused := joined["refused_labels"]:
            log.warning("its token does not allow the labels %s, so it gets no jobs with those", ", ".join(refused))
        return joined["labels"], joined["group"]

    def serve(self) -> None:
        """Run jobs until the agent has left. Raises ServerRefused if the server sends it away."""
        for work in (self._poll_loop, self._report_loop, self._retention_loop):
            threading.Thread(target=self._run_or_end, args=[work], name=work.__name__, daemon=True).start()
        while not (self._ended.stopped or self.leaving.stopped):
            self._pause()
        if not self._ended.stopped:
            log.warning("Stopping once its jobs have ended. Do that again to kill them.")
        while not (self._ended.stopped or self.leaving.forced) and (tasks := self._running()):
            for task in tasks:
                task.give_back()
            self._pause()
        with self._lock:
            self._ended.request()
        self._abandon_all("the agent is stopping")
        self._monitor.close()
        deadline = StopToken(_KILL_SECONDS)
        while self._running() and not deadline.stopped:
            time.sleep(POLL_SECONDS)
        if self._failure:
            raise self._failure
        with suppress(ServerRefused, Stopped):
            self._client.call("POST", "leave", StopToken(_LEAVE_SECONDS), timeout=_LEAVE_SECONDS)

    def _pause(self) -> None:
        time.sleep(POLL_SECONDS)
        if time.monotonic() - self._client.last_response > self._timing.cut_off_seconds:
            self._abandon_all("the server has been out of reach for too long")

    def _run_or_end(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Stopped:
            pass
        except BaseException as error:
            if not self._ended.stopped:
                self._failure = error
                self._ended.request()

    def _poll_loop(self) -> None:
        """Poll the server. Each poll is also the heartbeat of the jobs that it names."""
        seen = ""

        def poll() -> Any:
            with self._lock:
                self._ended.check()
                dropped = [job for job, task in self._tasks.items() if task.is_abandoned]
                state = {
                    "seen": seen,
                    "running": [job for job in self._tasks if job not in dropped],
                    "dropped": dropped,
                }
            seconds = self._timing.heartbeat_seconds + _SLACK_SECONDS
            return self._client.checked(self._client.http.post("poll", json=state, timeout=seconds)).json()

        while not self._ended.stopped:
            fields = self._client.with_retries(poll, self._ended)
            seen = fields["digest"]
            self._apply(DesiredState.from_json(fields))

    def _apply(self, desired_state: DesiredState) -> None:
        self._timing = desired_state.timing
        if desired_state.closed and desired_state.closed != self._closed:
            log.warning("%s %s, and is given no new jobs", self._machine.name, desired_state.closed)
        self._closed, self._epoch = desired_state.closed, desired_state.epoch
        with self._lock:
            for placement, task in list(self._tasks.items()):
                if placement not in desired_state.jobs:
                    task.abandon("it is not this agent's any more")
                    if task.is_over:
                        del self._tasks[placement]
            for placement in desired_state.jobs:
                if placement not in self._tasks and not self._ended.stopped:
                    task = JobTask(self._machine, self._monitor, self._client, placement, self._before_end)
                    self._tasks[placement] = task
                    task.start()
            for placement, (reason, force) in desired_state.cancels.items():
                if placement in self._tasks:
                    self._tasks[placement].cancel(reason, force=force)
        for rpc_id in self._rpcs.keys() - desired_state.errands.keys():
            self._rpcs.pop(rpc_id).request()
        for rpc_id in desired_state.errands.keys() - self._rpcs.keys():
            self._rpcs[rpc_id] = stop = StopToken(float("inf"), self._ended)
            arguments = self._machine, self._client, rpc_id, *desired_state.errands[rpc_id], stop
            with suppress(RuntimeError):  # with no thread for it, the server's wait runs out
                threading.Thread(target=handle_rpc, args=arguments, name="rpc", daemon=True).start()

    def _report_loop(self) -> None:
        while not self._ended.stopped:
            rest = StopToken(_CHECK_SECONDS) if self._reported["leaving"] else StopToken(_CHECK_SECONDS, self.leaving)
            while not rest.stopped:
                time.sleep(POLL_SECONDS)
            self._report_changes(self._ended)

    def _retention_loop(self) -> None:
        home, config = self._machine.home, self._machine.config
        while True:
            try:
                collect_garbage_of_jobs(home, config, dry_run=False)
                for warning in finish_removals(home):
                    log.warning("%s", warning)
            except (BringupError, OSError, RuntimeError) as error:
                log.warning("cannot remove old files: %s", error)
            time.sleep(_RETENTION_SECONDS)

    def _before_end(self, task: JobTask) -> None:
        """Report the machine's state before a job's end.

        The server must know of a sick device before it knows that the device is free.
        """
        if spec := task.spec:
            self._state.add_cache_hints(cache_hints_for(spec.github["repository"], spec.frames[0].path, spec.key))
        self._report_changes(StopToken(float("inf"), task.killed, self._ended))

    def _report_changes(self, stop: StopToken) -> None:
        while not self._reporting.acquire(timeout=POLL_SECONDS):
            stop.check()
        try:
            self._client.with_retries(self._send_report, stop)
        finally:
            self._reporting.release()

    def _send_report(self) -> None:
        """Check the machine and report a change. Each try checks anew, since the machine may be why the last failed."""
        report, epoch = self._report(), self._epoch
        if (report, epoch) != (self._reported, self._reported_epoch):
            self._reported_epoch = "unknown"  # the server may take a report whose response is lost
            self._client.send("PUT", "report", json=report, timeout=2 * _SLACK_SECONDS)
            self._reported, self._reported_epoch = report, epoch

    def _report(self) -> dict[str, Any]:
        capacity = self._monitor.capacity()
        if self._monitor.problem:
            self._spare_descriptors.release()
            self._make_room()
        else:
            self._spare_descriptors.reserve()
        if (reason := capacity.out_of_service) != self._out_of_service:
            self._out_of_service = reason
            log.warning("%s is %s", self._machine.name, f"out of service: {reason}" if reason else "in service again")
        return {"offer": capacity.as_json(), "holdings": self._state.cache_hints(), "leaving": self.leaving.stopped}

    def _make_room(self) -> None:
        """Delete the copies of cache entries and artifacts if the disk is full, since the server has them all."""
        if not self._monitor.is_hung and is_short_of_room(self._machine.home.path):
            with suppress(BringupError, OSError):
                BlobCache(self._machine.home, quota_bytes=0, unused_seconds=0).trim()

    def _running(self) -> list[JobTask]:
        with self._lock:
            return [task for task in self._tasks.values() if not task.is_over]

    def _abandon_all(self, reason: str) -> None:
        for task in self._running():
            task.abandon(reason)
