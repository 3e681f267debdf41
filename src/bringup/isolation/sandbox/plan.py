"""Plan what is mounted where in a job's sandbox."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence

from bringup.isolation.paths import is_within, real_paths
from bringup.isolation.protocol import MachineSpec, Volume
from bringup.isolation.sandbox import github_mounts, host_mounts, image_mounts, system_mounts, tool_mounts
from bringup.isolation.sandbox.config import SandboxConfig, user_home
from bringup.isolation.sandbox.driver_mounts import DriverFiles
from bringup.isolation.sandbox.fallback_dir import fallback_dirs
from bringup.isolation.sandbox.layers import FOLDER, Layers, MountStep, folder_name, persistent_folders
from bringup.isolation.sandbox.mount_table import Mount, aliases, read_mounts

WORK = "/__w"  # as in GitHub's containers

_CONTAINER_STORES = "/var/lib/docker", "/var/lib/containers", "/var/lib/kubelet"  # other jobs may be in there


def make_plan(
    machine_spec: MachineSpec, config: SandboxConfig, layers: Layers, drivers: DriverFiles, *, changes_image: bool
) -> list[MountStep]:
    """Return the steps that build a job's sandbox. With `changes_image` root works in the image itself."""
    mounts, image = read_mounts(), machine_spec.image
    leased = real_paths(machine_spec.devices)
    withheld = real_paths(machine_spec.withheld) - leased
    hidden = _hidden(machine_spec, config, mounts)

    if image:
        plan = list(image_mounts.steps(machine_spec, image, layers, changes_image=changes_image))
    else:
        plan = _host_files(machine_spec, config, layers, mounts, hidden)
        plan += [("remove", path) for path in withheld]  # now, while no write can reach the host
        plan += system_mounts.run_folder(layers)
        plan += github_mounts.steps(machine_spec)
    plan += system_mounts.kernel_folders()
    plan += system_mounts.dev_folder(mounts, leased, withheld, as_real_root=layers.as_real_root)
    plan += system_mounts.huge_pages(mounts, as_real_root=layers.as_real_root)
    plan += drivers.steps
    if image:
        plan.append(("owner", "/dev", 0, 0))

    exceptions = list(_volumes(machine_spec, config, {*hidden, *withheld}))
    if not machine_spec.awaits_job:
        exceptions += _persistent_folders(machine_spec, config, layers)
    exceptions += tool_mounts.mounts(machine_spec, config, layers, WORK)
    exceptions += [("writable", WORK, machine_spec.work), ("hide", f"{WORK}/{FOLDER}")]
    plan += _inner_last(exceptions)
    if changes_image:
        plan.append(("become", "/", 0, 0))
    return plan


def make_assignment_plan(
    machine_spec: MachineSpec, config: SandboxConfig, layers: Layers, drivers: DriverFiles
) -> list[MountStep]:
    """Return the steps that a sandbox lacks if it was built before its job was known."""
    leased = real_paths(machine_spec.devices)
    hidden = _hidden(machine_spec, config, read_mounts()) | (real_paths(machine_spec.withheld) - leased)
    persistent = list(_persistent_folders(machine_spec, config, layers))
    exceptions = [*persistent, *tool_mounts.mounts(machine_spec, config, layers, WORK)]
    for step in _volumes(machine_spec, config, hidden):
        is_covered = any(is_within(step[1], folder[1]) for folder in persistent)
        # A hidden file shows again if it is replaced on the host.
        if is_covered or (step[0] == "hide" and os.path.isfile(step[1])):
            exceptions.append(step)
    devices = system_mounts.leased_devices(leased, as_real_root=layers.as_real_root)
    return [*devices, *drivers.steps, *_inner_last(exceptions)]


def _hidden(machine_spec: MachineSpec, config: SandboxConfig, mounts: Sequence[Mount]) -> set[str]:
    home = machine_spec.home
    state = real_paths([home.path, *home.neighbours(), os.path.dirname(machine_spec.work), *fallback_dirs()])
    return {*_CONTAINER_STORES, *config.hide, *(alias for path in state for alias in aliases(path, mounts))}


def _persistent_folders(machine_spec: MachineSpec, config: SandboxConfig, layers: Layers) -> Iterator[MountStep]:
    home = machine_spec.home
    for path in config.persist:
        store = home.folder(persistent_folders(home, machine_spec.repository), folder_name(path))
        target = _in_jobs_home(machine_spec, path)
        yield ("writable", target, store) if machine_spec.trust.writes_shared_folders else layers.overlay(target, store)


def _inner_last(steps: Iterable[MountStep]) -> list[MountStep]:
    """Sort the steps so that an inner mount wins."""
    return sorted(steps, key=lambda step: step[1].split("/"))


def _host_files(
    machine_spec: MachineSpec, config: SandboxConfig, layers: Layers, mounts: Sequence[Mount], hidden: Collection[str]
) -> list[MountStep]:
    left_out, environment = {WORK, *system_mounts.FOLDERS, *hidden}, machine_spec.environment
    if layers.as_real_root:
        return list(host_mounts.as_root(layers, mounts, left_out))
    temp = environment.get("TMPDIR") or "/tmp"
    needed = real_paths(["/tmp", "/var/tmp", "/opt", user_home(environment), temp, *config.persist])
    return list(host_mounts.as_user(layers, mounts, left_out, needed))


def _volumes(machine_spec: MachineSpec, config: SandboxConfig, hidden: Collection[str]) -> Iterator[MountStep]:
    """Yield the steps that show the host's own files, and hide what must not be seen among them."""
    shared = [(path, target) for path in config.share for target in {path, _in_jobs_home(machine_spec, path)}]
    volumes = [*(Volume(path, target, True) for path, target in shared), *machine_spec.volumes]
    for source, target, writable in volumes:
        yield "writable" if writable else "read_only", target, source
    if not machine_spec.image:
        volumes = [Volume("/", "/")]
    for path in hidden:
        for source, target, _ in volumes:
            if is_within(path, source):
                yield "hide", os.path.normpath(os.path.join(target, os.path.relpath(path, source)))


def _in_jobs_home(machine_spec: MachineSpec, path: str) -> str:
    """On an image, a path in the user's home folder stands for the same one in the home of the job's user."""
    home = os.path.realpath(user_home(machine_spec.environment))
    if not machine_spec.image or not is_within(path, home):
        return path
    return os.path.normpath(os.path.join(image_mounts.home_folder(machine_spec.image), os.path.relpath(path, home)))
