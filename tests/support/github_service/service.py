"""The server, with what tests use to queue jobs, cause faults and see what happened."""

import math
import threading
import time
from http.server import ThreadingHTTPServer

from mock_github import TOKEN, Refusal, require
from mock_github_limits import Clock, RateLimits

from github_service.git_host import GitHost
from github_service.job_message import build_message, github_context, load_yaml
from github_service.job_queue import JobQueue
from github_service.records import REPOSITORY, Job, Run
from github_service.rest_api import RestApi
from github_service.runner_protocol import RunnerProtocol
from github_service.web import Request, dispatch

_JOB_PERMISSIONS = dict.fromkeys(("metadata", "contents", "actions", "pull_requests"), "read")
_ALL_PERMISSIONS = _JOB_PERMISSIONS | {"administration": "write", "organization_self_hosted_runners": "write"}


class GitHubService(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Request)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repository_url = f"{self.url}/{REPOSITORY}"
        self.organization_url = self.repository_url.rpartition("/")[0]
        self.closed = False

        # Settings and faults, which a test may change at any time.
        self.private = True
        self.tokens = {TOKEN: (dict(_ALL_PERMISSIONS), math.inf)}  # the permissions and the expiry of each
        self.granted = dict(_ALL_PERMISSIONS)  # to the App
        self.token_lifetime = 3600
        self.runner_groups = {1: "Default", 2: "accelerators"}
        self.runner_release = None  # or the version and the bytes of the .tar.gz that is offered for download
        self.gives_checksums = True
        self.minimum_runner_version = "2.0.0"
        self.down = False  # everything is answered with 503
        self.obstacle = lambda method, path: None  # or a status, a message and headers
        self._rate_limit = 0, False
        self._limits = RateLimits(Clock())

        # What happened.
        self._queue = JobQueue()
        self.calls = []  # each request, with its status
        self.runs = []
        self.jobs = self._queue.jobs
        self.all_runners = self._queue.runners
        self.history = self._queue.history

        self.git = GitHost(self, folder)
        self._parts = [RunnerProtocol(self, self._queue), RestApi(self, self._queue), self.git]
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.closed = True
        self.shutdown()
        self.server_close()

    @property
    def runners(self):
        """Return the runners that are registered now."""
        return self._queue.registered()

    def idle_runners(self):
        return [runner for runner in self.runners if runner.open_polls and not runner.job]

    def add_run(self, event="push", *, fork=False, pull_request=None, ref=None, sha=None, payload=None, **fields):
        """Record a run. `fork` makes it one of a new pull request from a fork, and `fields` are those of Run."""
        fields = {"repository": REPOSITORY, "path": ".github/workflows/ci.yml", "name": "CI", **fields}
        if fork and event == "push":
            event = "pull_request"
        if event.startswith("pull_request"):
            pull_request = pull_request or self.git.open_pull_request({"change.txt": "A change.\n"}, fork)
            payload = {"action": "opened", "number": pull_request["number"], **(payload or {})}
            payload["pull_request"] = pull_request
            if event != "pull_request_target":
                ref, sha = f"refs/pull/{pull_request['number']}/merge", pull_request["merge_commit_sha"]
        ref = ref or "refs/heads/main"
        sha = sha or self.git.head(ref, fields["repository"])
        common = {"repository": self.git.describe(fields["repository"]), "sender": {"login": "developer", "id": 2}}
        if event == "push":
            common |= {"ref": ref, "after": sha}
        run = Run(event=event, ref=ref, sha=sha, payload=common | (payload or {}), **fields)
        run.url = f"{self.url}/{run.repository}/actions/runs/{run.id}"
        self.runs.append(run)
        return run

    def add_finished_job(self, run, name, conclusion="failure", labels=("ubuntu-latest",), log=None):
        """Record a job that ran on some other machine, in the run's latest attempt."""
        job = Job(run, name, list(labels), run.attempt, status="completed", conclusion=conclusion)
        if log is not None:
            job.blobs["job"] = "".join(f"2025-01-01T00:00:00.0000000Z {line}\n" for line in log.splitlines()).encode()
        run.jobs.append(job)
        return job

    def queue(self, definition, job_id=None, *, job_name=None, labels=None, secrets=None, run=None, **options):
        """Queue a job and return it. `definition` is a job or a whole workflow, as YAML or as a dict.

        The options `matrix`, `vars`, `inputs` and `needs` are those contexts, and the rest go to `add_run`.
        `labels` replaces a `runs-on` that has expressions. The job's own `if`, `needs` and `strategy` are not read.
        """
        workflow = load_yaml(definition) if isinstance(definition, str) else definition
        if "jobs" not in workflow:
            workflow = {"jobs": {job_id or "test": workflow}}
        job_id = job_id or next(iter(workflow["jobs"]))
        contexts = {name: options.pop(name, {}) for name in ("vars", "inputs", "needs")}
        contexts["matrix"] = options.pop("matrix", None)
        contexts["strategy"] = {"fail-fast": True, "job-index": 0, "job-total": 1, "max-parallel": 1}
        run = run or self.add_run(**{"name": workflow.get("name", "CI"), **options})
        has_secrets = not run.is_from_fork or run.event == "pull_request_target"
        contexts["github"] = github_context(self.url, run, has_secrets)

        labels = labels or workflow["jobs"][job_id].get("runs-on", "self-hosted")
        values = ", ".join(map(str, (contexts["matrix"] or {}).values()))
        job_name = job_name or (f"{job_id} ({values})" if values else job_id)
        job = Job(run, job_name, [labels] if isinstance(labels, str) else list(map(str, labels)), run.attempt)
        job.message = build_message(self.url, job, workflow, job_id, contexts, (has_secrets and secrets) or {})
        run.jobs.append(job)
        job.queued_at = time.time()
        self._queue.add(job)
        return job

    def cancel(self, job):
        self._queue.cancel(job)

    def time_out(self, runner):
        """Do what GitHub does some minutes after a runner has vanished: take it offline, and fail its job."""
        self._queue.time_out(runner)

    def revoke(self, token=TOKEN):
        del self.tokens[token]

    def rate_limit(self, seconds, secondary=False):
        """Refuse the REST API for a time, as its primary or its secondary rate limit does."""
        self._rate_limit = time.time() + seconds, secondary

    def accepts(self, token):
        return bool(self.permissions_of(token))

    def permissions_of(self, token):
        if any(job.github_token == token and job.status == "in_progress" for job in self.jobs):
            return _JOB_PERMISSIONS
        permissions, expiry = self.tokens.get(token, ({}, 0))
        return permissions if time.time() < expiry else {}

    def answer(self, request):
        require(not self.down, 503, "Service Unavailable")
        if obstacle := self.obstacle(request.command, request.route):
            raise Refusal(*obstacle)
        if request.route.startswith("/api/v3/"):
            require(request.headers["User-Agent"], 403, "Please make sure your request has a User-Agent header")
            self._check_rate_limits(request)
        return dispatch(self._parts, request)

    def _check_rate_limits(self, request):
        until, secondary = self._rate_limit
        if time.time() < until:
            if secondary:
                headers = {"retry-after": math.ceil(until - time.time())}
                raise Refusal(403, "You have exceeded a secondary rate limit", headers)
            headers = {"x-ratelimit-limit": 5000, "x-ratelimit-remaining": 0, "x-ratelimit-reset": math.ceil(until)}
            raise Refusal(403, "API rate limit exceeded", headers)
        who = "the user" if request.token == TOKEN else "the installation"
        if over_a_limit := self._limits.count(who, request.command, request.route.removeprefix("/api/v3")):
            raise Refusal(*over_a_limit)
