"""Hold bringup's ends of a shell's terminal or pipes."""

from __future__ import annotations

import os
import termios
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from bringup.worker.shell.frames import FrameKind, frame

CHUNK_BYTES = 1 << 16
LAST_READS = 64  # more than a pipe or a terminal holds; a background job may write for ever


class ShellStreams:
    """These streams write a shell's input and read its output, and never block."""

    def __init__(self, open_terminal: Callable[[], tuple[int, int]] | None, cleanup: ExitStack) -> None:
        """Open a terminal, or without `open_terminal` three pipes. The caller closes `shell_ends`."""
        self.is_terminal = open_terminal is not None
        self.pending_input = b""
        self._input_ends = False
        if open_terminal:
            outer, inner = open_terminal()
            ours, self.shell_ends, self.outputs = [os.dup(outer), outer], [inner] * 3, {outer: FrameKind.STDOUT}
        else:
            (stdin, typing), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
            ours, self.shell_ends = [typing, out, err], [stdin, stdout, stderr]
            self.outputs = {out: FrameKind.STDOUT, err: FrameKind.STDERR}
        self.input, *_ = [cleanup.enter_context(os.fdopen(descriptor, "wb", buffering=0)) for descriptor in ours]
        for descriptor in ours:
            os.set_blocking(descriptor, False)

    def resize(self, window: Sequence[int]) -> None:
        """Set the terminal's rows and columns, if there is one."""
        if self.is_terminal:
            termios.tcsetwinsize(self.input, (window[0], window[1]))

    def add_input(self, data: bytes) -> None:
        """Queue input. No data closes a pipe; a terminal stays open for whoever attaches next."""
        if not self.input.closed:
            self.pending_input += data
            self._input_ends = not (data or self.is_terminal)

    def write_input(self) -> None:
        """Write as much of the queued input as the shell takes now."""
        try:
            if self.pending_input:
                self.pending_input = self.pending_input[self.input.write(self.pending_input) or 0 :]
        except OSError:  # nothing reads it any more
            self.pending_input = b""
        if self._input_ends and not self.pending_input:
            self.input.close()

    def read_output(self) -> bytes:
        """Return the next chunk of each output that has one, as frames."""
        frames = b""
        for descriptor, kind in list(self.outputs.items()):
            try:
                data = os.read(descriptor, CHUNK_BYTES)
            except BlockingIOError:
                continue
            except OSError:  # which is how a terminal ends
                data = b""
            if data:
                frames += frame(kind, data)
            else:
                del self.outputs[descriptor]
        return frames
