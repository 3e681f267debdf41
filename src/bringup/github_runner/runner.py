"""Start one just-in-time runner in a sandbox that has no device yet, and no folder that outlasts it."""

from __future__ import annotations

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager

from bringup.devices.lease import Lease
from bringup.github_runner.containers import engine_volume, removing_containers
from bringup.github_runner.hook import JobStartedHook
from bringup.github_runner.installation import RunnerInstallation
from bringup.github_runner.job_log import JobLogPages
from bringup.github_runner.listener import RunnerListener
from bringup.github_runner.pools import RunnerPool
from bringup.github_runner.registrations import Registrations
from bringup.isolation.engine_socket import is_engine_socket, with_socket_proxies
from bringup.isolation.sandbox.config import read_config
from bringup.isolation.sandbox.layers import FOLDER
from bringup.isolation.sandbox.machine import SandboxMachine
from bringup.isolation.sandbox.plan import WORK
from bringup.isolation.sandbox.probe import probe_sandbox
from bringup.isolation.work_folder import WorkFolder
from bringup.job.results.report_files import open_no_follow
from bringup.secrets.trust import Trust
from bringup.system.files import write_private
from bringup.system.removal import remove_tree
from bringup.worker.machine import LocalMachine

# Few images have the ICU library that .NET looks for.
_WITHOUT_ICU = {
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
    "DOTNET_SYSTEM_GLOBALIZATION_PREDEFINED_CULTURES_ONLY": "0",
}


class JitRunner:
    """This is a runner that is registered and listens, until it is closed."""

    def __init__(
        self,
        machine: LocalMachine,
        pool: RunnerPool,
        installation: AbstractContextManager[RunnerInstallation],
        registrations: Registrations,
    ) -> None:
        self.pool = pool
        self.warnings: list[str] = []  # for the job's log
        self._may_use_engine = False
        self._containers = ExitStack()
        with ExitStack() as registered, ExitStack() as held:
            installed = held.enter_context(installation)
            if image := machine.image_for(pool.labels):
                held.enter_context(machine.images.using(image))
            self.work = held.enter_context(closing(WorkFolder.fresh(machine.home, "github-runner", "")))
            self._own_folder = os.path.join(self.work.path, FOLDER, "runner")
            os.makedirs(self._own_folder)
            self.hook = held.enter_context(closing(JobStartedHook(self._own_folder, installed.root)))
            self.pages = held.enter_context(closing(JobLogPages(self._own_folder)))
            no_lease = Lease(None, [], machine.device_manager.devices)
            spec = machine.awaiting_spec(self.work)._replace(
                labels=pool.labels,
                image=image,
                trust=Trust(origin="fork"),
                volumes=installed.lay_out(self._own_folder, sees_host=not image),
                withheld=no_lease.withheld,
                granted=dict.fromkeys(no_lease.env),
                limits=machine.config.limits,
            )
            config = read_config(spec.settings, spec.environment)
            self._engine = engine_volume(config)
            if self._engine:
                spec = spec._replace(volumes=[*spec.volumes, self._engine])
            spec = with_socket_proxies(held, spec, self.warnings.append, lambda: self._may_use_engine)
            # Only the proxies are mounted, so that no job finds the engine's own socket beneath one.
            config = config._replace(share=tuple(path for path in config.share if not is_engine_socket(path)))
            self.machine_spec = spec._replace(volumes=[one for one in spec.volumes if not is_engine_socket(one.source)])
            self.sandbox = SandboxMachine(self.machine_spec, config, probe_sandbox(machine.home).fallback_dir)
            held.callback(self.sandbox.close)
            self.registration = registered.enter_context(closing(registrations.add(pool.labels)))
            # On the command line or in the environment, it would show in /proc.
            jit_config = _with_work_folder(self.registration.jit_config)
            write_private(f"{self._own_folder}/.env", f"ACTIONS_RUNNER_INPUT_JITCONFIG={jit_config}\n")
            env = {**self.hook.env, "RUNNER_TOOL_CACHE": self.sandbox.folders.tool_cache}
            self.listener = RunnerListener(self.sandbox, installed, env | _WITHOUT_ICU if image else env)
            self._held, self._registered = held.pop_all(), registered.pop_all()

    @property
    def has_job(self) -> bool:
        """Return whether it has taken a job. The hook shows that even if a new release words its output otherwise."""
        return self.listener.job_name is not None or self.hook.has_started

    @property
    def has_engine(self) -> bool:
        """Return whether [sandbox] shares a container engine."""
        return self._engine is not None

    def allow_engine(self, leases: Sequence[int]) -> None:
        """Let the job use the container engine. Its leases last until its containers are removed."""
        assert self._engine
        with open(f"{self._own_folder}/.runner", encoding="utf-8-sig", newline="", opener=open_no_follow) as file:
            settings = file.read(2**16)
        self._containers.enter_context(removing_containers(self.machine_spec.home, self._engine, settings, leases))
        self._may_use_engine = True

    @contextmanager
    def running_job(self) -> Iterator[None]:
        """End the job's processes and containers after the block."""
        with self._containers:
            try:
                yield
            finally:
                self.end_processes()

    def end_processes(self) -> None:
        """End the sandbox, and read the rest of what the runner has printed."""
        self.sandbox.close()
        self.listener.read_rest()

    def remove_own_files(self) -> None:
        """Remove the runner's credentials and logs, which must not be kept with a job."""
        remove_tree(self._own_folder)

    def release(self) -> None:
        """End the sandbox, and remove the files or move them among the kept jobs."""
        self._held.close()

    def close(self) -> None:
        """Release all, and remove the registration. That comes last, since GitHub may be slow."""
        with self._registered:
            self.release()


def _with_work_folder(jit_config: str) -> str:
    """Return a runner's configuration with the sandbox's work folder. GitHub's API takes only a relative one."""
    try:
        files = json.loads(b64decode(jit_config))
        settings = json.loads(b64decode(files[".runner"]))
        settings = {name: value for name, value in settings.items() if name.lower() != "workfolder"}
    except (ValueError, LookupError, TypeError, AttributeError):
        return jit_config  # the runner says what is wrong with it
    files[".runner"] = b64encode(json.dumps({**settings, "workFolder": WORK}).encode()).decode()
    return b64encode(json.dumps(files).encode()).decode()
