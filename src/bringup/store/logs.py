"""The log of one job: a zstd stream of records, each a header and the bytes of one Output.

It is flushed as the job goes, so a reader sees a running or killed job's log up to the last flush.
"""

from __future__ import annotations

import os
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress

import zstandard

from bringup.store.events import Output, Style
from bringup.store.home import Home

_HEADER = struct.Struct("<IBdI")  # step, style, time, length


def logs_folder(home: Home, run: int) -> str:
    return os.path.join(home.path, "logs", str(run))


class LogWriter:
    """A log that cannot be written ends there and sets `failure`: a full disk is no reason to stop a build."""

    def __init__(self, home: Home, run: int, name: str) -> None:
        self.failure: OSError | None = None
        self._path = os.path.join(logs_folder(home, run), name)
        self._lock = threading.Lock()
        self._compressor: zstandard.ZstdCompressionObj | None = None
        self._unflushed = False

    def write(self, output: Output, time: float) -> None:
        with self._lock:
            self._compressor = self._compressor or zstandard.ZstdCompressor(level=1).compressobj()
            header = _HEADER.pack(output.step, output.style, time, len(output.data))
            self._append(self._compressor.compress(header) + self._compressor.compress(output.data))
            self._unflushed = True

    def flush(self) -> None:
        with self._lock:
            if self._compressor and self._unflushed:
                self._append(self._compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
                self._unflushed = False

    def close(self) -> None:
        with self._lock:
            if self._compressor:
                self._append(self._compressor.flush())
                self._compressor = None

    def _append(self, data: bytes) -> None:
        # Closing the file each time is what makes the data visible to other NFS clients.
        if data and not self.failure:
            try:
                os.makedirs(os.path.dirname(self._path), exist_ok=True)
                with open(self._path, "ab") as file:
                    file.write(data)
            except OSError as error:
                self.failure = error


def mend_log(home: Home, run: int, name: str) -> int:
    """Close a log whose writer was killed, so that more can be added. Returns how many whole records it has."""
    if not os.path.exists(path := os.path.join(logs_folder(home, run), name)):
        return 0
    whole, count = LogWriter(home, run, f"{name}.new"), 0
    with suppress(FileNotFoundError):
        os.unlink(f"{path}.new")
    for output, time in LogReader(home, run, name).read():
        whole.write(output, time)
        count += 1
    whole.close()
    with suppress(FileNotFoundError):
        if not count:
            os.unlink(path)
        elif not whole.failure:
            os.replace(f"{path}.new", path)
    return count


class LogReader:
    """Each `read` goes on from where the last one ended."""

    def __init__(self, home: Home, run: int, name: str) -> None:
        self._path = os.path.join(logs_folder(home, run), name)
        self._offset = 0
        self._decompressor = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
        self._pending = bytearray()

    def read(self) -> Iterator[tuple[Output, float]]:
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                while piece := file.read(512):  # which a repetitive log can turn into 16 MiB
                    self._offset += len(piece)
                    self._pending += self._decompressor.decompress(piece)
                    yield from self._whole_records()
        except FileNotFoundError:
            return
        except (zstandard.ZstdError, ValueError):
            yield Output(0, Style.WARNING, b"the rest of this log is damaged\n"), 0

    def _whole_records(self) -> Iterator[tuple[Output, float]]:
        while len(self._pending) >= _HEADER.size:
            step, style, time, length = _HEADER.unpack_from(self._pending)
            if len(self._pending) < (end := _HEADER.size + length):
                return
            data = bytes(self._pending[_HEADER.size : end])
            del self._pending[:end]
            yield Output(step, Style(style), data), time
