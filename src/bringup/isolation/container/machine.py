"""Run a job's steps in its container."""

from __future__ import annotations

import errno
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from bringup.errors import BringupError
from bringup.isolation.container import devices
from bringup.isolation.container.device_requests import shows_other_devices
from bringup.isolation.container.group import ContainerGroup
from bringup.isolation.container.images import EngineImage
from bringup.isolation.container.layout import HOME, WORKFLOW, ContainerFiles, inverted, mount_options, translate
from bringup.isolation.container.processes import MARK, ContainerProcess, signal_marked
from bringup.isolation.container.request import ContainerRequest
from bringup.isolation.container.resources import limit_options, memory_group_of, step_client
from bringup.isolation.protocol import MachineSpec, Process
from bringup.isolation.tool_cache import HOSTED_PATH
from bringup.system.processes import ChildProcess, session_options, terminal_wrapper
from bringup.system.stop_token import StopToken
from bringup.system.usage import namespace_processes


class ContainerMachine:
    """This is the JobMachine of a job that runs in podman or docker."""

    def __init__(self, group: ContainerGroup, image: EngineImage, request: ContainerRequest, stop: StopToken) -> None:
        layout, places = group.layout, group.layout.job_places()
        own = [
            f"--workdir={layout.folders.workspace}",
            f"--env=HOME={HOME}",
            *mount_options(places),
            *_tool_mounts(group.machine_spec, request.image),
            *limit_options(group.client, group.machine_spec),
            *group.device_options(wants_gpus=request.wants_gpus),
        ]
        # Its other variables come with each step instead, so that the engine stores none of them.
        idle = request._replace(
            env=devices.nvidia_settings(request.env), entrypoint="tail", command=["-f", "/dev/null"]
        )
        self.id, facts = group.start(image, idle, own, stop)
        if not facts["State"]["Running"]:
            raise BringupError(f"the container of {request.image} ended at once", "its image must have sh and tail")
        devices.update_linker_cache(group.client, self.id, group.drivers)
        if group.client.is_rootless and group.machine_spec.devices:
            devices.check_access(group.client, self.id, group.machine_spec.devices)
        self.folders = layout.folders
        variables = {
            **dict(entry.partition("=")[::2] for entry in facts["Config"]["Env"] or ()),
            **group.environment,
            **{name: translate(value, inverted(places)) for name, value in request.env.items()},
            "HOME": HOME,
        }
        self.environment = _with_device_variables(variables, group, request)
        mount_points = [mount["Destination"] for mount in facts["Mounts"]]
        self.files = ContainerFiles(facts["State"]["Pid"], places | layout.support_places(), mount_points)
        self.memory_group = memory_group_of(group.client, facts["State"]["Pid"], group.machine_spec)
        self.reach = self.files.reach
        self._group = group
        self._client = step_client(group.client, group.machine_spec)
        self._user = facts["Config"]["User"]

    def spawn(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> Process:
        """Start a program in the container."""
        self._prepare(command[0], env, cwd)
        mark = os.urandom(8).hex()
        send = partial(signal_marked, self._group.client, self.id, mark)
        arguments = ["exec", f"--workdir={cwd}", self.id, *command]
        return ContainerProcess(self._client, arguments, self._variables(env, mark), send)

    def attach(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> int:
        """Run a program in the container on bringup's own streams, and return its exit code."""
        self._prepare(command[0], env, cwd)
        options = ["--interactive", f"--workdir={cwd}"]
        if os.isatty(0) and os.isatty(1):
            options.append("--tty")
        foreground = self._client._replace(process_group=None)
        popen = foreground.start(["exec", *options, self.id, *command], self._variables(env, "attached"))
        return ChildProcess(popen).finish()

    def open_terminal(self) -> tuple[int, int]:
        """Open a terminal of the host, which the engine joins to one in the container."""
        return os.openpty()

    def spawn_on(self, command: Sequence[str], env: Mapping[str, str], cwd: str, streams: Sequence[int]) -> Process:
        """Start a program in the container on these streams."""
        self._prepare(command[0], env, cwd)
        options = ["--interactive", f"--workdir={cwd}", *(["--tty"] if os.isatty(streams[0]) else [])]
        client = self._client._replace(
            command=[*terminal_wrapper(streams[0]), *self._client.command], process_group=None
        )
        arguments = ["exec", *options, self.id, *command]
        return ChildProcess(client.start(arguments, self._variables(env, "attached"), **session_options(streams)))

    def process_folders(self) -> list[str]:
        """Return the folders of the job's processes in the container's /proc."""
        return namespace_processes(self.reach("/proc")) if self.files.is_open else []

    def close(self) -> None:
        """End the container's processes. The container itself is removed with its group."""
        self._group.client.succeeds("exec", "--user=0", self.id, "sh", "-c", f"kill -{signal.SIGKILL:d} -1")

    def _variables(self, env: Mapping[str, str], mark: str) -> dict[str, str]:
        places = {os.path.join(self.folders.temp, "_github_workflow"): WORKFLOW}
        return {name: translate(value, places) for name, value in env.items()} | {MARK: mark}

    def _prepare(self, program: str, env: Mapping[str, str], cwd: str) -> None:
        if self.files.is_open:
            folders = [cwd] if "/" in program else env.get("PATH", os.defpath).split(":")
            if not any(self._may_exist(os.path.join(cwd, folder, program)) for folder in folders):
                raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), program)
        if self._user.partition(":")[0] not in ("", "0", "root"):
            self._group.layout.open_command_files(env)
            folders = [os.path.dirname(self.folders.workspace), self.folders.temp, self.folders.tool_cache]
            self._group.chown_to_user(self.id, self._user, folders)

    def _may_exist(self, path: str) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            with suppress(PermissionError):
                os.stat(self.reach(path))
            return True
        return False


def _with_device_variables(env: Mapping[str, str], group: ContainerGroup, request: ContainerRequest) -> dict[str, str]:
    """Return `env` with the variables that select the leased devices."""
    machine_spec = group.machine_spec
    if devices.manages_nvidia(machine_spec):
        env = {**env, "NVIDIA_VISIBLE_DEVICES": devices.leased_gpus(machine_spec) or "void"}
    if shows_other_devices([*group.settings.options, *request.options], machine_spec):
        return {**env, **{name: machine_spec.environment[name] for name in machine_spec.granted}}
    return machine_spec.with_granted(env)


def _tool_mounts(machine_spec: MachineSpec, image: str) -> list[str]:
    """Fill the job's tool cache, and return the options for what it needs besides its own mount."""
    if not (tools := machine_spec.tools):
        return []
    linked = tools.copy_tools(
        f"container {image}", may_publish=machine_spec.trust.writes_shared_folders, seen_as=HOSTED_PATH
    )
    aliases = dict.fromkeys(tools.old_paths(), tools.path)
    return [*mount_options(aliases), *mount_options({folder: folder for folder in linked}, "ro")]
