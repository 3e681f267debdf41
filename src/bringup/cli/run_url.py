"""Run on this machine what a run or a job on GitHub ran, for `bringup run URL` and `bringup plan URL`."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial

from bringup.cli.execute import PendingRun, execute_runs
from bringup.cli.options.key_values import read_key_values
from bringup.cli.options.name_checks import check_matrix_filter, planned_legs
from bringup.cli.options.run_flags import wanted_isolation
from bringup.cli.options.selection import Project, open_project, run_options_of, select
from bringup.cli.preflight import before_run
from bringup.cli.views.text import print_note, printable
from bringup.config.home import Home
from bringup.config.model import Config, load_config
from bringup.engine.retention import apply_retention
from bringup.errors import BringupError
from bringup.expressions.values import find_key, look_up
from bringup.git.command import Git
from bringup.git.remote import GitCredentials, Remote
from bringup.git.repository import open_repository
from bringup.git.source_cache import SourceCache
from bringup.git.urls import GITHUB, RepoUrl, parse_url
from bringup.isolation.protocol import IsolationKind
from bringup.isolation.select import choose_isolation
from bringup.runs.from_github.api import GitHubJob, GitHubRun, RunReader
from bringup.runs.from_github.clone import CachedClone
from bringup.runs.from_github.commit import find_commit
from bringup.runs.from_github.payload import rebuild_payload, unknown_inputs, unknown_values
from bringup.runs.from_github.url import RunUrl, parse_run_url
from bringup.runs.job_names import UnknownJob, name_patterns
from bringup.runs.project_values import TOKEN, ProjectValues
from bringup.runs.request import RunOptions, RunRequest, only_request
from bringup.runs.rerun import StoredInvocation
from bringup.runs.workflow_files import read_workflow_file
from bringup.schedule.selection import job_path_of
from bringup.store.records import RunRecord
from bringup.tuples import NamedTuple
from bringup.workflow.model import Workflow

_MAY_DIFFER = "a variable, an input or the payload may differ from GitHub's, so pass --var, --input or --payload"


class UrlSelection(NamedTuple):
    """The run that repeats one on GitHub."""

    project: Project
    request: RunRequest
    run_options: RunOptions
    secrets: Mapping[str, str]  # those of the command line that its jobs may have
    is_from_fork: bool


def run_url(arguments: argparse.Namespace) -> int:
    """Run `bringup run URL`, and return its exit code."""
    with select_by_url(arguments) as (project, request, run_options, secrets, is_from_fork):
        check_matrix_filter([request], project)
        _check_runnable(request, project)
        kind = _isolation(arguments, project.home, is_from_fork)
        apply_retention(project.home, project.config)
        before_run([request], project, kind, may_ask=not arguments.json)
        invocation = StoredInvocation.of(request, run_options, kind, True, secrets)
        pending = PendingRun(request, invocation, variables=run_options.variables)
        return execute_runs([pending], project, kind, secrets, arguments, partial(_check_ran, request))


@contextmanager
def select_by_url(arguments: argparse.Namespace) -> Iterator[UrlSelection]:
    """Fetch the commit of the URL's run, say what cannot be learned of it, and yield the run that repeats it."""
    url, given = _url_of(arguments), run_options_of(arguments)
    secrets = read_key_values(arguments.secret_file, arguments.secret)
    home = Home.from_environment()
    config, (local_clone, remotes) = load_config(home), _current_clone()
    token = _token(url.repository, config, remotes, secrets)
    reader = RunReader(url, token)
    run = reader.run()
    _configured_values(run.address, config, remotes)  # the server may have given the repository another name
    jobs = run.jobs if url.job or given.jobs else _failed_jobs(run)

    with closing(SourceCache(home)) as source_cache:
        print_note(f"Fetching {run.address.url}")
        remote = Remote(run.address.url, GitCredentials(run.address.server_url, token), redirects_token=False)
        clone = CachedClone(source_cache, remote)
        clone.update(local_clone if run.address.url.lower() in [one.url.lower() for one in remotes] else None)
        commit = find_commit(run, jobs, reader, clone)
        repository = open_repository(clone.check_out(commit.sha, run.id))
        repository = repository._replace(
            ref=commit.ref,
            actor=run.actor,
            default_branch=run.repository.get("default_branch") or repository.default_branch,
            uses_machine_logins=not run.is_from_fork,
        )
        print_note(f"Run {run.id} on GitHub: {run.path} · {run.event} · {commit.ref} · {commit.sha[:12]}")
        if run.is_from_fork and run.event != "pull_request_target":
            print_note("This is a fork's code. It runs isolated, and gets no secret, token or login of yours.")
            secrets = {}

        workflow = _workflow(run, repository.root)
        inputs = workflow.triggers[run.event].inputs if run.event == "workflow_dispatch" else ()
        _print_unknown([commit.caveat] if commit.caveat else [], unknown_inputs(inputs, given))
        payload = rebuild_payload(run, commit, repository, given.payload or {})
        run_options = given._replace(event=run.event, ref=given.ref or commit.ref, payload=payload)
        project = open_project(repository, uncommitted=False)
        with closing(project.sources):
            if not given.jobs:
                run_options = run_options._replace(jobs=_job_names(project, workflow, jobs, run_options, secrets))
            request = _request(project, workflow, run_options, secrets)
            configured = project.values.entries.secrets if project.values else {}
            _print_unknown(unknown_values(run, request, given, [*secrets, *configured]))
            yield UrlSelection(project, request, run_options, secrets, run.is_from_fork)


