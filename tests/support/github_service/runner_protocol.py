"""Answer the runner itself: its OAuth token, the broker's session and messages, and the run and results services."""

import base64
import json
import secrets
import threading
import time
import uuid
from functools import cache
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from mock_github import require

from github_service.rest_objects import timestamp
from github_service.web import Response, route

_key_lock = threading.Lock()
_POLL_SECONDS = 50
_RESULTS = "/twirp/results.services.receiver.Receiver"
_CONCLUSIONS = {"succeeded": "success", "succeededwithissues": "success", "canceled": "cancelled", "skipped": "skipped"}
# The enums of the results service.
_STEP_STATUSES = {3: "in_progress", 6: "completed"}
_STEP_CONCLUSIONS = {2: "success", 3: "failure", 4: "cancelled", 7: "skipped"}


def _runner_key():
    """Return one key for all runners, since making one is slow."""
    with _key_lock:  # two runners may register at once
        return _new_key()


@cache
def _new_key():
    return rsa.generate_private_key(65537, 2048)


def encoded_jit_config(url, runner, work_folder):
    settings = {
        "AgentId": str(runner.id),
        "AgentName": runner.name,
        "DisableUpdate": "True",
        "Ephemeral": "True",
        "PoolId": str(runner.group_id),
        "ServerUrl": f"{url}/broker/",
        "ServerUrlV2": f"{url}/broker/",
        "UseV2Flow": "True",
        "GitHubUrl": f"{url}/{runner.scope.partition('/')[2]}",
        "WorkFolder": work_folder,
    }
    credentials = {"Scheme": "OAuth", "Data": {"ClientId": runner.client_id, "AuthorizationUrl": f"{url}/oauth/token"}}
    files = {".runner": settings, ".credentials": credentials, ".credentials_rsaparams": _rsa_parameters()}
    return _encoded({name: _encoded(content) for name, content in files.items()})


def _rsa_parameters():
    key = _runner_key().private_numbers()
    halves = {"p": key.p, "q": key.q, "dp": key.dmp1, "dq": key.dmq1, "inverseQ": key.iqmp}
    parameters = {name: number.to_bytes(128) for name, number in halves.items()}
    parameters |= {"d": key.d.to_bytes(256), "modulus": key.public_numbers.n.to_bytes(256)}
    parameters["exponent"] = key.public_numbers.e.to_bytes(3)
    return {name: base64.b64encode(value).decode() for name, value in parameters.items()}


