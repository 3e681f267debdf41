"""What the service knows of runners, runs and jobs. Tests assert on these."""

import itertools
import re
import secrets
import threading
import time
import uuid
from dataclasses import dataclass, field

REPOSITORY = "lab/compiler"
_OFFLINE_SECONDS = 10  # after a runner's last poll
_ids = itertools.count(1001)


def _new_id():
    return field(default_factory=lambda: next(_ids))


def _new_uuid():
    return field(default_factory=lambda: str(uuid.uuid4()))


@dataclass(eq=False)
class Runner:
    name: str
    labels: list
    scope: str  # "repos/lab/compiler" or "orgs/lab"
    group_id: int
    id: int = _new_id()
    client_id: str = _new_uuid()
    session: str = ""
    version: str = ""
    open_polls: int = 0
    last_seen: float = 0
    job: "Job | None" = None
    removed: str = ""  # "deleted" through the API, or "finished" with its job

    @property
    def busy(self):
        return self.job is not None and self.job.status != "completed"

    @property
    def status(self):
        is_polling = self.open_polls or time.time() - self.last_seen < _OFFLINE_SECONDS
        return "online" if self.session and is_polling else "offline"

    def can_run(self, job):
        in_scope = self.scope in (f"repos/{job.run.repository}", f"orgs/{job.run.repository.partition('/')[0]}")
        return in_scope and {label.lower() for label in job.labels} <= {label.lower() for label in self.labels}


@dataclass(eq=False)
class Run:
    repository: str
    path: str
    name: str
    event: str
    ref: str
    sha: str  # as in `github.sha`, so a pull request's is its merge
    payload: dict
    url: str = ""
    id: int = _new_id()
    attempt: int = 1
    created_at: float = field(default_factory=time.time)
    jobs: list = field(default_factory=list)
    rest_fields: dict = field(default_factory=dict)  # replace those that the REST API would give

    @property
    def pull_request(self):
        return self.payload.get("pull_request")

    @property
    def is_from_fork(self):
        return bool(self.pull_request) and self.pull_request["head"]["repo"]["full_name"] != self.repository


@dataclass(eq=False)
class Job:
    run: Run = field(repr=False)
    name: str
    labels: list
    attempt: int
    id: int = _new_id()
    uuid: str = _new_uuid()
    plan_id: str = _new_uuid()
    github_token: str = field(default_factory=lambda: f"ghs_{secrets.token_hex(18)}")
    message: dict = field(default_factory=dict, repr=False)
    status: str = "queued"  # then "in_progress" and "completed"
    conclusion: str | None = None
    runner: Runner | None = field(default=None, repr=False)
    cancel_requested: bool = False
    cancel_sent: bool = False
    queued_at: float = field(default_factory=time.time)
    started_at: float | None = None
    completed_at: float | None = None
    renewals: int = 0
    steps: dict = field(default_factory=dict)  # by number, as the REST API gives them
    outputs: dict = field(default_factory=dict)
    annotations: list = field(default_factory=list)
    blobs: dict = field(default_factory=dict, repr=False)  # the uploaded logs and summaries
    completed: threading.Event = field(default_factory=threading.Event, repr=False)

    @property
    def url(self):
        return f"{self.run.url}/job/{self.id}"

    @property
    def runner_name(self):
        return self.runner.name if self.runner else None

    @property
    def log(self):
        """Return the job's log without its timestamps. The runner uploads it when the job ends."""
        text = self.blobs.get("job", b"").decode(errors="replace").replace("\ufeff", "")
        return re.sub(r"(?m)^\d{4}-\S+Z ", "", text)

    def wait(self, seconds=180):
        assert self.completed.wait(seconds), f"the job '{self.name}' is still {self.status}"
        return self
