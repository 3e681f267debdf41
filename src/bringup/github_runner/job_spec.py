"""Describe a job of GitHub's runner as a JobSpec, so that caches, hooks, results and shells treat it as any other."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bringup.config.model import Config, load_config
from bringup.errors import BringupError
from bringup.expressions.values import value_at
from bringup.git.repository import Repository
from bringup.github_runner.job_message import JobMessage
from bringup.isolation.kept_jobs import KeptJob
from bringup.isolation.protocol import JobMachine
from bringup.isolation.select import choose_isolation
from bringup.job.machine_io import read_file
from bringup.job.spec import JobSpec
from bringup.runs.event import EventContext
from bringup.runs.project_values import ProjectValues
from bringup.runs.request import VarsAndSecrets
from bringup.schedule.messages import CallFrame
from bringup.secrets.trust import Trust
from bringup.store.database import Database
from bringup.store.events import Event
from bringup.worker.job import enter_kept
from bringup.worker.kept_jobs import kept_spec
from bringup.worker.machine import LocalMachine
from bringup.worker.resources import RunResources, SharedSources
from bringup.worker.untrusted_env import untrusted_env
from bringup.workflow.cache_mode import CACHE_MODES

_GITHUB_FIELDS = """actor api_url base_ref event_name head_ref job ref repository run_attempt run_id server_url sha
    workflow workflow_ref""".split()  # noqa: SIM905
_UNKNOWN = Trust(origin="fork")
_MAX_EVENT_MIB = 32


def describe_job(
    name: str, labels: Sequence[str], message: JobMessage, hook_variables: Mapping[str, str] | None, machine: JobMachine
) -> JobSpec:
    """Return the spec of a job that has run no step. Only the hook's variables can make it trusted."""
    told = message.contexts.get("github") or {}
    github: dict[str, Any] = {field: str(told.get(field) or "") for field in _GITHUB_FIELDS} | {"event": {}}
    trust = _UNKNOWN
    if hook_variables:
        github |= {field: hook_variables.get(f"GITHUB_{field.upper()}", "") for field in _GITHUB_FIELDS}
        github["event"] = _read_event(machine, hook_variables)
        trust = _trust(github)
    github["repository"] = github["repository"] or "unknown/unknown"
    job_id = github["job"] or message.job_id
    if not re.fullmatch(r"[A-Za-z][\w-]{0,98}|_[\w-]{0,98}", job_id, re.ASCII) or job_id.startswith("__"):
        job_id = "job"
    # The steps are the runner's business, so a placeholder stands for them.
    job: dict[str, Any] = {"runs-on": list(labels), "steps": [{"run": ":"}]}
    if message.cache_mode in CACHE_MODES:
        job["cache-mode"] = message.cache_mode
    path = github["workflow_ref"].partition("@")[0].split("/", 2)[-1] or github["workflow"]
    contexts = {context: message.contexts.get(context) or {} for context in ("inputs", "matrix")}
    if not message.contexts and name != job_id:
        contexts["matrix"] = {"name": name}  # or the legs of a matrix would share one history
    frame = CallFrame(path, json.dumps({"on": "push", "jobs": {job_id: job}}), job_id, contexts, None)
    return JobSpec(name, (frame,), github, {}, {}, (), trust=trust)


def _read_event(machine: JobMachine, hook_variables: Mapping[str, str]) -> dict[str, Any]:
    try:
        return dict(json.loads(read_file(machine, hook_variables["GITHUB_EVENT_PATH"], "the event", _MAX_EVENT_MIB)))
    except (BringupError, OSError, KeyError, ValueError, TypeError, RecursionError):
        return {}


def _trust(github: Mapping[str, Any]) -> Trust:
    if not (github["repository"] and github["event_name"] and github["event"]):
        return _UNKNOWN
    head = value_at(github, "event", "pull_request", "head", "repo", "full_name")
    if github["event_name"].startswith("pull_request") and not head:
        return _UNKNOWN
    return Trust().for_event(github)


def resources_of(database: Database, config: Config, spec: JobSpec) -> tuple[RunResources, EventContext]:
    """Return the resources and the event of a job. It has no secrets here, and no checkout."""
    github = spec.github
    branch = str(value_at(github, "event", "repository", "default_branch") or "main")
    name, server_url, sha, ref = (github[field] for field in ("repository", "server_url", "sha", "ref"))
    repository = Repository(os.devnull, name, server_url, sha, ref, branch, github["actor"], None, "")
    sources = SharedSources(database.home, repository, config, uncommitted=False, offline=True)
    event_context = EventContext(repository, github["event_name"], ref, github["event"])
    return RunResources(database, config, sources, {}), event_context


def runner_machine(database: Database, config: Config, name: str = "") -> LocalMachine:
    """Return this machine as the runner's jobs use it.

    A runner starts before its job is known, so each inherits only the variables that an untrusted job may have.
    """
    kind, hidden = choose_isolation("sandbox", database.home)[0], ProjectValues(config.settings, "").hidden
    machine = LocalMachine(database.home, config, kind, hidden, name=name)
    machine.environment = untrusted_env(machine.environment, config.untrusted_env)
    return machine


def enter_kept_job(database: Database, kept: KeptJob, command: Sequence[str], emit: Callable[[Event], None]) -> int:
    """Open a shell in a kept job of GitHub's runner, and return its exit code."""
    config = load_config(database.home)
    resources, event_context = resources_of(database, config, kept_spec(kept, {}))
    return enter_kept(runner_machine(database, config), kept, resources, VarsAndSecrets(), event_context, command, emit)
