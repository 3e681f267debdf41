"""Start and extend borrowings, and end those whose owner has vanished or lost the right to them."""

import time
from collections.abc import Sequence

from bringup.errors import BringupError, Conflict, NotFound, one_of, quoted
from bringup.server.access import Callers
from bringup.server.borrowing.planning import NO_REPO, borrowing_options
from bringup.server.borrowing.queries import job_of, state_of
from bringup.server.core import Server
from bringup.server.people.people import People
from bringup.server.queue.hosts import QueueEntry
from bringup.server.runs.uploads import upload_ref
from bringup.store.audit import AuditLog
from bringup.store.borrowings import BorrowingRecord, BorrowingStore
from bringup.store.records import RunRecord
from bringup.store.repos import RepoRecord
from bringup.store.tokens import AccessToken, Tokens
from bringup.units import HOUR

DEFAULT_MINUTES = 60
MAX_OF_ONE_OWNER = 8
SILENCE_SECONDS = 10  # after which a borrower who has not attached yet counts as gone
_OVERDUE_SECONDS = 20  # a machine ends a borrowing itself, and the server only if it has not
_CHECK_SECONDS = 0.5


class Borrowings:
    """This class holds the rules of a server's borrowings. It reads the database, so no event loop may call it."""

    def __init__(self, server: Server, tokens: Tokens, callers: Callers, people: People | None) -> None:
        """Watch the borrowings. Call this before the server starts."""
        self.store = BorrowingStore(server.database)
        self._server = server
        self._tokens = tokens
        self._callers = callers
        self._people = people
        self._last_heard: dict[int, float] = {}  # of the owners, by run
        self._watched = {record.run for record in self.store.unfinished()}
        self._cancelled: set[int] = set()
        self._checks = server.add_periodic_task("borrowings", self._check_all)

    def find(self, run_id: int) -> BorrowingRecord:
        """Return a borrowing, or raise NotFound."""
        if not (record := self.store.find(run_id)):
            raise NotFound(f"there is no borrowing {run_id}", "'bringup borrow --list' shows them")
        return record

    def is_owner(self, record: BorrowingRecord, token: AccessToken | None) -> bool:
        """Tell whether a token asked for a borrowing, or is of the same person. Two tokens may share a name."""
        first = self._token_of(record)
        if not (token and first):
            return False
        return token.id == first.id or (token.person is not None and token.person == first.person)

    def start(
        self, token: AccessToken, labels: Sequence[str], minutes: float | None, repo: RepoRecord, sha: str, branch: str
    ) -> BorrowingRecord:
        """Queue a borrowing. With no checkout, `repo` is NO_REPO."""
        limit = self._server.settings.max_borrow_minutes
        if not limit:
            raise Conflict("this server lends no devices", "an admin can raise max_borrow_minutes under [server]")
        if minutes and minutes > limit:
            raise BringupError(f"a borrowing lasts at most {limit:g} minutes on this server", "ask for fewer")
        self._check_labels(labels)
        if sum(self.is_owner(record, token) for record in self.store.unfinished()) >= MAX_OF_ONE_OWNER:
            remedy = "give one back; 'bringup borrow --list' shows them"
            raise Conflict(f"you have {MAX_OF_ONE_OWNER} borrowings, which is the limit", remedy)
        seconds = (minutes or min(DEFAULT_MINUTES, limit)) * 60
        options = borrowing_options(upload_ref(token.name, branch), labels, seconds)
        run = self._server.launcher.start_borrowing(
            repo, sha, token.name, options, lambda run_id: self.store.add(run_id, token.id, seconds)
        )
        self._watched.add(run.id)
        self._checks.wake()
        return self.find(run.id)

    def note_heartbeat(self, record: BorrowingRecord) -> None:
        """Take note that the owner of a borrowing still waits for it."""
        if record.run in self._watched:
            self._last_heard[record.run] = time.monotonic()

    def active_entry(self, record: BorrowingRecord) -> QueueEntry:
        """Return a borrowing's place on its machine, or raise Conflict unless its time is running."""
        for entry in self._server.dispatcher.running():
            if entry.request.run.id == record.run and state_of(entry.request.run) == "active":
                return entry
        if state_of(self._server.operations.load(record.run)) in ("ending", "ended"):
            raise Conflict(f"borrowing {record.run} has ended", "ask for the device again")
        raise Conflict(f"borrowing {record.run} does not have its device yet", "wait until it has")

    def check_extension(self, record: BorrowingRecord, entry: QueueEntry, seconds: float) -> None:
        """Raise Conflict if a borrowing may not be extended by this much."""
        settings = self._server.settings
        cause = f"a borrowing lasts at most {settings.max_borrow_minutes:g} minutes on this server"
        left = settings.max_borrow_minutes * 60 - record.total_seconds
        left_if_busy = settings.busy_extension_minutes * 60 - record.extension
        if left_if_busy < left and self._is_awaited(entry):
            most = f"{settings.busy_extension_minutes:g} minutes in all"
            cause, left = f"others wait for this device, so it can be extended by only {most}", left_if_busy
        if seconds > left:
            remedy = f"ask for at most {left // 60:g} more" if left >= 60 else "save your work, and borrow it again"
            raise Conflict(cause, remedy)

    def _check_labels(self, labels: Sequence[str]) -> None:
        with self._server.dispatcher.lock:
            known = sorted(self._server.dispatcher.pool.device_labels)
        if not any(label.lower() in known for label in labels):
            remedy = one_of(labels[0], known) or "no machine of this server has a device"
            raise BringupError(f"no device has the label {quoted(labels[0])}", remedy)

    def _is_awaited(self, entry: QueueEntry) -> bool:
        """Tell whether any waiting job or borrowing could use one of a borrowing's devices."""
        dispatcher = self._server.dispatcher
        with dispatcher.lock:
            if not (host := entry.host):
                return False
            devices = [device for device in host.capacity.devices if device.id in entry.devices]
            for other in dispatcher.waiting():
                if host not in dispatcher.pool.hosts_for(other) or host.why_incapable(other):
                    continue
                need = host.need_of(other)
                if need.whole or (need.devices and any(need.of.issubset(device.labels) for device in devices)):
                    return True
        return False

    def _check_all(self) -> float:
        for run_id in self._watched.copy():
            record = self.store.find(run_id)
            run = record and self._server.operations.load(run_id)
            if not (record and run):  # its run was deleted
                self._forget(run_id)
            elif run.result:
                self._audit_end(record, run)
                self._forget(run_id)
            elif run_id not in self._cancelled and (reason := self._why_end(record, run)):
                self._cancel(run_id, reason)
        return _CHECK_SECONDS if self._watched else HOUR

    def _cancel(self, run_id: int, reason: str) -> None:
        if self._server.engine.cancel(reason, run=run_id):  # or its start was postponed, and the next check tries again
            self._cancelled.add(run_id)

    def _why_end(self, record: BorrowingRecord, run: RunRecord) -> str | None:
        if state_of(run) == "ending":
            return None
        if not self._has_right(record, run):
            return f"{record.owner} no longer has the right to it"
        last_heard = self._last_heard.setdefault(record.run, time.monotonic())
        if record.terminal is None and time.monotonic() > last_heard + SILENCE_SECONDS:
            return f"nothing was heard from {record.owner} for {SILENCE_SECONDS} seconds"
        until = record.until(job_of(run))
        return "its time is up" if until and time.time() > until + _OVERDUE_SECONDS else None

    def _has_right(self, record: BorrowingRecord, run: RunRecord) -> bool:
        if not (token := self._token_of(record)):
            return False
        # Nobody can attach while the forge does not answer, and that is no reason to delete an hour's work.
        people, repo_id = self._people, None if record.repo == NO_REPO.id else record.repo
        is_unknown = people and token.person is not None and people.are_roles_unknown(token.person, repo_id)
        caller = self._callers.of(token)  # which has the forge asked again
        if is_unknown:
            return True
        if record.repo == NO_REPO.id:
            return caller.has_anywhere("developer")
        return caller.has("developer", run.info.repository)

    def _token_of(self, record: BorrowingRecord) -> AccessToken | None:
        """Return the token that asked for a borrowing, unless it is revoked or has expired."""
        valid = self._tokens.valid_ids()
        return next((token for token in self._tokens.all() if token.id == record.token and token.id in valid), None)

    def _audit_end(self, record: BorrowingRecord, run: RunRecord) -> None:
        job = job_of(run)
        reason = job.end.reason if job and job.end else run.reason
        subject = f"borrowing {run.id} of {record.owner}" + (f": {reason}" if reason else "")
        AuditLog(self._server.database).write(None, "", "borrowing.end", subject)

    def _forget(self, run_id: int) -> None:
        self._watched.discard(run_id)
        self._cancelled.discard(run_id)
        self._last_heard.pop(run_id, None)
