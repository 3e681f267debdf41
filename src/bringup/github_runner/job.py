"""Give the job that a runner has taken its lease, folders and caches, follow it to its end, and keep it if it fails."""

from __future__ import annotations

import itertools
import logging
import math
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from bringup.devices.lease import Lease
from bringup.engine.executor import outcome_of
from bringup.errors import BringupError, explained
from bringup.github_runner.history import RecordedJob, RunHistory
from bringup.github_runner.hook import export
from bringup.github_runner.job_message import read_job_message
from bringup.github_runner.job_spec import describe_job
from bringup.github_runner.runner import JitRunner
from bringup.github_runner.steps import StepRecorder
from bringup.isolation.protocol import MachineSpec
from bringup.job.debug.checkpoint import Checkpoint, JobSnapshot, ProcessSpec
from bringup.job.hooks import AFTER_HOOK_STEP, BEFORE_HOOK_STEP
from bringup.job.logs.step_log import StepLog
from bringup.job.results.detect import ResultCollector
from bringup.job.runner import JobRunner
from bringup.job.shortages import ShortageRetry
from bringup.job.warm_caches import StepProcess, WarmCaches
from bringup.secrets.masking import MASK, Masker
from bringup.store.events import JobFinished, JobStarted, Waiting
from bringup.system.stop_token import POLL_SECONDS, Stopped, StopToken
from bringup.worker.kept_jobs import KeptJobFiles
from bringup.worker.machine import LocalMachine

_HOOK_POLL_SECONDS = 0.01
_TRACE_SECONDS = 10  # for which the hook waits until the runner's log has come as far
_INTERRUPT_SECONDS = 20  # that the runner has to tell GitHub, before it is killed

_logger = logging.getLogger(__name__)


