"""One accelerator, as discovery and config.toml describe it."""

from collections.abc import Mapping
from typing import NamedTuple

SCOPES = ("device", "kind", "machine")  # what a command takes down with it


class Command(NamedTuple):
    script: str = ""
    seconds: float = 60
    scope: str = "device"
    tool: str = ""  # of a profile's command, which is left out where that program is not installed


class Fact(NamedTuple):
    """Where the driver tells something of a device. `{n}` stands for the number in the name of its node."""

    files: str  # a glob
    pattern: str = r"(.+)"
    having: str = ""  # picks the device's own among the files


class Device(NamedTuple):
    id: str
    kind: str = "device"
    labels: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    shared_nodes: tuple[str, ...] = ()  # a driver's control nodes, which its other devices need too
    health: Command = Command()
    reset: Command = Command(seconds=300)
    last_resort: Command = Command(seconds=600, scope="machine")
    identify: Command = Command()
    residents: tuple[str, ...] = ()  # programs that keep its nodes open without using it
    env: Mapping[str, str] = {}  # `{selector}` in a value is filled in from the facts
    facts: Mapping[str, Fact] = {}
    number: int = 0  # in the name of its node
    keys: tuple[str, ...] = ()