def _encoded(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


def _version(text):
    return [int(part) for part in text.split(".")]


def _error(source, status, message, **more):
    return Response(status, {"source": source, "statusCode": status, "errorMessage": message, **more})


def _message(kind, body):
    return {"messageId": secrets.randbits(48), "messageType": kind, "body": json.dumps(body)}


class RunnerProtocol:
    def __init__(self, service, job_queue):
        self._service = service
        self._queue = job_queue
        self._access_tokens = {}

    @route("POST", "/oauth/token")
    def create_token(self, request):
        assertion = dict(parse_qsl(request.body.decode()))["client_assertion"]
        audience = f"{self._service.url}/oauth/token"
        claims = jwt.decode(assertion, _runner_key().public_key(), ["RS256", "PS256"], audience=audience, leeway=300)
        for runner in self._queue.registered():
            if runner.client_id == claims["sub"]:
                self._access_tokens[token := secrets.token_hex(20)] = runner
                return {"access_token": token, "token_type": "JWT", "expires_in": 3000}
        description = f"Registration {claims['sub']} was not found."
        return Response(400, {"error": "invalid_client", "error_description": description})

    @route("POST", "/broker/session")
    def create_session(self, request):
        runner = self._runner(request)
        with self._queue.changed:
            require(runner.status == "offline", 409, "A session for this runner already exists.")
            runner.session, runner.last_seen = str(uuid.uuid4()), time.time()
            self._queue.record("online", runner.name)
        return {"sessionId": runner.session, "ownerName": request.json["ownerName"]}

    @route("DELETE", "/broker/session")
    def delete_session(self, request):
        self._queue.end_session(self._runner(request))
        return Response(200)

    @route("GET", "/broker/message")
    def poll(self, request):
        runner, deadline = self._runner(request), time.monotonic() + _POLL_SECONDS
        with self._queue.changed:
            runner.version = request.query["runnerVersion"]
            runner.open_polls += 1
            try:
                while request.is_connected() and time.monotonic() < deadline and not self._service.closed:
                    require(not self._service.down, 503, "Service Unavailable")
                    if answer := self._next_message(runner, request.query["status"]):
                        return answer
                    self._queue.changed.wait(0.2)
            finally:
                runner.open_polls -= 1
                runner.last_seen = time.time()
        return Response(202)

    def _next_message(self, runner, status):
        source = "actions-broker-listener"
        if runner.removed == "deleted":
            return _error(source, 404, "Runner not found", errorKind="RunnerNotFound")
        if not runner.job and _version(runner.version) < _version(self._service.minimum_runner_version):
            text = f"Runner version v{runner.version} is deprecated and cannot receive messages."
            return _error(source, 403, text, errorKind="RunnerVersionTooOld")
        if not runner.job and runner.session and (job := self._queue.assign(runner)):
            body = {"runner_request_id": job.uuid, "run_service_url": f"{self._service.url}/run-service/"}
            return _message("RunnerJobRequest", body)
        # The runner drops its poll when it becomes busy, and a message on that one would be lost.
        if runner.busy and status == "Busy" and runner.job.cancel_requested and not runner.job.cancel_sent:
            runner.job.cancel_sent = True
            return _message("JobCancellation", {"jobId": runner.job.uuid, "timeout": "00:05:00"})
        return None

    @route("POST", "/run-service/acquirejob")
    def acquire(self, request):
        with self._queue.changed:
            job = self._runner(request).job
            if not job or job.uuid != request.json["jobMessageId"] or job.status != "queued":
                return _error("actions-run-service", 409, "The job is not assigned to this runner")
            job.status, job.started_at = "in_progress", time.time()
            self._queue.record("started", job.name)
        return job.message

    @route("POST", "/run-service/renewjob")
    def renew(self, request):
        job = self._job(request)
        if job.status == "completed":
            return _error("actions-run-service", 404, "The job has ended")
        job.renewals += 1
        return {"lockedUntil": timestamp(time.time() + 600)}

    @route("POST", "/run-service/completejob")
    def complete(self, request):
        job, report = self._job(request), request.json
        job.outputs = {name: output.get("value") for name, output in report.get("outputs", {}).items()}
        job.annotations += report.get("annotations", [])
        for step in report.get("stepResults", []):
            job.annotations += step.get("annotations", [])
            self._update_step(job, step, "completed", _CONCLUSIONS.get(step["conclusion"].lower(), "failure"))
        self._queue.complete(job, _CONCLUSIONS.get(report["conclusion"].lower(), "failure"))
        return Response(200)

    @route("POST", "/twirp/github.actions.results.api.v1.WorkflowStepUpdateService/WorkflowStepsUpdate")
    def update_steps(self, request):
        job = self._job(request)
        for step in request.json["steps"]:
            status = _STEP_STATUSES.get(step["status"], "queued")
            self._update_step(job, step, status, _STEP_CONCLUSIONS.get(step["conclusion"]))
        return {"ok": True}

    def _update_step(self, job, step, status, conclusion):
        fields = {name: step.get(name) for name in ("number", "name", "started_at", "completed_at")}
        with self._queue.changed:
            job.steps[fields["number"]] = {**fields, "status": status, "conclusion": conclusion}

    @route("POST", f"{_RESULTS}/Get(JobLogs|JobDiagLogs|StepLogs|StepSummary)SignedBlobURL")
    def sign_upload(self, request, kind):
        name = "job" if kind == "JobLogs" else f"{kind}-{request.json.get('step_backend_id')}"
        url = f"{self._service.url}/blobs/{self._job(request).uuid}/{name}?sig=signed"
        urls = dict.fromkeys(("logs_url", "summary_url", "diag_logs_url"), url)
        return {**urls, "blob_storage_type": "BLOB_STORAGE_TYPE_AZURE", "soft_size_limit": 1024 * 1024}

    @route("POST", rf"{_RESULTS}/Create\w+Metadata")
    def finish_upload(self, request):
        self._job(request)
        return {"ok": True}

    @route("PUT", "/blobs/([^/]+)/([^/]+)")
    def upload(self, request, job_uuid, name):
        blobs = self._blobs(job_uuid)
        earlier = blobs.get(name, b"") if request.query.get("comp") == "appendblock" else b""
        blobs[name] = earlier + request.body
        return Response(201)

    @route("GET", "/blobs/([^/]+)/([^/]+)")
    def download(self, request, job_uuid, name):
        require("Authorization" not in request.headers, 401, "A signed address takes no other credential")
        return Response(200, self._blobs(job_uuid)[name], {"Content-Type": "text/plain"})

    @route("POST", "/actions/build/[^/]+/jobs/[^/]+/runnerresolve/actions")
    def resolve_actions(self, request):
        job, resolved = self._job(request), {}
        for wanted in request.json["actions"]:
            name, version = wanted["action"], wanted["version"]
            require(name in self._service.git.actions, 422, f"Unable to resolve action `{name}`, repository not found")
            resolved[f"{name}@{version}"] = {
                "name": name,
                "version": version,
                "resolved_name": name,
                "resolved_sha": self._service.git.head(repository=name),
                "tar_url": f"{self._service.url}/tarballs/{name}",
                "authentication": {"token": job.github_token, "expires_at": timestamp(time.time() + 3600)},
            }
        return {"actions": resolved}

    def _runner(self, request):
        require(request.token in self._access_tokens, 401, "Unauthorized")
        return self._access_tokens[request.token]

    def _job(self, request):
        for job in self._queue.jobs:
            if job.message["resources"]["endpoints"][0]["authorization"]["parameters"]["AccessToken"] == request.token:
                return job
        return require(False, 401, "Unauthorized")

    def _blobs(self, job_uuid):
        return next(job.blobs for run in self._service.runs for job in run.jobs if job.uuid == job_uuid)