def _url_of(arguments: argparse.Namespace) -> RunUrl:
    if len(arguments.workflows) > 1:
        raise BringupError("a URL names its own workflow", "give one URL, and no other workflow")
    for flag in "event", "watch", "offline":
        if getattr(arguments, flag, None):
            raise BringupError(f"--{flag} cannot go with a URL", "leave it out, or check out the commit and run that")
    return parse_run_url(arguments.workflows[0])


def _current_clone() -> tuple[str | None, list[RepoUrl]]:
    """Return the root of the checkout that the user is in, if any, and the addresses of its remotes."""
    with suppress(BringupError, FileNotFoundError):
        repository = open_repository(os.getcwd())
        settings = Git(repository.root).ask("config", "--get-regexp", r"^remote\..*\.url$").splitlines()
        others = [address for line in settings if (address := parse_url(line.partition(" ")[2]))]
        return repository.root, [RepoUrl(repository.server_url, repository.name), *others]
    return None, []


def _token(address: RepoUrl, config: Config, remotes: Sequence[RepoUrl], secrets: Mapping[str, str]) -> str:
    values = _configured_values(address, config, remotes)
    return look_up(values.secrets([TOKEN.lower()], secrets), TOKEN) or ""


def _configured_values(address: RepoUrl, config: Config, remotes: Sequence[RepoUrl]) -> ProjectValues:
    """Return what config.toml has for a repository. It names no host, so a URL alone does not get its secrets."""
    values = ProjectValues(config.settings, address.name)
    if values.entries.all_secrets() and address.server_url not in ([one.server_url for one in remotes] or [GITHUB]):
        cause = f"config.toml has secrets for {address.name}, which may not be meant for {address.server_url}"
        raise BringupError(cause, "if they are, run this in a clone from there")
    return values


def _failed_jobs(run: GitHubRun) -> list[GitHubJob]:
    """Return the jobs that failed, or else those that were cancelled, as one is that runs out of time."""
    for conclusions in ("failure", "timed_out"), ("cancelled",):
        if jobs := [job for job in run.jobs if job.conclusion in conclusions]:
            return jobs
    so_far = "" if all(job.conclusion for job in run.jobs) else " so far"
    raise BringupError(f"no job of run {run.id} has failed{so_far}", "give the URL of a job, or name one with --job")


