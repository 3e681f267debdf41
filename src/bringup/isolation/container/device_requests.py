"""Turn the options by which a workflow asks for devices into the job's leased devices."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection, Iterable, Sequence

from bringup.errors import BringupError
from bringup.isolation.container.images import PullLog
from bringup.isolation.container.options import binds, name_of, option_values
from bringup.isolation.container.request import ContainerRequest
from bringup.isolation.paths import is_within, real_paths
from bringup.isolation.protocol import MachineSpec
from bringup.isolation.sandbox.driver_mounts import is_nvidia_card

GPU_OPTION = re.compile(r"--gpus=.*|--runtime=nvidia|--device=[\w.-]+/gpu=.*")

_LEASE_REMEDY = (
    "put a label that 'bringup devices' lists into runs-on,"
    " or add one of the job's labels to the device's 'labels' under [[devices]] in config.toml"
)


def limit_to_lease(request: ContainerRequest, machine_spec: MachineSpec, log: PullLog) -> ContainerRequest:
    """Return a request without the options that name managed devices, which the leased ones take the place of."""
    leased, withheld = real_paths(machine_spec.devices), real_paths(machine_spec.withheld)
    options = []
    for option in request.options:
        source, target = _device_paths(option, machine_spec)
        if GPU_OPTION.fullmatch(option) and _gpus_are_managed(leased, withheld, machine_spec):
            if not leased or (any(map(is_nvidia_card, withheld)) and not any(map(is_nvidia_card, leased))):
                raise BringupError(f"the container asks for {option}, and the job has leased no GPU", _LEASE_REMEDY)
            request = request._replace(wants_devices=True, wants_gpus=True)
        elif source and _lacks_lease(source, leased, withheld):
            cause = f"the container asks for {option}, and the job has leased no such device"
            if not machine_spec.trust.is_full:
                raise BringupError(cause, _LEASE_REMEDY)
            log.warning(f"{cause}, so another job may use it at the same time")
            options.append(option)
        elif source and _within(leased | withheld, source):
            if _within(withheld, source):
                log.note(f"The container's {option} gives it only the devices that the job has leased")
            request = request._replace(wants_devices=True)
            options += _further_devices(source, target, machine_spec)
        else:
            options.append(option)
    return request._replace(options=options)


def shows_other_devices(options: Sequence[str], machine_spec: MachineSpec) -> bool:
    """Return whether a container with these options sees devices that the job has not leased."""
    sources = [source for source, _ in binds(options)]
    sources += [device.partition(":")[0] for device in option_values(options, "--device")]
    withheld = real_paths(machine_spec.withheld)
    is_privileged = any(value != "false" for value in option_values(options, "--privileged"))
    return is_privileged or any(_within(withheld, source) for source in real_paths(sources))


def _device_paths(option: str, machine_spec: MachineSpec) -> tuple[str, str]:
    """Return the source and the target of a --device, or of an untrusted job's mount that stands for one."""
    if name_of(option) == "--device" and option.startswith("--device=/"):
        source, target, *_ = *option.partition("=")[2].split(":"), ""
        return os.path.realpath(source), target if target.startswith("/") else source
    if machine_spec.trust.is_full:
        return "", ""
    for written, target in binds([option]):
        source = os.path.realpath(written)
        others = _within(real_paths(machine_spec.withheld), source)
        is_device_folder = is_within(source, "/dev") or source in (*others, *map(os.path.dirname, others))
        if others and not (is_device_folder and machine_spec.trust.is_developers):
            raise BringupError(f"an untrusted run cannot mount {written}, which has a device that it has not leased")
        if machine_spec.trust.is_developers and (others or source in real_paths(machine_spec.devices)):
            return source, target
    return "", ""


def _lacks_lease(source: str, leased: Collection[str], withheld: Collection[str]) -> bool:
    """Return whether a path has devices that no leased one stands in for. A card does for another in its folder."""
    folder = os.path.dirname(source) if source in withheld else source
    return bool(_within(withheld, source)) and not _within(leased, folder)


def _further_devices(source: str, target: str, machine_spec: MachineSpec) -> list[str]:
    """Return the --device options that are left of one: leased nodes under other names, and unmanaged nodes."""
    leased, withheld = real_paths(machine_spec.devices), real_paths(machine_spec.withheld)
    nodes = _within(leased, source)
    if machine_spec.trust.is_full:
        nodes += sorted(real_paths(glob.glob(f"{glob.escape(source)}/*")) - leased - withheld)
    places = {node: os.path.normpath(target + node.removeprefix(source)) for node in nodes if is_within(node, source)}
    return [
        f"--device={node}:{place}"
        for node, place in places.items()
        if os.stat(node).st_rdev and not (node in leased and node == place)
    ]


def _gpus_are_managed(leased: Collection[str], withheld: Collection[str], machine_spec: MachineSpec) -> bool:
    """Return whether --gpus means devices that are leased. It does not if all NVIDIA cards are left to all jobs."""
    if any(map(is_nvidia_card, (*leased, *withheld))):
        return True
    is_for_engine = not leased and (machine_spec.trust.is_full or not withheld)  # which may know GPUs of another kind
    return not is_for_engine and not glob.glob("/dev/nvidia[0-9]*")


def _within(nodes: Iterable[str], source: str) -> list[str]:
    return sorted(node for node in nodes if is_within(node, source))
