"""Run a device's health, reset and fact commands, within their time."""

from __future__ import annotations

import os
import select
from collections.abc import Mapping, Sequence

from bringup.devices.device import RECORDED_FACTS, SELECTOR, Device, DeviceCommand
from bringup.system.limits import Limits
from bringup.system.processes import ChildProcess, ProcessTree
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple

_KEPT_BYTES = 8192
_SHOWN_CHARACTERS = 300
_PAUSE_SECONDS = 0.01
_MAX_FACT_CHARACTERS = 200


class CommandResult(NamedTuple):
    """This says how a device's command ended."""

    code: int | None  # None if its time ran out
    output: str
    failure: str  # what is to be said after the command's name; empty if it succeeded


def why_skipped(command: DeviceCommand) -> str:
    """Return why a command cannot run on this machine, or ""."""
    import shutil  # it loads three compressors, which a job with no device can do without

    if command.tool and not shutil.which(command.tool):
        return f"{command.tool} is not on the PATH"
    return "only root can run it" if command.needs_root and os.geteuid() else ""


def _run(command: DeviceCommand, env: Mapping[str, str], limits: Limits, stop: StopToken) -> CommandResult:
    """Run a command within its time.

    Raises Stopped. What a command that ends in time leaves running, such as a restarted daemon, lives on.
    """
    tree = ProcessTree()
    child = tree.spawn(limits.applied_to(["/bin/sh", "-c", f"exec 2>&1; {command.script}"]), env, "/")
    code = None
    try:
        limits.add_to_cgroup(child.pid)
        code, output = _follow(child, StopToken(command.seconds, stop))
    finally:
        if code is None:
            tree.kill()  # gives up on a process that is stuck in a driver
        for descriptor in child.outputs:
            os.close(descriptor)
    if code is None:
        stop.check()
        ending = f"did not end in {command.seconds:g} s"
        if child.wait(0) is None:
            ending += " and cannot be killed"
    else:
        ending = f"exited with {code}"
    last_lines = " ".join(" ".join(output.strip().splitlines()[-3:]).split())[-_SHOWN_CHARACTERS:]
    if last_lines:
        ending += f" ({last_lines})"
    return CommandResult(code, output, "" if code == 0 else ending)


def _follow(child: ChildProcess, stop: StopToken) -> tuple[int | None, str]:
    poll = select.poll()
    for descriptor in child.outputs:
        poll.register(descriptor, select.POLLIN)
    code, tail, chunk = None, b"", b""
    while code is None and not stop.stopped:
        code = child.wait(0 if chunk else _PAUSE_SECONDS)
        chunk = b"".join(os.read(descriptor, 1 << 16) for descriptor, _ in poll.poll(0))
        tail = (tail + chunk)[-_KEPT_BYTES:]
    return code, tail.decode(errors="replace")


class DeviceCommandRunner:
    """This runs the commands of one lease's devices. It asks each device for its facts once."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._facts: dict[str, dict[str, str]] = {}

    def read_facts(self, device: Device, stop: StopToken) -> None:
        """Ask a device for its facts."""
        facts = self._facts[device.id] = {}
        for name, script in device.facts.items():
            outcome = self.run(DeviceCommand(f"exec 2>/dev/null; {script}", device.health.seconds), device, stop)
            if outcome.code is None:
                break  # the others would hang too
            if outcome.code == 0 and (value := " ".join(outcome.output.replace("\0", "").split())):
                facts[name] = value[:_MAX_FACT_CHARACTERS]

    def run(self, command: DeviceCommand, device: Device, stop: StopToken) -> CommandResult:
        """Run a command with the device's variables."""
        address = {"BRINGUP_DEVICE_ADDRESS": self._facts[device.id].get("address", "")}
        return _run(command, {**os.environ, **self.variables([device]), **address}, self.limits, stop)

    def variables(self, devices: Sequence[Device], *, confined: bool = False) -> dict[str, str]:
        """Return the variables that select these devices. If a job is `confined` to them, indices count only them."""
        values: dict[str, list[str]] = {}
        for device in devices:
            earlier = [other for other in devices if other.kind == device.kind and other.position < device.position]
            selector = self._facts[device.id].get("selector") or str(len(earlier) if confined else device.position)
            for name, value in {"BRINGUP_DEVICES": device.id, **device.env}.items():
                values.setdefault(name, []).append(value.replace(SELECTOR, selector))
        return {name: ",".join(dict.fromkeys(listed)) for name, listed in values.items()}

    def confined_variables(self, devices: Sequence[Device]) -> dict[str, str | None]:
        """Return the variables for a job that sees only these devices. Those that it must not have are None."""
        unset = [name for one in devices if not one.selects_when_confined for name in one.selecting_variables()]
        return {**self.variables(devices, confined=True), **dict.fromkeys(unset)}

    def record(self, device: Device) -> dict[str, str | None]:
        """Return the facts of a device that are stored with a job."""
        facts = self._facts[device.id]
        return {"id": device.id, "kind": device.kind, **{name: facts.get(name) for name in RECORDED_FACTS}}
