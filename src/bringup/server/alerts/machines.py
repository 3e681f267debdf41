"""Raise alerts about machines and their devices."""

import re
import time
from contextlib import suppress

from bringup.server.core import Server
from bringup.server.fleet.host import AgentHost
from bringup.server.queue.hosts import Host
from bringup.store.agents import AgentStore
from bringup.store.alerts import Alert
from bringup.system.resource_checks import low_disk_warning
from bringup.worker.capacity import Capacity, DeviceCapacity

_OK, _NEARLY_FULL = "ok", "nearly full"
_STOPPED_SECONDS = 600  # for an agent that was stopped, as for an upgrade or a reboot
_SHORTAGE_SECONDS = 10
_SHORTAGE_ALERT_SECONDS = 3600  # between two alerts that the server cannot write


class MachineAlerts:
    """This compares each machine and device with the state that was last reported."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._store = server.alerts.store
        self._started = time.time()
        self._last_writable = time.time()
        self._last_shortage_alert = 0.0

    def check(self) -> None:
        """Raise an alert for each change."""
        self._check_writable()
        with self._server.dispatcher.lock:
            hosts = list(self._server.dispatcher.hosts.values())
        for host in hosts:
            if isinstance(host, AgentHost):
                self._check_connection(host)
            for _ in range(len(host.unchecked_capacities)):
                capacity = host.unchecked_capacities[0]
                self._check_service(host, capacity)
                for device in capacity.devices:
                    self._check_device(host, device)
                if host.unchecked_capacities[0] is capacity:  # or newer ones have pushed it out
                    host.unchecked_capacities.popleft()  # only now, so that a failed write is tried again
        if not self._server.local_host:
            self._check_own_disk()

    def _check_connection(self, host: AgentHost) -> None:
        subject, timing = f"connection {host.name}", self._server.settings.timing
        state = self._store.state(subject)
        if state is None and host.seen >= self._started:  # an agent that was gone before there were alerts gets none
            self._store.set_state(subject, _OK)
        elif state == "lost" and host.is_connected:
            self._add(
                host, subject, _OK, Alert("success", f"{host.name} is back", "It is connected again.", "/machines")
            )
        elif state == _OK and not host.is_connected:
            was_stopped = not host.session.digest
            allowed = _STOPPED_SECONDS if was_stopped else timing.silence_seconds + timing.grace_seconds
            if time.time() > max(host.seen, self._started) + allowed and not (was_stopped and host.drain):
                body = "Its agent was stopped, and has not come back." if was_stopped else "Its agent does not answer."
                self._add(host, subject, "lost", Alert("failure", f"{host.name} is lost", body, "/machines"))

    def _check_service(self, host: Host, capacity: Capacity) -> None:
        subject, reason = f"machine {host.name}", capacity.out_of_service
        if reason:
            state = "quarantined" if capacity.is_quarantined else "out of service"
        else:
            state = _NEARLY_FULL if capacity.disk_warning else _OK
        if not self._has_changed(subject, state):
            return
        if reason:
            alert = Alert(
                "failure", f"{host.name} is {state}", f"It takes no jobs: {self._brief(reason)}.", "/machines"
            )
        elif capacity.disk_warning:
            body = f"It takes jobs, but make room soon: {capacity.disk_warning}."
            alert = Alert("warning", f"{host.name} is {state}", body, "/machines")
        elif self._store.state(subject) == _NEARLY_FULL:
            alert = Alert("success", f"{host.name} has room again", "Its disk is no longer nearly full.", "/machines")
        else:
            alert = Alert("success", f"{host.name} is restored", "It is in service again.", "/machines")
        self._add(host, subject, state, alert)

    def _check_device(self, host: Host, device: DeviceCapacity) -> None:
        subject, state = f"device {host.name} {device.id}", "quarantined" if device.quarantined else _OK
        if not self._has_changed(subject, state):
            return
        name = f"{device.id} on {host.name}"
        if device.quarantined:
            body = f"It takes no jobs: {self._brief(device.quarantined)}."
            alert = Alert("failure", f"{name} is quarantined", body, "/devices")
        else:
            alert = Alert("success", f"{name} is restored", "It takes jobs again.", "/devices")
        self._add(host, subject, state, alert)

    def _check_own_disk(self) -> None:
        with suppress(OSError):  # a disk that fails shows as a server that cannot write
            problem = low_disk_warning(self._server.home.path)
            if self._has_changed("server", state := _NEARLY_FULL if problem else _OK):
                if problem:
                    alert = Alert("warning", "The server is nearly full", f"Make room soon: {problem}.", "/")
                else:
                    alert = Alert("success", "The server has room again", "Its disk is no longer nearly full.", "/")
                self._server.alerts.add("server", state, alert)

    def _check_writable(self) -> None:
        now, shortage = time.time(), self._server.engine.shortage
        if not shortage:
            if self._last_shortage_alert > self._last_writable:
                self._server.alerts.send_unstored(Alert("success", "The server writes again", "Jobs start again.", "/"))
            self._last_writable = now
            return
        is_reported = self._last_shortage_alert > min(self._last_writable, now - _SHORTAGE_ALERT_SECONDS)
        if now > self._last_writable + _SHORTAGE_SECONDS and not is_reported:
            body = f"No job starts: {'its disk is full' if shortage.is_disk_full else 'its log says why'}."
            self._server.alerts.send_unstored(Alert("failure", "The server is unable to write", body, "/"))
            self._last_shortage_alert = now

    def _has_changed(self, subject: str, state: str) -> bool:
        return (self._store.state(subject) or _OK) != state

    def _add(self, host: Host, subject: str, state: str, alert: Alert) -> None:
        """Store an alert with the agent's report. After a kill, an older report would pass for a change."""
        server = self._server
        with server.dispatcher.lock, server.database.transaction():
            if isinstance(host, AgentHost) and server.dispatcher.hosts.get(host.name) is host:
                AgentStore(server.database).save_agents([host.as_row()])
            server.alerts.add(subject, state, alert)

    def _brief(self, reason: str) -> str:
        """Return a reason without secrets, nor what may hold unknown ones: a command's output, or a quoted command."""
        for repo in self._server.repos.all():
            reason = self._server.resource_provider.masker(repo).hide_text(reason)
        reason = reason.partition(" (")[0]
        return re.sub(r"(?s) '.*'", "", reason).rstrip(". ")
