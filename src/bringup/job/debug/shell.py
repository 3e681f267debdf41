"""Open a shell, or run a command, where a job stopped."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Sequence

from bringup.errors import BringupError
from bringup.job.debug.checkpoint import Checkpoint
from bringup.job.gh_config import GH_FOLDER_PREFIX
from bringup.job.machine_io import write_file
from bringup.job.runner import JobRunner
from bringup.job.state import JobState
from bringup.job.steps.scripts import which

_TERMINAL_VARIABLES = ("TERM", "COLORTERM")


def enter(runner: JobRunner, checkpoint: Checkpoint, command: Sequence[str]) -> int:
    """Run a command where the job stopped, and return its exit code. With no command it runs bash, or else sh."""
    with runner.cleanup:
        state = runner.set_up().job
        machine, process = state.machine, checkpoint.process
        env = {**machine.environment, **(process.env if process else state.progress.env)}
        env |= {name: os.environ[name] for name in _TERMINAL_VARIABLES if name in os.environ}
        _reopen_api(state, env)
        cwd = process.cwd if process and os.path.isdir(machine.reach(process.cwd)) else machine.folders.workspace
        if process and process.command:
            env["BRINGUP_STEP"] = wrapper = os.path.join(machine.folders.temp, "step")
            text = f"#!/bin/sh\ncd {shlex.quote(process.cwd)} && exec {shlex.join(process.command)}\n"
            write_file(machine, wrapper, text)
            os.chmod(machine.reach(wrapper), 0o755)
            scripts = [word for word in process.command if word.startswith(machine.folders.temp)]
            if scripts:
                env["BRINGUP_SCRIPT"] = scripts[0]
        if not command:
            print(_welcome(process.step if process else "", env, bool(checkpoint.steps)), file=sys.stderr, flush=True)
        try:
            return machine.attach(command or [which(machine, "bash", env) or "sh"], env, cwd)
        except OSError as error:
            raise BringupError(f"cannot run {command[0] if command else 'a shell'}: {error.strerror}") from None


def _reopen_api(state: JobState, env: dict[str, str]) -> None:
    """Point `env` at the job's new API listener, since those that the step had have closed."""
    assert state.api
    if env.get("GH_CONFIG_DIR", "").startswith(os.path.join(state.machine.folders.temp, GH_FOLDER_PREFIX)):
        del env["GH_CONFIG_DIR"]
    env |= {f"GITHUB_{name.upper()}": url for name, url in state.api.urls.items()}
    env |= state.api.open_for(state.machine, state.containers.group, env, "")


def _welcome(step: str, env: dict[str, str], can_resume: bool) -> str:
    lines = [f"You are in the job, with the environment of its step {step!r}." if step else "You are in the job."]
    if "BRINGUP_STEP" in env:
        ending = "; its script is $BRINGUP_SCRIPT." if "BRINGUP_SCRIPT" in env else "."
        lines.append(f"$BRINGUP_STEP runs that step again{ending}")
    if can_resume:
        lines.append("What you change here stays for 'bringup resume'.")
    return "\n".join(lines)
