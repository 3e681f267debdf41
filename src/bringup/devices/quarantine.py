"""Store which devices are not to be used, and whether the machine is, by host name, since a home may be shared."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from bringup.config.home import Home
from bringup.devices.claims import PART, overlap
from bringup.devices.device import Device
from bringup.errors import BringupError
from bringup.system import this_machine
from bringup.tuples import NamedTuple

if TYPE_CHECKING:
    from bringup.devices.shared_quarantines import SharedQuarantine

MACHINE = "@machine"  # no device can have this id

_VERSION = 1


class QuarantineEntry(NamedTuple):
    """This says why and since when a device is in quarantine."""

    reason: str
    since: float = 0
    lease: str = ""  # under which the device was given up
    boot: str = ""  # if set, it holds only in that boot, and the device is on probation in any other


class Quarantine:
    """This reads and changes one machine's quarantines."""

    def __init__(self, home: Home, devices: Sequence[Device] = (), *, heeds_other_homes: bool = False) -> None:
        """With `heeds_other_homes`, a device is also out of use while another home has it in quarantine."""
        self._heeds_other_homes = heeds_other_homes
        # The key of a device with no nodes starts with its home's path. Without that, its id is what homes agree on.
        self._keys = {one.id: tuple(key.removeprefix(f"{home.path}{PART}") for key in one.keys) for one in devices}
        self._home = home
        self._folder = ("quarantine", this_machine.host_name())

    def entry(self, name: str) -> QuarantineEntry | None:
        """Return a device's entry, even if the device is only on probation."""
        try:
            with open(self._path(name), "rb") as file:
                stored = json.load(file)
            if stored["version"] == _VERSION:
                return QuarantineEntry(
                    str(stored["reason"]), float(stored["since"]), str(stored["lease"]), str(stored["boot"])
                )
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, LookupError, TypeError):
            pass
        return QuarantineEntry(f"{self._path(name)} is damaged, or from a later bringup")

    def reason(self, name: str) -> str | None:
        """Return why a device is not to be used, if it is not."""
        if reason := self._own_reason(name):
            return reason
        return next((f"{other.reason} (in the home {other.home})" for other in self._of_other_homes(name)), None)

    def check_in_service(self) -> None:
        """Raise an error if the machine is out of service."""
        if reason := self.reason(MACHINE):
            remedy = "mend that, then run 'bringup devices restore --machine'"
            raise BringupError(f"this machine is out of service: {reason}", remedy)

    def add(self, name: str, reason: str, *, lease: str = "", until_reboot: bool = False) -> None:
        """Put a device into quarantine."""
        self._write(
            name, QuarantineEntry(reason or "no reason was given", time.time(), lease, _boot() if until_reboot else "")
        )

    def change(self, name: str, reason: str) -> None:
        """Put a device into quarantine, or with no reason take it out."""
        if reason:
            self.add(name, reason)
        else:
            self.restore(name)

    def restore(self, name: str) -> None:
        """End a device's quarantine, or raise an error if only another home can."""
        self.remove(name)
        if others := self._of_other_homes(name):
            cause = f"{name} is still in the quarantine of the home {others[0].home}"
            raise BringupError(cause, "restore it through that home's server, or as its user with that BRINGUP_HOME")

    def share_all(self) -> None:
        """Post all of this home's quarantines for other homes, since a reboot empties the folder of leases."""
        for name in (*self._keys, MACHINE):
            self._share(name)

    def start_probation(self, name: str, reason: str) -> None:
        """Mark a device before its last resort, which may be a reboot. It can be leased, but gets no second one."""
        self._write(name, QuarantineEntry(reason, time.time(), boot="none"))

    def end_probation(self, name: str) -> None:
        """End a probation."""
        if (entry := self.entry(name)) and entry.boot:
            self.remove(name)

    def remove(self, name: str) -> None:
        """End a device's quarantine."""
        with suppress(FileNotFoundError):
            os.unlink(self._path(name))
        self._share(name)

    def _own_reason(self, name: str) -> str | None:
        entry = self.entry(name)
        return entry.reason if entry and (not entry.boot or entry.boot == _boot()) else None

    def _of_other_homes(self, name: str) -> list[SharedQuarantine]:
        """Return what other homes have posted of a device, or of the whole machine."""
        if not (self._heeds_other_homes and name in self._keys):
            return []
        from bringup.devices import shared_quarantines

        others = [one for one in shared_quarantines.posted() if one.home != self._home.path]
        others = [one for one in others if one.name == MACHINE or overlap(one.keys, self._keys[name])]
        return [one for one in others if not _has_ended(one)]

    def _share(self, name: str) -> None:
        from bringup.devices import shared_quarantines

        if reason := self._own_reason(name):
            keys = self._keys.get(name, ())
            shared_quarantines.post(shared_quarantines.SharedQuarantine(self._home.path, name, keys, reason))
        else:
            shared_quarantines.withdraw(self._home.path, name)

    def _write(self, name: str, entry: QuarantineEntry) -> None:
        """Write an entry through to the disk, since a power cycle may come next."""
        folder = self._home.folder(*self._folder)
        draft = os.path.join(folder, f".{os.urandom(8).hex()}")
        with open(draft, "w") as file:
            json.dump({"version": _VERSION, **entry._asdict()}, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, self._path(name))
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
        self._share(name)

    def _path(self, name: str) -> str:
        return os.path.join(self._home.path, *self._folder, f"{name}.json")


def _has_ended(posted: SharedQuarantine) -> bool:
    """Tell whether a post has outlived its quarantine, as when its home was deleted."""
    try:
        return not Quarantine(Home(posted.home)).reason(posted.name)
    except OSError:  # another user's home cannot be read
        return False


def _boot() -> str:
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
    return "unknown"
