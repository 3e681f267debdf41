"""Wait for a claim in the machine's queue.

There is no central lock, which a suspended process could sit on. A claimant posts its entry and then looks again: of
two that post at once at least one sees the other and steps back, and the order of the queue settles the next try.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from contextlib import closing, suppress

from bringup.devices import capacity
from bringup.devices.claims import ResourceClaim, allocate
from bringup.devices.lock_dir import HELD, WAITING, WHOLE, LeaseEntry, LockDirectory, lock_directory_path
from bringup.errors import BringupError
from bringup.system.stop_token import StopToken

LEASE_VARIABLE = "BRINGUP_LEASE"  # tells a bringup inside a job which leases it runs under
PRIORITY_SECONDS = 3600  # a step of priority counts as this long a wait, so the lowest too is first in the end

# A claim from inside a lease, or for a reset, holds something already. Behind a waiter for that, it would deadlock.
_RESET_SECONDS = 1e10
_NESTED_SECONDS = 1e11
_NAMED_BLOCKERS = 3
_PAUSE_SECONDS = 0.02
_FAR_BACK = 8  # places in the queue
_FAR_BACK_PAUSE_SECONDS = 0.08


class Grant:
    """A claim has been granted, and is held until this is closed."""

    def __init__(self, lock_dir: LockDirectory, entry: LeaseEntry) -> None:
        self.claim = entry.claim
        self.name, self.descriptor = lock_dir.post(HELD, entry)
        self._path = lock_dir.path

    def close(self) -> None:
        """Give the claim up."""
        os.close(self.descriptor)
        with suppress(BringupError, OSError), closing(LockDirectory(self._path)) as lock_dir:
            lock_dir.read_entry(self.name)  # which removes it, unless a process of the job lives on


class Waiter:
    """This is one claim's place in the machine's queue."""

    def __init__(self, holder: str, *, priority: float = 0, resting: str = "") -> None:
        """It may use what the leases that this process runs under hold."""
        self._lock_dir = LockDirectory(lock_directory_path())
        self._within = {name: entry for name in outer_leases() if (entry := self._lock_dir.read_entry(name))}
        now = time.time()
        lead = priority * PRIORITY_SECONDS
        if resting:
            lead += _RESET_SECONDS
        if self._within:
            lead += _NESTED_SECONDS
        self._entry = LeaseEntry(holder, os.getuid(), os.getpid(), now, now - lead, resting, ResourceClaim())
        self._posted: tuple[str, int] | None = None
        self._blockers: list[LeaseEntry] = []
        self._may_be_far_back = False
        self._disregarded: Collection[str] = ()

    def take(self, claim: ResourceClaim, *, folder: str = "/", disregarding: Collection[str] = ()) -> Grant | None:
        """Get all of the claim now, or keep its place in the queue. Disk space is that of `folder`."""
        self._disregarded = disregarding
        if grant := self._try(self._preferring_own(claim), folder):
            self.withdraw()
            return grant
        if self._posted and claim == self._entry.claim:
            os.utime(self._posted[1])
        else:
            self._entry = self._entry._replace(claim=claim)
            posted = self._lock_dir.post(WAITING, self._entry)
            self.withdraw()
            self._posted, self._may_be_far_back = posted, True
        return None

    def would_wait_for(self, claim: ResourceClaim, *, folder: str, but: str) -> str:
        """Name those whom `take` would wait for now, if any, and post nothing. The holder `but` does not count."""
        held = [entry for entry in self._holders(claim) if entry.holder != but]
        ahead = [entry for entry in self._ahead(WAITING).values() if entry.holder != but]
        if allocate(claim, [entry.claim for entry in held], [entry.claim for entry in ahead], *_room(claim, folder)):
            return ""
        self._blockers = [entry for entry in (*held, *ahead) if claim.contends_with(entry.claim)]
        if not self._blockers:
            raise capacity.lack_of_disk(claim.disk, folder)
        return self.blockers()

    def pause(self, stop: StopToken) -> None:
        """Sleep until the next `take` is worth a try. Far back in a long queue, it watches only one waiter ahead."""
        time.sleep(_PAUSE_SECONDS)
        stop.check()
        if self._posted and self._may_be_far_back:
            claim = self._entry.claim
            alike = [name for name, entry in self._ahead(WAITING).items() if entry.claim == claim]
            self._may_be_far_back = len(alike) >= _FAR_BACK
            while self._may_be_far_back and self._lock_dir.read_entry(alike[-_FAR_BACK]):
                os.utime(self._posted[1])
                time.sleep(_FAR_BACK_PAUSE_SECONDS)
                stop.check()

    def blockers(self) -> str:
        """Return the names of those who stood in the way of the last `take`.

        This goes into a job's log, so it names no job of another run, which may be another repository's.
        """
        from bringup.devices.holders import run_of, without_job

        names = []
        for blocker in self._blockers:
            is_same_run = run_of(blocker.holder) == run_of(self._entry.holder)
            names.append(f"{blocker.holder if is_same_run else without_job(blocker.holder)} (pid {blocker.pid})")
        more = len(names) - _NAMED_BLOCKERS
        listed = ", ".join(names[:_NAMED_BLOCKERS])
        return f"{listed} and {more} more" if more > 0 else listed

    def sweep(self) -> None:
        """Remove the entries that killed processes have left."""
        self._lock_dir.read(HELD)
        self._lock_dir.read(WAITING)

    def withdraw(self) -> None:
        """Hold up nobody until the next `take`, which has the same place again."""
        if self._posted:
            (name, descriptor), self._posted = self._posted, None
            os.close(descriptor)
            self._lock_dir.read_entry(name)

    def close(self) -> None:
        """Leave the queue."""
        self.withdraw()
        self._lock_dir.close()

    def _try(self, claim: ResourceClaim, folder: str) -> Grant | None:
        room = _room(claim, folder)
        held = self._holders(claim)
        self._blockers = sorted((entry for entry in held if claim.contends_with(entry.claim)), key=_place)
        claims = [entry.claim for entry in held]
        if not allocate(claim, claims, [], *room):
            if not self._blockers:
                raise capacity.lack_of_disk(claim.disk, folder)
            return None
        ahead = self._ahead(WAITING + WHOLE if claim.is_plain else WAITING).values()
        if not (share := allocate(claim, claims, [entry.claim for entry in ahead], *room)):
            self._blockers += [entry for entry in ahead if claim.contends_with(entry.claim)]
            return None
        grant = Grant(self._lock_dir, self._entry._replace(since=time.time(), claim=share))
        try:
            self._blockers = self._holders(claim, but=grant.name)
            if allocate(share, [entry.claim for entry in self._blockers], [], *room):
                return grant
        except BaseException:
            grant.close()
            raise
        grant.close()
        return None

    def _ahead(self, prefix: str) -> dict[str, LeaseEntry]:
        waiting = sorted(self._lock_dir.read(prefix, self._entry.rank).items(), key=lambda item: _place(item[1]))
        return {name: entry for name, entry in waiting if _place(entry) < _place(self._entry)}

    def _holders(self, claim: ResourceClaim, but: str = "") -> list[LeaseEntry]:
        held = self._lock_dir.read(HELD + WHOLE if claim.is_plain else HELD)
        ignored = {but, *self._within, *self._disregarded}
        if self._entry.resting:  # two holders that each need a wide reset must not wait for each other
            ignored |= {entry.resting for entry in (self._entry, *self._lock_dir.read(WAITING).values())}
        return [entry for name, entry in held.items() if name not in ignored]

    def _preferring_own(self, claim: ResourceClaim) -> ResourceClaim:
        own = {key for entry in self._within.values() for key in entry.claim.keys}
        return claim._replace(devices=tuple(sorted(claim.devices, key=own.isdisjoint)))


def outer_leases() -> list[str]:
    """Return the leases that this process runs under."""
    return [name for name in os.environ.get(LEASE_VARIABLE, "").split(",") if name.startswith(HELD) and "/" not in name]


def _room(claim: ResourceClaim, folder: str) -> tuple[int, int]:
    """Return the machine's memory and free disk, as far as a claim wants any."""
    return capacity.memory_bytes() if claim.memory else 0, capacity.free_disk_bytes(folder) if claim.disk else 0


def _place(entry: LeaseEntry) -> tuple[float, float, int]:
    return entry.rank, entry.since, entry.pid
