"""Pass frames between a shell's streams and the socket that leads to its user."""

from __future__ import annotations

import select
import socket
import time
from contextlib import suppress

from bringup.errors import BringupError
from bringup.worker.shell.frames import HEARTBEAT_SECONDS, SILENCE_SECONDS, WINDOW, FrameKind, FrameReader, frame
from bringup.worker.shell.streams import CHUNK_BYTES, ShellStreams

RELAY_SECONDS = 0.1  # for which one step waits at most


class Relay:
    """A relay connects a shell with one peer.

    Neither way is more than a chunk ahead of its reader, and one that is stuck does not hold up the other.
    """

    def __init__(self, streams: ShellStreams, peer: socket.socket) -> None:
        self.unsent = b""
        self._streams = streams
        self._peer = peer
        self._frames = FrameReader()
        self._last_received = self._last_sent = time.monotonic()
        peer.setblocking(False)

    def step(self) -> bytes:
        """Pass on what is ready, and return the frames of new output. Raises an error if the peer is gone."""
        streams, poll, now = self._streams, select.poll(), time.monotonic()
        if not self.unsent and now > self._last_sent + HEARTBEAT_SECONDS:
            self.unsent = frame(FrameKind.HEARTBEAT)
        poll.register(
            self._peer, (0 if streams.pending_input else select.POLLIN) | (select.POLLOUT if self.unsent else 0)
        )
        if not self.unsent:
            for descriptor in streams.outputs:
                poll.register(descriptor, select.POLLIN)
        if streams.pending_input:
            poll.register(streams.input, select.POLLOUT)
            self._last_received = now
        ready = dict(poll.poll(RELAY_SECONDS * 1000))
        if ready.get(self._peer.fileno(), 0) & ~select.POLLOUT:
            self._receive()
        elif now > self._last_received + SILENCE_SECONDS:
            raise BringupError(f"nothing was heard from its user for {SILENCE_SECONDS} seconds")
        streams.write_input()
        output = b"" if self.unsent else streams.read_output()
        self.unsent += output
        with suppress(BlockingIOError, ConnectionError):  # the next step finds a peer gone
            if self.unsent:
                self.unsent, self._last_sent = self.unsent[self._peer.send(self.unsent) :], now
        return output

    def _receive(self) -> None:
        if not (chunk := self._peer.recv(CHUNK_BYTES)):
            raise BringupError("its user has gone")
        self._last_received = time.monotonic()
        for kind, data in self._frames.feed(chunk):
            if kind == FrameKind.INPUT:
                self._streams.add_input(data)
            elif kind == FrameKind.RESIZE and len(data) == WINDOW.size:
                self._streams.resize(WINDOW.unpack(data))


def send_exit(peer: socket.socket, unsent: bytes, code: int, reason: str) -> None:
    """Send a peer the last frames. With a reason the shell was cut short, and the peer may not be listening."""
    peer.settimeout(1 if reason else None)
    with suppress(OSError):
        peer.sendall(unsent + frame(FrameKind.EXIT, bytes([code & 255]) + reason.encode(errors="replace")))
