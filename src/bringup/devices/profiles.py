"""What bringup knows of each vendor's devices."""

from typing import NamedTuple

from bringup.devices.device import Device


class Profile(NamedTuple):
    node: str  # each device has this node, with a number after it
    device: Device  # its id gets the device's index
    driver: str = ""  # for nodes that other vendors have too: the kernel driver behind them
    sysfs: str = ""  # and where the kernel tells it


PROFILES: tuple[Profile, ...] = ()
