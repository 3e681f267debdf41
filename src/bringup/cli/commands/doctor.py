"""Check what this machine can do for jobs, and how to fix what it lacks. The exit code is 1 only if nothing can run."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing

from bringup.cli.options.selection import open_project
from bringup.cli.preflight import requirements_of_checkout
from bringup.cli.views.text import Painter, print_json, printable
from bringup.config.home import Home
from bringup.config.model import Config, load_config
from bringup.devices.manager import DeviceManager
from bringup.devices.status import describe_devices
from bringup.errors import BringupError, missing_extra
from bringup.insight.ingest import read_insight_settings
from bringup.isolation.container.diagnosis import diagnose as diagnose_containers
from bringup.isolation.container.diagnosis import engine_answers
from bringup.isolation.container.settings import read_settings as read_container_settings
from bringup.isolation.images.add import check_support
from bringup.isolation.images.store import ImageStore
from bringup.isolation.node import read_node_settings
from bringup.isolation.sandbox.config import read_config as read_sandbox_config
from bringup.isolation.sandbox.probe import diagnose as diagnose_sandbox
from bringup.runs.project_values import ProjectConfig, read_projects
from bringup.store.backup import check_database
from bringup.store.database import Database
from bringup.system import this_machine
from bringup.system.memory import memory_group
from bringup.system.processes import program_output
from bringup.tuples import NamedTuple
from bringup.units import counted, size
from bringup.worker.machine import LocalMachine

_ESSENTIAL = ("git", "state", "configuration")


class CheckResult(NamedTuple):
    """The result of checking one feature of this machine."""

    subject: str
    works: bool
    details: str
    remedy: str = ""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup doctor`."""
    parser.add_argument("--json", action="store_true", help="list the findings as JSON")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup doctor`, and return its exit code."""
    results = list(_run_checks(Home.from_environment()))
    if arguments.json:
        print_json([result._asdict() for result in results])
    else:
        paint, width = Painter(sys.stdout), max(len(result.subject) for result in results)
        for subject, works, details, remedy in results:
            lines = printable(details).splitlines()
            if remedy:
                lines.append(paint(f"→ {remedy}", "yellow"))
            mark, indent = paint.mark("success" if works else "failure"), " " * (width + 4)
            print(f"{mark} {subject:{width}}  " + f"\n{indent}".join(lines))
    return int(any(not result.works for result in results if result.subject in _ESSENTIAL))


def _run_checks(home: Home) -> Iterator[CheckResult]:
    kind = f"{this_machine.OS} {this_machine.architecture()}"
    yield CheckResult("machine", True, f"{this_machine.host_name()}: {kind}, {this_machine.core_count()} cores")
    yield _program("git", (2, 29), "install git 2.29 or newer")
    yield _program("node", (20,), "a job downloads the Node.js that an action asks for; with no network, install it")
    yield _program("git-lfs", (), "install git-lfs, for checkouts with 'lfs: true'")
    try:
        with closing(Database(home)) as database:
            check_database(database)
    except BringupError as error:
        yield CheckResult("state", False, error.cause, error.remedy)
        return
    free = size(shutil.disk_usage(home.path).free)
    yield CheckResult("state", True, f"{home.path}, with {free} free; its database is sound")
    try:
        config = load_config(home)
        _check_other_sections(config)
        yield from _with_configuration(home, config, LocalMachine(home, config).device_manager)
    except BringupError as error:
        yield CheckResult("configuration", False, error.cause, error.remedy)


def _check_other_sections(config: Config) -> None:
    """Raise BringupError for a mistake in a section that is otherwise read only when a job or the server starts."""
    read_sandbox_config(config.settings, os.environ)
    read_container_settings(config.settings)
    read_node_settings(config.settings)
    read_insight_settings(config)
    if "server" not in config.settings and "notify" not in config.settings:
        return
    try:
        from bringup.server.alerts.receivers import read_receivers
        from bringup.server.settings import read_settings as read_server_settings

        read_server_settings(config.settings, fetch_secret=False)
        read_receivers(config.settings)
    except ModuleNotFoundError as error:
        raise missing_extra("the server", error.name, "server") from None


def _with_configuration(home: Home, config: Config, devices: DeviceManager) -> Iterator[CheckResult]:
    path = os.path.join(home.path, "config.toml")
    labels = ", ".join(config.labels) if config.labels else "any that names no other system or processor"
    yield CheckResult("configuration", True, f"{path}{'' if os.path.exists(path) else ' (none yet)'}; labels: {labels}")
    if projects := read_projects(config.settings):
        yield _projects(projects, path)
    yield CheckResult("sandbox", *diagnose_sandbox(home))
    yield (images := _images(home))
    yield _containers(home, config, has_images=images.works)
    with memory_group(2**30) as group:
        remedy = "run as root, in a systemd unit with Delegate=yes, or under 'systemd-run --user --scope'"
        details = "are enforced" if group else "hold jobs back, but nothing keeps a job within its own"
        yield CheckResult("memory shares", bool(group), details, "" if group else remedy)
    yield CheckResult("devices", not devices.out_of_service(), "\n".join(describe_devices(devices)))
    yield from _workflows()


def _images(home: Home) -> CheckResult:
    try:
        check_support(home)
    except BringupError as error:
        return CheckResult("images", False, error.cause, error.remedy)
    if lines := [f"{image.label}: {image.source}, {size(image.size)}" for image in ImageStore(home).images()]:
        return CheckResult("images", True, "\n".join(lines))
    return CheckResult("images", True, "none yet, so jobs have this machine's tools", "bringup image add ubuntu-latest")


def _containers(home: Home, config: Config, *, has_images: bool) -> CheckResult:
    result = CheckResult("containers", *diagnose_containers(home, config.settings))
    if has_images and not engine_answers(config.settings):
        details = f"{result.details}\n'container' jobs run in the sandbox; services and Docker actions need an engine"
        return result._replace(details=details)
    return result


def _workflows() -> Iterator[CheckResult]:
    """Yield what the workflows of the current checkout lack, if this is one."""
    try:
        project = open_project(offline=True)
    except BringupError:
        return
    with closing(project.sources):
        for requirement in requirements_of_checkout(project, []):
            yield CheckResult("workflows", False, requirement.summary(), requirement.remedy)


def _projects(projects: Mapping[str, ProjectConfig], path: str) -> CheckResult:
    """Check the projects of config.toml, without fetching any secret."""
    lines = [
        f"{name}: {counted(len(entries.variables), 'var')}, {counted(len(entries.secrets), 'secret')},"
        f" {counted(len(entries.environments), 'environment')}"
        for name, entries in projects.items()
    ]
    has_values = any(source.kind == "value" for entries in projects.values() for source in entries.all_secrets())
    is_exposed = has_values and os.stat(path).st_mode & 0o044 and os.stat(os.path.dirname(path)).st_mode & 0o011
    remedy = f"others can read the secrets in it: chmod 600 {shlex.quote(path)}" if is_exposed else ""
    return CheckResult("projects", not remedy, "\n".join(lines), remedy)


def _program(name: str, oldest: tuple[int, ...], remedy: str) -> CheckResult:
    try:
        output = program_output([name, "--version"])
    except OSError:
        return CheckResult(name, False, "is not on the PATH", remedy)
    found = re.search(r"[0-9]+(\.[0-9]+)+", output)
    version = found[0] if found else "0"
    is_recent = tuple(map(int, version.split("."))) >= oldest
    return CheckResult(name, is_recent, version, "" if is_recent else remedy)
