"""Read files in chunks, and search them."""

from __future__ import annotations

import ctypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_CHUNK_BYTES = 2**20
_START_BYTES = len("GITHUB_")  # most texts start so, and one search rules them all out

# This is several times as quick as `in`, and lets other threads run.
_memmem = ctypes.CDLL(None).memmem
_memmem.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_size_t
_memmem.restype = ctypes.c_void_p


def read_chunks(path: str, size: int = _CHUNK_BYTES) -> Iterator[bytes]:
    """Yield a file's bytes."""
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(size):
            yield chunk


class TextFinder:
    """This searches files for some texts."""

    def __init__(self, texts: list[bytes]) -> None:
        groups: dict[bytes, list[bytes]] = {}
        for text in texts:
            groups.setdefault(text[:_START_BYTES], []).append(text)
        # A longer text is quicker to search for.
        self._by_start = {start if len(group) > 1 else group[0]: group for start, group in groups.items()}
        self._overlap = max(map(len, texts), default=0)

    def find(self, path: str) -> set[bytes]:
        """Return those of the texts that a file holds."""
        found: set[bytes] = set()
        tail = b""
        for chunk in read_chunks(path) if self._overlap else ():
            data = tail + chunk
            for start, texts in self._by_start.items():
                if _memmem(data, len(data), start, len(start)):
                    found.update(text for text in texts if text in data)
            tail = data[-self._overlap :]
        return found
