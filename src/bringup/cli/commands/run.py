"""Run workflows on this machine, each job in a fresh workspace.

actions/checkout gives a job this checkout, uncommitted work included, and never changes it.
Ctrl-C cancels the run and lets its clean-up steps run; a second Ctrl-C kills them.

examples:
  bringup run                                  all that a push starts
  bringup run ci.yml --job test --matrix cc=clang
  bringup run --job 'build (gcc, Debug)' --skip-step 'Upload coverage'
  bringup run --warm --watch                   again on each save, without repeating installs and compilations
  bringup run --event pull_request --secret GITHUB_TOKEN
  bringup run https://github.com/OWNER/REPO/actions/runs/ID    the commit, event and jobs that failed on GitHub

exit codes: 0 success or nothing to run, 1 failed or cancelled, 2 invalid workflow or usage, 130 interrupted
"""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Sequence
from contextlib import closing

from bringup.cli.options.key_values import read_key_values
from bringup.cli.options.run_flags import (
    add_isolation_flag,
    add_run_flags,
    add_warm_flags,
    stream_for,
    wanted_isolation,
)
from bringup.cli.options.selection import add_selecting_flags, names_url, open_project, run_options_of, select
from bringup.config.home import Home
from bringup.git.repository import RepositoryProbe
from bringup.isolation.github_defaults import BUILD_TOOLS
from bringup.isolation.protocol import IsolationKind
from bringup.isolation.select import choose_isolation
from bringup.runs.request import RunRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup run`."""
    add_selecting_flags(parser)
    running = parser.add_argument_group("running")
    add_isolation_flag(running)
    running.add_argument("--committed", action="store_true", help="check out HEAD without the uncommitted work")
    add_warm_flags(running)
    text = "run again whenever a file is saved, and cancel the run under way"
    running.add_argument("--watch", action="store_true", help=text)
    add_run_flags(running)


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup run`, and return its exit code."""
    if names_url(arguments.workflows):
        from bringup.cli.run_url import run_url

        return run_url(arguments)
    if arguments.watch:
        from bringup.cli.watch import watch

        return watch(arguments, [word for word in sys.argv[2:] if word != "--watch"])
    secrets, run_options = read_key_values(arguments.secret_file, arguments.secret), run_options_of(arguments)
    repository_probe = RepositoryProbe(os.getcwd())
    kind, remark = choose_isolation(wanted_isolation(arguments), Home.from_environment())
    # Git and the sandbox's first process are starting on other cores, so now is the time to import the engine.
    from bringup.cli.execute import PendingRun, conclude, execute_runs
    from bringup.cli.views.report import print_skipped_workflows
    from bringup.engine.retention import apply_retention
    from bringup.runs.rerun import StoredInvocation

    project = open_project(repository_probe.answer(), uncommitted=not arguments.committed, offline=arguments.offline)
    with closing(project.sources):
        requests, skipped = select(project, arguments.workflows, run_options, secrets, callees_required=True)
        if arguments.matrix:
            from bringup.cli.options.name_checks import check_matrix_filter

            check_matrix_filter(requests, project)
        print_skipped_workflows(skipped, stream_for(arguments), requests, named=bool(arguments.workflows))
        if not requests:
            return conclude([], as_json=arguments.json)
        apply_retention(project.home, project.config)
        if remark:
            print(remark, file=sys.stderr)
        if _may_lack_something(requests, kind):
            from bringup.cli.preflight import before_run

            before_run(requests, project, kind, may_ask=not arguments.offline and not arguments.json)
        pending_runs = []
        for request in requests:
            invocation = StoredInvocation.of(request, run_options, kind, arguments.committed, secrets)
            pending_runs.append(PendingRun(request, invocation, variables=run_options.variables))
        return execute_runs(pending_runs, project, kind, secrets, arguments)


def _may_lack_something(requests: Sequence[RunRequest], kind: IsolationKind) -> bool:
    """Return whether the workflows have any word that the closer look, which takes time, could warn of."""
    words = r"uses:(?! *actions/(checkout|cache|(up|down)load-artifact)\b)|container|services"
    if kind != "none":
        words += f"|sudo|apt|{BUILD_TOOLS}"
    return any(re.search(words, request.workflow.source.text) for request in requests)
