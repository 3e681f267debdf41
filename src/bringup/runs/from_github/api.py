"""Read a run, its jobs and its pull request from GitHub's REST API."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import httpx

from bringup.errors import BringupError
from bringup.forge.api import ForgeApi, ForgeError, RateLimited, checking_responses, http_client
from bringup.git.origin import is_object_id
from bringup.git.urls import RepoUrl, github_api_url, is_repository_name, is_safe_for_tokens
from bringup.runs.event import PULL_REQUEST_EVENTS
from bringup.runs.from_github.url import RunUrl
from bringup.tuples import NamedTuple

GIVE_A_TOKEN = "pass a token, as in GITHUB_TOKEN=$(gh auth token) bringup run URL --secret GITHUB_TOKEN"
_PAGE_SIZE = 100
_MAX_PAGES = 50
_MAX_LOG_BYTES = 4 << 20  # the checkout is near the start


class GitHubJob(NamedTuple):
    """A job of a run on GitHub."""

    id: int
    name: str
    conclusion: str  # "" until it has ended


class CalledWorkflow(NamedTuple):
    """A workflow that a run on GitHub called, with the commit that it was read from."""

    path: str  # owner/repository/path@ref
    ref: str
    sha: str


class GitHubRun(NamedTuple):
    """A run on GitHub. The head of a pull request's run is that of its branch, and not the merge that ran."""

    id: int
    address: RepoUrl
    path: str
    event: str
    head_branch: str  # or a tag
    head_sha: str
    created_at: int
    actor: str
    repository: Mapping[str, Any]
    head_repository: Mapping[str, Any] | None  # None for a fork that was deleted
    pull_requests: Sequence[Mapping[str, Any]]  # the open ones, with few fields, and never one from a fork
    called_workflows: Sequence[CalledWorkflow]
    jobs: Sequence[GitHubJob]  # only the one, for the URL of a job
    is_from_fork: bool


