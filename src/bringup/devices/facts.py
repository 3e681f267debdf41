"""What drivers tell of their devices in /sys and /proc, and the variables that follow from it."""

import glob
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from bringup.devices.device import Device, Fact


def read_facts(device: Device) -> dict[str, str]:
    found = {name: _read(fact, str(device.number)) for name, fact in device.facts.items()}
    return {name: value for name, value in found.items() if value}


def variables(devices: Sequence[Device], facts: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Each lists the values of these devices, with commas between."""
    values: dict[str, list[str]] = {"BRINGUP_DEVICES": [device.id for device in devices]}
    for device in devices:
        for name, value in device.env.items():
            filled = value.replace("{selector}", facts[device.id].get("selector", str(device.number)))
            values.setdefault(name, []).append(filled)
    return {name: ",".join(dict.fromkeys(listed)) for name, listed in values.items()}


def _read(fact: Fact, number: str) -> str:
    for path in sorted(glob.glob(fact.files.replace("{n}", number))):
        with suppress(OSError), open(path, errors="replace") as file:
            text = file.read(1 << 16)
            if re.search(fact.having.replace("{n}", number), text, re.M) and (
                it := re.search(fact.pattern, text, re.M)
            ):
                return it[1].strip()
    return ""
