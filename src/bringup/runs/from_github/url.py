"""Parse the URL of a run or a job on GitHub."""

from __future__ import annotations

import re
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from bringup.errors import BringupError
from bringup.git.urls import GITHUB, RepoUrl, is_repository_name, without_credentials
from bringup.tuples import NamedTuple

_ID = "[0-9]{1,19}"
_RUN = rf"actions/runs/(?P<run>{_ID})(?:/attempts/(?P<attempt>{_ID}))?(?:/jobs?/(?P<job>{_ID})|/workflow|/usage)?"
_CHECK_RUN = rf"runs/(?P<check_run>{_ID})|pull/{_ID}/checks"  # the id of a job is also that of its check run


class RunUrl(NamedTuple):
    """A run, one of its attempts, or one of its jobs. It has a run's id, a job's id, or both."""

    repository: RepoUrl
    run: int | None
    attempt: int | None
    job: int | None


def parse_run_url(text: str) -> RunUrl:
    """Parse a URL as a browser shows it, or raise BringupError."""
    with suppress(ValueError):
        if found := _parse(text.strip()):
            return found
    cause = f"{without_credentials(text)[:200]} is not the URL of a run or a job on GitHub"
    raise BringupError(cause, "it looks like https://github.com/OWNER/REPO/actions/runs/ID, with or without /job/ID")


def _parse(text: str) -> RunUrl | None:
    url = urlsplit(text if "://" in text else f"https://{text}")
    match = re.fullmatch(rf"/(?P<name>[^/]+/[^/]+)/(?:{_RUN}|{_CHECK_RUN})/?", url.path)
    if not (match and url.hostname and url.scheme in ("http", "https") and is_repository_name(match["name"])):
        return None
    server_url = f"{url.scheme}://{url.netloc.rpartition('@')[2].lower()}"
    if url.hostname in ("github.com", "www.github.com"):
        server_url = GITHUB
    job = match["job"] or match["check_run"] or parse_qs(url.query).get("check_run_id", [None])[0]
    if not (match["run"] or job):
        return None
    numbers = [int(number) if number else None for number in (match["run"], match["attempt"], job)]
    return RunUrl(RepoUrl(server_url, match["name"]), *numbers)
