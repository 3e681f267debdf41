"""Bring ports of the host's loopback into a container, with nothing listening on any other interface.

A relay in the container listens at the same address, and passes each connection through a Unix socket in a mounted
folder. That works alike for podman and docker, with and without root.
"""

from __future__ import annotations

import os
import socket
import subprocess
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from bringup.errors import BringupError
from bringup.isolation.container.client import EngineClient
from bringup.isolation.container.layout import SUPPORT
from bringup.isolation.container.processes import MARK
from bringup.isolation.node import OLDEST_MAJOR, NodeFinder
from bringup.system.listener import listen_at
from bringup.system.relay import relay

_RELAY = """
const net = require("net"), [port, path] = process.argv.slice(1);
net.createServer({ allowHalfOpen: true, noDelay: true }, (near) => {
  const far = net.connect({ path, allowHalfOpen: true });
  near.on("error", () => far.destroy()).pipe(far).on("error", () => near.destroy()).pipe(near);
}).on("error", (error) => console.log(error.message)).listen(port, "127.0.0.1", () => console.log("ready"));
"""


class Loopback:
    """This relays ports of the host's loopback into one job's containers."""

    def __init__(self, client: EngineClient, node_finder: Callable[[str], NodeFinder], folder: str) -> None:
        self.is_shared = False  # with the host, so that there is nothing to do
        self._client = client
        self._node_finder = node_finder
        self._folder = folder
        self._ports: set[int] = set()
        self._held = ExitStack()
        self._lock = threading.Lock()

    def forward(self, container: str, port: int) -> None:
        """Make a port of the host's loopback answer at the same address in a container."""
        with self._lock:
            if self.is_shared or port in self._ports:
                return
            self._ports.add(port)
            finder, name = self._node_finder(container), f"{port}.sock"
            if not (node := finder.find(OLDEST_MAJOR, ["node"])):
                cause = "it has no Node.js"
                if finder.failure:
                    cause = f"the host's Node.js does not run in it ({finder.failure})"
                raise BringupError(cause, "install an official build of Node.js on the host or in the image")
            listen_at(self._held, os.path.join(self._folder, name), partial(_relay_to_port, port=port))
            command = ["exec", container, *node.command, "--eval", _RELAY, str(port), f"{SUPPORT}/{name}"]
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            process = self._held.enter_context(self._client.start(command, {MARK: "relay"}, **streams))
            self._held.callback(process.kill)
            if process.stdout and (answer := process.stdout.readline().decode().strip()) != "ready":
                raise BringupError(answer or "its relay did not start")

    def close(self) -> None:
        """End the relays."""
        self._held.close()


def _relay_to_port(near: socket.socket, port: int) -> None:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        relay(near, far)
