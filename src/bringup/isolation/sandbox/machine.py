"""Run a job's steps in a sandbox."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from bringup.errors import BringupError
from bringup.isolation.paths import is_within, reach
from bringup.isolation.protocol import Folders, MachineSpec, Process
from bringup.isolation.sandbox import github_mounts, image_mounts
from bringup.isolation.sandbox.config import SandboxConfig
from bringup.isolation.sandbox.driver_mounts import DriverFiles, find_driver_files
from bringup.isolation.sandbox.fallback_dir import layers_folder, remove_fallback_layers
from bringup.isolation.sandbox.inside.ipc import Channel
from bringup.isolation.sandbox.layers import Layers, MountStep
from bringup.isolation.sandbox.namespaces import Namespaces, SandboxError
from bringup.isolation.sandbox.plan import WORK, make_assignment_plan, make_plan
from bringup.isolation.sandbox.tool_mounts import link_tools, tool_cache_path
from bringup.system.processes import open_output_pipes
from bringup.system.usage import namespace_processes
from bringup.system.user_namespace import is_privileged

_IF_SLOW = "if a mount hangs, name it in 'hide' under [sandbox] in config.toml"
_OTHERWISE = "see what 'bringup doctor' says, or use --isolation none"
_CLOCK_TICK_NS = 20_000_000  # by which a file's times may lag


class SandboxMachine:
    """This is the JobMachine of a job in a sandbox, on the host's files or on an image."""

    def __init__(
        self, machine_spec: MachineSpec, config: SandboxConfig, fallback_dir: str, *, changes_image: bool = False
    ) -> None:
        home, image, self._work = machine_spec.home, machine_spec.image, machine_spec.work
        self._config = config
        drivers = find_driver_files(machine_spec)
        self.folders, self.environment = self._as_seen_inside(machine_spec, drivers)
        self.started_ns = time.time_ns() - _CLOCK_TICK_NS  # no file that the job writes is older
        self.layers_limit_renames = False  # whether `add_layer` has made folders fail `rename` with EXDEV
        self._machine_spec = machine_spec
        self._id_map = image_mounts.id_map(image) if image else None
        self._spawner: Channel | None = None
        self._namespaces = Namespaces()
        try:
            remove_fallback_layers(home)
            self._layers_folder = layers_folder(home, self._work, fallback_dir)
            self._layers = Layers(self._layers_folder, as_real_root=is_privileged() and not image)
            self.plan = make_plan(machine_spec, config, self._layers, drivers, changes_image=changes_image)
            self._build(self.plan)
            link_tools(machine_spec, self)
        except SandboxError as refusal:
            self.close()
            remedy = _IF_SLOW if refusal.number == errno.ETIMEDOUT else _OTHERWISE
            raise BringupError(f"cannot make the job's sandbox: {refusal}", remedy) from refusal
        except BaseException:
            self.close()
            raise

    def assign(self, machine_spec: MachineSpec) -> None:
        """Give a sandbox that awaits its job the devices, the limits and the lasting folders of that job.

        Its processes go on, with the variables that they have. None of the job's own may have started.
        """
        drivers = find_driver_files(machine_spec)
        self.folders, self.environment = self._as_seen_inside(machine_spec, drivers)
        self._machine_spec = machine_spec
        plan = make_assignment_plan(machine_spec, self._config, self._layers, drivers)
        try:
            self._namespaces.extend(plan, machine_spec.limits, machine_spec.leases)
        except SandboxError as refusal:
            raise BringupError(f"cannot give the job its devices and folders: {refusal}") from refusal
        link_tools(machine_spec, self)

    def spawn(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> Process:
        """Start a program in the sandbox."""
        outputs, ends = open_output_pipes()
        try:
            return self._namespaces.spawn(command, env, cwd, ends, outputs=outputs, spawner=self._spawner)
        except BaseException:
            _close(outputs)
            raise
        finally:
            _close(ends)

    def attach(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> int:
        """Run a program in the sandbox on bringup's terminal or streams, and return its exit code."""

        def spawn(streams: Sequence[int], terminal: str = "") -> Process:
            return self._namespaces.spawn(command, env, cwd, streams, terminal)

        if os.isatty(0):
            from bringup.isolation.sandbox.terminal import run_on_terminal

            return run_on_terminal(self._namespaces.root, spawn)
        process = spawn((0, 1, 2))
        while (code := process.wait(3600)) is None:
            pass
        return code

    def open_terminal(self) -> tuple[int, int]:
        """Open a terminal of the sandbox."""
        from bringup.isolation.sandbox.terminal import open_terminal

        return open_terminal(self.reach("/dev/pts/ptmx"))

    def spawn_on(self, command: Sequence[str], env: Mapping[str, str], cwd: str, streams: Sequence[int]) -> Process:
        """Start a program in the sandbox on these streams."""
        from bringup.isolation.sandbox.terminal import terminal_name

        terminal = terminal_name(streams[0]) if os.isatty(streams[0]) else ""
        return self._namespaces.spawn(command, env, cwd, streams, terminal)

    def reach(self, path: str) -> str:
        """Return the path by which bringup opens a file of the sandbox."""
        return reach(path, self._outside)

    def process_folders(self) -> list[str]:
        """Return the folders of the job's processes in the sandbox's /proc."""
        return namespace_processes(f"{self._namespaces.root}/proc")

    @property
    def own_folders(self) -> list[str]:
        """Return the host's folders that end with the job."""
        return [self._work, self._layers_folder]

    def start_helper(self) -> Channel:
        """Start a snapshot helper in the sandbox, and return its channel."""
        return self._namespaces.start_helper()

    @contextmanager
    def spawning_through(self, spawner: Channel) -> Iterator[None]:
        """Have another spawner than PID 1 start the processes for a while."""
        self._spawner = spawner
        try:
            yield
        finally:
            self._spawner = None

    def add_layer(self, files: str, plan: Sequence[MountStep]) -> None:
        """Build the sandbox again by a plan, with a folder's files above the job's own wherever it has an overlay.

        That ends its processes. If the kernel refuses the layer, the sandbox is built without it.
        """
        self.close()
        overlays = [step[1] for step in plan if step[0].startswith("overlay") and os.path.isdir(files + step[1])]
        added = []
        try:
            for target in overlays:
                if self._layers.add_lower(target, files + target):
                    added.append(target)
            self._namespaces = Namespaces()
            self._build(
                [("overlay", *step[1:]) if step[1] in added and "overlay" in step[0] else step for step in plan]
            )
            self.layers_limit_renames |= bool(added) and not self._layers.as_real_root
        except (OSError, SandboxError):
            self.close()
            for target in added:
                self._layers.remove_lower(target)
            self._namespaces = Namespaces()
            try:
                self._build(plan)
            except SandboxError as refusal:
                raise BringupError(f"cannot make the job's sandbox again: {refusal}", _OTHERWISE) from refusal

    def close(self) -> None:
        """End the sandbox with all its processes."""
        self._namespaces.close()

    def _as_seen_inside(self, machine_spec: MachineSpec, drivers: DriverFiles) -> tuple[Folders, dict[str, str]]:
        """Return the job's folders and the variables that it starts from."""
        workspace, temp, _, actions = machine_spec.folders
        tool_cache = tool_cache_path(machine_spec, self._config)
        if machine_spec.image:
            variables = image_mounts.environment(machine_spec, machine_spec.image, tool_cache)
        else:
            variables = github_mounts.environment(machine_spec, tool_cache)
        folders = Folders(self._inside(workspace), self._inside(temp), tool_cache, self._inside(actions))
        return folders, machine_spec.with_granted({**variables, **drivers.env})

    def _build(self, plan: Sequence[MountStep]) -> None:
        self._namespaces.build(plan, self._machine_spec.limits, self._machine_spec.leases, self._id_map)

    def _outside(self, path: str) -> str:
        return self._work + path.removeprefix(WORK) if is_within(path, WORK) else self._namespaces.root + path

    def _inside(self, folder: str) -> str:
        return os.path.join(WORK, os.path.relpath(folder, self._work))


def _close(descriptors: Sequence[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
