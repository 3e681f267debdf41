"""Remove what a killed bringup left. With nothing to remove, this costs one look at a folder."""

from __future__ import annotations

import os

from bringup.host import system
from bringup.store.home import Home


def ledgers_folder(home: Home) -> str:
    return os.path.join(home.path, "containers", "running", system.host_name())  # machines may share a home


def remove_leftovers(home: Home) -> None:
    folder = ledgers_folder(home)
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        from bringup.isolation.container.ledger import settle_abandoned

        settle_abandoned(os.path.join(folder, name))
