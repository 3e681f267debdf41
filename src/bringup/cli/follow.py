"""Follow runs that a server or another process drives, and show them as `run` shows its own."""

from __future__ import annotations

import argparse
import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import TextIO

from bringup.cli.backend import Backend
from bringup.cli.execute import conclude
from bringup.cli.main import INTERRUPTED
from bringup.cli.options.run_flags import stream_for
from bringup.cli.run_results import RunFindings
from bringup.cli.views.live import LiveView
from bringup.cli.views.plain import PlainView
from bringup.cli.views.report import print_report
from bringup.cli.views.text import is_terminal, printable
from bringup.client.api import path
from bringup.client.records import RemoteLog
from bringup.client.remote import RemoteBackend
from bringup.errors import BringupError
from bringup.store.events import Event, JobCarried, Output, Style
from bringup.store.records import JobRecord, RunRecord

_LOCAL_FLAGS = {
    "secret": "--secret",
    "secret_file": "--secret-file",
    "jobs": "--jobs",
    "breaks": "--break",
    "offline": "--offline",
}


def refuse_local_flags(arguments: argparse.Namespace) -> None:
    """Refuse the flags that only a run on this machine can have."""
    for name, flag in _LOCAL_FLAGS.items():
        if getattr(arguments, name, None):
            remedy = "it has those of 'bringup secret'" if "secret" in name else "leave it out"
            raise BringupError(f"{flag} is not for a run on a server", remedy)


def start_attempt(server: RemoteBackend, run: RunRecord, verb: str, body: object, arguments: argparse.Namespace) -> int:
    """Have the server rerun or resume a run, follow it, and return the exit code."""
    refuse_local_flags(arguments)
    if arguments.skip_steps:
        raise BringupError("a server's run keeps the steps that it had", "use --skip-step with 'bringup submit'")
    return follow(server, [server.record_of(server.api.call("POST", path("runs", run.id, verb), body))], arguments)


def follow(server: RemoteBackend, runs: Sequence[RunRecord], arguments: argparse.Namespace) -> int:
    """Show a server's runs until they end, and return the exit code.

    Only Ctrl-C cancels them: a laptop that is closed must not end a night's run.
    """
    stream = stream_for(arguments)
    is_live = is_terminal(stream) and not arguments.plain
    view = LiveView(stream) if is_live else PlainView(stream)
    replayers = [EventReplayer(server, run, view.on_event) for run in runs]
    interruptions = 0
    with view.showing(runs, server.lock, stop_following):
        while True:
            try:
                if interruptions:
                    for run in runs:
                        server.cancel(run, force=interruptions > 1)
                replay_until_finished(server, replayers)
                break
            except KeyboardInterrupt:
                server.api.close()
                interruptions += 1
                if interruptions > 2:
                    raise
    findings = {run.id: report(server, run, stream, last_lines=is_live) for run in runs}
    code = conclude(runs, findings, as_json=arguments.json)
    return INTERRUPTED if interruptions else code


def stop_following(reason: str) -> None:
    """End the command without cancelling its runs, when their output cannot be written."""
    raise BrokenPipeError(reason)


def replay_until_finished(server: RemoteBackend, replayers: Sequence[EventReplayer]) -> None:
    """Poll the server and replay new events until every run has ended."""
    while True:
        for replayer in replayers:
            replayer.replay_new_events()
        if not (replayers := [replayer for replayer in replayers if not replayer.run.result]):
            return
        for replayer in replayers:
            server.poll(replayer.run)


class EventReplayer:
    """This gives a view the events and log lines of a server's run, in the order that they happened in."""

    def __init__(
        self, server: RemoteBackend, run: RunRecord, on_event: Callable[[RunRecord, JobRecord, Event], None]
    ) -> None:
        self.run = run
        self._server = server
        self._on_event = on_event
        self._logs: dict[str, RemoteLog] = {}
        self._replayed: Counter[str] = Counter()
        self._reasons: dict[str, str] = {}

    def replay_new_events(self) -> None:
        """Give the view what has happened since the last call."""
        waiting = self._server.waiting_reasons(self.run)
        for key, job in self.run.jobs.items():
            if (reason := waiting.get(key)) and reason != self._reasons.get(key):
                self._reasons[key] = reason
                self._on_event(self.run, job, Output(0, Style.NOTE, f"Waiting: {reason}\n".encode(errors="replace")))
            if key not in self._logs:
                self._logs[key] = self._server.log(self.run, job)
            is_carried = any(isinstance(event, JobCarried) for event, _ in job.history[:1])
            events = job.history[self._replayed[key] : 1 if is_carried else None]
            lines = () if is_carried else self._logs[key].read()
            merged: Iterable[tuple[Event, float]] = heapq.merge(events, lines, key=itemgetter(1))
            for event, _ in merged:
                if not isinstance(event, Output):
                    self._replayed[key] += 1
                self._on_event(self.run, job, event)


def report(
    backend: Backend, run: RunRecord, stream: TextIO, *, last_lines: bool, all_steps: bool = False
) -> RunFindings:
    """Print the report of a run, and return its tests, coverage and metrics."""
    home, findings = backend.home_for_report(run), backend.findings(run)
    print_report(run, home, stream, findings, with_last_lines=last_lines, all_steps=all_steps)
    for remark in backend.remarks(run):
        print(printable(remark), file=stream)
    return findings


def wait_for_run(backend: Backend, run: RunRecord, stream: TextIO, *, as_json: bool = False) -> int:
    """Wait until a run ends, print its report, and return the exit code."""
    while not run.result:
        run = backend.poll(run)
    return conclude([run], {run.id: report(backend, run, stream, last_lines=True)}, as_json=as_json)
