"""Run `run` steps in their shells."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from bringup.errors import BringupError, did_you_mean
from bringup.isolation.protocol import JobMachine
from bringup.job.commands.command_files import command_files
from bringup.job.debug.checkpoint import ProcessSpec
from bringup.job.machine_io import write_file
from bringup.job.state import JobState, StepRun
from bringup.job.steps.process import run_process
from bringup.workflow.model import Script
from bringup.workflow.rendering import render

_POWERSHELL = "-command \". '{0}'\""
_ARGUMENTS = {
    "bash": "--noprofile --norc -e -o pipefail {0}",
    "sh": "-e {0}",
    "python": "{0}",
    "pwsh": _POWERSHELL,
    "powershell": _POWERSHELL,
}
_EXTENSIONS = {"bash": ".sh", "sh": ".sh", "python": ".py", "pwsh": ".ps1", "powershell": ".ps1"}
_POWERSHELL_FRAME = """$ErrorActionPreference = 'stop'
{}
if ((Test-Path -LiteralPath variable:\\LASTEXITCODE)) {{ exit $LASTEXITCODE }}"""
_SCRIPT = "\0"  # stands for the script's path until the arguments are split, since the path may have blanks

_file_numbers = itertools.count(1)


def run_script(step_run: StepRun, script: Script) -> None:
    """Run a step's script, unless a snapshot stands in for it."""
    if step_run.job.is_warm:
        from bringup.job.snapshots.run import run_script_or_reuse

        run_script_or_reuse(step_run, script, lambda: _run_script(step_run, script))
    else:
        _run_script(step_run, script)


def _run_script(step_run: StepRun, script: Script) -> None:
    with command_files(step_run):
        _, command, env, cwd = prepare_script(step_run, script)
        run_process(step_run, command, env, cwd)


def prepare_script(step_run: StepRun, script: Script) -> ProcessSpec:
    """Write a step's script to a file, and return how to start it."""
    machine, defaults = step_run.job.machine, step_run.step_scope.run_defaults
    scope, env = step_run.scope(), step_run.process_env()
    text = render(script.text, scope)
    env |= step_run.open_api(env, text)
    shell = render(script.shell, scope) or defaults.get("shell")
    folder = render(script.working_directory, scope, defaults.get("working-directory")) or "."
    name, arguments = _parse_shell(shell or "sh")
    program = _require_shell(step_run.job, name) if shell else _default_shell(step_run.job)
    extension = _EXTENSIONS.get(name.lower(), "")
    path = os.path.join(machine.folders.temp, f"step-{next(_file_numbers)}{extension}")
    write_file(machine, path, _POWERSHELL_FRAME.format(text) if extension == ".ps1" else text)
    command = [program, *(word.replace(_SCRIPT, path) for word in arguments)]
    step_run.log.debug(f"{' '.join(command)}\n{text}")
    return ProcessSpec(step_run.name, command, env, os.path.join(machine.folders.workspace, folder).removesuffix("/."))


def which(machine: JobMachine, program: str, env: Mapping[str, str]) -> str | None:
    """Find a program on the PATH in `env`, on the job's machine."""
    candidates = (f"{folder}/{program}" for folder in env.get("PATH", os.defpath).split(":") if folder.startswith("/"))
    return next((path for path in candidates if os.access(machine.reach(path), os.X_OK)), None)


def _default_shell(job: JobState) -> str:
    path = _shell_path(job)
    if path not in job.cache.default_shells:
        names = ["sh"] if job.containers.job_container_id else ["bash", "sh"]
        found = filter(None, (which(job.machine, name, {"PATH": path}) for name in names))
        job.cache.default_shells[path] = next(found, "sh")
    return job.cache.default_shells[path]


def _shell_path(job: JobState) -> str:
    """Return where GitHub looks for a shell: in GITHUB_PATH too, but not in a PATH that the workflow has set."""
    return ":".join([*job.progress.path, job.machine.environment.get("PATH", os.defpath)])


def _require_shell(job: JobState, program: str) -> str:
    """Return the path of a shell. Only in a container does a relative one start from the working directory."""
    if program.startswith("/") or job.containers.job_container_id:
        return program
    if program and (found := which(job.machine, program, {"PATH": _shell_path(job)})):
        return found
    remedy = "give its absolute path" if "/" in program else "install it, or add its folder to GITHUB_PATH"
    raise BringupError(f"{program}: command not found", remedy if program else "remove the blank before the shell")


@lru_cache(maxsize=16)
def _parse_shell(shell: str) -> tuple[str, Sequence[str]]:
    """Return a shell's program and its arguments, which are a format string with {0} for the script's file."""
    program, _, arguments = shell.partition(" ")
    arguments = arguments.lstrip() or _ARGUMENTS.get(program.lower(), "")
    if "{0}" not in arguments:
        remedy = did_you_mean(shell, _ARGUMENTS) or f"write '{shell} {{0}}', where {{0}} stands for the script's file"
        raise BringupError(f"the shell '{shell}' is not a built-in one, and has no {{0}}", remedy)

    def filled(found: re.Match[str]) -> str:
        if len(found[0]) == 1:
            raise BringupError(f"the shell '{shell}' has a brace that is not part of {{0}}", "write it twice")
        return _SCRIPT if found[0] == "{0}" else found[0][0]

    return program, split_arguments(re.sub(r"\{\{|\}\}|\{0\}|[{}]", filled, arguments))


def split_arguments(text: str) -> list[str]:
    """Split as .NET does for the runner: only double quotes group words, and a backslash escapes only those."""
    words: list[str] = []
    in_word = in_quotes = has_just_closed = False
    for piece in re.findall(r'(?s)\\*"|.', text):
        if piece.isspace() and not in_quotes:
            in_word = has_just_closed = False
            continue
        if not in_word:
            words.append("")
            in_word = True
        pairs, is_escaped = divmod(len(piece) - 1, 2)
        if not piece.endswith('"') or is_escaped:
            words[-1] += "\\" * pairs + piece[-1]
            has_just_closed = False
        else:
            words[-1] += "\\" * pairs or ('"' if has_just_closed else "")  # two quotes within quotes stand for one
            in_quotes, has_just_closed = not in_quotes, in_quotes
    return words