class RunReader:
    """This class asks the server of a URL about its run. The token goes to that server's API alone."""

    def __init__(self, url: RunUrl, token: str) -> None:
        if token and not is_safe_for_tokens(url.repository.server_url):
            raise BringupError(f"{url.repository.server_url} would get the token unencrypted", "write https://")
        self._url = url
        self._token = token
        self._api = ForgeApi(github_api_url(url.repository.server_url))
        self._prefix = f"/repos/{url.repository.name}"

    @checking_responses()
    def run(self) -> GitHubRun:
        """Return the run with its jobs, or raise BringupError."""
        url, job = self._url, None
        if url.job is not None:
            job = self._get(f"/actions/jobs/{url.job}", f"job {url.job}")
            if url.run not in (None, job["run_id"]):
                raise BringupError(f"job {url.job} is not of run {url.run}", "copy the URL from the job's page again")
        run_id = int(job["run_id"]) if job else url.run or 0
        run = self._get(f"/actions/runs/{run_id}", f"run {run_id}")
        jobs = [job] if job else self._jobs(run_id)
        repository = {**run["repository"], **self._optional("", {})}  # the run's own copy lacks the default branch
        repository.pop("temp_clone_token", None)  # a credential, which no job may find in its payload
        name, head_repository = repository["full_name"], run.get("head_repository")
        if not (is_repository_name(name) and is_object_id(run["head_sha"])):
            raise ValueError
        if head_repository:
            is_from_fork = head_repository["full_name"].lower() != name.lower()
        else:
            is_from_fork = run["event"] in PULL_REQUEST_EVENTS
        return GitHubRun(
            id=run_id,
            address=url.repository._replace(name=name),
            path=run["path"].partition("@")[0],
            event=str(run["event"]),
            head_branch=str(run["head_branch"] or ""),
            head_sha=run["head_sha"],
            created_at=int(datetime.fromisoformat(run["created_at"]).timestamp()),
            actor=str((run.get("actor") or {}).get("login", "ghost")),
            repository=repository,
            head_repository=head_repository,
            pull_requests=[one for one in run.get("pull_requests") or () if _is_into(one, repository)],
            called_workflows=[
                CalledWorkflow(str(one["path"]), str(one.get("ref", "")), str(one["sha"]))
                for one in run.get("referenced_workflows") or ()
            ],
            jobs=[GitHubJob(int(one["id"]), str(one["name"]), str(one["conclusion"] or "")) for one in jobs],
            is_from_fork=is_from_fork,
        )

    @checking_responses()
    def pull_request(self, run: GitHubRun, number: int | None) -> Mapping[str, Any]:
        """Return a run's pull request as it is today, or raise BringupError. It is searched for without a number."""
        listed = [one for one in run.pull_requests if number in (None, one["number"])]
        if listed:
            found = self._optional(f"/pulls/{int(listed[0]['number'])}", listed[0])
        elif number:
            found = self._get(f"/pulls/{number}", f"pull request {number}")
        else:
            found = self._search_pull_request(run)
        if not (is_object_id(found["base"]["sha"]) and isinstance(found["base"]["ref"], str)):
            raise ValueError
        return {**found, "number": int(found["number"])}

    def log_start(self, job: GitHubJob) -> str:
        """Return the start of a job's log, or "" if it has expired or needs a token."""
        if not self._token:
            return ""
        data = b""
        with suppress(httpx.HTTPError, httpx.InvalidURL):
            url = httpx.URL(f"{self._api.url}{self._prefix}/actions/jobs/{job.id}/logs")
            redirect = http_client().get(url, headers={"authorization": f"Bearer {self._token}"})
            if not redirect.has_redirect_location:
                return ""
            # The log is on another host, at a signed address.
            with http_client().stream("GET", url.join(redirect.headers["location"])) as response:
                for block in response.raise_for_status().iter_bytes():
                    if len(data := data + block) > _MAX_LOG_BYTES:
                        break
        return data.decode(errors="replace")

    def _search_pull_request(self, run: GitHubRun) -> Any:
        found = []
        if run.head_repository:
            head = f"{run.head_repository['full_name'].partition('/')[0]}:{run.head_branch}"
            query = urlencode({"head": head, "state": "all", "per_page": _PAGE_SIZE})
            found = self._get(f"/pulls?{query}", "list of pull requests")
        # A branch's name may have served several. They come newest first.
        earlier = [one for one in found if datetime.fromisoformat(one["created_at"]).timestamp() <= run.created_at]
        same_head = [one for one in found if one["head"]["sha"] == run.head_sha]
        if not (fitting := [one for one in earlier if one in same_head] or earlier or same_head):
            remedy = "check out its commit, and use 'bringup run --event pull_request'"
            raise BringupError(f"cannot find the pull request of run {run.id}", remedy if self._token else GIVE_A_TOKEN)
        return fitting[0]

    def _jobs(self, run_id: int) -> list[Any]:
        path, what = f"/actions/runs/{run_id}", f"run {run_id}"
        if (attempt := self._url.attempt) is not None:
            path, what = f"{path}/attempts/{attempt}", f"attempt {attempt} of {what}"
        jobs: list[Any] = []
        for page in range(1, _MAX_PAGES + 1):
            listing = self._get(f"{path}/jobs?per_page={_PAGE_SIZE}&page={page}", what)
            jobs += listing["jobs"]
            if not listing["jobs"] or len(jobs) >= listing["total_count"]:
                return jobs
        raise BringupError(f"{what} has more than {len(jobs)} jobs", "give the URL of one of them")

    def _optional(self, path: str, default: Mapping[str, Any]) -> Any:
        """Return what a token that reads only Actions may be refused, or else the default."""
        try:
            return self._api.call("GET", self._prefix + path, self._token)
        except ForgeError as error:
            if error.status not in (403, 404):
                raise
            return default

    def _get(self, path: str, what: str) -> Any:
        try:
            return self._api.call("GET", self._prefix + path, self._token)
        except RateLimited as error:
            remedy = "try again then" if self._token else f"for a higher limit, {GIVE_A_TOKEN}"
            raise BringupError(f"the rate limit is reached: {error.cause}", remedy) from None
        except ForgeError as error:
            if error.status not in (401, 403, 404):
                raise
            missing = f"{self._url.repository.url} has no {what}, or is private"
            cause = missing if error.status == 404 else error.cause
            remedy = "check the URL, and that GITHUB_TOKEN is valid and may read Actions and pull requests there"
            raise BringupError(cause, remedy if self._token else GIVE_A_TOKEN) from None


def _is_into(pull_request: Mapping[str, Any], repository: Mapping[str, Any]) -> bool:
    """Tell whether a pull request is into this repository. GitHub also lists those from it into its forks."""
    return (pull_request["base"].get("repo") or {}).get("id") in (None, repository.get("id"))
