"""Find the commit that broke a workflow, a job or a test, or that moved a metric, and print its id last.

Commits that do not build are skipped, and flaky or noisy results are repeated until the answer is 99% sure. The
checkout stays as it is, and its uncommitted work is left out. After Ctrl-C, the same command goes on from the
stored results. After 'bringup login', or with BRINGUP_URL set, the runs are made on that server.

examples:
  bringup bisect ci.yml --good v1.4 --bad HEAD
  bringup bisect ci.yml --good main~40 --bad main --job test --matrix cc=clang --test dma/strides
  bringup bisect perf.yml --good v1.4 --bad v1.5 --metric BM_matmul/512

exit codes: 0 found, 1 no single first bad commit was found, 2 invalid workflow or usage, 130 interrupted
"""

from __future__ import annotations

import argparse
import sys
from contextlib import closing

from bringup.cli.backend import open_backend
from bringup.cli.bisect_plan import BisectPlan
from bringup.cli.bisect_runners import LocalRunner, RemoteRunner
from bringup.cli.options.run_flags import (
    add_isolation_flag,
    add_run_flags,
    add_warm_flags,
    stream_for,
    wanted_isolation,
    whole_number,
)
from bringup.cli.options.selection import Project, add_selecting_flags, open_project
from bringup.cli.options.subcommands import add_repo_flag
from bringup.cli.views.bisect import BisectView, as_json
from bringup.cli.views.text import print_json
from bringup.client.remote import RemoteBackend
from bringup.errors import BringupError
from bringup.git.command import Git
from bringup.insight.bisect.bisection import Bisection, BisectRunner
from bringup.insight.bisect.commits import graph_between
from bringup.insight.bisect.evidence import Evidence, ReportedEvidence, StoredEvidence
from bringup.insight.bisect.failing_job import FailingJob
from bringup.insight.bisect.failing_test import FailingTest
from bringup.insight.bisect.graph import CommitGraph
from bringup.insight.bisect.moved_metric import MovedMetric
from bringup.insight.bisect.symptoms import Symptom
from bringup.isolation.select import choose_isolation

_WIDTH = 3  # three commits at once halve the rounds; it takes seven to save a further third


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup bisect`."""
    search = parser.add_argument_group("the search")
    search.add_argument("--good", metavar="REV", required=True, help="name a commit that works")
    search.add_argument("--bad", metavar="REV", required=True, help="name a later commit that is broken")
    symptom = search.add_mutually_exclusive_group()
    symptom.add_argument("--test", metavar="NAME", help="look for this test's failure; a part of its name will do")
    symptom.add_argument("--metric", metavar="NAME", help="look for this metric's move; a part of its name will do")
    search.add_argument("--device", metavar="ID", default="", help="run the jobs that --job names on this device")
    search.add_argument("--first-parent", action="store_true", help="take each merged branch as one commit")
    text = "choose whose workflow runs (default: each commit's, unless yours is new or differs from the bad one's)"
    search.add_argument("--workflow-from", choices=["commit", "checkout"], help=text)
    search.add_argument("--fresh", action="store_true", help="use no stored results")
    text = "stop after N runs (default: 150)"
    search.add_argument("--max-runs", metavar="N", type=whole_number, default=150, help=text)
    add_selecting_flags(parser, one_workflow=True)
    running = parser.add_argument_group("running")
    add_isolation_flag(running)
    running.add_argument("--committed", action="store_true", help="has no effect, since uncommitted work is left out")
    add_repo_flag(running)
    add_warm_flags(running)
    add_run_flags(running)


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup bisect`, and return its exit code."""
    if arguments.breaks:
        raise BringupError("a bisection cannot stop at a step", "use --break with 'bringup run'")
    if "" in (arguments.test, arguments.metric):
        raise BringupError("the name of a test or a metric cannot be empty")
    if arguments.device and not arguments.job:
        raise BringupError("--device needs to know which job is to have it", "name that job with --job")
    project = open_project(uncommitted=False, offline=arguments.offline)
    git = Git(project.repository.root)
    graph = graph_between(git, arguments.good, arguments.bad, first_parent=arguments.first_parent)
    view = BisectView(stream_for(arguments), project)
    with closing(project.sources):
        plan, runner, evidence = _prepare(project, graph, arguments)
        bisection = Bisection(graph, _symptom(evidence, arguments))
        view.begin(graph, plan.describe())
        try:
            answer = bisection.run(runner, arguments.jobs or _WIDTH, arguments.max_runs, view.show_round)
        except KeyboardInterrupt:
            print("Interrupted. The same command, without --fresh, goes on from here.", file=sys.stderr)
            raise
    view.conclude(bisection, answer, uses_own_workflows=plan.uses_own_workflows)
    if arguments.json:
        print_json(as_json(bisection, answer, project.repository))
    elif answer.outcome == "found":
        print(answer.commits[0])
    return int(answer.outcome != "found")


def _prepare(
    project: Project, graph: CommitGraph, arguments: argparse.Namespace
) -> tuple[BisectPlan, BisectRunner, Evidence]:
    backend = open_backend()
    if isinstance(backend, RemoteBackend):
        plan = BisectPlan(project, graph, arguments, None)
        return plan, RemoteRunner(plan, backend, graph, arguments), ReportedEvidence(backend.findings)
    if arguments.repo:
        raise BringupError("--repo is for a server", "run 'bringup login URL', or set BRINGUP_URL")
    kind, remark = choose_isolation(wanted_isolation(arguments), project.home)
    if remark:
        print(remark, file=sys.stderr)
    plan, database = BisectPlan(project, graph, arguments, kind), backend.database
    return plan, LocalRunner(plan, database, arguments), StoredEvidence(database)


def _symptom(evidence: Evidence, arguments: argparse.Namespace) -> Symptom:
    if arguments.metric:
        return MovedMetric(evidence, arguments.metric)
    return FailingTest(evidence, arguments.test) if arguments.test else FailingJob(arguments.job)
