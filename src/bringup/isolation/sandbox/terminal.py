"""Join bringup's terminal to one in the sandbox, where a shell can then lead a session and control jobs."""

from __future__ import annotations

import fcntl
import os
import select
import signal
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from bringup.isolation.protocol import Process
from bringup.system.stop_token import POLL_SECONDS

_UNLOCK, _OPEN_PEER = 0x40045431, 0x5441  # TIOCSPTLCK and TIOCGPTPEER
_LAST_READS = 64  # more than a terminal holds; a background job may write for ever


def open_terminal(ptmx: str) -> tuple[int, int]:
    """Open a terminal through a sandbox's ptmx, and return bringup's end, which never blocks, and the job's end."""
    outer = os.open(ptmx, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        fcntl.ioctl(outer, _UNLOCK, bytes(4))
        return outer, fcntl.ioctl(outer, _OPEN_PEER, os.O_RDWR | os.O_NOCTTY | os.O_CLOEXEC)
    except OSError:
        os.close(outer)
        raise


def terminal_name(inner: int) -> str:
    """Return the path of a terminal inside its sandbox."""
    return f"/dev/pts/{os.minor(os.fstat(inner).st_rdev)}"


def run_on_terminal(root: str, spawn: Callable[[list[int], str], Process]) -> int:
    """Run a process on a terminal of the sandbox, and return its exit code.

    Stdin must be a terminal. Stdout and stderr are passed on as they are, unless they are terminals too.
    """
    with ExitStack() as cleanup:
        outer, inner = open_terminal(f"{root}/dev/pts/ptmx")
        cleanup.callback(os.close, outer)
        cleanup.callback(os.close, inner)
        name = terminal_name(inner)
        termios.tcsetattr(inner, termios.TCSANOW, termios.tcgetattr(0))
        termios.tcsetwinsize(outer, termios.tcgetwinsize(0))
        with raw_mode():
            return _relay(spawn([inner if os.isatty(stream) else stream for stream in (0, 1, 2)], name), outer)


@contextmanager
def raw_mode() -> Iterator[None]:
    """Put this process's terminal into raw mode for the block."""
    usual = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    if not os.isatty(1):  # the program at the other end of the pipe writes to this terminal too
        modes = termios.tcgetattr(0)
        modes[tty.OFLAG] = usual[tty.OFLAG]
        termios.tcsetattr(0, termios.TCSANOW, modes)
    try:
        yield
    finally:
        with suppress(termios.error):  # it was hung up
            termios.tcsetattr(0, termios.TCSADRAIN, usual)


def _relay(process: Process, outer: int) -> int:
    screen = next(stream for stream in (1, 2, 0) if os.isatty(stream))
    typed = b""
    while (code := process.wait(0)) is None:
        poll = select.poll()
        poll.register(outer, select.POLLIN | (select.POLLOUT if typed else 0))
        poll.register(0, 0 if typed else select.POLLIN)
        ready = dict(poll.poll(POLL_SECONDS * 1000))
        if ready.get(0, 0) & select.POLLHUP:
            process.signal(signal.SIGHUP)
            return 128 + signal.SIGHUP
        termios.tcsetwinsize(outer, termios.tcgetwinsize(0))  # only the main thread could wait for SIGWINCH
        if 0 in ready:
            typed += os.read(0, 1 << 12)
        if typed:
            with suppress(BlockingIOError):
                typed = typed[os.write(outer, typed) :]
        _show(outer, screen)
    for _ in range(_LAST_READS):
        _show(outer, screen)
    return code


def _show(outer: int, screen: int) -> None:
    with suppress(BlockingIOError):
        output = os.read(outer, 1 << 12)
        while output:
            output = output[os.write(screen, output) :]
