"""Run the shell of a borrowing. It lives in a running job, outlasts its connections, and ends when its time is up."""

from __future__ import annotations

import os
import select
import socket
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from queue import SimpleQueue

from bringup.errors import BringupError
from bringup.isolation.protocol import Process
from bringup.job.state import StepRun
from bringup.job.steps.scripts import which
from bringup.system.stop_token import POLL_SECONDS
from bringup.units import whole_duration
from bringup.worker.shell.frames import BORROWING_ENDED_CODE, UNKNOWN_CODE, FrameKind, FrameReader, frame
from bringup.worker.shell.relay import RELAY_SECONDS, Relay, send_exit
from bringup.worker.shell.session import ShellRequest
from bringup.worker.shell.streams import LAST_READS, ShellStreams

_RECENT_BYTES = 1 << 18  # of output, which is shown again to whoever attaches
_FIRST_WARNING_SECONDS, _LAST_WARNING_SECONDS = 600, 60
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126


class _Connection:
    """This is one connection of the borrower."""

    def __init__(self, request: ShellRequest, peer: socket.socket, why_end: Callable[[], str]) -> None:
        self.request = request
        self.peer = peer
        self.why_end = why_end
        self.end: Future[tuple[bytes, int, str]] = Future()  # the unsent frames, the exit code and the reason


