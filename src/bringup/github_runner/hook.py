"""Talk to the job-started hook, which holds a job up before its first step."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress

from bringup.isolation.protocol import JobMachine
from bringup.job.machine_io import write_file

_SCRIPT = "job-started.sh"
_FOLDER = "_hook"


class JobStartedHook:
    """This is bringup's end of one runner's hook."""

    def __init__(self, own_folder: str, seen_as: str) -> None:
        """Put the hook into the runner's own folder, which its sandbox has at `seen_as`."""
        self.env = {"ACTIONS_RUNNER_HOOK_JOB_STARTED": f"{seen_as}/{_FOLDER}/{_SCRIPT}"}
        self._folder = os.path.join(own_folder, _FOLDER)
        os.mkdir(self._folder)
        shutil.copy(os.path.join(os.path.dirname(__file__), _SCRIPT), self._folder)
        os.mkfifo(f"{self._folder}/answers")
        self._answers = os.open(f"{self._folder}/answers", os.O_RDWR | os.O_NONBLOCK)

    @property
    def has_started(self) -> bool:
        """Return whether the runner has started the hook."""
        return os.path.isfile(f"{self._folder}/request")

    def variables(self) -> dict[str, str] | None:
        """Return the variables that the runner gave the hook, once that runs. A workflow's `env` is not among them."""
        if not self.has_started:
            return None
        with open(f"{self._folder}/request", "rb") as request:
            entries = os.fsdecode(request.read(2**22)).split("\0")
        return {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}

    def say(self, text: str) -> None:
        """Print a line in the job's log on GitHub."""
        self._send(f"bringup: {' '.join(text.split())[:1000]}")

    def fail(self, reason: str) -> None:
        """End the hook with an error, which fails the job."""
        self._send(f"::error::bringup: {' '.join(reason.split())[:1000]}\nexit 1")

    def finish(self) -> None:
        """End the hook, so that the job's steps start."""
        self._send("exit 0")

    def close(self) -> None:
        """Close bringup's end."""
        os.close(self._answers)

    def _send(self, line: str) -> None:
        with suppress(BlockingIOError):  # the hook was killed
            os.write(self._answers, f"{line}\n".encode(errors="replace"))


def export(machine: JobMachine, hook_variables: Mapping[str, str], env: Mapping[str, str], path: Sequence[str]) -> None:
    """Give the job's steps variables and folders on their PATH, through the hook's command files."""
    end = os.urandom(16).hex()
    text = "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in env.items())
    write_file(machine, hook_variables["GITHUB_ENV"], text)
    write_file(machine, hook_variables["GITHUB_PATH"], "".join(f"{folder}\n" for folder in reversed(path)))
