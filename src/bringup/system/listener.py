"""Accept connections on the loopback or on a Unix socket, and handle each in a thread."""

from __future__ import annotations

import os
import selectors
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import cache

from bringup.errors import out_of_resources
from bringup.system.files import unlink_if_present
from bringup.system.stop_token import POLL_SECONDS

HOST = "127.0.0.1"

_accepting = threading.Lock()  # held while a listener accepts a connection, opens or closes


class Listener:
    """A listener handles each connection in a thread of its own."""

    def __init__(self, serve: Callable[[socket.socket], None], path: str = "") -> None:
        """Listen on a free port of the loopback, or on the Unix socket at `path`."""
        self._serve = serve
        self._socket = socket.socket(socket.AF_UNIX if path else socket.AF_INET)
        self._socket.bind(path or (HOST, 0))
        self._socket.listen(128)
        self._socket.setblocking(False)
        self.port: int = 0 if path else self._socket.getsockname()[1]
        self.url = f"http://{HOST}:{self.port}"
        self._is_open = True
        self._connections: dict[socket.socket, threading.Thread] = {}
        with _accepting:
            _selector().register(self._socket, selectors.EVENT_READ, self._accept)

    def close(self) -> None:
        """Stop accepting, and break the connections that are open."""
        with _accepting:
            if not self._is_open:
                return
            self._is_open = False
            _selector().unregister(self._socket)
        self._socket.close()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def join(self) -> None:
        """Wait for the connections' threads to end."""
        for thread in self._connections.copy().values():
            thread.join()

    def _accept(self) -> None:
        if not self._is_open:
            return
        connection, _ = self._socket.accept()
        connection.setblocking(True)
        thread = threading.Thread(target=self._handle, args=[connection], name="listener", daemon=True)
        self._connections[connection] = thread
        try:
            thread.start()
        except RuntimeError:  # the machine allows no more threads
            del self._connections[connection]
            connection.close()

    def _handle(self, connection: socket.socket) -> None:
        try:
            with connection:
                self._serve(connection)
        finally:
            del self._connections[connection]


def listen_at(held: ExitStack, path: str, serve: Callable[[socket.socket], None]) -> None:
    """Listen on a Unix socket until `held` closes, and then remove it. Any user may connect."""
    folder = os.open(os.path.dirname(path), os.O_PATH)
    held.callback(os.close, folder)
    short_path = f"/proc/self/fd/{folder}/{os.path.basename(path)}"  # the real one may be too long for a socket
    held.enter_context(closing(Listener(serve, short_path)))
    held.callback(unlink_if_present, short_path)
    os.chmod(short_path, 0o666)


@cache
def _selector() -> selectors.BaseSelector:
    """Return the selector of all listeners. One thread accepts for them all, since most are never called."""
    selector = selectors.DefaultSelector()
    threading.Thread(target=_accept_forever, args=[selector], name="listeners", daemon=True).start()
    return selector


def _accept_forever(selector: selectors.BaseSelector) -> None:
    while True:
        for key, _ in selector.select():
            try:
                with _accepting:
                    key.data()
            except OSError as error:
                if out_of_resources(error):
                    time.sleep(POLL_SECONDS)


def no_proxy_env(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that keep requests to a listener from the proxy in `env`."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in env):
        return {}
    exempt = {name: env.get(name) or env.get(name.swapcase()) or HOST for name in ("no_proxy", "NO_PROXY")}
    return {name: hosts if {HOST, "*"} & {*hosts.split(",")} else f"{hosts},{HOST}" for name, hosts in exempt.items()}
