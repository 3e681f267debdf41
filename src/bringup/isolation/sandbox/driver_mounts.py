"""Give a job on an image the libraries and tools of its leased devices' drivers, which must be the host's.

They come from the specifications of the Container Device Interface (CDI), and from a device's `mounts` in config.toml.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from bringup.errors import BringupError
from bringup.isolation.paths import real_paths
from bringup.isolation.protocol import MachineSpec
from bringup.isolation.sandbox.layers import MountStep
from bringup.tuples import NamedTuple

_SYSTEM_FOLDERS = "/etc/cdi", "/var/run/cdi"
_LINKER_CONFIG = "/etc/ld.so.conf.d/00-host-drivers.conf"
_MAX_SPEC_BYTES = 2**24


class DriverFiles(NamedTuple):
    """These are the mounts and variables that a job's sandbox needs for its devices."""

    steps: Sequence[MountStep] = ()
    env: Mapping[str, str] = {}


def find_driver_files(machine_spec: MachineSpec) -> DriverFiles:
    """Return the drivers of the job's devices. A job on the host's own files has them already."""
    if not machine_spec.image:
        return DriverFiles()
    drivers = read_driver_files(machine_spec)
    # Tests commonly skip themselves if CUDA is missing, so such a job would pass without using its card.
    if not drivers.steps and any(map(is_nvidia_card, machine_spec.devices)):
        raise no_nvidia_driver(machine_spec)
    return drivers


def is_nvidia_card(node: str) -> bool:
    """Return whether a node is that of an NVIDIA GPU."""
    return bool(re.search(r"/dev/nvidia[0-9]+$", node))


def no_nvidia_driver(machine_spec: MachineSpec) -> BringupError:
    """Return the error for a job whose NVIDIA card has no CDI specification."""
    cause = "a job on an image needs NVIDIA's driver libraries, and no CDI specification describes its card"
    return BringupError(cause, f"write one with {_generate_command(machine_spec)}")


def read_driver_files(machine_spec: MachineSpec) -> DriverFiles:
    """Return what config.toml and the CDI specifications name for the job's devices."""
    if not (machine_spec.devices or machine_spec.device_mounts):
        return DriverFiles()
    steps: list[MountStep] = []
    for path in machine_spec.device_mounts:
        if not os.path.exists(path):
            raise BringupError(f"{path} does not exist", "correct 'mounts' under [[devices]] in config.toml")
        steps.append(("read_only", path, path))
    env: dict[str, str] = {}
    own_folder = os.path.join(machine_spec.home.path, "cdi")
    remedy = f"write it anew, for NVIDIA with {_generate_command(machine_spec)}"
    for path, spec in _specs([*_SYSTEM_FOLDERS, own_folder], remedy):
        try:
            for edits in _edits_for(spec, machine_spec):
                steps += _steps(edits)
                env |= dict(text.split("=", 1) for text in edits.get("env") or ())
        except FileNotFoundError as error:
            raise BringupError(f"{path} names {error.filename}, which the driver no longer has", remedy) from None
        except (AttributeError, KeyError, TypeError, ValueError):
            raise BringupError(f"{path} is not a CDI specification", remedy) from None
    folders = [step[1] for step in steps if step[0] == "library_folder"]
    steps = [step for step in steps if step[0] != "library_folder"]
    if steps:
        steps.append(("file", _LINKER_CONFIG, "".join(f"{folder}\n" for folder in folders).encode(), 0o644))
        steps.append(("run_as_root", "/sbin/ldconfig"))
    return DriverFiles(list(dict.fromkeys(steps)), env)


def _generate_command(machine_spec: MachineSpec) -> str:
    return f"'nvidia-ctk cdi generate --output={machine_spec.home.path}/cdi/nvidia.yaml'"


def _specs(folders: Sequence[str], remedy: str) -> list[tuple[str, Any]]:
    """Return one specification for each kind of device. That of a later folder wins."""
    paths = [
        os.path.join(folder, name)
        for folder in filter(os.path.isdir, folders)
        for name in sorted(os.listdir(folder))
        if name.endswith((".json", ".yaml"))
    ]
    by_kind = {}
    for path in filter(lambda path: os.access(path, os.R_OK), paths):
        spec = _read(path, remedy)
        by_kind[str(spec.get("kind"))] = path, spec
    return list(by_kind.values())


def _read(path: str, remedy: str) -> Mapping[str, Any]:
    import json

    import yaml

    if os.path.getsize(path) > _MAX_SPEC_BYTES:
        raise BringupError(f"{path} is larger than {_MAX_SPEC_BYTES >> 20} MiB", remedy)
    try:
        with open(path, "rb") as file:
            spec = json.load(file) if path.endswith(".json") else yaml.safe_load(file)
    except (ValueError, yaml.YAMLError) as error:
        raise BringupError(f"{path} cannot be read: {' '.join(str(error).split())}", remedy) from None
    if not isinstance(spec, dict):
        raise BringupError(f"{path} is not a CDI specification", remedy)
    return spec


def _edits_for(spec: Mapping[str, Any], machine_spec: MachineSpec) -> list[Mapping[str, Any]]:
    """Return the edits of the devices that the job has leased, after those for all of their kind."""
    leased, withheld = real_paths(machine_spec.devices), real_paths(machine_spec.withheld)
    found = []
    for device in spec.get("devices") or ():
        edits = device["containerEdits"]
        nodes = {os.path.realpath(node.get("hostPath") or node["path"]) for node in edits.get("deviceNodes") or ()}
        if nodes & leased and not nodes & withheld:
            found.append(edits)
    return [spec.get("containerEdits") or {}, *found] if found else []


def _steps(edits: Mapping[str, Any]) -> Iterator[MountStep]:
    """Yield the steps for one set of CDI edits.

    Hooks are the host's programs, and are not run. NVIDIA's only make links and name folders for ldconfig.
    """
    for mount in edits.get("mounts") or ():
        source = mount["hostPath"]
        if source.startswith(("/run/", "/var/run/", "/tmp/nvidia-mps")) and not os.path.exists(source):
            continue  # the socket of a daemon that is not running
        os.stat(source)
        yield "read_only", mount["containerPath"], source
    for hook in edits.get("hooks") or ():
        for option, value in pairwise(hook.get("args") or ()):
            if option == "--link" and "::" in value:
                target, link = value.split("::")
                yield "link", link, target
            elif option == "--folder":
                yield "library_folder", value
