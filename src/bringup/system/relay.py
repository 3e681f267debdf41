"""Pass bytes between connected sockets."""

from __future__ import annotations

import socket
import threading
from contextlib import suppress


def relay(near: socket.socket, far: socket.socket) -> None:
    """Copy in both directions, until both have ended."""
    back = threading.Thread(target=copy_stream, args=(far, near), daemon=True)
    back.start()
    copy_stream(near, far)
    back.join()


def copy_stream(source: socket.socket, sink: socket.socket) -> None:
    """Copy until the source ends, and then end the sink's direction."""
    with suppress(OSError):
        while data := source.recv(2**18):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
