"""Keep one person's roles in memory, and check them again in the background while they are in use."""

import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future

from bringup.errors import BringupError
from bringup.forge.api import ForgeError
from bringup.server.access import Roles
from bringup.server.background import ErrorBackoff, log
from bringup.tuples import NamedTuple

GRACE_SECONDS = 90  # for which roles outlive a check that is due; with the longest period, that is under five minutes
_FIRST_RETRY_SECONDS = 5
_MAX_RETRY_SECONDS = 60  # at which checks that keep failing still stay within GitHub's rate limit
_REPO_RETRY_SECONDS = GRACE_SECONDS - _MAX_RETRY_SECONDS  # so that the last try comes before the old roles expire


class CheckedRoles(NamedTuple):
    """These are a person's roles, as one check found them."""

    roles: Roles
    repo_ids: frozenset[int]  # all that the server had then
    started: float  # by time.monotonic
    failed: frozenset[int] = frozenset()  # the repositories for which the forge gave an error, and so no role


def repo_failed() -> ForgeError:
    """Return the error for a repository that the forge fails for. It names none, since that may be a hidden one."""
    return ForgeError("the forge failed to answer for a repository", "the server's log says which")


class RoleCache:
    """This holds one person's roles for a limited time. No method waits for the forge or the database."""

    def __init__(
        self, name: str, check: Callable[[], CheckedRoles], check_seconds: float, checked: CheckedRoles | None = None
    ) -> None:
        self.checked = checked
        self._check = check
        self._check_seconds = check_seconds
        self._lock = threading.Lock()
        self._running: Future[None] | None = None
        self._retry_at = 0.0
        self._failures = ErrorBackoff(f"the rights of {name} cannot be checked")

    @property
    def failure(self) -> str:
        """Return why the last check failed, or ""."""
        return self._failures.message

    def roles(self) -> Roles | None:
        """Return the roles, or None if they are unknown or too old to be trusted."""
        checked = self.checked
        if checked and time.monotonic() < checked.started + self._check_seconds + GRACE_SECONDS:
            return checked.roles
        return None

    def is_unknown(self, repo_id: int | None) -> bool:
        """Tell whether the forge has not said which role the person has in a repository, or with None in each."""
        checked = self.checked
        if not checked or self.roles() is None:
            return True
        return bool(checked.failed) if repo_id is None else repo_id in checked.failed

    def check_if_due(self, repo_ids: Collection[int]) -> Future[None] | None:
        """Start a check if the roles are old or a repository is new, and return the check that is running, if any."""
        with self._lock:
            checked, now = self.checked, time.monotonic()
            is_due = not checked or now > checked.started + self._check_seconds
            has_new_repo = checked and not checked.repo_ids.issuperset(repo_ids)
            if (is_due or has_new_repo) and not self._running and now >= self._retry_at:
                running: Future[None] = Future()
                running.set_running_or_notify_cancel()  # so that a request that stops waiting cannot cancel it
                threading.Thread(target=self._run_check, args=[running], name="rights", daemon=True).start()
                self._running = running
            return self._running

    def _run_check(self, running: Future[None]) -> None:
        retry_seconds: float = _MAX_RETRY_SECONDS
        try:
            self._accept(self._check())
            self._failures.clear()
            retry_seconds = 0
        except (BringupError, OSError) as error:
            retry_seconds = min(self._failures.note(error, _FIRST_RETRY_SECONDS), _MAX_RETRY_SECONDS)
        except Exception:
            log.exception("a check of rights failed; please report this")
        with self._lock:
            self._running = None
            self._retry_at = time.monotonic() + retry_seconds
        running.set_result(None)

    def _accept(self, new: CheckedRoles) -> None:
        """Keep a check's result, or raise to have it repeated, so that one error does not end a person's shell."""
        old = self.checked
        has_time = old and time.monotonic() < old.started + self._check_seconds + _REPO_RETRY_SECONDS
        if old and has_time and new.failed.intersection(old.roles.repos):
            raise repo_failed()
        self.checked = new