def _workflow(run: GitHubRun, root: str) -> Workflow:
    path = os.path.join(root, run.path)
    if not (re.fullmatch(r"\.github/workflows/[^/\0]+", run.path) and os.path.isfile(path)):
        cause = f"the commit of run {run.id} has no workflow {printable(run.path)}"
        raise BringupError(
            cause, "a workflow of GitHub's own, or one that a ruleset requires, cannot be run by its URL"
        )
    workflow = read_workflow_file(path, root)
    if run.event not in workflow.triggers:
        raise BringupError(f"'{printable(run.event)}' does not start {printable(run.path)} at this commit")
    return workflow


def _request(project: Project, workflow: Workflow, run_options: RunOptions, secrets: Mapping[str, str]) -> RunRequest:
    path = os.path.join(project.files, workflow.source.path)
    return only_request(*select(project, [path], run_options, secrets, callees_required=True))


def _job_names(
    project: Project, workflow: Workflow, jobs: Sequence[GitHubJob], options: RunOptions, secrets: Mapping[str, str]
) -> list[str]:
    """Return what --job would take for GitHub's jobs. One that the workflow lacks is reported and left out."""
    names = list(dict.fromkeys(name for job in jobs for name in _as_job_flags(workflow, job.name)))
    while names:
        try:
            _request(project, workflow, options._replace(jobs=names), secrets)
            return names
        except UnknownJob as error:
            names.remove(error.name)
            print_note(f"Not run: GitHub's job '{error.name}' is not among the legs here.")
    raise BringupError("no job of the run matches a leg of its workflow", f"{_MAY_DIFFER}, or choose with --job")


def _as_job_flags(workflow: Workflow, name: str) -> list[str]:
    """Return a job's name, unless --job would take that for the id of another job. Then return the ids."""
    job = find_key(workflow.jobs, name)
    fitting = [pattern.path for pattern in name_patterns(workflow) if pattern.fits(name)]
    return fitting if job and fitting and job not in fitting else [name]


def _is_named(request: RunRequest, job: str) -> bool:
    """Tell whether a job was asked for, is called by one that was, or would have called one."""
    paths = [job_path_of(key) for keys in request.named_jobs.values() for key in keys]
    return any(f"{path}/".startswith(f"{job}/") or job.startswith(f"{path}/") for path in paths)


def _check_runnable(request: RunRequest, project: Project) -> None:
    """Report the selected legs that would not run here, and refuse a run that is left with none."""
    legs = [planned for planned in planned_legs(request, project) if _is_named(request, planned.leg.job)]
    reasons = [printable(f"'{planned.leg.name}': {planned.reason}") for planned in legs if planned.reason]
    if len(reasons) == len(legs):
        remedy = _MAY_DIFFER if any("its condition" in reason for reason in reasons) else ""
        raise BringupError(f"this machine would not run {'; '.join(reasons)}", remedy)
    for reason in reasons:
        print_note(f"Not run: {reason}.")


def _check_ran(request: RunRequest, runs: Sequence[RunRecord]) -> None:
    """Refuse to end in success when only the needed jobs ran, which some conditions show only at run time."""
    (run,) = runs
    jobs = [job for job in run.jobs.values() if _is_named(request, job.leg.job)]
    if run.result in ("success", "skipped") and all(job.result == "skipped" for job in jobs):
        raise BringupError("the jobs that were asked for were skipped here", "the report above says why")


def _isolation(arguments: argparse.Namespace, home: Home, is_from_fork: bool) -> IsolationKind:
    wanted = wanted_isolation(arguments)
    if is_from_fork and wanted == "none":
        remedy = "leave out --isolation none; or read the code, check it out, and run that"
        raise BringupError("a fork's pull request does not run without isolation", remedy)
    kind, remark = choose_isolation(wanted or ("sandbox" if is_from_fork else None), home)
    if remark:
        print_note(remark)
    return kind


def _print_unknown(*groups: Iterable[str]) -> None:
    for group in groups:
        for line in group:
            print_note(f"GitHub does not tell {line}.")
