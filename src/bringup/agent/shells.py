"""Serve a shell in a kept job or a borrowing. One long response carries frames in, and requests carry them out."""

import socket
import threading
from contextlib import suppress

import httpx

from bringup.agent.client import ServerClient
from bringup.client.errors import ServerRefused
from bringup.runs.project_values import ProjectValues
from bringup.system.stop_token import Stopped, StopToken
from bringup.worker.machine import LocalMachine
from bringup.worker.shell.frames import MAX_DATA_BYTES, SILENCE_SECONDS
from bringup.worker.shell.session import ShellRequest, ShellServer


def open_shell(machine: LocalMachine, client: ServerClient, shell_id: str, serve: ShellServer, stop: StopToken) -> int:
    """Serve a shell until it ends, and return its exit code."""
    path = f"shells/{shell_id}"
    here = {"home": machine.home.path, "hidden": sorted(ProjectValues(machine.config.settings, "").hidden)}
    request = ShellRequest(**client.call("GET", path, stop).json() | here)
    ours, theirs = socket.socketpair()
    with ours:
        threading.Thread(target=_forward_input, args=[client, path, ours], name="shell", daemon=True).start()
        out = threading.Thread(target=_forward_output, args=[client, path, ours, stop], name="shell", daemon=True)
        out.start()
        with theirs:
            code = serve(request, theirs, lambda: f"the agent on {machine.name} is stopping" if stop.stopped else "")
        out.join()
    return code


def _forward_input(client: ServerClient, path: str, shell: socket.socket) -> None:
    """Pass the user's input to the shell. If the connection breaks, what was typed may be lost, so it is cut off."""
    with suppress(httpx.HTTPError, OSError), client.http.stream("GET", f"{path}/in", timeout=SILENCE_SECONDS) as answer:
        for piece in answer.raise_for_status().iter_bytes():
            shell.sendall(piece)
    with suppress(OSError):
        shell.shutdown(socket.SHUT_WR)


def _forward_output(client: ServerClient, path: str, shell: socket.socket, stop: StopToken) -> None:
    offset = 0
    with suppress(ServerRefused, Stopped, OSError):
        while piece := shell.recv(MAX_DATA_BYTES):
            client.call("POST", f"{path}/out", stop, content=piece, params={"offset": offset})
            offset += len(piece)
    with suppress(OSError):
        shell.shutdown(socket.SHUT_RDWR)
