"""Whether this machine can take a leg."""

import re
from collections.abc import Collection, Sequence

from bringup.host import system

_SYSTEMS = {
    "Linux": r"linux|ubuntu|debian",
    "macOS": r"mac|macos|macosx|osx|darwin",
    "Windows": r"win|windows",
}


def why_not_here(wanted: Sequence[str], configured: Collection[str] | None) -> str | None:
    """With no labels configured, a machine takes every label that names no other operating system."""
    own = {label.lower() for label in (*(configured or ()), "self-hosted", system.OS, system.architecture())}
    lacking = [label for label in wanted if label.lower() not in own]
    for label in lacking:
        named = [name for name, words in _SYSTEMS.items() if re.search(rf"(?i)(?<![a-z])({words})(?![a-z])", label)]
        if named and system.OS not in named:
            return f"'{label}' asks for {named[0]}, and this machine runs {system.OS}"
    if configured is not None and lacking:
        return f"this machine's config.toml does not give it the label '{lacking[0]}'"
    return None
