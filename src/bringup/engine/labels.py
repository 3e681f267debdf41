"""Whether this machine can take a leg."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from bringup.host import system

_SYSTEMS = {
    "Linux": {"linux", "ubuntu", "debian"},
    "macOS": {"mac", "macos", "macosx", "osx", "darwin"},
    "Windows": {"win", "windows"},
}


def why_not_here(wanted: Sequence[str], configured: Collection[str] | None) -> str | None:
    """With no labels configured, a machine takes every label that names no other operating system."""
    own = {label.lower() for label in (*(configured or ()), "self-hosted", system.OS, system.architecture())}
    lacking = [label for label in wanted if label.lower() not in own]
    for label in lacking:
        words = re.findall("[a-z]+", label.lower())
        named = [name for name, its_words in _SYSTEMS.items() if not its_words.isdisjoint(words)]
        if named and system.OS not in named:
            return f"'{label}' asks for {named[0]}, and this machine runs {system.OS}"
    if configured is not None and lacking:
        return f"this machine's config.toml does not give it the label '{lacking[0]}'"
    return None
