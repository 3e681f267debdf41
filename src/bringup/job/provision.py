"""Give a job its machine, and the containers that it asks for."""

from contextlib import closing

from bringup.errors import BringupError
from bringup.expressions.evaluator import Scope
from bringup.isolation.choice import host_machine
from bringup.job.contexts import job_contexts
from bringup.job.log import StepLog
from bringup.job.spec import JobSpec
from bringup.job.state import JobState
from bringup.workflow.model import Job
from bringup.workflow.rendering import render


def provision(state: JobState, spec: JobSpec, job: Job, log: StepLog) -> None:
    """Sets `state.machine` and `state.contexts`. What it starts is ended by `state.cleanup`."""
    state.machine = state.cleanup.enter_context(closing(host_machine(state.blueprint)))
    state.contexts = job_contexts(spec, state.machine, state.services.secrets)
    scope = Scope(state.contexts)
    if render(job.services, scope) or render(job.container, scope) or state.blueprint.kind == "container":
        remedy = "this version runs no containers, and will not run on the host what was meant for one"
        raise BringupError(f"{job.at}: the job needs a container", remedy)