def run_job(
    runner: JitRunner,
    machine: LocalMachine,
    history: RunHistory,
    stop: StopToken,
    leased: threading.Event,
    *,
    warm: bool,
) -> None:
    """Run the job that a runner has taken. `leased` is set once the job has its lease, or will get none."""
    job = RunnerJob(runner, machine, history, _wait_for_hook(runner, stop), stop, warm=warm)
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
        *,
        warm: bool,
    ) -> None:
        """`stop` interrupts the job."""
        listener, labels = runner.listener, runner.pool.labels
        self._runner = runner
        self._machine = machine
        self._history = history
        self._hook_variables = hook_variables
        self._stop = stop
        self._message = read_job_message(listener.message_lines)
        self._is_warm = warm and bool(self._message.text) and not self._message.has_container
        spec = describe_job(listener.job_name or "job", labels, self._message, hook_variables, runner.sandbox)
        self.recorded = RecordedJob(history, spec, labels)
        self._log = StepLog(0, Masker(machine.proxy_logins()), self.recorded.emit, debugging=False)
        self._step_numbers = itertools.count(1)
        self._results = ResultCollector(self._log, ShortageRetry(), stop)
        self._steps = StepRecorder(listener, runner.pages, self._log, self._results, self._step_numbers)
        self._files = KeptJobFiles(machine, self.recorded.spec, {}, self._log, None)
        self._lease: Lease | None = None
        self._machine_spec: MachineSpec | None = None  # once the job has its lease
        self._warm_caches: WarmCaches | None = None
        self._is_in_hook = hook_variables is not None

    def run(self, leased: threading.Event) -> JobFinished:
        """Run the job, and return its end."""
        self._log.note(f"GitHub's runner runs this job, of {self.recorded.url}")
        with ExitStack() as held:
            try:
                with ExitStack() as caches:
                    refusal = self._try_to_set_up(held, caches)
                    leased.set()
                    self._follow()
                    self._leave_for_later_jobs()
            finally:
                self._runner.end_processes()
            self._steps.update(is_last=True)
            return self._finish(refusal or self._result())

    def _try_to_set_up(self, held: ExitStack, caches: ExitStack) -> JobFinished | None:
        """Set the job up and let its steps start, or else fail it and return its end."""
        if self._hook_variables is None:
            return None
        hook = self._runner.hook
        try:
            self._set_up(held, caches, self._hook_variables)
            hook.finish()
        except Stopped:
            hook.fail("the job was cancelled before it could start")
            return JobFinished("cancelled", {})
        except (BringupError, OSError) as error:
            hook.fail(explained(error))
            return JobFinished("failure", {}, explained(error), fault="machine")
        finally:
            self._is_in_hook = False
        return None

    def _set_up(self, held: ExitStack, caches: ExitStack, hook_variables: Mapping[str, str]) -> None:
        runner, machine, spec, run = self._runner, self._machine, self.recorded.spec, self.recorded.run.id
        stop = _UntilJobEnds(runner, self._history, run, self._stop)
        holder = f"run {run}, {spec.key}"
        lease = self._lease = machine.device_manager.acquire(
            runner.pool.labels, holder=holder, stop=stop, tell=self._tell
        )
        held.callback(lease.close)
        early = runner.machine_spec
        machine_spec = machine.machine_spec(held, runner.work, spec.github["repository"])._replace(
            labels=early.labels, image=early.image, volumes=early.volumes
        )
        machine_spec = machine_spec._replace(trust=spec.trust._replace(cache_mode=spec.cache_mode))
        self._machine_spec = machine.with_lease(held, machine_spec, lease)
        self.recorded.emit(JobStarted(machine.name, "sandbox", lease.record))
        if not self._run_hooks(BEFORE_HOOK_STEP, stop):
            stop.check()
            raise BringupError("a hook of the machine failed before the job could start")
        inherited = runner.sandbox.environment
        runner.sandbox.assign(self._machine_spec)
        env = dict(runner.sandbox.environment)
        env |= self._start_warm_caches(caches, env | {**self._message.env, "PATH": env.get("PATH", "")})
        path = [
            folder for folder in env.pop("PATH", "").split(":") if folder not in inherited.get("PATH", "").split(":")
        ]
        # What the workflow sets wins, as it does over the variables that a job inherits.
        added = {
            name: value for name, value in env.items() if value != inherited.get(name) and name not in self._message.env
        }
        export(runner.sandbox, hook_variables, added, path)
        devices = f", with {', '.join(lease.devices)}" if lease.devices else ""
        runner.hook.say(f"This is run {run} on {machine.name}{devices}.")
        if not self._machine_spec.trust.writes_shared_folders:
            runner.hook.say("Later jobs get nothing that this one writes to the warm caches or to persistent folders.")

    def _tell(self, sentence: str) -> None:
        """Pass on what the devices report."""
        if self._is_in_hook:
            self._runner.hook.say(sentence)
        else:
            self._log.note(sentence)
        if not self._lease:
            self.recorded.emit(Waiting(sentence.removeprefix("Waiting ").removesuffix(".")))

    def _run_hooks(self, name: str, stop: StopToken) -> bool:
        """Run the machine's own hooks on the host, and return whether they succeeded."""
        assert self._machine_spec
        hooks, recorded = self._machine.hooks, self.recorded
        runner = JobRunner(
            recorded.spec,
            self._machine_spec,
            recorded.services,
            self._log,
            self._step_numbers,
            stop,
            minted_token="",
            keep_files=False,
            saving_stop=StopToken,
            wait_for_reader=lambda _: None,
        )
        return runner.run_hooks(hooks, name, hooks.before if name == BEFORE_HOOK_STEP else hooks.after)

    def _start_warm_caches(self, caches: ExitStack, env: Mapping[str, str]) -> dict[str, str]:
        """Serve the warm caches to all steps as to one process, and return the variables for that."""
        if not (self._is_warm and self._machine_spec):
            return {}
        recorded, text = self.recorded, self._message.text
        arguments = recorded.spec, self._machine_spec, self._runner.sandbox, recorded.services, MASK.decode()
        try:
            self._warm_caches = WarmCaches(*arguments, self._log, caches, None, text)
        except BringupError as error:  # the disk is too full for their folders
            self._log.notice(f"the warm caches are off: {error.cause}")
            return {}
        if self._message.why_secret:
            self._warm_caches.note_secret()
        return caches.enter_context(self._warm_caches.for_process(StepProcess("", text, env, self._log, self._stop)))

    def _follow(self) -> None:
        """Record the job until its runner ends."""
        listener, kill = self._runner.listener, None
        while not (listener.has_ended(POLL_SECONDS) or (kill and kill.stopped)):
            if not kill and (self._stop.stopped or self.recorded.run.id in self._history.cancelled):
                listener.interrupt()
                kill = StopToken(_INTERRUPT_SECONDS)
            self._update()
        self._update()

    def _update(self) -> None:
        self._steps.update()
        while self._runner.warnings:
            self._log.warning(self._runner.warnings.pop(0))
        if self._warm_caches and self._steps.masking_step():
            self._warm_caches.note_secret()

    def _leave_for_later_jobs(self) -> None:
        """Read what needs the sandbox, and publish the tools that a successful job has installed."""
        if not self._machine_spec:
            return
        self._results.read_bazel_testlogs(self._runner.sandbox)
        if self._machine_spec.tools and self._runner.listener.result == "success":
            with suppress(BringupError, OSError):
                self._machine_spec.tools.publish_unchanged()
        hits, misses = self._warm_caches.take_counts() if self._warm_caches else (0, 0)
        if hits or misses:
            self._log.note(f"Compiler cache: {hits} of {hits + misses} compilations were hits")

    def _result(self) -> JobFinished:
        listener = self._runner.listener
        if self._stop.stopped and listener.result != "success":
            return JobFinished("cancelled", {}, "bringup runner was stopped")
        if self.recorded.run.id in self._history.cancelled and listener.result != "success":
            return JobFinished("cancelled", {}, "a person or a job asked for that")
        if not listener.result and listener.is_cancelled:
            return JobFinished("cancelled", {})
        if not listener.result:
            reason = f"GitHub's runner ended before the job did: {listener.exit().reason}"
            return JobFinished("failure", {}, reason, fault="machine")
        return JobFinished(listener.result, {})

    def _finish(self, finished: JobFinished) -> JobFinished:
        """Read the job's results, check its devices, run the machine's hook, and keep the files of a failed job."""
        machine_spec, lease = self._machine_spec, self._lease
        if not (machine_spec and lease):
            return finished
        if finished.result != "cancelled":
            self._results.finish(self.recorded.spec, machine_spec, None, self._runner.sandbox.folders.workspace)
        if not self._run_hooks(AFTER_HOOK_STEP, StopToken()) and finished.result == "success":
            finished = finished._replace(result="failure", reason="a hook failed after it", fault="machine")
        if finished.result == "success" or finished.fault:
            return finished
        with suppress(Stopped):  # GitHub cancels a job that times out, as one does on a hung card
            if fault := lease.find_device_fault(self._stop):
                finished = finished._replace(reason=fault, fault="device")
        return finished._replace(kept=self._keep(machine_spec)) if finished.result == "failure" else finished

    def _keep(self, machine_spec: MachineSpec) -> bool:
        """Keep the job's files, unless they may hold a secret, which bringup does not know and cannot remove."""
        step = self._steps.masking_step()
        if why := self._message.why_secret or (step and f"its step '{step}' masked a value"):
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
        checkpoint = Checkpoint((), JobSnapshot(0, time.time(), {}, (), {}, {}, ()), process)
        return self._files.save(machine_spec, checkpoint, self._stop)
