"""Serve GitHub's REST API to one job: bringup answers for its own runs, and the forge for the rest."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from bringup.actions.api import ApiCall, ApiResponse
from bringup.errors import BringupError
from bringup.github_api.upstream import Upstream
from bringup.job.spec import JobSpec
from bringup.store.database import Database

if TYPE_CHECKING:
    from bringup.github_api.run_control import RunControl


class JobApi:
    """This answers one job's API calls. Most jobs make none, so the router is not loaded before the first."""

    def __init__(
        self, database: Database, spec: JobSpec, upstream: Upstream, run_control: RunControl | None = None
    ) -> None:
        self._arguments = database, spec, upstream, run_control
        self.shown_token = upstream.current_token() if upstream.is_shown else None
        self.has_app_token = upstream.is_shown and upstream.renew is not None
        self._upstream = upstream

    def renew_token(self) -> tuple[str, float]:
        """Return the App's current token, and the seconds until the next is due."""
        if not (self._upstream.is_shown and self._upstream.renew):
            raise BringupError("this job gets no token of an App")
        return self._upstream.renew()

    def answer(self, call: ApiCall) -> ApiResponse:
        """Return the response to a call."""
        return self._route(call)

    @cached_property
    def _route(self) -> Callable[[ApiCall], ApiResponse]:
        from bringup.github_api.router import Router

        return Router(*self._arguments).answer
