"""Run a shell in a kept job, on a terminal or on pipes, and connect it to a stream of frames."""

from __future__ import annotations

import json
import os
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from bringup.errors import BringupError
from bringup.system.processes import ChildProcess, start
from bringup.tuples import NamedTuple
from bringup.worker.shell.relay import RELAY_SECONDS, Relay, send_exit
from bringup.worker.shell.streams import LAST_READS, ShellStreams


class ShellRequest(NamedTuple):
    """This is all that it takes to enter a job. It is JSON, and goes to the shell's process over a pipe."""

    home: str
    run: int
    job: str  # its key
    sha: str  # the run's commit, since an agent may have kept other runs with the same id
    secrets: Mapping[str, str]
    hidden: Sequence[str] = ()  # variables that the job must not inherit
    trusted: bool = False  # whether it may write what other jobs read, if the job could
    command: Sequence[str] = ()  # by default a shell
    term: str = ""  # the caller's $TERM; with none there are pipes and no terminal
    window: Sequence[int] = (24, 80)


ShellServer = Callable[[ShellRequest, socket.socket, Callable[[], str]], int]  # as `serve_shell`


def serve_shell(request: ShellRequest, peer: socket.socket, why_end: Callable[[], str] = str) -> int:
    """Run a shell for `peer`, and return its exit code once the job has been saved again.

    The shell is ended when `peer` closes or falls silent, and when `why_end` gives a reason.
    """
    with ExitStack() as cleanup:
        streams = ShellStreams(os.openpty if request.term else None, cleanup)
        streams.resize(request.window)
        reading, writing = os.pipe()
        control_pipe = cleanup.enter_context(os.fdopen(writing, "wb"))
        child = _start(request, streams.shell_ends, reading)
        with suppress(BrokenPipeError):  # its own output will say why
            control_pipe.write(json.dumps(request._asdict()).encode() + b"\n")
            control_pipe.flush()
        relay, reason = Relay(streams, peer), ""
        try:
            while child.wait(0) is None and not (reason := why_end()):
                relay.step()
        except (OSError, BringupError) as error:
            reason = str(error)
        with suppress(BrokenPipeError):
            control_pipe.close()
        while (code := child.wait(RELAY_SECONDS)) is None:
            streams.read_output()  # or it could not go on
        if not reason:
            relay.unsent += b"".join(streams.read_output() for _ in range(LAST_READS))
        send_exit(peer, relay.unsent, code, reason)
        return code


def _start(request: ShellRequest, streams: Sequence[int], control_pipe: int) -> ChildProcess:
    """Start the shell's process, and close the descriptors that it is given."""
    command = [sys.executable, "-P", "-m", "bringup.worker.shell.process", str(control_pipe)]
    env = {name: value for name, value in os.environ.items() if name not in (*request.hidden, "COLORTERM")}
    env["TERM"] = request.term or "dumb"
    options: dict[str, Any] = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
    try:
        return ChildProcess(start(command, env=env, pass_fds=[control_pipe], start_new_session=True, **options))
    finally:
        for descriptor in {*streams, control_pipe}:
            os.close(descriptor)
