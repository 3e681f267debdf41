"""Start `bringup run` again whenever a file of the checkout is saved."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from bringup.cli.main import INTERRUPTED
from bringup.cli.options.run_flags import stream_for
from bringup.cli.views.text import Painter, printable
from bringup.config.home import Home
from bringup.errors import BringupError
from bringup.git.repository import open_repository
from bringup.git.watcher import CheckoutWatcher
from bringup.system.processes import start

_NAMED_CHANGES = 3


def watch(arguments: argparse.Namespace, words: Sequence[str]) -> int:
    """Run `bringup run` with these words after each save, until a signal ends that. Returns the exit code.

    Each run has a process of its own, so that it reads the workflows and config.toml afresh.
    """
    files = _named_files(arguments)
    root = open_repository(os.getcwd()).root
    watcher = CheckoutWatcher(root, Home.from_environment(), uncommitted=not arguments.committed, other_files=files)
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    while True:
        run = start([sys.executable, "-P", "-m", "bringup", "run", *words])
        try:
            while not (changes := watcher.poll()):
                if run.returncode is None and run.poll() is not None:
                    if run.returncode == INTERRUPTED:
                        return INTERRUPTED
                    _say("Waiting for a change. Ctrl-C ends this.", arguments)
        finally:
            was_under_way = run.returncode is None
            _cancel(run)
        if was_under_way:  # the next run has what was saved while this one cleaned up
            changes = sorted({*changes, *watcher.poll()})
        more = len(changes) - _NAMED_CHANGES
        _say(f"{', '.join(changes[:_NAMED_CHANGES])}{f' and {more} more' if more > 0 else ''} changed.", arguments)


def _cancel(run: subprocess.Popen[bytes]) -> None:
    """Cancel a run, and wait for its clean-up steps. An interrupt is raised only once the run has ended."""
    run.terminate()
    try:
        run.wait()
    finally:
        while run.returncode is None:  # or its report would come after the shell's prompt
            with suppress(KeyboardInterrupt):
                run.wait()


def _say(text: str, arguments: argparse.Namespace) -> None:
    stream = stream_for(arguments)
    print(f"\n{Painter(stream)(printable(text), 'cyan')}", file=stream, flush=True)


def _named_files(arguments: argparse.Namespace) -> list[str]:
    """Return the files that the command line names. Raises BringupError for a pipe."""
    named = [*arguments.workflows, *arguments.secret_file, *arguments.var_file, *arguments.env_file, arguments.payload]
    paths = [path for path in named if path]
    for path in paths:
        if path == "-" or path.startswith(("/dev/fd/", "/dev/stdin", "/proc/self/")):
            raise BringupError(f"--watch cannot read {path} again for each run", "name a file")
    return [path for path in paths if os.path.isfile(path)]
