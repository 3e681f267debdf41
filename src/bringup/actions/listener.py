"""Accept connections for as long as a job lasts. Every job has a listener, so this starts without `socket`'s import."""

from __future__ import annotations

import _socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from socket import socket

HOST = "127.0.0.1"


class Listener:
    def __init__(self, serve: Callable[[socket], None], path: str = "") -> None:
        """On a free port of the loopback, or else on a Unix socket. Each connection gets a thread."""
        self._serve = serve
        self._socket = _socket.socket(_socket.AF_UNIX if path else _socket.AF_INET)
        self._socket.bind(path or (HOST, 0))
        self._socket.listen(128)
        self.port: int = 0 if path else self._socket.getsockname()[1]
        self.url = f"http://{HOST}:{self.port}"
        self._is_open = True
        self._connections: dict[socket, threading.Thread] = {}
        self._accepting = threading.Thread(target=self._accept, name="listener", daemon=True)
        self._accepting.start()

    def close(self) -> None:
        """Breaks the connections that are open."""
        if not self._is_open:
            return
        self._is_open = False
        waker = _socket.socket(self._socket.family)
        with suppress(OSError):  # this wakes `accept` on any system, and the next on Linux, whatever became of the path
            waker.connect(self._socket.getsockname())
        with suppress(OSError):
            self._socket.shutdown(_socket.SHUT_RDWR)
        self._accepting.join()
        for own in waker, self._socket:
            own.close()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(_socket.SHUT_RDWR)

    def join(self) -> None:
        for thread in self._connections.copy().values():
            thread.join()

    def _accept(self) -> None:
        while self._is_open:
            with suppress(OSError):
                descriptor, _ = self._socket._accept()  # type: ignore[attr-defined]
                if not self._is_open:
                    return _socket.close(descriptor)
                from socket import socket

                connection = socket(fileno=descriptor)
                thread = threading.Thread(target=self._attend, args=[connection], name="listener", daemon=True)
                self._connections[connection] = thread
                thread.start()
        return None

    def _attend(self, connection: socket) -> None:
        try:
            with connection:
                self._serve(connection)
        finally:
            del self._connections[connection]


def past_proxies(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep requests to a listener from the proxy in `env`."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in env):
        return {}
    exempt = {name: env.get(name) or env.get(name.swapcase()) or HOST for name in ("no_proxy", "NO_PROXY")}
    return {name: hosts if {HOST, "*"} & {*hosts.split(",")} else f"{hosts},{HOST}" for name, hosts in exempt.items()}
