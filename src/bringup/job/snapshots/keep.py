"""Run a step while the snapshot helper watches it, and keep what it did as a snapshot."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit

from bringup.errors import BringupError, explained
from bringup.isolation.paths import is_within
from bringup.isolation.sandbox.machine import SandboxMachine
from bringup.isolation.sandbox.plan import WORK
from bringup.isolation.sandbox.rebuild import lasting_folders
from bringup.isolation.sandbox.snapshot_helper import SnapshotHelper, WatchedStep
from bringup.job.snapshots.effects import saved_effects
from bringup.job.snapshots.reuse import put_back_at_end, shown_path, spare_copy
from bringup.job.snapshots.step import SetupStep
from bringup.secrets.masking import encode
from bringup.system.removal import discard_tree
from bringup.warm.snapshots.conditions import RUN_VARIABLES, is_session_variable
from bringup.warm.snapshots.store import FILES, StepSnapshot, add_snapshot

_IGNORED = "/proc/", "/sys/", "/dev/pts/", "/dev/null/", "/dev/tty/", "/dev/ptmx/", "/etc/resolv.conf/"
# What bringup itself writes for a step, in RUNNER_TEMP.
_IGNORED_IN_TEMP = *(f"step-{digit}" for digit in range(10)), "_runner_file_commands/", "_local_pythons/"
_LOOKUP_SOCKETS = "/run/nslcd/", "/var/lib/sss/pipes/"
_APT_WARNING = re.compile(rb"Some index files failed to download")  # after which apt exits with 0
# These fail as a way of answering, and never because of the network.
_MAY_FAIL = {"which", "test", "[", "grep", "ls", "cat", "rm", "yes", "dpkg-query"}
_INSTALLED_PACKAGES = re.compile(r"/(site-packages|node_modules|\.git)/")
_MAX_SCRIPT_BYTES = 2**17
# Less than this is simply copied.
_LARGE_FILE_COUNT = 300
_LARGE_BYTES = 32 * 2**20


class NotKept(Exception):
    """A step cannot have a snapshot. The message says why."""


def run_and_keep(
    step: SetupStep, machine: SandboxMachine, helper: SnapshotHelper, run: Callable[[], None]
) -> str | None:
    """Run the step and keep a snapshot of it, or else return why none is kept. Raises what `run` raises."""
    job = step.step_run.job
    started, ignored = time.monotonic(), _ignored_paths(step, machine.folders.temp)
    unsearched = [f"{machine.folders.actions}/", "/run/bringup/"]  # no secret of the job is in an action's code
    secrets, subjects = step.secrets(), dict(job.progress.artifact_subjects)
    filled = job.warm_caches.download_folders(step.env) if job.warm_caches else []
    with ExitStack() as watching:
        try:
            watching.enter_context(helper.watching(ignored, unsearched, _as_bytes([*secrets, *RUN_VARIABLES]), filled))
        except OSError as error:
            run()
            return f"its system calls cannot be watched here: {explained(error)}"
        run()
    try:
        if running := helper.running_process():
            raise NotKept(f"it left {running} running")
        watched = helper.stop_watching(exact_sizes=not step.only_installs)
        if job.progress.artifact_subjects != subjects:
            raise NotKept("it declared an artifact")
        _check(step, machine, watched, secrets)
        _keep(step, machine, helper, watched, time.monotonic() - started)
    except NotKept as reason:
        return str(reason)
    except (BringupError, OSError) as error:
        return f"its snapshot cannot be saved: {explained(error)}"
    return None


def _ignored_paths(step: SetupStep, temp: str) -> list[str]:
    """Return the prefixes of the paths that are neither inputs nor changes of the step."""
    ignored = [*_IGNORED, *(f"{temp}/{name}" for name in _IGNORED_IN_TEMP), f"{os.path.dirname(temp)}/_warm/"]
    # Each start of npm writes these anew, and they change no result.
    ignored.append(os.path.join(step.env.get("TMPDIR", "/tmp"), "node-compile-cache/"))
    ignored.append(os.path.join(step.env.get("HOME", "/"), ".npm/_logs/"))
    if step.is_githubs_setup_action:
        ignored.append(f"{step.step_run.github['event_path']}/")
    return ignored


def _check(step: SetupStep, machine: SandboxMachine, watched: WatchedStep, secrets: Collection[str]) -> None:
    """Raise NotKept if the step has done what a snapshot cannot repeat, or should not."""
    step_run, job = step.step_run, step.step_run.job
    if watched.problem:
        raise NotKept(f"its files cannot be followed: {watched.problem}")
    if step_run.effects.command_failed:
        raise NotKept("it failed")
    if job.actions.toolkit and job.actions.toolkit.port in watched.ports:
        raise NotKept("it used the cache or artifacts")
    if step_run.effects.has_masked:
        raise NotKept("it masked a secret")
    if step.only_installs and (failed := [name for name in watched.failed_commands if name not in _MAY_FAIL]):
        raise NotKept(f"{failed[0]} failed in it")
    if _APT_WARNING.search(step_run.log.tail):
        raise NotKept("apt could not download its lists")
    if path := _file_with(secrets, watched.found):
        raise NotKept(f"it read a secret in {shown_path(step, path)}")
    if job.api and urlsplit(job.api.urls["api_url"]).port in watched.ports:
        raise NotKept("it called GitHub's API")
    services: Mapping[str, Any] = job.containers.context.get("services", {})
    for name, service in services.items():
        if any(str(port) in service["ports"].values() for port in watched.ports):
            raise NotKept(f"it connected to the service {name}")
    for path in watched.sockets:
        if not path.startswith(_LOOKUP_SOCKETS):
            raise NotKept(f"it connected to {path}")
    for folder in lasting_folders(machine.plan, machine.own_folders):
        if any(is_within(path, folder) for _, path in watched.changes):
            raise NotKept(f"it wrote to {folder}, which outlasts the job")


def _keep(
    step: SetupStep, machine: SandboxMachine, helper: SnapshotHelper, watched: WatchedStep, seconds: float
) -> None:
    step_run, machine_spec = step.step_run, step.step_run.job.machine_spec
    secrets = step.secrets()
    of_this_run = [value for name in ("GITHUB_SHA", "GITHUB_API_URL") if (value := step.env.get(name))]
    draft = os.path.join(step.own_folder, f"snapshot-{os.urandom(4).hex()}")
    try:
        os.makedirs(files := os.path.join(draft, FILES))
        os.chmod(draft, 0o700)
        saved = helper.save(watched.changes, files, _as_bytes([*secrets, *of_this_run]))
        if path := _file_with(secrets, saved.found):
            raise NotKept(f"it wrote a secret to {shown_path(step, path)}")
        in_work = {path: size for path, size in saved.sizes.items() if is_within(path, WORK)}
        moved = [path for kind, path in watched.changes if kind == "write" and _is_large([in_work.get(path, (0, 0))])]
        size = sum(saved.sizes[path][0] for path in (*saved.sizes, *moved))
        if size > step.settings.quota_bytes / 2:
            raise NotKept("its files take more than half of [warm] quota_gib")
        is_layer = _is_large([saved.sizes[path] for path in saved.sizes.keys() - in_work.keys()])
        details = {
            "inputs": watched.inputs,
            "changes": watched.changes,
            "effects": saved_effects(step_run),
            "checksum": saved.checksum,
            "is_layer": is_layer,
            "copied_bytes": sum(size for size, _ in (in_work if is_layer else saved.sizes).values()),
            "moved": moved,
            "job_started_ns": machine.started_ns,
        }
        text = json.dumps(details, ensure_ascii=False)
        if any(secret in text for secret in secrets):
            raise NotKept("its outputs or variables hold a secret")
        used = [name for name in RUN_VARIABLES if encode(name) in watched.found]
        if saved.found or any(value in text for value in of_this_run):  # it has come by them in some other way
            used = [*RUN_VARIABLES, "GITHUB_API_URL"]
        used += _variables_of_actions(step, machine, watched)
        used += _words_of_scripts(machine, watched)
        used += step.conditions.variables_of_tools(path for path, _, content in watched.inputs if content)
        if step.is_named:  # its programs may have fetched with these what an untrusted job must not get
            used += [name for name, _ in step.undeclared_secrets() if not is_session_variable(name)]
        snapshot = StepSnapshot(
            folder=draft,
            repository=machine_spec.repository,
            used=time.time(),
            step=step_run.name,
            leg=step.leg,
            run=int(step_run.github["run_id"]),
            created=time.time(),
            seconds=seconds,
            size=size,
            conditions=step.conditions.as_stored(used),
        )
        folder = add_snapshot(machine_spec.home, step.key, snapshot, details, step.settings.snapshot_days)
    except BaseException:
        discard_tree(draft, machine_spec.home.folder("trash"))
        raise
    put_back_at_end(step, spare_copy(step, folder, moved))


def _variables_of_actions(step: SetupStep, machine: SandboxMachine, watched: WatchedStep) -> set[str]:
    """Return the run's variables that are named in the files of actions that the step has read."""
    read = [path for path, _, content in watched.inputs if isinstance(content, list)]
    # The library @actions/github names them all. It also reads the event's file, which then counts in their place.
    if step.is_githubs_setup_action or step.step_run.github["event_path"] in read:
        return set()
    names: set[str] = set()
    for path in read:
        if is_within(path, machine.folders.actions) and os.path.isfile(machine.reach(path)):
            with open(machine.reach(path), "rb") as file:
                code = file.read()
            names.update(name for name in RUN_VARIABLES if encode(name) in code)
    return names


def _words_of_scripts(machine: SandboxMachine, watched: WatchedStep) -> set[str]:
    """Return the words of the workspace's small files that the step has read, which may be names of variables."""
    words: set[str] = set()
    for path, attributes, content in watched.inputs:
        was_read = isinstance(content, list) and is_within(path, machine.folders.workspace)
        if was_read and attributes[3] <= _MAX_SCRIPT_BYTES and not _INSTALLED_PACKAGES.search(path):
            with suppress(OSError), open(os.open(machine.reach(path), os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                words.update(re.findall(r"\w+", os.fsdecode(file.read(_MAX_SCRIPT_BYTES))))
    return words


def _is_large(sizes: Collection[tuple[int, int]]) -> bool:
    return sum(size for size, _ in sizes) >= _LARGE_BYTES or sum(count for _, count in sizes) >= _LARGE_FILE_COUNT


def _as_bytes(texts: Collection[str]) -> list[bytes]:
    return list(map(encode, texts))


def _file_with(texts: Collection[str], found: Mapping[bytes, str]) -> str | None:
    return next((found[text] for text in _as_bytes(texts) if text in found), None)
