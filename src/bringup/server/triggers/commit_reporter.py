"""Queue the statuses of a commit, worked out from all of its stored runs."""

from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field

from bringup.errors import BringupError, NotFound
from bringup.insight.diagnosis import findings_of_job
from bringup.server.repos.workflows import Workflows
from bringup.server.triggers.combined_statuses import combine_statuses
from bringup.server.triggers.context import RepoContext
from bringup.server.triggers.pull_requests import base_ref_of
from bringup.server.triggers.refs import CLOSED, pull_ref
from bringup.server.triggers.statuses import SHOWN_AS, AttemptStatuses, statuses_of, statuses_of_missed_run
from bringup.server.triggers.waiting_events import has_waiting_event
from bringup.store.attempts import attempts_of_commit, event_payload
from bringup.store.disabled_workflows import DisabledWorkflows
from bringup.store.records import RunRecord
from bringup.store.run_metadata import FORK, RunMetadata
from bringup.store.statuses import PASSING, Status
from bringup.workflow.model import Workflow

_CACHED_ATTEMPTS = 2000


@dataclass
class _UnfinishedAttempt:
    workflow: Workflow | None
    inputs: dict[str, object]
    base: str
    summaries: dict[str, str] = field(default_factory=dict)  # of the tests and metrics of each job that has ended


class CommitReporter:
    """This queues a commit's statuses when one of its runs changes, and caches what it knows of the others."""

    def __init__(self) -> None:
        self._statuses: OrderedDict[tuple[int, int], AttemptStatuses] = OrderedDict()  # by run and attempt
        self._in_progress: dict[tuple[int, int], _UnfinishedAttempt] = {}

    def report(self, context: RepoContext, run: RunRecord, metadata: RunMetadata) -> bool:
        """Queue the statuses that have changed with an attempt, and return False if a success has to wait."""
        if not _has_statuses(context, run.info.event):
            return True
        self._statuses[run.id, run.attempt] = self._statuses_of(context, run, metadata)
        sha = metadata.provenance.head_sha
        # An event may start a run with the same names. It waits until its runs are stored, so this order misses none.
        must_wait = has_waiting_event(context, sha, run.info.event)
        statuses = self._combined_statuses(context, sha, run.info.event)
        if run.result:
            statuses += _ends_of_lost_contexts(context.outbox.pending_of(sha, run.id), statuses)
        ready = _not_passing(statuses) if must_wait else statuses
        context.outbox.post(sha, ready)
        return ready == statuses

    def report_missed_runs(self, context: RepoContext, sha: str, event: str) -> None:
        """Queue the pending statuses of the disabled workflows that have missed an event."""
        if _has_statuses(context, event):
            context.outbox.post(sha, _not_passing(self._combined_statuses(context, sha, event)))

    def _combined_statuses(self, context: RepoContext, sha: str, event: str) -> list[Status]:
        server = context.server
        events = [other for other, shown in SHOWN_AS.items() if shown == SHOWN_AS[event]]
        attempts = []
        for key in attempts_of_commit(server.database, context.repo.id, sha, events):
            with suppress(NotFound):  # retention has just removed it
                attempts.append(self._cached_statuses(context, key))
        closed_refs = {ref for ref in {one.ref for one in attempts} if context.known_refs.of(ref) == CLOSED}
        missed_runs = DisabledWorkflows(server.database, context.repo.id).missed_runs(sha)
        missed = [statuses_of_missed_run(one) for one in missed_runs if one.event in events]
        while len(self._statuses) > max(_CACHED_ATTEMPTS, len(attempts)):
            self._statuses.popitem(last=False)
        return combine_statuses(attempts, closed_refs, missed)

    def _cached_statuses(self, context: RepoContext, key: tuple[int, int]) -> AttemptStatuses:
        if key not in self._statuses:
            run = context.server.operations.load(*key)
            if not (metadata := context.server.run_metadata.of(run)):
                raise NotFound(f"there is no run {run.id}")
            self._statuses[key] = self._statuses_of(context, run, metadata)
        self._statuses.move_to_end(key)
        return self._statuses[key]

    def _statuses_of(self, context: RepoContext, run: RunRecord, metadata: RunMetadata) -> AttemptStatuses:
        server, key = context.server, (run.id, run.attempt)
        if not (known := self._in_progress.pop(key, None)):
            payload = event_payload(server.database, run.id)
            known = _UnfinishedAttempt(_workflow_of(context, run), payload.get("inputs") or {}, base_ref_of(payload))
        if not run.result:
            self._in_progress[key] = known
        for job in run.jobs.values():
            if job.end and job.key not in known.summaries:
                known.summaries[job.key] = findings_of_job(server.database, run, job).get("summary", "")
        awaits_approval = server.launcher.awaits_approval(run, metadata)
        statuses = statuses_of(run, known.workflow, known.inputs, known.summaries, awaits_approval=awaits_approval)
        pull = metadata.provenance.pull  # every `pull_request_target` has the default branch as its ref
        if not pull:
            return statuses
        review = server.run_metadata.review_of(run, FORK)
        is_unapproved = metadata.provenance.origin == "fork" and not (review and review.approved)
        return statuses._replace(ref=pull_ref(pull), base=known.base, is_unapproved=is_unapproved)


def _has_statuses(context: RepoContext, event: str) -> bool:
    return event in SHOWN_AS and bool(context.repo.api_url) and context.forge_client().has_credentials


def _not_passing(statuses: list[Status]) -> list[Status]:
    return [status for status in statuses if status.state not in PASSING]


def _ends_of_lost_contexts(pending: list[Status], reported: list[Status]) -> list[Status]:
    """Cancel the pending contexts that a run no longer has, as when an upgrade has made its workflow invalid."""
    contexts = {status.context for status in reported}
    lost = [status for status in pending if status.context not in contexts]
    return [status._replace(state="cancelled", description="The run has ended under another name") for status in lost]


def _workflow_of(context: RepoContext, run: RunRecord) -> Workflow | None:
    try:
        return Workflows(context.bare_repo, run.info.sha).read(run.info.workflow)
    except BringupError:
        return None
