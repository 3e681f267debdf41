"""Carry out the RPCs that a server makes to an agent outside any job.

On the server, `await fleet.bridge.ask(host, kind, arguments, seconds)` returns what `_call` returns here, or raises its
BringupError. Arguments and results are JSON. Each RPC runs once, in a thread of its own, and may take long.
"""

from contextlib import suppress

from bringup.agent.client import ServerClient
from bringup.agent.kept_jobs import discard_earlier, find_kept
from bringup.agent.shells import open_shell
from bringup.client.errors import ServerRefused
from bringup.devices.status import DeviceStatus
from bringup.errors import BringupError, explained
from bringup.isolation.kept_jobs import kept_jobs_of
from bringup.system.stop_token import Stopped, StopToken
from bringup.warm.report import warm_report
from bringup.worker.borrowing import borrowed_shell
from bringup.worker.machine import LocalMachine
from bringup.worker.shell.session import serve_shell


def handle_rpc(
    machine: LocalMachine, client: ServerClient, rpc_id: str, kind: str, arguments: object, stop: StopToken
) -> None:
    """Carry out an RPC, and send its result or its error. `stop` comes when the server no longer waits."""
    with suppress(ServerRefused, Stopped):
        try:
            answer = {"value": _call(machine, client, kind, arguments, stop)}
        except BringupError as error:
            answer = {"cause": error.cause, "remedy": error.remedy}
        except OSError as error:
            answer = {"cause": explained(error)}
        client.call("PUT", f"errands/{rpc_id}", stop, json=answer)


def _call(machine: LocalMachine, client: ServerClient, kind: str, arguments: object, stop: StopToken) -> object:
    match kind, arguments:
        case "devices", _:
            return DeviceStatus(machine.device_manager).devices()
        case "quarantine", {"device": device, "reason": reason}:
            machine.device_manager.quarantine.change(device, reason)
        case "kept", {"run": run, "sha": sha}:
            return [job.key for job in kept_jobs_of(machine.home, run, sha)]
        case "discard", {"run": run, "sha": sha, "job": job, "attempt": attempt}:
            discard_earlier(machine, run, sha, job, attempt)
        case "shell", {"run": run, "sha": sha, "job": job, "shell": shell}:
            find_kept(machine, run, sha, job)
            return open_shell(machine, client, shell, serve_shell, stop)
        case "attach", {"run": run, "shell": shell}:
            return open_shell(machine, client, shell, borrowed_shell(machine.home, run).attach, stop)
        case "extend", {"run": run, "seconds": seconds}:
            borrowed_shell(machine.home, run).extend_to(seconds)
        case "warm", {"repository": repository, "clear": clear}:
            return warm_report(machine.home, machine.name, machine.config.warm.quota_bytes, repository, clear=clear)
        case _:
            raise BringupError(f"{machine.name} does not know how to do that", "upgrade bringup there")
    return None
