"""Follow the job that a runner has taken to its end, read its results, and keep its files if it fails."""

from __future__ import annotations

import itertools
import logging
import math
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from bringup.engine.executor import outcome_of
from bringup.errors import BringupError, explained
from bringup.github_runner.assignment import JobAssignment
from bringup.github_runner.history import RecordedJob, RunHistory
from bringup.github_runner.job_message import read_job_message
from bringup.github_runner.job_spec import describe_job
from bringup.github_runner.runner import JitRunner
from bringup.github_runner.steps import StepRecorder
from bringup.isolation.protocol import MachineSpec
from bringup.job.debug.checkpoint import Checkpoint, ProcessSpec, SavedProgress
from bringup.job.logs.step_log import StepLog
from bringup.job.results.detect import ResultCollector
from bringup.job.shortages import ShortageRetry
from bringup.secrets.masking import Masker
from bringup.store.events import JobFinished
from bringup.system.stop_token import POLL_SECONDS, Stopped, StopToken
from bringup.tuples import NamedTuple
from bringup.worker.kept_jobs import KeptJobFiles
from bringup.worker.machine import LocalMachine

_HOOK_POLL_SECONDS = 0.01
_TRACE_SECONDS = 10  # for which the hook waits until the runner's log has come as far
_INTERRUPT_SECONDS = 20  # that the runner has to tell GitHub, before it is killed
_STOPPED = "bringup runner was stopped"

_logger = logging.getLogger(__name__)


class JobOptions(NamedTuple):
    """These are the flags of `bringup runner` that apply to each job."""

    warm: bool
    untrusted_containers: bool


def run_job(
    runner: JitRunner,
    machine: LocalMachine,
    history: RunHistory,
    stop: StopToken,
    leased: threading.Event,
    options: JobOptions,
) -> None:
    """Run the job that a runner has taken. `leased` is set once the job has its lease, or will get none."""
    hook_variables = _wait_for_hook(runner, stop)
    try:
        job = RunnerJob(runner, machine, history, hook_variables, stop, options)
    except (BringupError, OSError) as error:
        runner.hook.fail(explained(error))
        runner.listener.has_ended(_INTERRUPT_SECONDS)
        raise
    recorded = job.recorded
    _logger.info("Run %d is '%s', of %s.", recorded.run.id, recorded.spec.key, recorded.url)
    finished = recorded.finish(outcome_of(lambda: job.run(leased)))
    kept = f" 'bringup shell {recorded.run.id}' opens it." if finished.kept else ""
    reason = f", since {finished.reason}" if finished.reason else ""
    _logger.info("Run %d has ended: %s%s.%s", recorded.run.id, finished.result, reason, kept)


def _wait_for_hook(runner: JitRunner, stop: StopToken) -> dict[str, str] | None:
    """Return the hook's variables, or None if it fails or never runs. Later on, a step could pose as the hook."""
    listener = runner.listener
    while not (listener.has_ended(_HOOK_POLL_SECONDS) or stop.stopped):
        runner.pages.open_new(listener.job_id)
        variables = runner.hook.variables()
        patience = StopToken(_TRACE_SECONDS, stop)
        while variables and not (listener.steps or patience.stopped):
            time.sleep(_HOOK_POLL_SECONDS)
        if listener.steps and listener.steps[0].ended:
            return None
        if variables:
            return variables
    return None


class _UntilJobEnds(StopToken):
    """This token stops when GitHub or `bringup cancel` cancels the job, or when its runner ends."""

    def __init__(self, runner: JitRunner, history: RunHistory, run: int, parent: StopToken) -> None:
        super().__init__(math.inf, parent)
        self._listener = runner.listener
        self._history = history
        self._run = run

    @property
    def stopped(self) -> bool:
        """Return whether the work should end."""
        is_cancelled = self._listener.is_cancelled or self._run in self._history.cancelled
        return super().stopped or is_cancelled or self._listener.has_ended(0)


