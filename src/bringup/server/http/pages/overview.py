"""Gather the facts about a run that its page and the pages of its jobs share."""

from collections.abc import Mapping
from contextlib import suppress

from bringup.errors import BringupError, NotFound
from bringup.server.core import Server
from bringup.server.http.pages.cache import workflows_at
from bringup.server.http.pages.formats import job_state
from bringup.server.http.pages.sanitizer import safe_url
from bringup.server.runs.queries import describe_run
from bringup.store.attempts import attempts_of, progress_of
from bringup.store.records import RunRecord
from bringup.store.repos import RepoRecord
from bringup.store.run_json import RunSummary
from bringup.workflow.model import Job, Workflow


def run_state(server: Server, run: RunSummary) -> str:
    """Return the key in STATES for a run."""
    if run["result"]:
        return run["result"]
    progress = progress_of(server.database, int(run["id"]), run["attempt"])
    if progress.is_cancel_requested:
        return "cancelling"
    if run["awaits_approval"] or server.approvals.held(int(run["id"])):
        return "approval"
    return "running" if progress.has_started else "queued"


class Overview:
    """This gives templates a run with its state, its attempts and its links."""

    def __init__(self, server: Server, record: RunRecord) -> None:
        self._server = server
        self.record = record
        self.about = describe_run(server, record)
        self.state = run_state(server, self.about)
        self.waiting = {job["key"]: job["waiting"] for job in self.about["jobs"]}
        held = {held.request.job.key for held in server.approvals.held(record.id)}
        self.job_states = {
            key: "approval" if key in held and not job.end else job_state(job) for key, job in record.jobs.items()
        }
        self.attempts = attempts_of(server.database, record.id)
        self.is_latest = record.attempt == len(self.attempts)
        self.attempt_in_links = 0 if self.is_latest else record.attempt
        self.repo: RepoRecord | None = None
        with suppress(NotFound):
            self.repo = server.repos.named(self.about["repo"]) if self.about["repo"] else None

    def planned_jobs(self) -> Mapping[str, Job]:
        """Return the workflow's jobs while it runs. A run's record has a job only once its needs have ended."""
        if self.record.result or not self.repo:
            return {}
        try:
            workflow = workflows_at(self._server, self.repo, self.record.info.sha).get(self.record.info.workflow)
        except BringupError:
            return {}
        return workflow.jobs if isinstance(workflow, Workflow) else {}

    def on_forge(self, *segments: object) -> str:
        """Return the URL of a page of the repository at the forge, or "" if there is none."""
        if not self.repo or self.repo.forge == "git" or self.about["origin"] == "upload":
            return ""
        return safe_url("/".join(map(str, [self.repo.server_url, self.repo.full_name, *segments])))

    @property
    def commit_url(self) -> str:
        """Return the URL of the run's commit at the forge, or ""."""
        return self.on_forge("commit", self.about["head_sha"])

    @property
    def pull_url(self) -> str:
        """Return the URL of the run's pull request at the forge, or ""."""
        return self.on_forge("pulls" if self.repo and self.repo.forge == "gitea" else "pull", self.about["pull"])
