"""Define HTTP requests and responses, as the toolkit's services see them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from email.message import Message
from http import HTTPStatus
from io import BufferedIOBase
from typing import IO, Any, TypeVar
from urllib.parse import parse_qsl

from bringup.errors import BringupError
from bringup.tuples import NamedTuple

CHUNK_BYTES = 1 << 20
MAX_JSON_BYTES = 1 << 20
MAX_BLOB_BYTES = 5000 << 20  # of one request, as in Azure; an upload may take many

_Value = TypeVar("_Value")


class HttpError(BringupError):
    """An error that is sent to the client with an HTTP status."""

    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class HttpResponse(NamedTuple):
    """An HTTP response with a streamed body."""

    status: int = HTTPStatus.OK
    headers: Mapping[str, str] = {}
    length: int = 0
    chunks: Iterable[bytes] = ()


def json_response(value: object, status: HTTPStatus = HTTPStatus.OK) -> HttpResponse:
    """Build a response with a JSON body."""
    body = json.dumps(value).encode()
    return HttpResponse(status, {"Content-Type": "application/json"}, len(body), [body])


def timestamp(seconds: float) -> str:
    """Format a Unix time as GitHub's APIs do."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class JsonFields:
    """This reads a client's JSON object, in which a name may be `restore_keys`, `restoreKeys` or `RestoreKeys`."""

    def __init__(self, text: bytes) -> None:
        try:
            parsed = json.loads(text)
            json.dumps(parsed, ensure_ascii=False).encode()  # half a surrogate pair could not be stored
            self._values: dict[str, Any] = {name.replace("_", "").lower(): value for name, value in parsed.items()}
        except (ValueError, AttributeError, RecursionError):
            raise BringupError("the body is not a JSON object") from None

    def get(self, name: str, default: _Value) -> _Value:
        """Return a field, which must have the type of `default`."""
        value = self._values.get(name.replace("_", ""))
        if isinstance(default, int) and isinstance(value, str):  # protobuf writes 64-bit numbers as text
            value = integer(value)
        if value is None:
            return default
        if not isinstance(value, type(default)):
            raise BringupError(f"the field '{name}' has the wrong type")
        return value


def integer(text: str) -> int:
    """Parse a client's non-negative number. Raises BringupError."""
    if not re.fullmatch("[0-9]{1,18}", text):
        raise BringupError(f"{text[:40]!r} is not a number")
    return int(text)


class HttpRequest:
    """This holds an HTTP request, and reads its body on demand."""

    def __init__(self, target: str, headers: Message, stream: BufferedIOBase) -> None:
        self.path, _, self.raw_query = target.partition("?")
        self.query = dict(parse_qsl(self.raw_query))
        self.headers = headers
        self._stream = stream
        self._chunked = "chunked" in headers.get("Transfer-Encoding", "").lower()
        self.has_unread_body = self._chunked or headers.get("Content-Length", "0") != "0"

    def fields(self) -> JsonFields:
        """Read the body as a JSON object."""
        return JsonFields(b"".join(self.body(MAX_JSON_BYTES)))

    def first_byte(self) -> int:
        """Return where the body belongs in the whole, by its Content-Range."""
        found = re.match(r"bytes (\d+)-", self.headers.get("Content-Range", "bytes 0-"))
        return integer(found[1] if found else "")

    def body(self, limit: int = MAX_BLOB_BYTES) -> Iterator[bytes]:
        """Yield the body in chunks. Raises a 413 if it is over `limit` bytes."""
        total = 0
        for size in self._chunk_sizes() if self._chunked else [integer(self.headers.get("Content-Length", "0"))]:
            if (total := total + size) > limit:
                raise HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the body is over the limit of {limit:,} bytes")
            while size:
                if not (chunk := self._stream.read(min(size, CHUNK_BYTES))):
                    raise BringupError("the body is cut short")
                size -= len(chunk)
                yield chunk
        self.has_unread_body = False

    def _chunk_sizes(self) -> Iterator[int]:
        while line := re.match(rb"([0-9a-fA-F]{1,15})[;\r]", self._stream.readline(100)):
            if size := int(line[1], 16):
                yield size
            self._stream.readline(2)
            if not size:
                return
        raise BringupError("the body's chunks are malformed")


Routes = Mapping[str, Callable[[HttpRequest], HttpResponse]]  # by "METHOD /path", in which * stands for one name


def file_body(file: IO[bytes]) -> Iterator[bytes]:
    """Yield a file as the body of a response, and close it afterwards."""
    with file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
