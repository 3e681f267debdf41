"""Read and write small files on a job's machine, and run short commands of bringup's own there."""

from __future__ import annotations

import os
import select
import signal
from collections.abc import Sequence
from contextlib import suppress

from bringup.errors import BringupError
from bringup.isolation.protocol import JobMachine
from bringup.secrets.masking import encode
from bringup.system.stop_token import POLL_SECONDS, StopToken

_MAX_SECONDS = 60
_MAX_BYTES = 2**16  # that are kept of each stream


def write_file(machine: JobMachine, path: str, text: str = "") -> None:
    """Write a text file at a path of the job, creating its folder if need be."""
    reached = machine.reach(path)
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    try:
        descriptor = os.open(reached, flags, 0o644)
    except FileNotFoundError:  # also after a step has emptied RUNNER_TEMP
        os.makedirs(os.path.dirname(reached), exist_ok=True)
        descriptor = os.open(reached, flags, 0o644)
    try:  # a file object would cost more than all the rest
        with suppress(PermissionError):  # a container's user may own it by now
            os.fchmod(descriptor, 0o644)  # whatever the umask, since that user must read it
        data = encode(text)
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


def read_file(machine: JobMachine, path: str, what: str, max_mib: int) -> str:
    """Return the text of a file of the job, or "" if it is gone."""
    reached = machine.reach(path)
    try:
        size = os.stat(reached).st_size
    except FileNotFoundError:
        return ""
    if size > max_mib * 2**20:
        raise BringupError(f"{what} is larger than {max_mib} MiB", "pass large data in a file or an artifact")
    if not size:
        return ""
    with open(reached, "rb") as file:
        data = file.read(size)
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):  # as Windows PowerShell writes
        return data.decode("utf-16", "replace")
    return data.decode("utf-8-sig", "replace")


def output_of(machine: JobMachine, command: Sequence[str], stop: StopToken) -> str:
    """Run a command, and return its stdout.

    Raises BringupError if it fails or takes too long, and Stopped if `stop` is requested.
    """
    limit = StopToken(_MAX_SECONDS, stop)
    process = machine.spawn(command, machine.environment, "/")
    received = dict.fromkeys(process.outputs, b"")
    poll, open_streams = select.poll(), set(received)
    for descriptor in received:
        poll.register(descriptor, select.POLLIN)
    try:
        while open_streams or (code := process.wait(POLL_SECONDS)) is None:
            if limit.stopped:
                process.signal(signal.SIGKILL)
                stop.check()
                raise BringupError(f"{command[0]} does not answer")
            if not open_streams:
                continue
            for descriptor, _ in poll.poll(POLL_SECONDS * 1000):
                if data := os.read(descriptor, _MAX_BYTES):
                    received[descriptor] = (received[descriptor] + data)[-_MAX_BYTES:]
                else:
                    poll.unregister(descriptor)
                    open_streams.remove(descriptor)
    finally:
        for descriptor in received:
            os.close(descriptor)
    stdout, stderr = (data.decode(errors="replace") for data in received.values())
    if code:
        raise BringupError(stderr.strip().rpartition("\n")[2] or f"exit code {code}")
    return stdout
