"""Stand between a job and a shared docker.sock, so that `docker run -v $PWD:…` mounts the job's files.

The engine looks for the source of a mount on the host, where a path such as /__w/repo does not exist. Docker would
make an empty folder there and mount that.
"""

from __future__ import annotations

import json
import os
import re
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from io import BufferedReader

from bringup.isolation.container.layout import translate
from bringup.isolation.protocol import MachineSpec, Volume
from bringup.isolation.sandbox.config import read_config
from bringup.isolation.sandbox.plan import WORK
from bringup.isolation.sandbox.tool_mounts import tool_cache_path
from bringup.system.listener import listen_at
from bringup.system.relay import copy_stream

_CREATE = re.compile(rb"POST (/v[\d.]+)?/containers/create\b")
# Raw bytes follow these requests. The engine hijacks an attach or an exec even with no Upgrade header.
_HIJACKED = re.compile(rb"(?i)^POST \S*/(containers/\S+/attach|exec/\S+/start)\b|^PRI \* HTTP/2|\nupgrade:")
_LENGTH = re.compile(rb"(?im)^content-length:[ \t]*(\d+).*\n")
_CHUNKED = re.compile(rb"(?im)^transfer-encoding:[ \t]*chunked.*\n")
_MAX_HEAD_BYTES = 2**20
_MAX_CREATE_BYTES = 2**24
_BLOCK_BYTES = 2**18


def is_engine_socket(path: str) -> bool:
    """Return whether a path is the socket of a running container engine."""
    return os.path.basename(path) in ("docker.sock", "podman.sock") and os.path.exists(path)


def start_proxy(
    held: ExitStack,
    engine: str,
    work: str,
    places: Mapping[str, str],
    warn: Callable[[str], None],
    is_allowed: Callable[[], bool] = lambda: True,
) -> str:
    """Return a socket that leads to the `engine`'s until `held` closes. `places` has the host's path for the job's.

    While `is_allowed` returns False, each connection is closed at once.
    """

    def on_host(source: str) -> str:
        if not source.startswith("/"):  # the name of a volume
            return source
        path = translate(os.path.normpath(source), places)
        if path == os.path.normpath(source) and _is_missing_or_empty(path):
            warn(f"docker mounts {source} from the host, where it is empty; keep the job's files in its workspace")
        return path

    def serve(connection: socket.socket) -> None:
        if is_allowed():
            _relay(connection, engine, on_host)

    # The job's container may run as any user, so only this private folder keeps the host's other users from the engine.
    folder = held.enter_context(tempfile.TemporaryDirectory(prefix="@engine-", dir=work, ignore_cleanup_errors=True))
    path = os.path.join(folder, "proxy.sock")
    listen_at(held, path, serve)
    return path


def with_socket_proxies(
    held: ExitStack,
    machine_spec: MachineSpec,
    warn: Callable[[str], None],
    is_allowed: Callable[[], bool] = lambda: True,
) -> MachineSpec:
    """Return the spec of a sandbox with a proxy in the place of each engine's socket that it is given."""
    config = read_config(machine_spec.settings, machine_spec.environment)
    volumes = [*(Volume(path, path, True) for path in config.share), *machine_spec.volumes]
    places = {WORK: machine_spec.work, tool_cache_path(machine_spec, config): machine_spec.folders.tool_cache}
    places |= {volume.target: volume.source for volume in volumes}
    proxies = [
        Volume(start_proxy(held, source, machine_spec.work, places, warn, is_allowed), target, True)
        for source, target, _ in volumes
        if is_engine_socket(source)
    ]
    return machine_spec._replace(volumes=[*machine_spec.volumes, *proxies])


def _is_missing_or_empty(path: str) -> bool:
    try:
        with os.scandir(path) as entries:
            return not any(entries)
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _relay(near: socket.socket, engine: str, on_host: Callable[[str], str]) -> None:
    with suppress(OSError), near.makefile("rb") as requests, socket.socket(socket.AF_UNIX) as far:
        far.connect(engine)
        back = threading.Thread(target=copy_stream, args=(far, near), daemon=True)
        back.start()
        with suppress(OSError, ValueError):
            while _pass_request(requests, far, on_host):
                pass
            while data := requests.read1(_BLOCK_BYTES):
                far.sendall(data)
        with suppress(OSError):
            far.shutdown(socket.SHUT_WR)
        back.join()


def _pass_request(requests: BufferedReader, far: socket.socket, on_host: Callable[[str], str]) -> bool:
    """Pass on one HTTP request, and return whether another may follow. If not, raw bytes do."""
    head = _read_head(requests)
    if _CREATE.match(head):
        body = bytearray()
        for data, is_content in _read_body(requests, head):
            body += data if is_content else b""
            if len(body) > _MAX_CREATE_BYTES:
                raise ValueError("the description of a container is too large")
        translated = _with_host_paths(bytes(body), on_host)
        fields = _CHUNKED.sub(b"", _LENGTH.sub(b"", head)).rstrip()
        far.sendall(b"%s\r\nContent-Length: %d\r\n\r\n%s" % (fields, len(translated), translated))
        return True
    far.sendall(head)
    if not head or _HIJACKED.search(head):
        return False
    for data, _ in _read_body(requests, head):
        far.sendall(data)
    return True


def _read_head(requests: BufferedReader) -> bytes:
    """Read lines up to an empty one, which ends a request's headers or its trailers."""
    head = b""
    while line := requests.readline(_MAX_HEAD_BYTES - len(head)):
        head += line
        if line.isspace():
            break
    return head


def _read_body(requests: BufferedReader, head: bytes) -> Iterator[tuple[bytes, bool]]:
    """Yield a request's body in pieces, each with whether it is content and not the framing of chunks."""
    if not _CHUNKED.search(head):
        declared = _LENGTH.search(head)
        yield from _read_content(requests, int(declared[1]) if declared else 0)
        return
    while True:
        yield (line := requests.readline(_MAX_HEAD_BYTES)), False
        size = int(line.partition(b";")[0], 16)
        yield from _read_content(requests, size)
        yield _read_head(requests), False  # the end of the chunk's line, or the trailers after the last chunk
        if not size:
            return


def _read_content(requests: BufferedReader, count: int) -> Iterator[tuple[bytes, bool]]:
    while count > 0 and (data := requests.read1(min(count, _BLOCK_BYTES))):
        yield data, True
        count -= len(data)


def _with_host_paths(body: bytes, on_host: Callable[[str], str]) -> bytes:
    """Return the description of a new container with the host's paths. The engine refuses a malformed one itself."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        container = json.loads(body)
        config = container["HostConfig"]
        for number, bind in enumerate(config.get("Binds") or ()):
            source, colon, rest = bind.partition(":")
            config["Binds"][number] = on_host(source) + colon + rest if colon else bind
        for mount in config.get("Mounts") or ():
            if mount.get("Type") == "bind":
                mount["Source"] = on_host(mount["Source"])
        return json.dumps(container).encode()
    return body
