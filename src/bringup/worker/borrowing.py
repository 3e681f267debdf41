"""Run the job of a borrowing: its last step is a shell for the borrower, and its devices are checked afterwards."""

from __future__ import annotations

import math
from contextlib import suppress

from bringup.config.home import Home
from bringup.devices.lease import Lease
from bringup.errors import Gone
from bringup.job.runner import JobRunner
from bringup.job.spec import JobControl, JobSpec
from bringup.job.state import GracePeriod, StepRun
from bringup.job.steps.sequence import run_step_body
from bringup.store.events import JobFinished
from bringup.store.records import BORROW_STEP
from bringup.system.stop_token import Stopped, StopToken
from bringup.worker.machine import LocalMachine
from bringup.worker.shell.borrowed import BorrowedShell
from bringup.workflow.model import Result

_CHECK_SECONDS = 15  # for the devices of a job that was killed; the next lease checks them in any case

_shells: dict[tuple[str, int], BorrowedShell] = {}  # by their homes and runs


def run_borrowing(
    machine: LocalMachine, spec: JobSpec, runner: JobRunner, lease: Lease, control: JobControl
) -> JobFinished:
    """Run a borrowing's job and check its devices, and return its end."""
    run_id = int(spec.github["run_id"])
    shell = BorrowedShell(run_id, spec.github["event"]["seconds"])

    def run_step(step_run: StepRun) -> Result | None:
        if step_run.name != BORROW_STEP:
            return run_step_body(step_run)
        step_run.has_started_process = True  # so that it is never repeated
        shell.run(step_run, lambda: control.reason or "it was cancelled")
        return None

    _shells[machine.home.path, run_id] = shell
    try:
        finished, _ = runner.run(machine.hooks, None, run_step)
    finally:
        shell.close()
        if _shells.get((machine.home.path, run_id)) is shell:
            del _shells[machine.home.path, run_id]
    stop = StopToken(_CHECK_SECONDS) if control.stop.forced else GracePeriod(math.inf, control.stop)
    with suppress(Stopped):
        if device_fault := lease.find_device_fault(stop):
            return finished._replace(reason="; ".join(filter(None, [finished.reason or control.reason, device_fault])))
    return finished


def borrowed_shell(home: Home, run_id: int) -> BorrowedShell:
    """Return the shell of a borrowing that this process runs, or raise Gone."""
    if not (shell := _shells.get((home.path, run_id))):
        raise Gone(f"borrowing {run_id} has ended")
    return shell
