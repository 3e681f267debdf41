"""Start local runs and show them to their end, for `run`, `rerun` and `resume`."""

from __future__ import annotations

import argparse
import errno
import gc
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress

from bringup.cli.background_output import BackgroundOutput
from bringup.cli.main import INTERRUPTED
from bringup.cli.options.run_flags import stream_for
from bringup.cli.options.selection import Project
from bringup.cli.run_results import RunFindings, findings_of, json_with
from bringup.cli.views.plain import PlainView
from bringup.cli.views.report import print_report
from bringup.cli.views.text import is_terminal, print_json
from bringup.engine.engine import Engine
from bringup.engine.executor import LocalExecutor
from bringup.engine.recorder import EventRecorder
from bringup.engine.retention import apply_retention
from bringup.insight.ingest import result_ingester
from bringup.isolation.protocol import IsolationKind
from bringup.runs.request import RunRequest, VarsAndSecrets
from bringup.runs.rerun import PreviousAttempt, StoredInvocation
from bringup.schedule.state import worst
from bringup.store.database import Database
from bringup.store.records import RunRecord
from bringup.tuples import NamedTuple
from bringup.worker.machine import LocalMachine
from bringup.workflow.model import Use

_WARM_HINT_SECONDS = 5  # a shorter run has little to gain, and is spared the import
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class PendingRun(NamedTuple):
    """A run, or a new attempt at one, that a command is about to start."""

    request: RunRequest
    invocation: StoredInvocation
    previous_attempt: PreviousAttempt | None = None
    variables: Mapping[str, str] = {}  # those of the command line, which win over an environment's


def execute_runs(
    pending_runs: Sequence[PendingRun],
    project: Project,
    kind: IsolationKind,
    secrets: Mapping[str, str],
    arguments: argparse.Namespace,
    check_runs: Callable[[Sequence[RunRecord]], None] = lambda runs: None,
) -> int:
    """Run them all on this machine, print their reports, and return the exit code, unless `check_runs` raises."""
    requests = [pending.request for pending in pending_runs]
    step_names = [*arguments.breaks, *(request.resume_from for request in requests if request.resume_from)]
    if step_names or arguments.skip_steps:
        from bringup.cli.options.name_checks import check_step_names

        check_step_names(requests, step_names)
        check_step_names(requests, arguments.skip_steps, project)
    if any(map(_uses_actions, requests)):
        project.sources().prepare()  # so that edits made from now on do not reach the run
    stream, database = stream_for(arguments), Database(project.home)
    all_resources = []
    for pending in pending_runs:
        given = VarsAndSecrets(pending.variables, secrets)
        all_resources.append(project.resources(database, project.secrets_wanted_by(pending.request), given))
    if is_live := is_terminal(stream) and not arguments.plain:
        from bringup.cli.views.live import LiveView
    output = BackgroundOutput(stream)
    view = LiveView(output.stream, output.wait_for_reader) if is_live else PlainView(output.stream)
    recorder = EventRecorder(database, view)
    machine = LocalMachine(project.home, project.config, kind, project.hidden(secrets))
    executor = LocalExecutor(machine, arguments.jobs, output.wait_for_reader)
    with closing(Engine(database, executor, recorder, result_ingester(database, project.config))) as engine:
        runs = [
            engine.add(request._replace(breaks=arguments.breaks), resources, invocation, previous_attempt)
            for (request, invocation, previous_attempt, _), resources in zip(pending_runs, all_resources, strict=True)
        ]
        started = time.monotonic()
        gc.freeze()
        gc.set_threshold(10_000)  # the usual 700 costs a matrix of short legs 2% of its time
        gc.enable()
        was_interrupted = drive_and_show(engine, runs, output, view.showing(runs, recorder.lock))
    if any(job.end and job.end.kept for run in runs for job in run.jobs.values()):
        apply_retention(project.home, project.config)
    findings = {run.id: findings_of(database, run) for run in runs}
    for run in runs:
        print_report(run, project.home, stream, findings[run.id], with_last_lines=is_live)
    if time.monotonic() - started > _WARM_HINT_SECONDS:
        from bringup.cli.warm_hint import warm_hint

        if hint := warm_hint(runs, requests, project.config):
            print(hint, file=stream)
    code = conclude(runs, findings, as_json=arguments.json)
    check_runs(runs)
    return INTERRUPTED if was_interrupted else code


def drive_and_show(
    engine: Engine, runs: Sequence[RunRecord], output: BackgroundOutput, showing: AbstractContextManager[None]
) -> bool:
    """Drive runs to their ends while a view shows them on `output`, and return whether a signal interrupted that."""
    received: list[int] = []

    def cancel_for(error: OSError) -> None:  # the reader has gone, as after `| head`
        if error.errno != errno.EIO:  # a terminal that is closed sends SIGHUP, unless the run is to outlive it
            engine.cancel(f"its output could not be written: {error.strerror}")
        with suppress(OSError):
            output.discard()

    def is_cancelled() -> bool:
        return bool(received) or any(run.reason for run in runs)

    with output.writing(cancel_for, may_give_up=is_cancelled), showing, _cancelling_on_signals(engine, received):
        engine.drive()
    return bool(received)


def conclude(runs: Sequence[RunRecord], findings: Mapping[int, RunFindings] = {}, *, as_json: bool) -> int:
    """Return the exit code for finished runs, and print their JSON if that is asked for.

    Each workflow is a run of its own. In JSON they go together by the first one's id, and `runs` has every id.
    """
    result = worst(run.result for run in runs)
    if as_json:
        each = [json_with(run, findings.get(run.id, {})) for run in runs]
        first: Mapping[str, object] = each[0] if each else {"id": None, "status": "completed"}
        merged = {**first, "result": result, "jobs": [job for run in each for job in run["jobs"]]}
        print_json(merged if len(each) == 1 else {**merged, "runs": [run["id"] for run in each]})
    return int(result in ("failure", "cancelled"))


@contextmanager
def _cancelling_on_signals(engine: Engine, received: list[int]) -> Iterator[None]:
    """Cancel the engine's runs on SIGINT, SIGTERM or SIGHUP, and add the signal to `received`."""

    def cancel(number: int, _: object) -> None:
        # A closing terminal and `timeout` send their signals twice; only a person means the second one.
        engine.cancel("it was interrupted", force=number == signal.SIGINT and bool(received))
        received.append(number)

    wanted = [number for number in _SIGNALS if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, cancel) for number in wanted}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _uses_actions(request: RunRequest) -> bool:
    return any(isinstance(step.body, Use) for job in request.jobs() for step in job.steps)
