"""Run one job locally: lease devices, create the workspace, retry once after a device fault, save it on failure."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from bringup.actions.services import Services
from bringup.devices.device import Device
from bringup.devices.lease import Lease
from bringup.errors import BringupError, explained
from bringup.expressions.values import overlaid
from bringup.isolation.images.image import Image
from bringup.isolation.kept_jobs import KeptJob, discard_kept, list_kept
from bringup.isolation.protocol import IsolationKind
from bringup.isolation.work_folder import WorkFolder
from bringup.job.contexts import definition
from bringup.job.debug.checkpoint import Checkpoint
from bringup.job.logs.step_log import StepLog
from bringup.job.runner import JobRunner
from bringup.job.spec import JobControl, JobSpec
from bringup.job.state import JobStatus
from bringup.runs.event import EventContext
from bringup.runs.request import VarsAndSecrets
from bringup.secrets.masking import Masker
from bringup.secrets.redaction import restored
from bringup.store.events import Event, JobFinished, JobRetried, JobStarted
from bringup.system.process_marks import LeaseFds
from bringup.system.stop_token import Stopped, StopToken
from bringup.tuples import NamedTuple
from bringup.worker.kept_jobs import KeptJobFiles, kept_spec
from bringup.worker.machine import LocalMachine
from bringup.worker.resources import LocalServices, RunResources

_BUSY_SECONDS = 2  # after which a job goes back into the queue; the last job's processes let go of a device sooner


class JobInputs(NamedTuple):
    """This is all that a JobWorker needs to run a job."""

    spec: JobSpec
    labels: Sequence[str]
    services: Services
    control: JobControl
    forget_artifacts: Callable[[float], None] = lambda since: None  # those that this leg has uploaded
    kept: KeptJob | None = None  # to resume from
    first_step: int = 1  # above 1 if an earlier try was cut short
    can_requeue: bool = False  # it came from a server's queue, which can give it to another machine
    wait_for_reader: Callable[[StopToken], None] = lambda _: None  # called before a piece of a process's output


class JobWorker:
    """A worker runs one job on this machine. It calls `emit` with the job's events, from any thread."""

    def __init__(self, machine: LocalMachine, inputs: JobInputs, emit: Callable[[Event], None]) -> None:
        self._machine = machine
        self._inputs = inputs
        self._emit = emit
        self._spec = inputs.spec
        self._step_numbers = itertools.count(inputs.first_step)
        masker = Masker([*inputs.services.secrets.values(), *machine.proxy_logins()])
        self._log = StepLog(0, masker, emit, debugging=False)
        self._status: JobStatus | None = None  # of its first try

    def run(self) -> JobFinished:
        """Run the job, and return its end, which the caller emits."""
        try:
            finished, suspects = self._try(self._inputs.kept, avoid=None)
            if finished.fault == "device":
                finished = self._try_again(finished, suspects)
        except Stopped:
            finished = JobFinished("cancelled", {})
        except Exception as error:
            if not (machine_fault := self._as_machine_fault(error)):
                raise
            finished = machine_fault
        if finished.result == "cancelled" and not finished.reason:
            return finished._replace(reason=self._inputs.control.reason)
        return finished

    def enter(self, command: Sequence[str]) -> int:
        """Open a shell in the kept job, and return its exit code."""
        from bringup.job.debug.shell import enter

        with self._set_up(self._inputs.kept, avoid=()) as (runner, files, _):
            checkpoint = files.checkpoint
            assert checkpoint
            try:
                files.restore_files(runner.machine_spec.work)
                return enter(runner, checkpoint, command)
            finally:
                files.save(runner.machine_spec, checkpoint, self._inputs.control.stop_saving)

    def _try(self, kept: KeptJob | None, avoid: Collection[str] | None) -> tuple[JobFinished, Collection[str]]:
        """Run the job once, and return its end and the devices to avoid next time. `avoid` is None the first time."""
        stop = self._inputs.control.stop
        busy_seconds = _BUSY_SECONDS if self._inputs.can_requeue and avoid is None else math.inf
        with self._set_up(kept, avoid or (), busy_seconds) as (runner, files, lease):
            self._status = self._status or runner.status
            checkpoint = resumed = files.checkpoint
            try:
                files.restore_files(runner.machine_spec.work)
                if avoid is not None:
                    self._emit(JobRetried())
                self._emit(JobStarted(self._machine.name, self._isolation(runner.machine_spec.image), lease.record))
                if avoid is not None or self._inputs.first_step > 1 or self._spec.github["run_attempt"] != "1":
                    self._inputs.forget_artifacts(resumed.progress.time if resumed else 0)
                if self._spec.is_borrowing:
                    from bringup.worker.borrowing import run_borrowing

                    return run_borrowing(self._machine, self._spec, runner, lease, self._inputs.control), ()
                finished, stopped_at = runner.run(self._machine.hooks, resumed)
                if finished.result == "failure":
                    finished, stopped_at = self._check_machine(runner, finished, stopped_at)
                went_wrong = finished.result == "failure" or runner.status.cancellation.timed_out
                # With no cgroup, the process that was killed for lack of memory may have been anybody's.
                is_guess = finished.fault == "memory" and not runner.machine_spec.limits.cgroup
                is_explained = stop.stopped or (finished.fault and not is_guess)
                if went_wrong and not is_explained and (device_fault := lease.find_device_fault(stop)):
                    finished = finished._replace(result="failure", reason=device_fault, fault="device")
                checkpoint = None if finished.result == "success" else stopped_at or resumed
            finally:
                is_kept = files.save(runner.machine_spec, checkpoint, self._inputs.control.stop_saving)
        return finished._replace(kept=is_kept), lease.avoid

    def _check_machine(
        self, runner: JobRunner, finished: JobFinished, stopped_at: Checkpoint | None
    ) -> tuple[JobFinished, Checkpoint | None]:
        """Return a failed try's end, blamed on the machine if that is due, and its checkpoint if it is to be kept."""
        from bringup.worker.machine_faults import is_short_of_room, with_machine_fault

        finished = with_machine_fault(finished, runner.status, runner.machine_spec)
        if not self._inputs.can_requeue or self._inputs.kept:
            return finished._replace(retry=None), stopped_at
        if stopped_at and is_short_of_room(runner.machine_spec.work):
            self._log.note("The job's files are not kept, since the next job needs the room.")
            return finished, None
        return finished, stopped_at

    def _as_machine_fault(self, error: Exception) -> JobFinished | None:
        """Return the end of a job that the machine could not set up or clean up, or None for any other error."""
        from bringup.devices.health import DeviceBusy
        from bringup.system.resource_checks import is_machine_error

        if isinstance(error, DeviceBusy):
            return JobFinished("failure", {}, str(error).removesuffix("."), fault="machine", retry="refused")
        if not is_machine_error(error):
            return None
        reason = explained(error) if isinstance(error, OSError) else str(error)
        has_run_commands = self._status and self._status.has_run_commands
        can_retry = self._inputs.can_requeue and not (has_run_commands or self._inputs.kept)
        return JobFinished("failure", {}, reason, fault="machine", retry="setup" if can_retry else None)

    def _isolation(self, image: Image | None) -> IsolationKind:
        """Return the isolation that JobStarted names, which is emitted before hooks run and containers start."""
        kind: IsolationKind = self._machine.kind
        if image and not image.is_container:
            kind = "sandbox"
        elif any(label.lower() in self._machine.container_labels() for label in self._inputs.labels):
            return "container"
        if not (job := definition(self._spec.frames[-1])[1]).container:
            return kind
        from bringup.job.containers import names_an_image

        return "container" if names_an_image(self._spec, job) else kind

    def _try_again(self, first: JobFinished, suspects: Collection[str]) -> JobFinished:
        """Retry after a device fault: a fresh job from its start, and a resumed one from where it has got to."""
        self._log.warning(f"{first.reason}; the job is tried once more")
        run = int(self._spec.github["run_id"])
        kept = [job for job in list_kept(self._machine.home, run) if job.key == self._spec.key]
        try:
            second, _ = self._try(kept[-1] if self._inputs.kept and kept else None, avoid=suspects)
        except BringupError as error:  # no other device is left
            return first._replace(reason=f"{first.reason}; {error}")
        if not second.kept:
            for job in kept:
                discard_kept(self._machine.home, job)
        return second

    @contextmanager
    def _set_up(
        self, kept: KeptJob | None, avoid: Collection[str], busy_seconds: float = math.inf
    ) -> Iterator[tuple[JobRunner, KeptJobFiles, Lease]]:
        """Hold the job's lease, image and folders for one try."""
        machine, spec = self._machine, self._spec
        labels, services, stop = self._inputs.labels, self._inputs.services, self._inputs.control.stop
        files = KeptJobFiles(machine, spec, services.secrets, self._log, kept)
        with ExitStack() as held:
            holder = f"run {spec.github['run_id']}, {spec.key}"
            locks = machine.lock_against_previous_try(held, holder, stop)
            log, named = self._log, self._named_devices()
            lease = machine.acquire_lease(
                labels, holder, stop, log, show_wait=log.note, avoid=avoid, busy_seconds=busy_seconds, named=named
            )
            held.callback(lease.close)
            image = files.image() if kept else machine.image_for(labels)
            if image:
                held.enter_context(machine.images.using(image))
            work = held.enter_context(closing(self._work_folder(kept)))
            machine_spec = machine.machine_spec(held, work, spec.github["repository"])
            trust = spec.trust._replace(cache_mode=spec.cache_mode)
            machine_spec = machine_spec._replace(labels=labels, environment=files.environment, trust=trust)
            if image:
                machine_spec = machine_spec._replace(kind="sandbox", image=image)
            machine_spec = machine.with_lease(held, machine_spec, lease)
            if locks:
                machine_spec = machine_spec._replace(leases=LeaseFds((*machine_spec.leases, *locks)))
            runner = JobRunner(
                spec,
                machine_spec,
                services,
                self._log,
                self._step_numbers,
                stop,
                minted_token=files.minted_token,
                keep_files=machine.keeps_jobs,
                saving_stop=lambda: files.saving_stop(self._inputs.control.stop_saving),
                wait_for_reader=self._inputs.wait_for_reader,
            )
            yield runner, files, lease

    def _named_devices(self) -> list[Device]:
        """Return the devices that a trusted job asks for with options of its containers, such as --gpus."""
        devices = self._machine.device_manager.devices
        if not (devices and self._spec.trust.is_full):
            return []
        job = definition(self._spec.frames[-1])[1]
        if not (job.container or job.services):
            return []
        from bringup.job.containers import options_before_start
        from bringup.job.named_devices import named_devices

        return named_devices(options_before_start(self._spec, job), devices)

    def _work_folder(self, kept: KeptJob | None) -> WorkFolder:
        home, spec = self._machine.home, self._spec
        if kept:  # only a job on the bare host knows the real path of its files
            return WorkFolder.reopened(home, kept, same_path=self._machine.kind == "none")
        identity = f"{spec.github['repository']}\n{spec.frames[0].path}\n{spec.key}"
        return WorkFolder.fresh(home, spec.frames[-1].job, identity)


def enter_kept(
    machine: LocalMachine,
    kept: KeptJob,
    resources: RunResources,
    environment: VarsAndSecrets,
    event_context: EventContext,
    command: Sequence[str],
    emit: Callable[[Event], None],
) -> int:
    """Open a shell in a kept job on this process's own streams, and return its exit code."""
    secrets = overlaid(resources.secrets, environment.secrets)
    spec = kept_spec(kept, secrets)
    services = LocalServices(resources, spec, event_context, environment)
    inputs = JobInputs(spec, restored(kept.contents["labels"], secrets), services, JobControl(), kept=kept)
    return JobWorker(machine, inputs, emit).enter(command)