class RunnerJob:
    """This is a job of GitHub's runner, from its job-started hook on."""

    def __init__(
        self,
        runner: JitRunner,
        machine: LocalMachine,
        history: RunHistory,
        hook_variables: Mapping[str, str] | None,
        stop: StopToken,
        options: JobOptions,
    ) -> None:
        """`stop` interrupts the job."""
        listener, labels = runner.listener, runner.pool.labels
        self._runner = runner
        self._history = history
        self._hook_variables = hook_variables
        self._stop = stop
        self._message = read_job_message(listener.message_lines)
        self._options = options
        self._is_warm = options.warm and bool(self._message.text) and not self._message.has_container
        spec = describe_job(listener.job_name or "job", labels, self._message, hook_variables, runner.sandbox)
        self.recorded = RecordedJob(history, spec, labels)
        self._log = StepLog(0, Masker(machine.proxy_logins()), self.recorded.emit, debugging=False)
        step_numbers = itertools.count(1)
        self._results = ResultCollector(self._log, ShortageRetry(), stop)
        self._steps = StepRecorder(listener, runner.pages, self._log, self._results, step_numbers)
        self._files = KeptJobFiles(machine, self.recorded.spec, {}, self._log, None)
        self._assignment = JobAssignment(runner, machine, self.recorded, self._log, step_numbers)

    def run(self, leased: threading.Event) -> JobFinished:
        """Run the job, and return its end."""
        self._log.note(f"GitHub's runner runs this job, of {self.recorded.url}")
        with suppress(Stopped), ExitStack() as held:
            held.callback(self._runner.release)
            with self._runner.running_job(), ExitStack() as caches:
                refusal = self._try_to_set_up(held, caches)
                leased.set()
                self._follow()
                self._leave_for_later_jobs()
            self._steps.update(is_last=True)
            return self._finish(refusal or self._result())
        return JobFinished("cancelled", {}, _STOPPED)

    def _try_to_set_up(self, held: ExitStack, caches: ExitStack) -> JobFinished | None:
        """Set the job up and let its steps start, or else fail it and return its end."""
        if self._hook_variables is None:
            return None
        hook = self._runner.hook
        stop = _UntilJobEnds(self._runner, self._history, self.recorded.run.id, self._stop)
        try:
            self._assignment.acquire(held, stop)
            self._assignment.hand_over(
                self._message, self._hook_variables, caches if self._is_warm else None, self._stop
            )
            self._assignment.share_engine(self._message, with_untrusted=self._options.untrusted_containers)
            hook.finish()
        except Stopped:
            hook.fail("the job was cancelled before it could start")
            return JobFinished("cancelled", {})
        except (BringupError, OSError) as error:
            hook.fail(explained(error))
            return JobFinished("failure", {}, explained(error), fault="machine")
        return None

    def _follow(self) -> None:
        """Record the job until its runner ends."""
        listener, kill = self._runner.listener, None
        while not (listener.has_ended(POLL_SECONDS) or (kill and kill.stopped)):
            if not kill and (self._stop.stopped or self.recorded.run.id in self._history.cancelled):
                listener.interrupt()
                kill = StopToken(_INTERRUPT_SECONDS)
            self._update()
        if listener.has_ended(0):
            listener.read_rest()  # which has its result
        self._update()

    def _update(self) -> None:
        self._steps.update()
        while self._runner.warnings:
            self._log.warning(self._runner.warnings.pop(0))
        if self._assignment.warm_caches and self._steps.why_secret():
            self._assignment.warm_caches.note_secret()

    def _leave_for_later_jobs(self) -> None:
        """Read what needs the sandbox, and publish the tools that a successful job has installed."""
        machine_spec, warm_caches = self._assignment.machine_spec, self._assignment.warm_caches
        if not machine_spec:
            return
        self._results.read_bazel_testlogs(self._runner.sandbox)
        if machine_spec.tools and self._runner.listener.result == "success":
            with suppress(BringupError, OSError):
                machine_spec.tools.publish_unchanged()
        hits, misses = warm_caches.take_counts() if warm_caches else (0, 0)
        if hits or misses:
            self._log.note(f"Compiler cache: {hits} of {hits + misses} compilations were hits")

    def _result(self) -> JobFinished:
        listener = self._runner.listener
        if self._stop.stopped and listener.result != "success":
            return JobFinished("cancelled", {}, _STOPPED)
        if self.recorded.run.id in self._history.cancelled and listener.result != "success":
            return JobFinished("cancelled", {}, "a person or a job asked for that")
        if not listener.result and listener.is_cancelled:
            return JobFinished("cancelled", {})
        if not listener.result and listener.exit_code == 0:
            reason = "GitHub's runner reported no result that bringup can read; its release may need a newer bringup"
            return JobFinished("failure", {}, reason, fault="machine")
        if not listener.result:
            reason = f"GitHub's runner ended before the job did: {listener.exit().reason}"
            return JobFinished("failure", {}, reason, fault="machine")
        return JobFinished(listener.result, {})

    def _finish(self, finished: JobFinished) -> JobFinished:
        """Read the job's results, check its devices, run the machine's hook, and keep the files of a failed job."""
        machine_spec, lease = self._assignment.machine_spec, self._assignment.lease
        if not (machine_spec and lease):
            return finished
        if finished.result != "cancelled":
            self._results.finish(self.recorded.spec, machine_spec, None, self._runner.sandbox.folders.workspace)
        if not self._assignment.run_after_hooks() and finished.result == "success":
            finished = finished._replace(result="failure", reason="a hook failed after it", fault="machine")
        memory = self._assignment.memory
        if finished.result == "failure" and memory and (shortage := memory.new_kill_message()):
            finished = finished._replace(reason=shortage, fault="memory")
        if finished.result == "success" or finished.fault == "machine":
            return finished
        with suppress(Stopped):  # GitHub cancels a job that times out, as one does on a hung card
            if fault := lease.find_device_fault(self._stop):
                finished = finished._replace(reason=fault, fault="device")
        return finished._replace(kept=self._keep(machine_spec)) if finished.result == "failure" else finished

    def _keep(self, machine_spec: MachineSpec) -> bool:
        """Keep the job's files, unless they may hold a secret, which bringup does not know and cannot remove."""
        if why := self._message.why_secret or self._steps.why_secret():
            self._log.note(f"The job's files are not kept: {why}, which bringup cannot take out of them.")
            return False
        self._runner.remove_own_files()
        env = {name: value for name, value in self._message.env.items() if "${{" not in value}
        env |= {
            name: value
            for name, value in (self._hook_variables or {}).items()
            if name.startswith(("GITHUB_", "RUNNER_"))
        }
        process = ProcessSpec("", (), env, self._runner.sandbox.folders.workspace)
        checkpoint = Checkpoint((), SavedProgress(0, time.time(), {}, (), {}, {}, ()), process)
        return self._files.save(machine_spec, checkpoint, self._stop)
