"""Plan the mounts of the tool cache and of Node.js in a sandbox."""

from __future__ import annotations

import os
from collections.abc import Iterator

from bringup.isolation.paths import is_within
from bringup.isolation.protocol import JobMachine, MachineSpec
from bringup.isolation.sandbox.config import SandboxConfig
from bringup.isolation.sandbox.layers import Layers, MountStep
from bringup.isolation.tool_cache import EXTERNALS, HOST, HOSTED_PATH, node_folder, provided_folder, provided_tools


def tool_cache_path(machine_spec: MachineSpec, config: SandboxConfig) -> str:
    """Return RUNNER_TOOL_CACHE. It is GitHub's, unless that path is the host's or would outlast the job."""
    lasting = [*config.share, *config.persist, *(volume.target for volume in machine_spec.volumes)]
    is_taken = not machine_spec.image and os.path.lexists(HOSTED_PATH)
    return "/__t" if is_taken or any(is_within(HOSTED_PATH, path) for path in lasting) else HOSTED_PATH


def mounts(machine_spec: MachineSpec, config: SandboxConfig, layers: Layers, work: str) -> Iterator[MountStep]:
    """Yield those mounts. `work` is where the sandbox has the job's work folder."""
    tools, image, path = machine_spec.tools, machine_spec.image, tool_cache_path(machine_spec, config)
    if machine_spec.awaits_job or (tools and path == HOSTED_PATH):
        # It is no mount point, since workflows remove it to free disk space.
        yield "folder", path, 0o777
        if image:
            yield "owner", path, image.uid, image.gid
    if not tools:
        return
    yield "read_only", EXTERNALS, node_folder(machine_spec.home)
    base = image.id if image else HOST
    if path == HOSTED_PATH:
        for target, lower in tools.overlays(base, may_publish=machine_spec.trust.writes_shared_folders).items():
            yield layers.overlay(target, lower, required=False)
    else:
        tools.copy_tools(base, may_publish=machine_spec.trust.writes_shared_folders, seen_as=path)
        yield "writable", path, tools.path
        # A job cannot replace a mount point with a link, which bringup would follow on the host.
        yield "writable", os.path.join(work, os.path.basename(tools.path)), tools.path
    provided = [provided_folder(machine_spec.home)] if provided_tools(machine_spec.home) else []
    if base != HOST:
        return
    for alias in [*provided, *tools.old_paths()]:  # tools may have recorded these
        yield "folder", os.path.dirname(alias), 0o755
        yield "link", alias, path


def link_tools(machine_spec: MachineSpec, machine: JobMachine) -> None:
    """Fill the tool cache of a sandbox that has just been built."""
    if machine_spec.tools and machine.folders.tool_cache == HOSTED_PATH:
        machine_spec.tools.link_tools(lambda: machine.reach(f"{HOSTED_PATH}/."))
