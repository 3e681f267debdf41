"""Describe what a workflow asks of a container."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

from bringup.errors import BringupError
from bringup.isolation.container.options import binds, option_values
from bringup.isolation.paths import is_within
from bringup.isolation.protocol import MachineSpec
from bringup.tuples import NamedTuple


class ContainerRequest(NamedTuple):
    """A workflow asks this of one container."""

    image: str
    options: Sequence[str] = ()  # normalized
    env: Mapping[str, str] = {}
    ports: Sequence[str] = ()
    volumes: Sequence[str] = ()  # `permitted` moves them into the options
    credentials: tuple[str, str] | None = None
    entrypoint: str = ""
    command: Sequence[str] = ()
    wants_devices: bool = False  # it had options that stand for the job's leased devices
    wants_gpus: bool = False  # and one of them was --gpus, or the like

    @property
    def names_network(self) -> bool:
        """Return whether the options choose a network."""
        return bool(option_values(self.options, "--network"))


def port_options(ports: Sequence[str]) -> list[str]:
    """Return the options that publish these ports.

    A port with no address is published on the loopback only, where GitHub's runner takes every interface.
    """
    missing_starts = {0: "127.0.0.1::", 1: "127.0.0.1:"}  # of ADDRESS:HOST_PORT:PORT, by the number of colons
    return [f"--publish={missing_starts.get(port.count(':'), '')}{port}" for port in ports]


def is_named_volume(option: str) -> bool:
    """Return whether an option mounts a volume that the engine keeps under a name."""
    return any(":/" in volume and volume[0] not in "/." for volume in option_values([option], "--volume"))


def create_volume_source(option: str) -> None:
    """Create the host's folder of a --volume if it is missing, as docker does and podman does not."""
    for source, _ in binds([option]):
        if option.startswith("--volume=") and not source.endswith(".sock") and not os.path.lexists(source):
            os.makedirs(source, exist_ok=True)


def home_mount_points(options: Sequence[str], machine_spec: MachineSpec) -> Iterator[str]:
    """Yield the places where a mount among `options` would show bringup's home. One inside it is refused."""
    home = machine_spec.home.path
    for written, target in binds(options):
        source = os.path.realpath(written)
        if is_within(source, home) and not is_within(source, machine_spec.work):
            raise BringupError(f"a container cannot mount {written}, which is in bringup's home", "move it elsewhere")
        if is_within(home, source):
            yield os.path.join(target, os.path.relpath(home, source))
