"""Answer the REST routes for Apps, self-hosted runners, runs and jobs."""

import hashlib
import re
import secrets
import time
from urllib.parse import urlencode

import jwt
from mock_github import Refusal, check_app_jwt, require

from github_service.records import Runner
from github_service.rest_objects import job_object, run_object, runner_object, timestamp
from github_service.runner_protocol import encoded_jit_config
from github_service.web import Response, route

_SCOPE = "/api/v3/(repos/[^/]+/[^/]+|orgs/[^/]+)"
_REPOSITORY = "/api/v3/repos/([^/]+/[^/]+)"
_NOT_ACCESSIBLE = "Resource not accessible by integration"


class RestApi:
    def __init__(self, service, job_queue):
        self._service = service
        self._queue = job_queue

    @route("GET", f"{_SCOPE}/installation")
    def get_installation(self, request, scope):
        self._as_app(request)
        require(self._exists(scope), 404, "Not Found")
        return {"id": 5, "app_slug": "lab-ci", "permissions": self._service.granted}

    @route("POST", "/api/v3/app/installations/5/access_tokens")
    def create_installation_token(self, request):
        self._as_app(request)
        granted = self._service.granted
        wanted = request.json.get("permissions") or dict(granted)
        allowed = all(name in granted and level in ("read", granted[name]) for name, level in wanted.items())
        require(allowed, 422, "The permissions requested are not granted to this installation.")
        token, expiry = f"ghs_{secrets.token_hex(18)}", time.time() + self._service.token_lifetime
        self._service.tokens[token] = wanted, expiry
        return Response(201, {"token": token, "expires_at": timestamp(expiry), "permissions": wanted})

    @route("DELETE", "/api/v3/installation/token")
    def revoke_installation_token(self, request):
        require(self._service.accepts(request.token), 401, "Bad credentials")
        self._service.revoke(request.token)
        return Response(204)

    @route("POST", f"{_SCOPE}/actions/runners/generate-jitconfig")
    def generate_jit_config(self, request, scope):
        self._for_runners(request, scope)
        body = request.json
        require(body.keys() >= {"name", "runner_group_id", "labels"}, 422, "Invalid request. A field is missing.")
        name, labels = body["name"], body["labels"]
        require(re.fullmatch(r'[^"/:<>\\|*?]{1,64}', name), 422, f"'{name}' is not a valid name for a runner.")
        require(1 <= len(labels) <= 100, 422, "Invalid request. For 'labels', 1 to 100 items are allowed.")
        for label in labels:
            require(re.fullmatch("[^,]{1,256}", label), 422, f"Invalid Argument - Label '{label}' is not valid")
        groups = self._service.runner_groups if scope.startswith("orgs/") else [1]
        require(body["runner_group_id"] in groups, 404, "Not Found")
        work_folder = body.get("work_folder", "_work")
        require(not work_folder.startswith("/"), 422, "The work folder is relative to the runner's own.")
        with self._queue.changed:
            is_taken = any(runner.name.lower() == name.lower() for runner in self._runners(scope))
            require(not is_taken, 409, f"Already exists - A runner with the name {name} already exists.")
            self._queue.runners.append(runner := Runner(name, labels, scope, body["runner_group_id"]))
            self._queue.record("registered", name)
        config = encoded_jit_config(self._service.url, runner, work_folder)
        return Response(201, {"runner": runner_object(runner), "encoded_jit_config": config})

    @route("GET", f"{_SCOPE}/actions/runners")
    def list_runners(self, request, scope):
        self._for_runners(request, scope)
        runners = [one for one in self._runners(scope) if request.query.get("name", one.name) == one.name]
        return self._page(request, [runner_object(runner) for runner in runners], "runners")

    @route("GET", rf"{_SCOPE}/actions/runners/(\d+)")
    def get_runner(self, request, scope, runner_id):
        self._for_runners(request, scope)
        return runner_object(_with_id(self._runners(scope), runner_id))

    @route("DELETE", rf"{_SCOPE}/actions/runners/(\d+)")
    def delete_runner(self, request, scope, runner_id):
        self._for_runners(request, scope)
        with self._queue.changed:
            runner = _with_id(self._runners(scope), runner_id)
            require(not runner.busy, 422, f'Bad request - Runner "{runner.name}" is still running a job')
            runner.removed = "deleted"
            self._queue.record("deleted", runner.name)
        return Response(204)

    @route("GET", "/api/v3/(orgs/[^/]+)/actions/runner-groups")
    def list_runner_groups(self, request, scope):
        self._for_runners(request, scope)
        groups = [{"id": key, "name": name, "default": key == 1} for key, name in self._service.runner_groups.items()]
        return self._page(request, groups, "runner_groups")

    @route("GET", f"{_SCOPE}/actions/runners/downloads")
    def list_downloads(self, request, scope):
        self._for_runners(request, scope)
        if not self._service.runner_release:
            return []
        version, archive = self._service.runner_release
        downloads = []
        for architecture in "x64", "arm64":
            filename = f"actions-runner-linux-{architecture}-{version}.tar.gz"
            download = {"os": "linux", "architecture": architecture, "filename": filename}
            download["download_url"] = f"{self._service.url}/downloads/{filename}"
            if self._service.gives_checksums:
                download["sha256_checksum"] = hashlib.sha256(archive).hexdigest()
            downloads.append(download)
        return downloads

    @route("GET", r"/downloads/actions-runner-linux-\w+-([\d.]+)\.tar\.gz")
    def download_runner(self, request, version):
        require(version == self._service.runner_release[0], 404, "Not Found")
        return Response(200, self._service.runner_release[1])

    @route("GET", _REPOSITORY)
    def get_repository(self, request, repository):
        self._for_reading(request, repository, "metadata")
        return self._service.git.describe(repository)

    @route("GET", f"{_REPOSITORY}/pulls")
    def list_pull_requests(self, request, repository):
        self._for_reading(request, repository, "pull_requests")
        found = [
            one
            for one in reversed(self._service.git.pull_requests)
            if request.query.get("state", "open") in ("all", one["state"])
            and request.query.get("head") in (None, one["head"]["label"])
        ]
        return self._page(request, found)

    @route("GET", rf"{_REPOSITORY}/pulls/(\d+)")
    def get_pull_request(self, request, repository, number):
        self._for_reading(request, repository, "pull_requests")
        require(1 <= int(number) <= len(self._service.git.pull_requests), 404, "Not Found")
        return self._service.git.pull_requests[int(number) - 1]

    @route("GET", rf"{_REPOSITORY}/actions/runs/(\d+)(?:/attempts/(\d+))?")
    def get_run(self, request, repository, run_id, attempt):
        return run_object(*self._attempt(request, repository, run_id, attempt))

    @route("GET", rf"{_REPOSITORY}/actions/runs/(\d+)(?:/attempts/(\d+))?/jobs")
    def list_jobs(self, request, repository, run_id, attempt):
        run, attempt = self._attempt(request, repository, run_id, attempt)
        jobs = [job for job in run.jobs if job.attempt == attempt or request.query.get("filter") == "all"]
        return self._page(request, [job_object(job) for job in jobs], "jobs")

    @route("GET", rf"{_REPOSITORY}/actions/jobs/(\d+)")
    def get_job(self, request, repository, job_id):
        return job_object(self._job(request, repository, job_id))

    @route("GET", rf"{_REPOSITORY}/actions/jobs/(\d+)/logs")
    def get_log(self, request, repository, job_id):
        job = self._job(request, repository, job_id)
        require(request.token, 403, "Must have admin rights to Repository.")
        require(job.status == "completed" and "job" in job.blobs, 404, "Not Found")
        return Response(302, headers={"Location": f"{self._service.url}/blobs/{job.uuid}/job?sig=signed"})

    def _attempt(self, request, repository, run_id, attempt):
        self._for_reading(request, repository, "actions")
        run = _with_id([run for run in self._service.runs if run.repository == repository], run_id)
        require(1 <= int(attempt or 1) <= run.attempt, 404, "Not Found")
        return run, int(attempt or run.attempt)

    def _job(self, request, repository, job_id):
        self._for_reading(request, repository, "actions")
        return _with_id([job for run in self._service.runs if run.repository == repository for job in run.jobs], job_id)

    def _runners(self, scope):
        return [runner for runner in self._queue.registered() if runner.scope == scope]

    def _exists(self, scope):
        return self._service.git.path(scope.partition("/")[2]).is_dir()

    def _as_app(self, request):
        try:
            check_app_jwt(request.token)
        except jwt.PyJWTError:
            raise Refusal(401, "A JSON web token could not be decoded", {}) from None

    def _for_runners(self, request, scope):
        require(request.token, 401, "Requires authentication")
        permission = "organization_self_hosted_runners" if scope.startswith("orgs/") else "administration"
        self._authorize(request, scope, permission)

    def _for_reading(self, request, repository, permission):
        if request.token:
            self._authorize(request, f"repos/{repository}", permission)
        else:
            require(self._exists(f"repos/{repository}") and not self._service.private, 404, "Not Found")

    def _authorize(self, request, scope, permission):
        require(self._service.accepts(request.token), 401, "Bad credentials")
        require(self._exists(scope), 404, "Not Found")
        level = self._service.permissions_of(request.token).get(permission)
        require(level == "write" or (level and request.command == "GET"), 403, _NOT_ACCESSIBLE)

    def _page(self, request, items, key=None):
        size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
        shown, headers = items[size * (page - 1) : size * page], {}
        if size * page < len(items):
            query = urlencode({**request.query, "page": page + 1})
            headers["Link"] = f'<{self._service.url}{request.route}?{query}>; rel="next"'
        return Response(200, {"total_count": len(items), key: shown} if key else shown, headers)


def _with_id(records, wanted):
    found = [record for record in records if record.id == int(wanted)]
    require(found, 404, "Not Found")
    return found[0]