class BorrowedShell:
    """This shell starts with its first connection. The job's thread calls `run`, and other threads call `attach`."""

    def __init__(self, run_id: int, seconds: float) -> None:
        self._seconds = seconds
        self._run_id = run_id
        self._arrivals: SimpleQueue[_Connection] = SimpleQueue()
        self._has_ended = False
        self._streams: ShellStreams | None = None
        self._process: Process | None = None
        self._has_command = False
        self._attached: tuple[_Connection, Relay] | None = None
        self._recent: deque[bytes] = deque()  # whole frames
        self._recent_bytes = 0
        self._warned: tuple[float, float] | None = None

    def attach(self, request: ShellRequest, peer: socket.socket, why_end: Callable[[], str]) -> int:
        """Connect a peer in place of any other, until the shell or the connection ends. Returns the exit code."""
        self._arrivals.put(connection := _Connection(request, peer, why_end))
        while not (connection.end.done() or self._has_ended):
            time.sleep(POLL_SECONDS)
        too_late = b"", BORROWING_ENDED_CODE, "it was over before this connection"
        unsent, code, reason = connection.end.result() if connection.end.done() else too_late
        send_exit(peer, unsent, code, reason)
        return code

    def extend_to(self, seconds: float) -> None:
        """Set for how long the borrowing lasts in all."""
        self._seconds = seconds

    def run(self, step_run: StepRun, why_cancelled: Callable[[], str]) -> None:
        """Serve connections until the shell exits or the time is up. Raises Stopped if the job is cancelled."""
        with ExitStack() as cleanup:
            code = self._serve(step_run, cleanup)
            if code is None:
                reason = why_cancelled() if step_run.stop.stopped else "its time is up"
                step_run.log.note(f"The borrowing ends: {reason}.")
                self._finish(step_run, BORROWING_ENDED_CODE, reason)
            else:
                step_run.log.note(f"The borrowing ends: its command exited with code {code}.")
                self._finish(step_run, code, "")
        step_run.stop.check()

    def close(self) -> None:
        """Turn away the connections that wait, and all that come later."""
        self._has_ended = True

    def _serve(self, step_run: StepRun, cleanup: ExitStack) -> int | None:
        """Return the shell's exit code, or None if it is cut short."""
        started = time.monotonic()
        while (left := started + self._seconds - time.monotonic()) > 0 and not step_run.stop.stopped:
            if not self._arrivals.empty() and (code := self._accept(self._arrivals.get(), step_run, cleanup)):
                return code
            if self._process and (code := self._process.wait(0)) is not None:
                return code
            self._warn(left)
            self._relay()
        return None

    def _accept(self, connection: _Connection, step_run: StepRun, cleanup: ExitStack) -> int | None:
        """Attach a connection. The first starts the shell, and an exit code is returned if that fails."""
        self._detach("it was attached from somewhere else")
        request, is_first = connection.request, not self._streams
        if not self._streams:
            self._streams = ShellStreams(step_run.job.machine.open_terminal if request.term else None, cleanup)
        self._streams.resize(request.window)
        relay = Relay(self._streams, connection.peer)
        relay.unsent = b"".join(self._recent)
        self._attached, self._warned = (connection, relay), None
        if is_first:
            try:
                self._start(request, step_run, self._streams)
            except OSError as error:
                message = f"cannot run {request.command[0] if request.command else 'a shell'}: {error.strerror}"
                relay.unsent += frame(FrameKind.NOTICE, message.encode(errors="replace"))
                return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
        return None

    def _start(self, request: ShellRequest, step_run: StepRun, streams: ShellStreams) -> None:
        machine, env = step_run.job.machine, step_run.process_env() | {"TERM": request.term or "dumb"}
        self._has_command = bool(request.command)
        command = request.command or [which(machine, "bash", env) or "sh"]
        try:
            self._process = machine.spawn_on(command, env, machine.folders.workspace, streams.shell_ends)
        finally:
            for descriptor in set(streams.shell_ends):
                os.close(descriptor)

    def _relay(self) -> None:
        """Pass on what is ready. With no connection, the shell goes on and only its recent output is kept."""
        if self._attached:
            connection, relay = self._attached
            try:
                self._remember(relay.step())
                reason = connection.why_end()
            except (OSError, BringupError) as error:
                reason = str(error)
            if reason:
                self._detach(reason)
        elif self._streams:
            poll = select.poll()
            for descriptor in self._streams.outputs:
                poll.register(descriptor, select.POLLIN)
            poll.poll(RELAY_SECONDS * 1000)
            self._streams.write_input()
            self._remember(self._streams.read_output())
        else:
            time.sleep(POLL_SECONDS)

    def _remember(self, frames: bytes) -> None:
        if frames:
            self._recent.append(frames)
            self._recent_bytes += len(frames)
        while self._recent_bytes > _RECENT_BYTES:
            self._recent_bytes -= len(self._recent.popleft())

    def _warn(self, left: float) -> None:
        """Tell the borrower of the end: ten minutes before or in the last quarter, and again a minute before."""
        first = min(_FIRST_WARNING_SECONDS, self._seconds / 4)
        due = self._seconds, _LAST_WARNING_SECONDS if left <= _LAST_WARNING_SECONDS else first
        if self._attached and left <= first and due != self._warned:
            self._warned = due
            message = (
                f"borrowing {self._run_id} ends in {whole_duration(max(1, round(left)))}, and its files are deleted"
                f" then; run 'bringup borrow --extend {self._run_id}' in another terminal to keep it"
            )
            self._attached[1].unsent += frame(FrameKind.NOTICE, message.encode())

    def _finish(self, step_run: StepRun, code: int, reason: str) -> None:
        """Give the last output to the borrower. If there is no connection, a command's goes to the job's log."""
        last = [self._streams.read_output() for _ in range(LAST_READS)] if self._streams else []
        if self._attached:
            self._attached[1].unsent += b"".join(last)
            self._detach(reason, code)
        elif self._has_command:
            step_run.log.note("Nobody was attached. This is the end of the command's output.")
            output = b"".join(data for _, data in FrameReader().feed(b"".join([*self._recent, *last])))
            for line in output.splitlines():
                step_run.log.write(line + b"\n")

    def _detach(self, reason: str, code: int = UNKNOWN_CODE) -> None:
        if self._attached:
            (connection, relay), self._attached = self._attached, None
            connection.end.set_result((relay.unsent, code, reason))
