"""Check the devices of one lease, and cure or quarantine the sick ones."""

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from bringup.devices import commands
from bringup.devices.claims import Claim
from bringup.devices.device import Command, Device
from bringup.devices.facts import read_facts, variables
from bringup.devices.openers import find_openers
from bringup.devices.quarantine import Quarantine
from bringup.devices.turn import PAUSE_SECONDS, Turn
from bringup.host.limits import Limits
from bringup.host.stop import Stop

_BUSY_CODE = os.EX_TEMPFAIL
_MAX_CURES = 3  # of one device, for one job that has not even started
_RECORDED = ("model", "driver", "firmware")


class Busy(Exception):
    """A process outside bringup uses a device, so it is neither to be leased nor to be reset."""

    def __init__(self, device: str, reason: str) -> None:
        self.device = device
        self.reason = reason


class Care:
    def __init__(
        self,
        everything: Sequence[Device],
        quarantine: Quarantine,
        limits: Limits,
        tell: Callable[[str], None],
        queue: Callable[[], Turn],  # gives a place for a reset that reaches beyond the lease
    ) -> None:
        self._everything = everything
        self._quarantine = quarantine
        self._limits = limits
        self._tell = tell
        self._queue = queue

    def make_ready(self, devices: Sequence[Device], cures: Counter[str], stop: Stop) -> bool:
        """Whether a job can start on them. If not, it queues again: other resets may be waiting. Raises Busy."""
        for busy in find_openers(devices, dying_too=True).items():
            raise Busy(*busy)
        for device in devices:
            if self._quarantine.reason(device.id):
                return False
            if not commands.is_at_hand(device.health):
                if device.health.tool:
                    self._tell(f"{device.id} is not checked, since {device.health.tool} is not on the PATH.")
            elif symptom := self.symptom(device, stop):
                cures[device.id] += 1
                if cures[device.id] > _MAX_CURES:
                    self._give_up(device, f"{symptom}, again after {_MAX_CURES} cures")
                else:
                    self.treat(device, symptom, stop)
                return False
            else:
                self._tell(f"{device.id} passed its health check.")
            self._discharge(device)
        return True

    def symptom(self, device: Device, stop: Stop) -> str:
        """What is wrong with it, if anything. Raises Busy."""
        if not commands.is_at_hand(device.health):
            return ""
        outcome = self._run(device.health, device, stop)
        if outcome.code == _BUSY_CODE:
            raise Busy(device.id, "its health check says so")
        for busy in find_openers([device] if outcome.failure else [], dying_too=False).items():
            raise Busy(*busy)
        return outcome.failure and f"its health check {outcome.failure}"

    def treat(self, device: Device, symptom: str, stop: Stop) -> None:
        """Afterwards it is well, or in quarantine. Raises Busy."""
        self._tell(f"{device.id} is sick: {symptom}.")
        had_last_resort = self._quarantine.entry(device.id) is not None  # then a reboot would follow a reboot
        remedies = {"reset": device.reset, "last resort": Command() if had_last_resort else device.last_resort}
        story, is_last = symptom, False
        for name, remedy in ((name, remedy) for name, remedy in remedies.items() if commands.is_at_hand(remedy)):
            with self._room_for(remedy, device, stop):
                if remedy.scope != "device" and not self.symptom(device, stop):
                    self._tell(f"{device.id} has recovered meanwhile.")
                    return self._discharge(device)
                if is_last := name == "last resort":
                    self._quarantine.add(device.id, f"{story}; its last resort was started", until_reboot=True)
                self._tell(f"Running the {name} of {device.id}.")
                failure = self._run(remedy, device, _Forced(math.inf, stop)).failure
                if not self.symptom(device, stop):
                    self._tell(f"{device.id} is healthy after its {name}.")
                    return self._discharge(device)
                story += f"; its {name} {failure or 'did not help'}"
        return self._give_up(device, story, until_reboot=is_last)

    def record(self, device: Device, stop: Stop) -> dict[str, str | None]:
        facts = read_facts(device)
        if commands.is_at_hand(device.identify):
            lines = self._run(device.identify, device, stop).output.splitlines()
            facts |= {name.strip(): value.strip() for name, _, value in (line.partition("=") for line in lines)}
        return {"id": device.id, "kind": device.kind, **{name: facts.get(name) or None for name in _RECORDED}}

    def _give_up(self, device: Device, reason: str, *, until_reboot: bool = False) -> None:
        self._quarantine.add(device.id, reason, until_reboot=until_reboot)
        self._tell(f"{device.id} is quarantined: {reason}.")

    def _discharge(self, device: Device) -> None:
        if (entry := self._quarantine.entry(device.id)) and entry.boot:
            self._quarantine.remove(device.id)

    def _run(self, command: Command, device: Device, stop: Stop) -> commands.Outcome:
        facts = read_facts(device)
        own = {"BRINGUP_DEVICE_ADDRESS": facts.get("address", ""), "BRINGUP_DEVICE_NUMBER": str(device.number)}
        env = {**os.environ, **variables([device], {device.id: facts}), **own}
        return commands.run(command, env, self._limits, stop)

    @contextmanager
    def _room_for(self, remedy: Command, device: Device, stop: Stop) -> Iterator[None]:
        """Wait until nobody uses what the remedy takes down, and keep it so."""
        with ExitStack() as held:
            if remedy.scope != "device":
                whole = remedy.scope == "machine"
                reached = [other for other in self._everything if whole or other.kind == device.kind]
                with closing(self._queue()) as turn:
                    told = ""
                    while not (hold := turn.take(self._claim(reached, device, whole))):
                        told = self._wait(device, turn.rivals(), told, PAUSE_SECONDS, stop)
                held.callback(hold.close)
                while openers := find_openers(reached, dying_too=False):
                    users = "; ".join(f"{name}: {opener}" for name, opener in openers.items())
                    told = self._wait(device, users, told, 0.25, stop)
            yield

    def _claim(self, reached: Sequence[Device], sick: Device, whole: bool) -> Claim:
        """Not those that bringup has given up on, which a process that cannot die may hold for ever."""
        entries = [(device, self._quarantine.entry(device.id)) for device in reached]
        keys = tuple(device.keys for device, entry in entries if device is sick or not entry or entry.by_hand)
        return Claim(whole, len(keys), keys)

    def _wait(self, device: Device, users: str, told: str, seconds: float, stop: Stop) -> str:
        if users != told:
            self._tell(f"Curing {device.id} would disturb others, so it waits for {users}.")
        stop.check()
        time.sleep(seconds)
        return users


class _Forced(Stop):
    """Comes only when its parent is forced: half a reset is worse than none."""

    @property
    def due(self) -> bool:
        return self.forced
