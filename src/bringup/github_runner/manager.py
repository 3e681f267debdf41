"""Keep one runner of each pool listening, for as long as the machine could start a job of that pool at once."""

from __future__ import annotations

import logging
import math
import random
import threading
import time
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress

from bringup.devices.health import DeviceBusy
from bringup.engine.retention import apply_retention
from bringup.errors import BringupError, explained
from bringup.forge.api import RateLimited
from bringup.github_runner.containers import remove_leftover_containers
from bringup.github_runner.history import RunHistory
from bringup.github_runner.installation import RunnerInstallation
from bringup.github_runner.job import JobOptions, run_job
from bringup.github_runner.pools import RunnerPool, runner_pools
from bringup.github_runner.registrations import Registrations
from bringup.github_runner.releases import RunnerReleases
from bringup.github_runner.runner import JitRunner
from bringup.system.stop_token import POLL_SECONDS, Stopped, StopToken
from bringup.worker.capacity import slots_of
from bringup.worker.machine import LocalMachine
from bringup.worker.monitor import MachineMonitor

_LOOK_SECONDS = 0.25
_GRACE_SECONDS = 1  # for which a runner stays although its job would have to wait
_IDLE_SECONDS = 15 * 60  # then it is replaced, which checks its devices and takes up a new image or release
_BUSY_SECONDS = 5
_LEFTOVER_SECONDS = 60
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1, 300
_CHECK = "a check before a runner is registered"

_logger = logging.getLogger(__name__)


