"""Pick a kind of isolation, and build a job's machine of that kind."""

from bringup.errors import BringupError
from bringup.isolation.bare import BareMachine
from bringup.isolation.protocol import Blueprint, Kind, Machine
from bringup.store.home import Home


def choose_kind(wanted: Kind | None, home: Home) -> tuple[Kind, str]:
    """None stands for the best at hand. Also returns what the user should be told of the choice, or ""."""
    if wanted == "sandbox":
        raise BringupError("this version has no sandbox", "use --isolation none")
    return wanted or "none", ""


def host_machine(blueprint: Blueprint) -> Machine:
    """The machine of a job that runs in no container."""
    return BareMachine(blueprint)
