"""Look for what calls for an alert. It follows from stored state, so the next server finds what a kill cut off."""

from collections.abc import Iterator
from functools import partial

from bringup.errors import NotFound
from bringup.git.origin import HEADS
from bringup.server.alerts.approvals import check_approvals
from bringup.server.alerts.machines import MachineAlerts
from bringup.server.alerts.metrics import check_metrics
from bringup.server.alerts.results import check_result
from bringup.server.core import Server
from bringup.store.alert_checks import Stage, mark_checked, unchecked_attempts
from bringup.store.records import RunRecord
from bringup.store.repos import RepoRecord
from bringup.store.run_metadata import RunMetadata
from bringup.store.runs import RunStore

_CHECK_SECONDS = 1
_ATTEMPTS_PER_CHECK = 50


def enable_alerts(server: Server) -> None:
    """Have a server raise alerts. Call this before it starts."""
    server.add_periodic_task("alerts about machines", partial(_check_machines, server, MachineAlerts(server)))
    server.add_periodic_task("alerts about runs", partial(check_runs, server))
    server.add_periodic_task("alerts about metrics", partial(check_measured_runs, server))  # which can take long


def _check_machines(server: Server, machines: MachineAlerts) -> float:
    machines.check()
    server.alerts.log_new()  # those of the other checks too
    return _CHECK_SECONDS


def check_runs(server: Server) -> float:
    """Look at the approvals and at the runs that have ended, and return the seconds until the next look."""
    check_approvals(server)
    for repo, run, metadata in _ended_on_default_branch(server, "result"):
        check_result(server, repo, run, metadata)
        has_findings = RunStore(server.database).has_findings(run.id)
        mark_checked(server.database, run.id, run.attempt, "metrics" if has_findings else None)
    return _CHECK_SECONDS


def check_measured_runs(server: Server) -> float:
    """Look at the metrics of the runs that `check_runs` has passed on, and return the seconds until the next look."""
    for repo, run, _ in _ended_on_default_branch(server, "metrics"):
        check_metrics(server, repo, run)
        mark_checked(server.database, run.id, run.attempt)
    return _CHECK_SECONDS


def _ended_on_default_branch(server: Server, stage: Stage) -> Iterator[tuple[RepoRecord, RunRecord, RunMetadata]]:
    """Yield the unchecked attempts that ran the default branch as it is, and mark the others as checked."""
    for run_id, attempt in unchecked_attempts(server.database, stage, _ATTEMPTS_PER_CHECK):
        server.stop.check()
        try:
            run = server.operations.load(run_id, attempt)
            metadata = server.run_metadata.of(run)
            repo = metadata and server.repos.with_id(metadata.provenance.repo)
        except NotFound:  # it or its repository has been removed
            mark_checked(server.database, run_id, attempt)
            continue
        if repo and metadata and metadata.is_unmodified and run.info.ref == HEADS + repo.default_branch:
            yield repo, run, metadata
        else:
            mark_checked(server.database, run_id, attempt)