class RunnerManager:
    """This runs `bringup runner`, with a thread for each pool and for each job."""

    def __init__(
        self,
        machine: LocalMachine,
        history: RunHistory,
        registrations: Registrations,
        source: RunnerInstallation | RunnerReleases,
        options: JobOptions,
        slots: int | None,
    ) -> None:
        self.pools = runner_pools(machine)
        self.leaving = StopToken()  # no more jobs are taken
        self.interrupting = StopToken()  # the running ones are ended
        self._machine = machine
        self._history = history
        self._registrations = registrations
        self._source = source
        self._slots = slots
        self._options = options
        self._monitor = MachineMonitor(machine, slots)
        self._jobs: set[JitRunner] = set()
        self._device_reports: dict[str, list[str]] = {}  # what the last check of each pool said
        self._threads: list[threading.Thread] = []

    def serve(self) -> None:
        """Take jobs until `leaving` is requested and the last one has ended."""
        apply_retention(self._machine.home, self._machine.config)
        self._start(self._remove_leftovers)
        for pool in self.pools:
            self._start(self._serve_pool, pool)
        has_told = False
        while self._threads:
            time.sleep(_LOOK_SECONDS)
            self._history.update()
            if self.leaving.stopped and self._jobs and not has_told:
                _logger.info("Stopping once the running jobs have ended. Another signal ends them now.")
                has_told = True
            for thread in [thread for thread in self._threads if not thread.is_alive()]:
                self._threads.remove(thread)
        self._monitor.close()
        try:
            self._registrations.remove_leftovers()
        except (BringupError, OSError) as error:
            _logger.warning("A runner stays registered until the next start: %s.", explained(error))

    def _start(self, work: Callable[..., None], *arguments: object) -> None:
        thread = threading.Thread(target=work, args=arguments)
        thread.start()
        self._threads.append(thread)

    def _remove_leftovers(self) -> None:
        while not self.leaving.stopped:
            with suppress(BringupError, OSError):  # the pools report what is wrong with GitHub or the machine
                remove_leftover_containers(self._machine.home)
                self._registrations.remove_leftovers()
            self.leaving.sleep(_LEFTOVER_SECONDS)

    def _serve_pool(self, pool: RunnerPool) -> None:
        pause, told = _FIRST_RETRY_SECONDS, None
        while not self.leaving.stopped:
            try:
                reason = self._why_unavailable(pool) or self._check_devices(pool)
                if reason and reason != told:
                    _logger.info("No runner listens for %s: %s.", pool, reason)
                told = reason
                if reason:
                    self.leaving.sleep(_LOOK_SECONDS)
                else:
                    self._offer_runner(pool)
                    pause = _FIRST_RETRY_SECONDS
            except Stopped:
                return
            except Exception as error:
                seconds = pause * random.uniform(1, 1.25)  # so that a lab's machines do not all call at once
                if isinstance(error, RateLimited):
                    seconds = max(seconds, error.until - time.time())
                is_expected = isinstance(error, BringupError | OSError)
                cause = explained(error) if isinstance(error, BringupError | OSError) else "bringup itself failed"
                text = "No runner listens for %s: %s. The next try is in %d s."
                _logger.warning(text, pool, cause.removesuffix("."), math.ceil(seconds), exc_info=not is_expected)
                self.leaving.sleep(seconds)
                pause, told = min(2 * pause, _LAST_RETRY_SECONDS), None

    def _why_unavailable(self, pool: RunnerPool) -> str | None:
        """Say why a job of a pool could not start at once."""
        # By default, a job that leases something is held back only by its lease.
        if (self._slots or not pool.need.is_scarce) and len(self._jobs) >= (slots := slots_of(self._slots)):
            return f"this machine runs {slots} at a time, which --jobs changes"
        return self._machine.device_manager.why_unavailable(pool.labels, holder=_CHECK) or self._monitor.check()

    def _check_devices(self, pool: RunnerPool) -> str | None:
        """Lease a pool's devices for a moment, so that no job is taken for a sick one. Returns why that failed."""
        if not (pool.need.devices or pool.need.whole):
            return None
        last_report = self._device_reports.get(str(pool), [])
        report = self._device_reports[str(pool)] = []

        def tell(sentence: str) -> None:
            report.append(sentence)
            if sentence not in last_report:
                _logger.info("%s", sentence)

        try:
            manager = self._machine.device_manager
            manager.acquire(pool.labels, holder=_CHECK, stop=self.leaving, tell=tell, busy_seconds=0).close()
        except DeviceBusy as busy:
            self.leaving.sleep(_BUSY_SECONDS)
            return str(busy).removesuffix(".")
        return None

    def _offer_runner(self, pool: RunnerPool) -> None:
        """Start a runner, and return once it is withdrawn, or its job has a lease."""
        source = self._source
        installation = source.using_current(self.leaving) if isinstance(source, RunnerReleases) else nullcontext(source)
        runner = JitRunner(self._machine, pool, installation, self._registrations)
        leased = threading.Event()
        try:
            if not self._wait_for_job(runner):
                runner.close()
                return
            self._jobs.add(runner)
            self._start(self._run_job, runner, leased)
        except BaseException:
            self._jobs.discard(runner)
            runner.close()
            raise
        if pool.need.is_scarce:  # until then its device looks free
            leased.wait()

    def _wait_for_job(self, runner: JitRunner) -> bool:
        """Return True once a runner has a job, or False once it is withdrawn."""
        listener, idle, has_told = runner.listener, StopToken(_IDLE_SECONDS, self.leaving), False
        next_look = available_at = time.monotonic()
        while not runner.has_job:
            if listener.has_ended(POLL_SECONDS):
                runner.end_processes()
                if not runner.has_job:
                    raise self._why_ended(runner)
            if listener.is_listening and not has_told:
                _logger.info("%s listens for %s.", runner.registration.name, runner.pool)
                has_told = True
            if (now := time.monotonic()) < next_look or runner.has_job:
                continue
            next_look = now + _LOOK_SECONDS
            if not self._why_unavailable(runner.pool):
                available_at = now
            if idle.stopped or now - available_at >= _GRACE_SECONDS:
                if self._withdraw(runner):
                    return False
                next_look = time.monotonic() + _BUSY_SECONDS
        return True

    def _withdraw(self, runner: JitRunner) -> bool:
        """Remove an idle runner. GitHub refuses if it has just given it a job, which then waits for its lease."""
        with suppress(BringupError):  # a runner that has ended gets no job either
            if not runner.registration.remove() and not self.interrupting.stopped:
                return False
        return not runner.has_job

    def _why_ended(self, runner: JitRunner) -> BringupError:
        reason, is_too_old = runner.listener.exit()
        reason = reason.removesuffix(".")
        if not is_too_old:
            return BringupError(f"GitHub's runner has ended without a job ({reason})")
        cause = f"GitHub refuses this runner as too old ({reason})"
        if isinstance(self._source, RunnerInstallation):
            return BringupError(cause, f"update {self._source.folder}, or leave out --runner-dir")
        self._source.check_again()
        return BringupError(cause, "bringup looks for a newer release")

    def _run_job(self, runner: JitRunner, leased: threading.Event) -> None:
        try:
            with closing(runner):
                try:
                    run_job(runner, self._machine, self._history, self.interrupting, leased, self._options)
                finally:
                    self._jobs.discard(runner)
                    leased.set()
            apply_retention(self._machine.home, self._machine.config)
        except (BringupError, OSError) as error:
            _logger.warning("The job '%s' has failed on this machine: %s.", runner.listener.job_name, explained(error))
