"""Run this checkout on the server, before it is pushed: HEAD, with the uncommitted work.

Only what the server lacks is sent. The run's ref is refs/uploads/YOU/BRANCH, so it cannot pose as a branch: it gets no
protected secrets, shares no cache entries and sends no status. Ctrl-C cancels it.

examples:
  bringup submit                               all that a push starts
  bringup submit ci.yml --job test --matrix card=n300
  bringup wait $(bringup submit nightly.yml --detach)
"""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import closing

from bringup.cli.backend import open_server
from bringup.cli.execute import conclude
from bringup.cli.follow import follow
from bringup.cli.options.name_checks import check_filters
from bringup.cli.options.run_flags import add_view_flags, add_warm_flags
from bringup.cli.options.selection import (
    Project,
    add_selecting_flags,
    open_project,
    run_options_of,
    select,
    workflow_paths,
)
from bringup.cli.options.subcommands import add_repo_flag, chosen_repo
from bringup.cli.uploads import branch_of, send_commit, start_runs
from bringup.cli.views.report import print_skipped_workflows
from bringup.cli.views.text import print_json, print_note
from bringup.client.bundle import GitBundle
from bringup.errors import BringupError
from bringup.runs.request import RunOptions, RunRequest
from bringup.runs.workflow_files import WORKFLOWS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup submit`."""
    add_selecting_flags(parser, for_server=True)
    sending = parser.add_argument_group("sending")
    add_repo_flag(sending)
    sending.add_argument("--committed", action="store_true", help="send HEAD without the uncommitted work")
    sending.add_argument("--detach", action="store_true", help="only print the id of each run")
    add_warm_flags(sending)
    add_view_flags(sending)


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup submit`, and return its exit code."""
    server, run_options = open_server(), run_options_of(arguments)._replace(filters=False)
    project = open_project(uncommitted=not arguments.committed)
    repo = chosen_repo(server.api, arguments.repo)
    with closing(project.sources):
        bundle = GitBundle(project.sources())
        if not (requests := _select(project, bundle, arguments.workflows, run_options)):
            return conclude([], as_json=arguments.json)
        send_commit(server.api, repo, bundle)
    branch = branch_of(project.repository)
    started = start_runs(server.api, repo, bundle.sha, branch, requests, run_options)
    runs = [server.record_of(described) for described in started]
    for run in started:
        print_note(f"Run {run['id']}, {run['name']}: {run['url']}")
    if not arguments.detach:
        return follow(server, runs, arguments)
    if arguments.json:
        print_json(started)
    else:
        print("\n".join(run["id"] for run in started))
    return 0


def _select(project: Project, bundle: GitBundle, names: list[str], run_options: RunOptions) -> list[RunRequest]:
    """Select the workflows here, so that mistakes are shown as `run` shows them, and before anything is sent."""
    root, files = project.repository.root, bundle.export_workflows()
    named_paths = workflow_paths(names, root) if names else []
    paths = []
    for named in named_paths:
        paths.append(os.path.join(files, WORKFLOWS, os.path.basename(named)))
        if os.path.realpath(os.path.dirname(named)) != os.path.realpath(os.path.join(root, WORKFLOWS)):
            raise BringupError(f"{named} is not in {WORKFLOWS}", "a server runs only the workflows there")
        if not os.path.exists(paths[-1]):
            raise BringupError(f"{os.path.basename(named)} is not in what would be sent", "commit it")
    project = project._replace(files=files)
    requests, skipped = select(project, paths, run_options, {}, callees_required=False)
    check_filters(requests, project, run_options.skip_steps)
    print_skipped_workflows(skipped, sys.stderr, requests, named=bool(names))
    return requests
