"""Find out whether a step failed because of its machine, at the moment of the failure."""

from __future__ import annotations

from bringup.errors import explained, out_of_resources
from bringup.isolation.kept_jobs import folders_of
from bringup.job.state import StepRun
from bringup.system.resource_checks import confirm_machine_error, is_machine_error, says_disk_is_full


def check_for_machine_fault(step_run: StepRun) -> None:
    """Say in a failed step's log what is wrong with the machine, and blame that if the step is the first to fail."""
    status, output, error = step_run.job.status, step_run.log.tail.decode(errors="replace"), step_run.error
    problem = confirm_machine_error(output, folders_of(step_run.job.machine_spec.work))
    # After a command, an error may repeat what that wrote, so its words prove nothing.
    if error and not problem and (out_of_resources(error) or not step_run.has_started_process):
        problem = step_run.log.masker.hide_text(explained(error)) if is_machine_error(error) else None
    if problem:
        step_run.log.error(f"the machine is at fault: {problem}")
        if step_run.conclusion == "failure" and status.result == "success" and not status.fault:
            status.fault, status.machine_problem = "machine", problem
    elif says_disk_is_full(output):
        step_run.log.warning("the step says that a disk was full; the job's own disk has room now")
