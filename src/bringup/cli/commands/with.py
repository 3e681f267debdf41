# ruff: noqa: N999 (a command's module has its name)
"""Run a command with the lease that a job with that label would get.

  bringup with gpu -- python train.py       wait for a healthy GPU, and run this on it
  bringup with npu0 -- bash                 npu0 is yours until you leave the shell
  bringup with gpu,urgent -- make check     several labels, as in runs-on

The command has your terminal and your signals, and its exit code is bringup's. If it fails, its devices are checked.
"""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import closing, suppress

from bringup.cli.views.text import printable
from bringup.config.home import Home
from bringup.config.model import load_config
from bringup.devices.lease import Lease
from bringup.devices.manager import DeviceManager
from bringup.errors import BringupError, one_of
from bringup.system.processes import ChildProcess, ProcessTree
from bringup.system.stop_token import Stopped, StopToken

_PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_FROM_KERNEL = 0x80  # as a signal's si_code
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126


class _Signals:
    """This passes signals on to the command while it runs.

    Before and after that, a signal stops bringup's own work, and a second one does so at once.
    """

    def __init__(self) -> None:
        self.stop = StopToken()
        self.received: list[int] = []
        self._caught = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
        for number in self._caught:
            signal.signal(number, self._receive)

    def pass_on(self, child: ChildProcess) -> int:
        awaited = [*self._caught, signal.SIGCHLD]
        signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        for number in self.received:  # they came while it started
            os.kill(child.pid, number)
        while (code := child.wait(0)) is None:
            number, is_from_terminal = _next_signal(awaited)
            if number != signal.SIGCHLD and not is_from_terminal:  # the terminal has told the command itself
                with suppress(PermissionError):
                    os.kill(child.pid, number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, awaited)
        self.stop, self.received = StopToken(), []
        return code

    def _receive(self, number: int, _: object) -> None:
        self.stop.request(force=bool(self.received))
        self.received.append(number)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup with`."""
    parser.usage = "%(prog)s LABEL -- COMMAND..."
    parser.add_argument("label", metavar="LABEL", help="a device's label or id, or one of [labels] in config.toml")
    parser.add_argument("command", metavar="COMMAND", nargs=argparse.REMAINDER, help="a program and its arguments")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup with`, and return its exit code."""
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        raise BringupError("there is no command to run", f"try 'bringup with {arguments.label} -- bash'")
    inherited = _inherited_descriptors()
    home = Home.from_environment()
    config = load_config(home)
    devices = DeviceManager(home, config.settings, config.limits)
    labels = arguments.label.split(",")
    if unknown := [label for label in labels if label.lower() not in devices.labels]:
        remedy = one_of(unknown[0], sorted(devices.labels)) or "add [[devices]] or [labels] to config.toml"
        raise BringupError(f"nothing on this machine has the label '{unknown[0]}'", remedy)
    signals = _Signals()
    holder = f"bringup with {arguments.label} -- {os.path.basename(command[0])}"  # arguments may be secret
    try:
        lease = devices.acquire(labels, holder=holder, stop=signals.stop, tell=_print_note)
    except Stopped:
        return 128 + signals.received[0]
    with closing(lease):
        code = _run(config.limits._replace(cores=lease.cores).applied_to(command), lease, inherited, signals)
        with suppress(Stopped):
            if code and (reason := lease.find_device_fault(signals.stop)):
                _print_note(f"A device may have caused this failure: {reason}.")
    return code


def _run(command: Sequence[str], lease: Lease, inherited: Sequence[int], signals: _Signals) -> int:
    process_tree = ProcessTree(lease.descriptors, inherited=inherited, lasting=True)
    try:
        child = process_tree.attach(command, {**os.environ, **lease.env}, os.curdir)
    except OSError as error:
        _print_note(f"cannot run {command[0]}: {error.strerror}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
    else:
        return signals.pass_on(child)
    finally:
        process_tree.detach()


def _next_signal(awaited: Sequence[int]) -> tuple[int, bool]:
    keys = (signal.SIGINT, signal.SIGQUIT)
    if sys.platform == "linux":
        info = signal.sigwaitinfo(awaited)
        return info.si_signo, info.si_signo in keys and info.si_code == _FROM_KERNEL
    number = signal.sigwait(awaited)
    return number, number in keys and os.isatty(0)


def _inherited_descriptors() -> list[int]:
    """Return the descriptors to pass on, such as those of make's job server, `<(...)` and an outer lease."""
    inherited = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if descriptor > 2 and os.get_inheritable(descriptor):
                inherited.append(descriptor)
    return inherited


def _print_note(message: str) -> None:
    with suppress(OSError):  # the terminal may be gone, and a sick device must still be seen to
        print(f"bringup: {printable(message)}", file=sys.stderr, flush=True)
