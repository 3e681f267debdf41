"""Show the jobs of repositories that a caller may not see as anonymous jobs, so that the lab's load stays visible."""

from collections.abc import Sequence
from typing import TypeVar

from bringup.devices.holders import run_of
from bringup.devices.status_json import Device, Machine
from bringup.errors import NotFound
from bringup.server.access import Caller
from bringup.server.core import Server
from bringup.store.run_json import QueuedJob
from bringup.store.run_search import repository_of

ANONYMOUS_JOB = "another repository's job"

Job = TypeVar("Job", bound=QueuedJob)


def anonymize_jobs(server: Server, jobs: Sequence[Job], caller: Caller) -> list[Job]:
    """Return the jobs of the queue. Hidden ones keep only their time, their place, and labels that machines show."""
    declared = declared_labels(server)
    return [job if caller.sees(job["repository"]) else _anonymous(job, declared) for job in jobs]


def anonymize_claims(server: Server, status: Device | Machine, caller: Caller) -> None:
    """Replace the names of hidden runs among the holders and the waiters of a device or a machine."""
    for claim in (*status["holders"], *status["waiters"]):
        claim["name"] = _holder_name(server, claim["name"], caller)


def declared_labels(server: Server) -> set[str]:
    """Return the labels that machines declare, in lower case. Any other label is known only to its workflow."""
    with server.dispatcher.lock:
        capacities = [host.capacity for host in server.dispatcher.hosts.values()]
    return {label.lower() for one in capacities for label in (*(one.labels or ()), *one.needs, *one.image_labels)}


def _holder_name(server: Server, holder: str, caller: Caller) -> str:
    if caller.visible is not None and (run := run_of(holder)):
        try:
            repository_of(server.database, run, caller.visible)
        except NotFound:
            return ANONYMOUS_JOB
    return holder


def _anonymous(job: Job, declared: set[str]) -> Job:
    hidden = job.copy()
    hidden["run"] = hidden["repository"] = hidden["workflow"] = hidden["key"] = ""
    hidden["name"] = job["name"] if job["borrower"] else ANONYMOUS_JOB  # everyone may know who has borrowed a device
    hidden["labels"] = [label for label in job["labels"] if label.lower() in declared]
    hidden["reason"] = None
    return hidden
