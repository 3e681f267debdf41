"""Open shells in the server's kept jobs. Each is a stream of frames, whoever is at its other end."""

import socket
import threading
from collections.abc import Callable

from bringup.errors import Conflict, NotFound, quoted
from bringup.expressions.values import overlaid
from bringup.isolation.kept_jobs import KeptJob, list_kept
from bringup.runs.project_values import ProjectValues
from bringup.server.core import Server
from bringup.server.runs.operations import User
from bringup.store.attempts import event_payload
from bringup.store.records import RunRecord
from bringup.worker.shell.session import ShellRequest, ShellServer


def kept_jobs(server: Server, run: RunRecord) -> dict[str, KeptJob]:
    """Return the jobs of a run that are kept on the server's own machine, by their keys."""
    return {job.key: job for job in list_kept(server.home, run.id) if job.key in run.jobs}


def shell_request(server: Server, run: RunRecord, key: str, by: User) -> ShellRequest:
    """Return the request for a shell, with the secrets that the job had, if the user has a right to them."""
    if not (job := run.jobs.get(key)):
        raise NotFound(f"run {run.id} has no job {quoted(key)}")
    server.operations.check_right_to_secrets(run, job, by)
    metadata = server.run_metadata.of(run)
    assert metadata
    repo = server.repos.with_id(metadata.provenance.repo)
    if not server.local_host:  # an agent has its files, and is not believed about which secrets they had
        resources = server.launcher.resources_of(run, metadata)
    elif kept := kept_jobs(server, run).get(key):
        repository = server.resource_provider.bare_repo(repo).repository(run.info.sha, run.info.ref, by.name)
        github = {"repository": run.info.repository, "event_name": run.info.event, "ref": run.info.ref}
        github |= {"actor": metadata.provenance.actor}
        trust = metadata.trust.for_event({**github, "event": event_payload(server.database, run.id)})
        resources = server.resource_provider.resources(repo, repository, trust, ProjectValues.secrets_used_by(kept))
    else:
        raise Conflict(f"the files of '{job.leg.name}' were not kept, are in use by a shell, or are past their time")
    of_environment = resources.environments(job.leg.environment).secrets if job.leg.environment else {}
    hidden = sorted(server.resource_provider.configured(repo).hidden)
    secrets = overlaid(resources.secrets, of_environment)
    return ShellRequest(server.home.path, run.id, key, run.info.sha, secrets, hidden, by.is_admin)


def connect(
    serve_shell: ShellServer,
    request: ShellRequest,
    why_end: Callable[[], str],
    ended: Callable[[int], None] = lambda code: None,
) -> socket.socket:
    """Serve a shell in a thread, and return the socket to it. A server that stops waits for that thread."""
    ours, theirs = socket.socketpair()

    def serve() -> None:
        with theirs:
            ended(serve_shell(request, theirs, why_end))

    threading.Thread(target=serve, name="shell", daemon=False).start()
    return ours
