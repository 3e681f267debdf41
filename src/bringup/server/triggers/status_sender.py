"""Send a repository's statuses to the forge, within its rate limits and with retries."""

import math
import time
from collections.abc import Mapping

from bringup.forge.api import ForgeError, RateLimited
from bringup.forge.client import ForgeClient
from bringup.server.background import ErrorBackoff
from bringup.server.triggers.check_runs import send_check_run
from bringup.server.triggers.context import RepoContext
from bringup.store.status_requests import StatusRequests
from bringup.store.statuses import Priority, State, UnsentStatus
from bringup.units import DAY

RETRY_SECONDS = 3 * DAY
_PERMANENT_ERRORS = (400, 410, 422)  # with 401, 403 and 404, someone may yet mend the credentials
_IDLE_SECONDS = 60
_FIXED_PAUSE_SECONDS = 5
_PENDING_JOB_SECONDS = 10  # a job that ends sooner costs GitHub's rate limit one request
_CHECKS_REFUSED_SECONDS = 3600
# How much of a rate limit may be used up for a status still to be sent. The rest is kept for those that matter more.
_SHARES = {
    Priority.RUN: 1,
    Priority.FAILED_JOB: 0.9,
    Priority.PASSED_JOB: 0.8,
    Priority.PENDING_RUN: 0.7,
    Priority.MORE_ANNOTATIONS: 0.5,
    Priority.PENDING_JOB: 0.25,
}
_COMMIT_STATES: Mapping[State, str] = {
    "queued": "pending",
    "pending": "pending",
    "success": "success",
    "skipped": "success",
    "failure": "failure",
    "cancelled": "error",
    "left_out": "error",
}


class StatusSender:
    """This sends a repository's statuses one at a time, as GitHub asks."""

    def __init__(self, name: str) -> None:
        self.backoff = ErrorBackoff(name)
        self.not_before = 0.0
        self._checks_not_before = 0.0

    def work(self, context: RepoContext) -> float:
        """Send the next status, and return the seconds until the next call."""
        if (pause := self.not_before - time.time()) > 0:
            return pause
        delay = _PENDING_JOB_SECONDS if context.repo.forge == "github" else 0
        if not (unsent := context.outbox.first(time.time() - delay)):
            return 1 if context.outbox.backlog().size else _IDLE_SECONDS
        try:
            return self._send_within_limits(context, unsent)
        except ForgeError as error:
            pause = self.backoff.note(error)
            if error.status in _PERMANENT_ERRORS or time.time() > unsent.changed + RETRY_SECONDS:
                context.outbox.finish(unsent)
                return 0
            self.not_before = time.time() + pause
            if error.status in (403, 404, 500):  # the forge may fail on this status alone, so a new one need not wait
                context.outbox.postpone(unsent)
                self.not_before = time.time() + min(pause, _FIXED_PAUSE_SECONDS)
            return pause

    def _send_within_limits(self, context: RepoContext, unsent: UnsentStatus) -> float:
        client = context.forge_client()
        requests = StatusRequests(context.server.database, client.rate_limit_key())
        if pause := requests.reserve(_limits(context, Priority(unsent.priority))):
            return pause
        try:
            if self._is_check_run(client, unsent):
                self._send_check_run(context, unsent)
            else:
                _send_commit_status(context, unsent)
        except RateLimited as error:
            requests.pause(error.until)
            raise
        self.backoff.clear()
        return 0

    def _is_check_run(self, client: ForgeClient, unsent: UnsentStatus) -> bool:
        """Tell whether to send a check run.

        A context stays what it first was, since branch protection waits for both if its name has both.
        """
        if unsent.is_commit_status or not client.app:
            return False
        if unsent.has_open_check_run:  # only the App can end it, so it waits for a permission that was withdrawn
            return True
        return client.can_write_checks() and time.time() >= self._checks_not_before

    def _send_check_run(self, context: RepoContext, unsent: UnsentStatus) -> None:
        try:
            send_check_run(context, unsent)
        except ForgeError as error:
            if error.status == 403 and not unsent.has_open_check_run:  # the App has lost the permission
                self._checks_not_before = time.time() + _CHECKS_REFUSED_SECONDS
            elif error.status not in (*_PERMANENT_ERRORS, 404):
                raise
            elif unsent.check_run:  # a new one takes its place
                context.outbox.note_check_run(unsent, None)
            else:
                context.outbox.note_commit_status(unsent)


def _send_commit_status(context: RepoContext, unsent: UnsentStatus) -> None:
    if not unsent.is_commit_status:
        context.outbox.note_commit_status(unsent)
    status, url = unsent.status, context.link_of(unsent.status)
    context.forge_client().set_status(unsent.sha, status.context, _COMMIT_STATES[status.state], status.description, url)
    context.outbox.finish(unsent)


def _limits(context: RepoContext, priority: Priority) -> dict[float, int]:
    """Return the most requests for each span of seconds. Gitea has no limit."""
    if context.repo.forge != "github":
        return {}
    settings = context.server.settings
    whole = {60: settings.statuses_per_minute, 3600: settings.statuses_per_hour}
    return {seconds: math.ceil(most * _SHARES[priority]) for seconds, most in whole.items()}
