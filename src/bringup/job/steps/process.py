"""Run a step's process until it exits or the step is stopped."""

from __future__ import annotations

import errno
import math
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from bringup.errors import BringupError
from bringup.isolation.protocol import Process
from bringup.job.commands.workflow_commands import CommandHandler
from bringup.job.debug.checkpoint import ProcessSpec
from bringup.job.logs.output import OutputStream
from bringup.job.state import StepRun
from bringup.system.stop_token import POLL_SECONDS, Stopped, StopToken
from bringup.system.usage import UsageSampler

# GitHub's runner waits as long as these, and workflows have come to rely on it.
_ESCALATION = ((signal.SIGINT, 7.5), (signal.SIGTERM, 2.5), (signal.SIGKILL, 5.0))
_LINGER_SECONDS = 5  # for the output of children that outlive the process


def run_process(step_run: StepRun, command: Sequence[str], env: Mapping[str, str], cwd: str) -> None:
    """Start a step's process, and follow it to its end.

    Raises BringupError unless it exits with 0, and Stopped if the step is stopped first.
    """
    step_run.stop.check()
    step_run.log.tail = b""
    env = _as_a_process_sees(env)
    step_run.process = ProcessSpec(step_run.name, command, env, cwd)
    if caches := step_run.job.warm_caches:
        from bringup.job.steps.warm_process import using_warm_caches

        with using_warm_caches(step_run, caches, env) as variables:
            follow_process(step_run, _spawn(step_run, command, env | variables, cwd))
    else:
        follow_process(step_run, _spawn(step_run, command, env, cwd))


def follow_process(step_run: StepRun, process: Process) -> None:
    """Log a process's output until it exits, and terminate it if the step is stopped."""
    step_run.mark_started()
    reader = _OutputReader(step_run, process)
    if step_run.job.api:  # a hook has none, and is not the job's command
        step_run.job.status.has_run_commands = True
    try:
        code = reader.until_exit(math.inf, lambda: step_run.stop.stopped)
        if code is None:
            skip_interrupt = step_run.step.background and not step_run.job.status.cancellation.stopped
            _terminate(process, reader, step_run.stop, skip_interrupt=skip_interrupt)
            raise Stopped
        reader.until_closed(_LINGER_SECONDS, step_run.stop)
    except Stopped:
        reader.until_closed(POLL_SECONDS, StopToken())
        raise
    finally:
        step_run.usage = step_run.usage.then(reader.sampler.usage(process.usage))
        reader.continue_in_background()
    if code:
        step_run.exit_code = code
        name = next((f" ({known.name})" for known in signal.Signals if known == code - 128), "")
        raise BringupError(f"Process completed with exit code {code}{name}.")


def _as_a_process_sees(env: Mapping[str, str]) -> dict[str, str]:
    """Return variables as they arrive from GitHub's runner: a NUL ends a value, and the first `=` ends a name."""
    names, values = "".join(env), "".join(env.values())
    if not ("" in env or "=" in names or "\0" in names or "\0" in values):  # as nearly always, and much quicker
        return dict(env)
    entries = (f"{name}={value}".partition("\0")[0].partition("=") for name, value in env.items())
    return {name: value for name, equals, value in entries if name and equals}


def _spawn(step_run: StepRun, command: Sequence[str], env: Mapping[str, str], cwd: str) -> Process:
    machine = step_run.job.machine
    if not os.path.isdir(machine.reach(cwd)):
        shown = cwd.removeprefix(machine.folders.workspace + "/")
        remedy = "check it out or create it in an earlier step"
        raise BringupError(f"the working directory '{shown}' does not exist", remedy)
    try:
        return machine.spawn(command, env, cwd)
    except ValueError:
        raise BringupError(f"the arguments of {command[0]} hold a NUL") from None
    except OSError as error:
        if error.errno == errno.E2BIG:
            largest = max(env, key=lambda name: len(env[name]))
            cause = f"the environment is too large: {largest} has {len(env[largest]):,} characters"
            raise BringupError(cause, "pass it in a file") from None
        if error.errno == errno.ENOENT:
            remedy = "install it, or add its folder to GITHUB_PATH"
            raise BringupError(f"{command[0]}: command not found", remedy) from None
        raise BringupError(f"cannot start {command[0]}: {error.strerror}") from None


def _terminate(process: Process, reader: _OutputReader, stop: StopToken, *, skip_interrupt: bool) -> None:
    for number, seconds in _ESCALATION[1:] if skip_interrupt else _ESCALATION:
        process.signal(number)
        if reader.until_exit(seconds, lambda: stop.forced and number != signal.SIGKILL) is not None:  # noqa: B023
            break
    process.signal(signal.SIGKILL)  # what is left of its group


class _OutputReader:
    """This moves a process's output to the step's log."""

    def __init__(self, step_run: StepRun, process: Process) -> None:
        commands = CommandHandler(step_run)
        self.sampler = UsageSampler(step_run.job.machine.process_folders)
        self._cleanup = step_run.job.cleanup
        self._wait_for_reader = step_run.job.status.wait_for_reader
        self._job_over = StopToken()
        self._stop_waiting = StopToken(math.inf, step_run.stop, step_run.job.status.cancellation, self._job_over)
        self._process = process
        self._streams = {descriptor: OutputStream(step_run, commands) for descriptor in process.outputs}
        self._poll = select.poll()
        for descriptor in self._streams:
            self._poll.register(descriptor, select.POLLIN)

    def until_exit(self, seconds: float, give_up: Callable[[], bool]) -> int | None:
        deadline = time.monotonic() + seconds
        while (code := self._process.wait(0 if self._streams else POLL_SECONDS)) is None:
            if give_up() or time.monotonic() >= deadline:
                break
            self.sampler.sample_if_due()
            if self._streams:
                self._read()
        return code

    def until_closed(self, seconds: float, stop: StopToken) -> None:
        deadline = time.monotonic() + seconds
        while self._streams and time.monotonic() < deadline:
            self._read()
            if stop.stopped:
                break

    def continue_in_background(self) -> None:
        """Keep reading in a thread until the job ends.

        A child that still holds the pipes must neither block on them nor die of SIGPIPE.
        """
        if not self._streams:
            return
        thread = threading.Thread(target=self.until_closed, args=(math.inf, self._job_over), daemon=True)
        thread.start()
        for action in self._close_all, thread.join, self._job_over.request:
            self._cleanup.callback(action)

    def _read(self) -> None:
        for descriptor, _ in self._poll.poll(POLL_SECONDS * 1000):
            if data := os.read(descriptor, 2**16):
                self._wait_for_reader(self._stop_waiting)
                self._streams[descriptor].feed(data)
            else:
                self._close(descriptor)

    def _close(self, descriptor: int) -> None:
        self._poll.unregister(descriptor)
        os.close(descriptor)
        self._streams.pop(descriptor).close()

    def _close_all(self) -> None:
        for descriptor in list(self._streams):
            self._close(descriptor)
