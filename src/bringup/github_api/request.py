"""Describe a call to one of bringup's own routes, and paginate the response."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import urlencode

from bringup.actions.api import ApiCall, ApiResponse, json_response
from bringup.errors import BringupError
from bringup.github_api.run_control import RunControl
from bringup.job.spec import JobSpec
from bringup.store.database import Database
from bringup.tuples import NamedTuple

NUMBER = "([0-9]{1,18})"
MAX_RESPONSE_BYTES = 256 << 20  # an answer is held in memory
FORBIDDEN = "Resource not accessible by integration"  # actions look for these words


class ApiError(BringupError):
    """An error that becomes a response with its status."""

    def __init__(self, status: int, message: str = "Not Found") -> None:
        super().__init__(message)
        self.status = status


class ApiRequest(NamedTuple):
    """A call to one of bringup's own routes, as its handler sees it."""

    database: Database
    spec: JobSpec
    call: ApiCall
    query: Mapping[str, str]
    run_control: RunControl | None

    @property
    def repository(self) -> str:
        """Return the calling job's repository, as owner/name."""
        return str(self.spec.github["repository"])

    @property
    def run_id(self) -> int:
        """Return the id of the calling job's run."""
        return int(self.spec.github["run_id"])

    @property
    def url(self) -> str:
        """Return the URL that the repository's Actions routes start with."""
        return f"{self.call.api_url}/repos/{self.repository}/actions"

    @property
    def window(self) -> tuple[int, int]:
        """Return the limit and the offset of the page that is asked for."""
        size = min(self._number("per_page") or 30, 100)
        return size, size * (max(self._number("page"), 1) - 1)

    def server_control(self) -> RunControl:
        """Return what starts runs for this job, or raise a 403 if nothing may."""
        if not self.run_control:
            remedy = "start it yourself with 'bringup run', or leave this step out with --skip-step"
            raise ApiError(403, f"only a bringup server starts a run for a job, and this run is local; {remedy}")
        if not self.spec.trust.is_full:
            raise ApiError(403, f"{FORBIDDEN}: an untrusted run cannot start other runs")
        return self.run_control

    def page(self, name: str, items: Sequence[object], total: int) -> ApiResponse:
        """Return the response for one page of `total` items, with GitHub's Link header."""
        size, offset = self.window
        here, last = offset // size + 1, max(1, math.ceil(total / size))
        pages = {"prev": min(here - 1, last), "first": 1} if here > 1 else {}
        pages |= {"next": here + 1, "last": last} if here < last else {}
        links = ", ".join(
            f'<{self.call.api_url}{self.call.path}?{urlencode({**self.query, "page": number})}>; rel="{relation}"'
            for relation, number in pages.items()
        )
        return json_response({"total_count": total, name: items}, 200, **({"link": links} if links else {}))

    def page_of(self, name: str, everything: Sequence[object]) -> ApiResponse:
        """Return the response for the page of a whole list that is asked for."""
        size, offset = self.window
        return self.page(name, everything[offset : offset + size], len(everything))

    def _number(self, name: str) -> int:
        return int(text) if re.fullmatch("[0-9]{1,9}", text := self.query.get(name, "")) else 0


Routes = Mapping[str, Callable[..., ApiResponse]]  # by a pattern for "METHOD path", whose groups follow the request
