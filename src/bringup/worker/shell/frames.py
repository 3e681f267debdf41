"""Encode and decode the frames that the two ends of a shell exchange. Whatever relays them need not read them."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from enum import IntEnum

from bringup.errors import BringupError

MAX_DATA_BYTES = 1 << 18
HEARTBEAT_SECONDS = 10  # each end says something this often
SILENCE_SECONDS = 120  # and takes the other for gone after this long
UNKNOWN_CODE = 255  # in the EXIT of a shell that did not exit by itself
BORROWING_ENDED_CODE = 124  # in its place, if the shell is gone with its borrowing; `timeout` has this code too

WINDOW = struct.Struct("!HH")  # rows, columns
_HEADER = struct.Struct("!BI")  # kind, length


class FrameKind(IntEnum):
    """The kind of a frame says what its data is. An end ignores a kind that it does not know."""

    HEARTBEAT = 0
    INPUT = 1  # with no data, the end of the input
    RESIZE = 2  # a WINDOW
    STDOUT = 3
    STDERR = 4
    EXIT = 5  # the exit code in one byte, and then perhaps why the shell was ended; nothing follows
    NOTICE = 6  # a line of bringup's own for the user


def frame(kind: int, data: bytes = b"") -> bytes:
    """Encode one frame."""
    return _HEADER.pack(kind, len(data)) + data


class FrameReader:
    """This class splits a stream of bytes into frames."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> Iterator[tuple[int, bytes]]:
        """Take the next bytes, and yield the kind and the data of each frame that they complete."""
        self._pending += chunk
        while len(self._pending) >= _HEADER.size:
            kind, length = _HEADER.unpack_from(self._pending)
            if length > MAX_DATA_BYTES:
                raise BringupError("the other end of the shell does not keep to its protocol")
            if len(self._pending) < (end := _HEADER.size + length):
                return
            data = bytes(self._pending[_HEADER.size : end])
            del self._pending[:end]
            yield kind, data
