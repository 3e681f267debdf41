"""Connect this process's terminal or pipes to a shell on a server."""

from __future__ import annotations

import os
import select
import signal
import termios
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from http.client import HTTPResponse

from bringup.client.api import ApiClient, path
from bringup.client.errors import ServerUnavailable, Throttled, retry
from bringup.errors import BringupError
from bringup.isolation.sandbox.terminal import raw_mode
from bringup.system.stop_token import StopToken
from bringup.worker.shell.frames import (
    HEARTBEAT_SECONDS,
    MAX_DATA_BYTES,
    SILENCE_SECONDS,
    WINDOW,
    FrameKind,
    FrameReader,
    frame,
)

_STREAMS: dict[int, int] = {FrameKind.STDOUT: 1, FrameKind.STDERR: 2}
_PACE_SECONDS = 0.01  # between requests, to stay below the server's limit on their rate


class ShellEnded(BringupError):
    """A shell, or the connection to it, was ended by something other than its own exit."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(f"the shell was ended: {reason}")
        self.code = code
        self.reason = reason


def run_shell(
    api: ApiClient,
    route: str,
    fields: Mapping[str, object],
    check_right: Callable[[], object],
    *,
    may_use_terminal: bool = True,
) -> int:
    """Open the shell that a route and the fields of its request name, and return its exit code.

    If the connection is lost, `check_right` makes a request that the server refuses once the right to it has ended.
    The caller has SIGTERM and SIGHUP raise an exception, so that the terminal is put back.
    """
    body = dict(fields)
    if may_use_terminal and os.isatty(0) and os.isatty(1):
        body |= {"term": os.environ.get("TERM") or "dumb", "window": termios.tcgetwinsize(0)}
    try:
        code = _run_session(api, route, body)
    except ServerUnavailable:
        api.get("me")  # which tells of a token that was revoked, or a server that is gone
        check_right()
        raise
    finally:
        api.close()  # the response may not have been read to its end
    if code is None:
        raise BrokenPipeError
    return code


def _run_session(api: ApiClient, shell_path: str, body: dict[str, object]) -> int | None:
    with api.exchange("POST", shell_path, body) as response, ExitStack() as cleanup:
        api.set_read_timeout(SILENCE_SECONDS)
        resized, signalled = os.pipe()
        if "term" in body:
            signal.signal(signal.SIGWINCH, lambda *_: os.write(signalled, b"."))
            cleanup.enter_context(raw_mode())
        input_path = path("shells", response.headers["X-Shell-Id"])
        threading.Thread(target=_send_input, args=[api, input_path, resized], daemon=True).start()
        return _show_output(response)


def _show_output(response: HTTPResponse) -> int | None:
    """Show the shell's output, and return its exit code, or None if nothing reads the output any more."""
    frames = FrameReader()
    while piece := response.read1(MAX_DATA_BYTES):
        for kind, data in frames.feed(piece):
            if kind == FrameKind.EXIT and data[1:]:
                raise ShellEnded(data[0], data[1:].decode(errors="replace"))
            if kind == FrameKind.EXIT:
                return data[0]
            if kind == FrameKind.NOTICE:
                kind, data = FrameKind.STDERR, (b"\r\nbringup: %s\r\n" if os.isatty(2) else b"bringup: %s\n") % data
            try:
                while kind in _STREAMS and data:
                    select.select([], [_STREAMS[kind]], [])
                    data = data[os.write(_STREAMS[kind], data) :]
            except BrokenPipeError:
                return None
    raise ConnectionResetError


def _send_input(main: ApiClient, input_path: str, resized: int) -> None:
    api, sources = main.clone(), [0, resized]
    try:
        while True:
            ready, _, _ = select.select(sources, [], [], HEARTBEAT_SECONDS)
            frames = b""
            if resized in ready:
                os.read(resized, 1 << 12)
                frames += frame(FrameKind.RESIZE, WINDOW.pack(*termios.tcgetwinsize(0)))
            if 0 in ready:
                frames += frame(FrameKind.INPUT, typed := _read_input())
                sources = sources if typed else [resized]
            retry(
                partial(api.call, "POST", input_path, frames or frame(FrameKind.HEARTBEAT)), (Throttled,), StopToken()
            )
            time.sleep(_PACE_SECONDS)
    except ServerUnavailable:  # what was typed may be lost, so the shell must not go on
        main.abort()
    except (BringupError, termios.error):
        pass  # the shell has ended, and its output says why


def _read_input() -> bytes:
    try:
        return os.read(0, MAX_DATA_BYTES)
    except OSError:
        return b""
