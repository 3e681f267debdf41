"""Give a job that waits in the job-started hook its lease, its lasting folders and its warm caches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack

from bringup.devices.lease import Lease
from bringup.errors import BringupError
from bringup.github_runner.history import RecordedJob
from bringup.github_runner.hook import export
from bringup.github_runner.job_message import JobMessage
from bringup.github_runner.runner import JitRunner
from bringup.isolation.protocol import MachineSpec
from bringup.job.hooks import run_hooks
from bringup.job.logs.step_log import StepLog
from bringup.job.spec import AFTER_HOOK_STEP, BEFORE_HOOK_STEP
from bringup.job.state import JobStatus, SharedJobState
from bringup.job.warm_caches import StepProcess, WarmCaches, reporting_failed_start
from bringup.secrets.masking import MASK
from bringup.store.events import JobStarted
from bringup.system.memory import MemoryWatch
from bringup.system.stop_token import StopToken
from bringup.worker.machine import LocalMachine


class JobAssignment:
    """This is what one job has been given of the machine, as far as its set-up has got."""

    def __init__(
        self, runner: JitRunner, machine: LocalMachine, recorded: RecordedJob, log: StepLog, steps: Iterator[int]
    ) -> None:
        """`steps` numbers the machine's hooks."""
        self.lease: Lease | None = None
        self.machine_spec: MachineSpec | None = None
        self.warm_caches: WarmCaches | None = None
        self.memory: MemoryWatch | None = None  # if the job has a control group
        self._runner = runner
        self._machine = machine
        self._recorded = recorded
        self._log = log
        self._step_numbers = steps

    def acquire(self, held: ExitStack, stop: StopToken) -> None:
        """Wait for the job's lease, and run the machine's hook. The job has the lease until `held` closes."""
        runner, machine, spec = self._runner, self._machine, self._recorded.spec
        holder = f"run {self._recorded.run.id}, {spec.key}"
        self.lease = machine.acquire_lease(runner.pool.labels, holder, stop, self._log, show_wait=runner.hook.say)
        held.callback(self.lease.close)
        machine_spec = machine.machine_spec(held, runner.work, spec.github["repository"])._replace(
            labels=runner.machine_spec.labels,
            image=runner.machine_spec.image,
            volumes=runner.machine_spec.volumes,
            trust=spec.trust._replace(cache_mode=spec.cache_mode),
        )
        self.machine_spec = machine.with_lease(held, machine_spec, self.lease)
        if (limits := self.machine_spec.limits).cgroup:
            self.memory = MemoryWatch(limits.cgroup, limits.memory_bytes)
        self._recorded.emit(JobStarted(machine.name, "sandbox", self.lease.record))
        if not self._run_hooks(BEFORE_HOOK_STEP, machine.hooks.before, stop):
            stop.check()
            raise BringupError("a hook of the machine failed before the job could start")

    def hand_over(
        self, message: JobMessage, hook_variables: Mapping[str, str], caches: ExitStack | None, stop: StopToken
    ) -> None:
        """Put what was acquired into the sandbox. The warm caches are served until `caches` closes, if it is given."""
        assert self.lease and self.machine_spec
        sandbox, hook = self._runner.sandbox, self._runner.hook
        inherited = sandbox.environment
        sandbox.assign(self.machine_spec)
        env = dict(sandbox.environment)
        if caches:
            env |= self._start_warm_caches(message, {**env, **message.env, "PATH": env.get("PATH", "")}, caches, stop)
        old_path = inherited.get("PATH", "").split(":")
        path = [folder for folder in env.pop("PATH", "").split(":") if folder not in old_path]
        # What the workflow sets wins, as it does over the variables that a job inherits.
        added = {name: value for name, value in env.items() if value != inherited.get(name) and name not in message.env}
        export(sandbox, hook_variables, added, path)
        devices = f", with {', '.join(self.lease.devices)}" if self.lease.devices else ""
        hook.say(f"This is run {self._recorded.run.id} on {self._machine.name}{devices}.")
        if not self.machine_spec.trust.writes_shared_folders:
            hook.say("Later jobs get nothing that this one writes to the warm caches or to persistent folders.")

    def share_engine(self, message: JobMessage, *, with_untrusted: bool) -> None:
        """Let the job use the container engine, or else tell it why it cannot."""
        assert self.machine_spec
        runner = self._runner
        if not runner.has_engine:
            if message.has_container:
                runner.hook.say("A container needs an engine's socket in 'share' under [sandbox], which has none.")
        elif self.machine_spec.trust.is_full or with_untrusted:
            runner.allow_engine(self.machine_spec.leases)
        else:
            remedy = "unless bringup runner is given --untrusted-containers"
            runner.hook.say(f"This job is untrusted, so it cannot use the container engine, {remedy}.")

    def run_after_hooks(self) -> bool:
        """Run the machine's hooks that follow a job, and return whether they succeeded."""
        return self._run_hooks(AFTER_HOOK_STEP, self._machine.hooks.after, StopToken())

    def _run_hooks(self, name: str, commands: Sequence[str], stop: StopToken) -> bool:
        assert self.machine_spec
        recorded, limits = self._recorded, self.machine_spec.limits
        status = JobStatus(stop, MemoryWatch(limits.cgroup, limits.memory_bytes))
        shared = SharedJobState(recorded.spec, recorded.services, self._log, self._step_numbers, status)
        return run_hooks(shared, self.machine_spec, self._machine.hooks, name, commands)

    def _start_warm_caches(
        self, message: JobMessage, env: Mapping[str, str], caches: ExitStack, stop: StopToken
    ) -> dict[str, str]:
        """Serve the warm caches to all steps as to one process, and return the variables for that."""
        assert self.machine_spec
        spec, services, token = self._recorded.spec, self._recorded.services, MASK.decode()
        with reporting_failed_start(self._log):
            self.warm_caches = WarmCaches(
                spec, self.machine_spec, self._runner.sandbox, services, token, self._log, caches, None, message.text
            )
        if not self.warm_caches:
            return {}
        if message.why_secret:
            self.warm_caches.note_secret()
        return caches.enter_context(self.warm_caches.for_process(StepProcess("", message.text, env, self._log, stop)))
