"""One job's stay on this machine: its lease, its folders, its second chance after a sick device, and what is kept."""

import itertools
import json
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, NamedTuple

from bringup.actions.services import Services
from bringup.devices.lease import Lease
from bringup.engine.redaction import redacted, restored, scrub
from bringup.engine.site import Site
from bringup.errors import BringupError
from bringup.host import system
from bringup.host.stop import Stopped
from bringup.isolation.kept import NOTE, Kept, discard_kept, folders_of, list_kept, write_note
from bringup.isolation.work_folder import WorkFolder
from bringup.job.checkpoint import Checkpoint, Launch, Progress
from bringup.job.log import StepLog
from bringup.job.masking import Masker
from bringup.job.runner import run_job
from bringup.job.spec import Control, JobSpec
from bringup.job.state import JobState
from bringup.store.events import Event, JobFinished, JobRetried, JobStarted


class Assignment(NamedTuple):
    spec: JobSpec
    labels: Sequence[str]
    services: Services
    control: Control
    emit: Callable[[Event], None]  # from any thread
    forget_artifacts: Callable[[float], None] = lambda since: None  # those that this leg has uploaded
    kept: Kept | None = None  # to resume from


class Berth:
    def __init__(self, site: Site, assignment: Assignment) -> None:
        self._site = site
        self._assignment = assignment
        self._spec = assignment.spec
        self._step_numbers = itertools.count(1)
        self._masker = Masker(assignment.services.secrets.values())
        self._log = StepLog(0, self._masker, assignment.emit, debugging=False)

    def run(self) -> JobFinished:
        try:
            finished, suspects = self._try(avoid=None)
            if finished.fault == "device":
                finished = self._try_again(finished, suspects)
        except Stopped:
            finished = JobFinished("cancelled", {})
        if finished.result == "cancelled" and not finished.reason:
            return finished._replace(reason=self._assignment.control.reason)
        return finished

    def enter(self, command: Sequence[str]) -> int:
        """Open a shell in the kept job."""
        from bringup.job.shell import enter

        with self._occupied(avoid=()) as (state, _):
            checkpoint = self._checkpoint()
            assert checkpoint
            state.keep_files = True
            try:
                return enter(self._spec, state, checkpoint, command)
            finally:
                self._keep(state, checkpoint)

    def _try(self, avoid: Collection[str] | None) -> tuple[JobFinished, Collection[str]]:
        """`avoid` is None the first time. Also returns the devices to avoid the next time."""
        with self._occupied(avoid or ()) as (state, lease):
            if avoid is not None:
                self._assignment.emit(JobRetried())
            self._assignment.emit(JobStarted(system.host_name(), self._site.kind, lease.record))
            resumed = self._checkpoint()
            if avoid is not None or self._spec.github["run_attempt"] != "1":
                self._assignment.forget_artifacts(resumed.progress.time if resumed else 0)
            state.keep_files = self._site.keeps_jobs
            finished, checkpoint = run_job(self._spec, state, self._site.hooks, resumed.progress if resumed else None)
            went_wrong = finished.result == "failure" or state.cancellation.timed_out
            stop = self._assignment.control.stop
            if went_wrong and not (finished.fault or stop.due) and (blame := lease.blame(stop)):
                finished = finished._replace(result="failure", reason=blame, fault="device")
            if finished.result == "cancelled" or (finished.fault == "device" and resumed):
                checkpoint = checkpoint or resumed
            if checkpoint and self._site.keeps_jobs:
                finished = finished._replace(kept=self._keep(state, checkpoint))
            elif resumed:
                os.unlink(os.path.join(state.blueprint.work, NOTE))
            return finished, lease.avoid

    def _try_again(self, first: JobFinished, suspects: Collection[str]) -> JobFinished:
        self._log.warning(f"{first.reason}; the job is tried once more")
        try:
            second, _ = self._try(avoid=suspects)
        except BringupError as error:  # no other device is left
            return first._replace(reason=f"{first.reason}; {error}")
        if not (second.kept or self._assignment.kept):
            for kept in list_kept(self._site.home, int(self._spec.github["run_id"])):
                if kept.key == self._spec.key:
                    discard_kept(self._site.home, kept)
        return second

    @contextmanager
    def _occupied(self, avoid: Collection[str]) -> Iterator[tuple[JobState, Lease]]:
        site, spec = self._site, self._spec
        _, labels, services, control, _, _, kept = self._assignment
        repository, holder = spec.github["repository"], f"run {spec.github['run_id']}, {spec.key}"
        with ExitStack() as held:
            lease = site.lab.acquire(labels, holder=holder, stop=control.stop, tell=self._log.note, avoid=avoid)
            held.callback(lease.close)
            identity = f"{repository}\n{spec.frames[0].path}\n{spec.key}"
            work = (
                WorkFolder.reopened(site.home, kept)
                if kept
                else WorkFolder.fresh(site.home, spec.frames[-1].job, identity)
            )
            blueprint = site.blueprint(held, held.enter_context(closing(work)), repository, labels, lease)
            yield (
                JobState(blueprint, services, self._log, self._step_numbers, control.stop, spec.frames[-1].origin),
                lease,
            )

    def _checkpoint(self) -> Checkpoint | None:
        if not self._assignment.kept:
            return None
        progress, launch = restored(self._assignment.kept.contents["checkpoint"], self._assignment.services.secrets)
        return Checkpoint(Progress(**progress), launch and Launch(**launch))

    def _keep(self, state: JobState, checkpoint: Checkpoint) -> bool:
        work, spec = state.blueprint.work, self._spec
        size = sum(scrub(folder, self._masker) for folder in folders_of(work))
        if size > self._site.config.retention.kept_gib * 2**30:
            self._log.note("The job's files are not kept: they are larger than [retention] kept_gib allows.")
            return False
        contents: dict[str, Any] = {
            "spec": json.loads(spec.encode()),
            "labels": self._assignment.labels,
            "isolation": self._site.kind,
            "checkpoint": [part and part._asdict() for part in checkpoint],
        }
        contents = redacted(contents, self._assignment.services.secrets, self._masker)
        with suppress(OSError):  # a full disk is a likely reason for the job's failure
            write_note(
                work, Kept(int(spec.github["run_id"]), spec.key, os.path.basename(work), time.time(), size, contents)
            )
            return True
        return False
