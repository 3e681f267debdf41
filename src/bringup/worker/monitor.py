"""Watch a machine that runs a server's jobs, so that it takes none while it cannot run them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from functools import partial

from bringup.devices.health import DeviceBusy, create_missing_nodes
from bringup.devices.shared_quarantines import marked_as_running
from bringup.errors import BringupError, explained
from bringup.isolation.sandbox.probe import try_sandbox
from bringup.store.events import JobFinished
from bringup.system.resource_checks import OUT_OF_PROCESSES, check_resources, low_disk_warning
from bringup.system.stop_token import Stopped, StopToken
from bringup.system.threads import in_thread
from bringup.worker.capacity import Capacity, capacity_of
from bringup.worker.machine import LocalMachine

_CHECK_SECONDS = 10
_FOLDERS = "work", "sources"  # in the home; each may be a disk of its own


class MachineMonitor:
    """The monitor checks the machine and reads its capacity. Any thread may call it."""

    def __init__(self, machine: LocalMachine, slots: int | None) -> None:
        self.problem: str | None = None  # as of the last check
        self._disk_warning: str | None = None  # likewise
        self._machine = machine
        self._slots = slots
        self._capacity = capacity_of(machine, slots)
        self._lock = threading.Lock()
        self._hung_check: Future[str | None] | None = None
        self._device_checks: dict[str, Future[None]] = {}
        self._closed = StopToken()
        manager = machine.device_manager
        manager.quarantine.share_all()
        self._held = ExitStack()
        if manager.devices:
            self._held.enter_context(marked_as_running(manager.home.path))
        if lacking := [one for one in manager.devices if one.missing_node() and not manager.quarantine.reason(one.id)]:
            in_thread(partial(create_missing_nodes, lacking, manager.limits, self._closed))  # no job is sent to try

    @property
    def is_hung(self) -> bool:
        """Tell whether the last check has not ended, so that whatever touches the disk may hang too."""
        return bool(self._hung_check and not self._hung_check.done())

    def check(self, *, thorough: bool = False) -> str | None:
        """Check the machine, and return what is wrong. Only a thorough check, which makes a sandbox, ends a problem."""
        with self._lock:
            if not self.is_hung:
                is_thorough = thorough or bool(self.problem)
                self.problem = self._with_timeout(lambda: self._find_problem(thorough=is_thorough))
            return self.problem

    def capacity(self, *, thorough: bool = False) -> Capacity:
        """Check the machine, and return what it offers now."""
        problem = self.check(thorough=thorough)
        if not self.is_hung:
            try:
                self._capacity = capacity_of(self._machine, self._slots)._replace(disk_warning=self._disk_warning)
            except (BringupError, OSError) as error:
                problem = problem or explained(error)
        if not problem:
            self._check_busy_devices()
        elif not self._capacity.out_of_service:
            return self._capacity._replace(out_of_service=f"{problem} (checked again every few seconds)")
        return self._capacity

    def note_no_thread(self) -> None:
        """Take note that a job's thread could not be started, without waiting for a check."""
        self.problem = OUT_OF_PROCESSES

    def refusal(self) -> JobFinished | None:
        """Return the end of a job that is about to begin, if the machine has gone wrong since its last report."""
        problem = self.check()
        return JobFinished("failure", {}, problem, fault="machine", retry="refused") if problem else None

    def close(self) -> None:
        """End the checks of devices."""
        self._closed.request()
        self._held.close()

    def _with_timeout(self, find_problem: Callable[[], str | None]) -> str | None:
        """Run a check in a thread, since a failing disk may never answer."""
        try:
            check = in_thread(find_problem)
        except RuntimeError:
            return OUT_OF_PROCESSES
        if wait([check], _CHECK_SECONDS).done:
            return check.result()
        self._hung_check = check
        return f"its self-check has not ended in {_CHECK_SECONDS} s, so a disk may hang"

    def _find_problem(self, *, thorough: bool) -> str | None:
        home = self._machine.home
        try:
            folders = [home.folder(), *(os.path.join(home.path, name) for name in _FOLDERS)]
            folders = list(filter(os.path.isdir, folders))
            if problem := check_resources(folders, thorough=thorough):
                return problem
            self._disk_warning = next(filter(None, map(low_disk_warning, folders)), None)
            if thorough and self._machine.kind == "sandbox" and (obstacle := try_sandbox(home).obstacle):
                return f"there can be no sandbox, because {obstacle}"
        except (BringupError, OSError) as error:
            return explained(error)
        return None

    def _check_busy_devices(self) -> None:
        """Find out in the background whether the busy devices are free again, since no job is sent to try."""
        with self._lock, suppress(RuntimeError):
            for device in list(self._machine.device_manager.busy):
                if device not in self._device_checks or self._device_checks[device].done():
                    self._device_checks[device] = in_thread(partial(self._check_device, device))

    def _check_device(self, device: str) -> None:
        manager = self._machine.device_manager
        try:
            manager.check_busy_device(device, self._closed)
        except (DeviceBusy, Stopped):
            pass
        except BringupError:  # it is quarantined, which is shown in its own right
            manager.busy.pop(device, None)
