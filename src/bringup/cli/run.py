"""Run workflows on this machine, each job in a fresh workspace.

actions/checkout gives a job this checkout, uncommitted work included, and never changes it.
Ctrl-C cancels the run and lets its clean-up steps run; a second Ctrl-C kills them.

examples:
  bringup run                                  all that a push starts
  bringup run ci.yml --job test --matrix cc=clang
  bringup run --event pull_request --secret GITHUB_TOKEN

exit codes: 0 success or nothing to run, 1 failed or cancelled, 2 invalid workflow or usage, 130 interrupted
"""

import argparse
import gc
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, TextIO

from bringup.cli.assignments import gather
from bringup.cli.main import INTERRUPTED
from bringup.cli.plain_view import PlainView
from bringup.cli.report import print_report
from bringup.cli.selection import Project, add_selecting_flags, open_project, select
from bringup.cli.text import is_terminal, print_json, printable
from bringup.engine.engine import Engine
from bringup.engine.executor import LocalExecutor
from bringup.engine.journal import Journal
from bringup.engine.requests import Declined, Request
from bringup.engine.services import Resources
from bringup.engine.site import Site
from bringup.expressions.values import look_up
from bringup.host import system
from bringup.isolation.choice import choose_kind
from bringup.isolation.work_folder import remove_abandoned
from bringup.schedule.board import worst
from bringup.store.database import Database
from bringup.store.records import RunRecord
from bringup.workflow.model import Use

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selecting_flags(parser)
    running = parser.add_argument_group("running")
    running.add_argument("--jobs", metavar="N", type=_positive, help="how many jobs run at once (default: one a core)")
    running.add_argument(
        "--isolation",
        choices=["auto", "none", "sandbox", "container"],
        default="auto",
        help="what keeps a job from the host; this version has only none, which auto takes",
    )
    running.add_argument("--committed", action="store_true", help="check out HEAD without the uncommitted work")
    running.add_argument("--offline", action="store_true", help="use only the actions and repositories fetched before")
    running.add_argument("--plain", action="store_true", help="print every line, on a terminal too")
    running.add_argument("--json", action="store_true", help="print the result as JSON, and all else on stderr")


def main(arguments: argparse.Namespace) -> int:
    stream = sys.stderr if arguments.json else sys.stdout
    secrets = gather(arguments.secret_file, arguments.secret)
    project = open_project(uncommitted=not arguments.committed, offline=arguments.offline)
    with closing(project.sources):
        requests, declined = select(project, arguments, look_up(secrets, "GITHUB_TOKEN") or "", callees_required=True)
        if arguments.matrix:
            from bringup.cli.plan import check_matrix_filter

            check_matrix_filter(requests, project)
        if not requests or arguments.workflows:
            _explain(declined, stream, nothing_runs=not requests)
        runs, interrupted = _run(requests, project, secrets, arguments, stream) if requests else ([], False)
    result = worst(run.result for run in runs)
    if arguments.json:
        print_json(_as_one(runs) | {"result": result})
    return INTERRUPTED if interrupted else int(result in ("failure", "cancelled"))


def _run(
    requests: Sequence[Request],
    project: Project,
    secrets: Mapping[str, str],
    arguments: argparse.Namespace,
    stream: TextIO,
) -> tuple[list[RunRecord], bool]:
    env = gather(arguments.env_file, arguments.env)
    if any(map(_uses_actions, requests)):
        project.sources().prepare()  # so that edits made from now on do not reach the run
    remove_abandoned(project.home)
    kind, remark = choose_kind(None if arguments.isolation == "auto" else arguments.isolation, project.home)
    if remark:
        print(remark, file=sys.stderr)
    is_live = is_terminal(stream) and not arguments.plain
    if is_live:
        from bringup.cli.live_view import LiveView
    view = LiveView(stream) if is_live else PlainView(stream)
    database = Database(project.home)
    executor = LocalExecutor(
        Site(project.home, project.config, kind, secrets), arguments.jobs or max(2, system.core_count())
    )
    journal = Journal(database, view)
    with closing(
        Engine(Resources(database, project.config, project.sources, secrets), executor, journal, env)
    ) as engine:
        runs = [engine.add(request) for request in requests]
        gc.freeze()
        gc.enable()
        with _cancelling_on_signals(engine) as received, view.showing(runs, journal.lock, engine.cancel):
            engine.drive()
    for run in runs:
        print_report(run, project.home, stream, with_last_lines=is_live)
    return runs, bool(received)


@contextmanager
def _cancelling_on_signals(engine: Engine) -> Iterator[list[int]]:
    received: list[int] = []

    def cancel(number: int, _: object) -> None:
        # A closing terminal and `timeout` send their signals twice; only a person means the second one.
        engine.cancel("it was interrupted", force=number == signal.SIGINT and bool(received))
        received.append(number)

    wanted = [number for number in _SIGNALS if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, cancel) for number in wanted}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _uses_actions(request: Request) -> bool:
    jobs = request.workflow.jobs.values()
    return any(job.call or any(isinstance(step.body, Use) for step in job.steps) for job in jobs)


def _explain(declined: Sequence[Declined], stream: TextIO, *, nothing_runs: bool) -> None:
    for workflow, reason in declined:
        print(printable(f"{workflow.source.path} does not run: {reason}"), file=stream)
    if nothing_runs:
        print(
            "Nothing to run." if declined else "Nothing to run: there is no workflow in .github/workflows.", file=stream
        )


def _as_one(runs: Sequence[RunRecord]) -> dict[str, Any]:
    """Each workflow is a run of its own. Together they go by the first one's id, and `runs` has every id."""
    each = [run.as_json() for run in runs]
    first = each[0] if each else {"id": None, "status": "completed"}
    merged = {**first, "jobs": [job for run in each for job in run["jobs"]]}
    return merged if len(each) == 1 else {**merged, "runs": [run["id"] for run in each]}


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("write a whole number from 1 on")
    return int(text)
