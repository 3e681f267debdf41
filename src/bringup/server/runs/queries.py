"""Find stored runs, and describe them as the API and the pages show them."""

from typing import cast

from bringup.errors import BringupError, one_of, quoted
from bringup.server.borrowing.planning import NO_REPO
from bringup.server.core import Server
from bringup.store.borrowings import BorrowingStore
from bringup.store.records import RunRecord
from bringup.store.repository_filter import Repositories
from bringup.store.run_json import Borrower, QueuedJob, Review, Run, RunningJob, RunSummary
from bringup.store.run_metadata import FORK
from bringup.store.run_search import RunFilter, RunListing, listing_of, search_runs, unfinished_fork_runs

RESULTS = ("in_progress", "success", "failure", "cancelled", "skipped")
MAX_PAGE = 1000


def find_runs(
    server: Server, wanted: RunFilter, visible: Repositories = None, *, before: int | None = None, limit: int = 50
) -> list[RunSummary]:
    """Return the newest runs that pass a filter, without their jobs. `before` is the last id of the page before."""
    if wanted.result not in ("", *RESULTS):
        raise BringupError(f"there is no result {quoted(wanted.result)}", one_of(wanted.result, RESULTS))
    if wanted.repo:
        wanted = wanted._replace(repo=server.repos.named(wanted.repo, visible).full_name)
    found = search_runs(server.database, wanted, before, max(1, min(limit, MAX_PAGE)), visible)
    return [_summary(server, run, listing) for run, listing in found]


def describe_run(server: Server, run: RunRecord) -> Run:
    """Describe a run as `bringup run --json` does, and add what only a server knows."""
    summary = _summary(server, run, listing_of(server.database, run.id))
    waiting = {} if run.result else {job["key"]: job["reason"] for job in waiting_jobs(server, run.id)}
    held = [] if run.result else [held.environment for held in server.approvals.held(run.id)]
    of_whole = next((reason for key, reason in waiting.items() if key not in run.jobs), None)
    pending = {environment.name: list(environment.reviewers) for environment in held}
    return {
        **summary,
        "waiting": of_whole,
        "reviews": [cast(Review, review._asdict()) for review in server.run_metadata.reviews(run)],
        "pending_reviews": [{"environment": name, "reviewers": reviewers} for name, reviewers in pending.items()],
        "jobs": run.server_jobs_json(waiting),
    }


def waiting_jobs(server: Server, run_id: int | None = None, limit: int = MAX_PAGE) -> list[QueuedJob]:
    """Return the jobs that wait for a reviewer, a concurrency group or a machine, each with the reason."""
    entries = []
    for held in server.approvals.held(run_id):
        entries.append(_entry(server, held.request.run, held.request.job.key, held.since, held.reason))
    for run, key, holder in server.engine.waiting_for_groups():
        if run_id in (None, run.id):
            entries.append(_entry(server, run, key, run.created, f"run {holder} holds its concurrency group"))
    in_queue = [one for one in server.dispatcher.waiting() if run_id in (None, one.request.run.id)]
    for queued, why in server.dispatcher.with_reasons(in_queue[:limit]):
        entries.append(_entry(server, queued.request.run, queued.request.job.key, queued.since, why))
    for placed in server.dispatcher.running():
        if run_id in (None, placed.request.run.id) and (reason := placed.why_waiting_on_host):
            entries.append(_entry(server, placed.request.run, placed.request.job.key, placed.since, reason))
    if run_id is None:  # last, since anyone can add to them
        for run, listing in unfinished_fork_runs(server.database, limit):
            if not server.run_metadata.review_of(run, FORK):
                reason = f"the commit of {listing.actor} needs the approval of a developer"
                entries.append(_entry(server, run, "", run.created, reason))
    return entries[:limit]


def running_jobs(server: Server) -> list[RunningJob]:
    """Return the jobs that run on a machine, each with that machine and its devices."""
    with server.dispatcher.lock:
        placed = [(one, one.host) for one in server.dispatcher.running() if not one.why_waiting_on_host]
    return [
        {
            **_entry(server, queued.request.run, queued.request.job.key, queued.since, None),
            "machine": host.name if host else None,
            "devices": list(queued.devices),
        }
        for queued, host in placed
    ]


def borrowers_of_devices(server: Server) -> dict[tuple[str | None, str], Borrower]:
    """Return who has borrowed each device that is borrowed, by its machine and its id."""
    return {
        (job["machine"], device): job["borrower"]
        for job in running_jobs(server)
        for device in job["devices"]
        if job["borrower"]
    }


def _entry(server: Server, run: RunRecord, key: str, since: float, reason: str | None) -> QueuedJob:
    """Describe a job of the queue. `key` is of no job where a whole workflow waits."""
    job, borrower = run.jobs.get(key), None
    if run.info.is_borrowing and (record := BorrowingStore(server.database).find(run.id)):
        borrower = Borrower(borrowing=str(run.id), name=record.owner, until=record.until(job))
    return {
        "run": str(run.id),
        "repository": "" if run.info.repository == NO_REPO.full_name else run.info.repository,
        "workflow": run.info.name,
        "key": key,
        "name": job.leg.name if job else run.info.name,
        "labels": list(job.leg.runs_on) if job else [],
        "since": round(since, 3),
        "reason": reason,
        "moved_up": server.dispatcher.move_of(run) is not None,
        "borrower": borrower,
    }


def _summary(server: Server, run: RunRecord, listing: RunListing) -> RunSummary:
    return {
        **run.summary_json(),
        "number": run.number,
        "repo": listing.repo_name,
        "origin": listing.origin or "local",
        "actor": listing.actor,
        "title": listing.title or run.info.name,
        "branch": listing.branch or run.info.ref.split("/", 2)[-1],
        "head_sha": listing.head_sha or run.info.sha,
        "pull": listing.pull,
        "awaits_approval": listing.origin == "fork" and not run.result and not server.run_metadata.review_of(run, FORK),
        "url": f"{server.url}/runs/{run.id}",
    }
