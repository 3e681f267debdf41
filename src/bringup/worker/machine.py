"""Give jobs what this machine has: devices, folders, a tool cache and an environment, within its limits."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack

from bringup.config.blobs import credential_variables
from bringup.config.home import Home
from bringup.config.model import Config
from bringup.devices.device import Device
from bringup.devices.lease import Lease
from bringup.devices.manager import DeviceManager
from bringup.git.command import REPOSITORY_VARIABLES
from bringup.isolation.images.image import CONTAINER_PREFIX, Image
from bringup.isolation.images.store import ImageStore
from bringup.isolation.protocol import Folders, IsolationKind, MachineSpec
from bringup.isolation.tool_cache import TOOL_FOLDER, ToolCache
from bringup.isolation.work_folder import WorkFolder
from bringup.job.logs.step_log import StepLog
from bringup.job.spec import Hooks
from bringup.store.events import Waiting
from bringup.system import this_machine
from bringup.system.locks import locked
from bringup.system.memory import memory_group
from bringup.system.stop_token import StopToken
from bringup.worker.labels import why_not_here

# What a CI system or a git hook that started bringup has set, which would mislead a job about where it is.
_FOREIGN_PREFIXES = ("GITHUB_", "RUNNER_", "ACTIONS_", "INPUT_", "STATE_")
_FOREIGN = {"BRINGUP_TOKEN", "TEMPORAL_API_KEY", "OLDPWD", "PWD", *REPOSITORY_VARIABLES}
_HOOK_SHELLS = {".ps1": "pwsh -File", ".sh": "bash -e -o pipefail"}


class LocalMachine:
    """This is the machine that bringup runs on, as its jobs use it.

    Jobs inherit the environment, but for the `hidden` variables, which hold secrets; an untrusted one gets
    only an allow-list of it. `name` is an agent's, and by default the host's.
    With `runs_server_jobs` it is a server's or an agent's, where a job is tried again after bringup was killed.
    """

    def __init__(
        self,
        home: Home,
        config: Config,
        kind: IsolationKind = "none",
        hidden: Collection[str] = (),
        *,
        name: str = "",
        runs_server_jobs: bool = False,
    ) -> None:
        self.home = home
        self.config = config
        self.kind = kind
        self.images = ImageStore(home)
        self.name = name or this_machine.host_name()
        self._runs_server_jobs = runs_server_jobs
        # A server or an agent checks its devices itself, and its admin could not restore another home's quarantine.
        heeds_other_homes = not runs_server_jobs
        self.device_manager = DeviceManager(home, config.settings, config.limits, heeds_other_homes=heeds_other_homes)
        self.keeps_jobs = config.retention.kept_days > 0 and config.retention.kept_gib > 0
        hidden = {*hidden, *credential_variables(config.settings)}
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not (name.startswith(_FOREIGN_PREFIXES) or name in _FOREIGN or name in hidden)
        }
        machine = config.settings.section("machine")
        self.hooks = Hooks(
            before=_hook_commands(machine.string("before_job"), "ACTIONS_RUNNER_HOOK_JOB_STARTED"),
            after=_hook_commands(machine.string("after_job"), "ACTIONS_RUNNER_HOOK_JOB_COMPLETED"),
            minutes=machine.number("hook_minutes", 10),
            on_failure=self.device_manager.take_out_of_service,
            environment=self.environment,
        )

    def proxy_logins(self) -> list[str]:
        """Return the USER:PASSWORD of each proxy that jobs inherit, to be masked as a secret."""
        urls = [value for name, value in self.environment.items() if name.lower().endswith("_proxy")]
        logins = [url.split("://", 1)[-1].rpartition("@")[0] for url in urls]
        return [login for login in logins if login.partition(":")[2]]

    def why_not_here(self, labels: Sequence[str]) -> str | None:
        """Say why this machine cannot take a job with these labels, or return None if it can."""
        others = [label for label in labels if label.lower() not in (*self.device_manager.labels, *self.image_labels())]
        return why_not_here(others, self.config.labels, this_machine.OS, this_machine.architecture())

    def image_labels(self) -> list[str]:
        """Return the labels that have an image, in the store or for a container."""
        stored = [] if self.kind == "none" else self.images.labels()
        return [*(label for label in stored if not label.startswith(CONTAINER_PREFIX)), *self.container_labels()]

    def image_for(self, labels: Sequence[str]) -> Image | None:
        """Return the image that a job with these labels runs on, unless it has a container."""
        return None if self.kind == "none" else self.images.find(labels)

    def container_labels(self) -> list[str]:
        """Return the labels that config.toml maps to container images, in lower case."""
        return [label.lower() for label in self.config.settings.section("containers").section("labels")]

    def machine_spec(self, held: ExitStack, work: WorkFolder, repository: str) -> MachineSpec:
        """Return the MachineSpec of a job. All that it names is the job's until `held` closes."""
        tools = ToolCache(self.home, repository, work.path)
        held.callback(tools.release)
        folders = work.lay_out(repository, tools.path)
        return self.awaiting_spec(work)._replace(
            repository=repository, folders=folders, settle_tools=tools.settle, tools=tools, awaits_job=False
        )

    def awaiting_spec(self, work: WorkFolder) -> MachineSpec:
        """Return the part of a MachineSpec that is known before the job is."""
        return MachineSpec(
            kind=self.kind,
            home=self.home,
            settings=self.config.settings,
            repository="",
            labels=(),
            work=work.path,
            folders=Folders(work.path, work.path, os.path.join(work.path, TOOL_FOLDER), work.path),
            environment=self.environment,
            machine_name=self.name,
            settle_tools=lambda _: None,
            awaits_job=True,
            warm=self.config.warm,
        )

    def lock_against_previous_try(self, held: ExitStack, job: str, stop: StopToken) -> tuple[int, ...]:
        """Wait until the last process of an earlier try is gone. Returns a descriptor that tells the next try so."""
        if not self._runs_server_jobs:
            return ()
        from bringup.git.origin import digest

        path = os.path.join(self.home.folder("owners"), f"job-{digest(f'{self.name} {job}')}")  # agents may share it
        lock = held.enter_context(locked(path, stop=stop))
        held.callback(os.unlink, path)
        return (lock.descriptor,)

    def acquire_lease(
        self,
        labels: Sequence[str],
        holder: str,
        stop: StopToken,
        log: StepLog,
        *,
        show_wait: Callable[[str], None],
        avoid: Collection[str] = (),
        busy_seconds: float = math.inf,
        named: Sequence[Device] = (),
    ) -> Lease:
        """Wait for a job's lease, as `DeviceManager.acquire` does.

        What the devices report until then goes to `show_wait`, and is recorded as the reason for the wait.
        What they report later goes to the log.
        """
        lease = None

        def tell(sentence: str) -> None:
            if lease:
                log.note(sentence)
            else:
                show_wait(sentence)
                log.emit(Waiting(sentence.removeprefix("Waiting ").removesuffix(".")))

        lease = self.device_manager.acquire(
            labels, holder=holder, stop=stop, tell=tell, avoid=avoid, busy_seconds=busy_seconds, named=named
        )
        return lease

    def with_lease(self, held: ExitStack, machine_spec: MachineSpec, lease: Lease) -> MachineSpec:
        """Return a MachineSpec with the devices, cores and memory of a lease."""
        cgroup = held.enter_context(memory_group(lease.memory_bytes))
        return machine_spec._replace(
            environment={**machine_spec.environment, **lease.env},
            granted=lease.confined_env,
            devices=lease.nodes,
            device_mounts=lease.mounts,
            withheld=lease.withheld,
            leases=lease.descriptors,
            limits=self.config.limits._replace(cores=lease.cores, memory_bytes=lease.memory_bytes, cgroup=cgroup),
        )


def _hook_commands(configured: str, variable: str) -> list[str]:
    """Return a hook's commands, from config.toml and from the variable of GitHub's runner.

    That variable names a script, which runs with the shell that its extension implies.
    """
    commands = [configured] if configured else []
    if script := os.environ.get(variable):
        shell = _HOOK_SHELLS.get(os.path.splitext(script)[1], "")
        commands.append(f"{shell} {shlex.quote(script)}".lstrip())
    return commands
