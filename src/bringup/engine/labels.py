"""Whether a machine can take a leg."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

_SYSTEMS = {
    "Linux": {"linux", "ubuntu", "debian"},
    "macOS": {"mac", "macos", "macosx", "osx", "darwin"},
    "Windows": {"win", "windows"},
}


def why_not_here(wanted: Sequence[str], configured: Collection[str] | None, os: str, architecture: str) -> str | None:
    """With no labels configured, a machine takes every label that names no other operating system."""
    own = {label.lower() for label in (*(configured or ()), "self-hosted", os, architecture)}
    lacking = [label for label in wanted if label.lower() not in own]
    for label in lacking:
        if (named := system_named(label, os)) not in (None, os):
            return f"'{label}' asks for {named}, and this machine runs {os}"
    if configured is not None and lacking:
        return f"this machine's config.toml does not give it the label '{lacking[0]}'"
    return None


def system_named(label: str, preferred: str = "Linux") -> str | None:
    words = re.findall("[a-z]+", label.lower())
    named = [name for name, its_words in _SYSTEMS.items() if not its_words.isdisjoint(words)]
    return preferred if preferred in named else next(iter(named), None)
