"""Match `runs-on` against a machine's labels, group, operating system and processor."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

DEFAULT_GROUP = "default"  # of the machines that declare none, as on GitHub

_SYSTEMS = {
    "Linux": {"linux", "ubuntu", "debian"},
    "macOS": {"mac", "macos", "macosx", "osx", "darwin"},
    "Windows": {"win", "windows"},
}
_GRAVITONS = ("graviton", "graviton2", "graviton3", "graviton4")
# By the words in a label. "arm" and "x86" do not say how many bits.
_PROCESSORS = {
    "X64": {"x64", "x86", "x86_64", "x86-64", "amd64", "i386", "i686"},
    "X86": {"x86", "i386", "i686"},
    "ARM64": {"arm", "arm64", "arm64e", "arm64v8", "aarch64", "armv8", "armv9", *_GRAVITONS},
    "ARM": {"arm", "arm32", "arm32v7", "armv6", "armv6l", "armv7", "armv7l", "armv8l", "armhf", "armel"},
    "PPC64LE": {"ppc", "powerpc", "ppc64le", "ppc64el", "powerpc64le", "power8", "power9", "power10"},
    "PPC64": {"ppc", "powerpc", "ppc64", "powerpc64"},
    "S390X": {"s390", "s390x"},
    "RISCV64": {"riscv", "risc-v", "riscv64", "rv64", "rv64gc"},
    "LOONGARCH64": {"loong64", "loongarch64"},
    "MIPS64": {"mips64", "mips64el"},
}


def why_not_here(wanted: Sequence[str], configured: Collection[str] | None, os: str, architecture: str) -> str | None:
    """Say why a machine cannot take a job with the wanted labels, or return None if it can.

    With no labels configured, a machine takes every label that names no other operating system or processor.
    """
    own = {label.lower() for label in (*(configured or ()), "self-hosted", os, architecture)}
    lacking = [label for label in wanted if label.lower() not in own]
    for label in lacking:
        if (named := system_named(label, os)) not in (None, os):
            return f"'{label}' asks for {named}, and this machine runs {os}"
    for label in lacking:
        if (processors := processors_named(label)) and architecture not in processors:
            return f"'{label}' asks for {processors[0]}, and this machine is {architecture}"
    if configured is not None and lacking:
        return f"this machine's config.toml does not give it the label '{lacking[0]}'"
    return None


def group_key(name: str | None) -> str:
    """Return a group's name as it is compared: in lower case, and without a prefix such as `org/`."""
    return (name or DEFAULT_GROUP).rpartition("/")[2].strip().lower()


def system_named(label: str, preferred: str = "Linux") -> str | None:
    """Return the operating system that a label names, if any. Of several, `preferred` wins."""
    words = re.findall("[a-z]+", label.lower())
    named = [name for name, its_words in _SYSTEMS.items() if not its_words.isdisjoint(words)]
    return preferred if preferred in named else next(iter(named), None)


def processors_named(label: str) -> list[str]:
    """Return the processors that a label may stand for, as `runner.arch` spells them; none if it names none."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", " ", label).lower()  # as in "arm64Runner"
    words = re.sub(r"(linux|ubuntu|debian|macos|windows)[0-9.]*", " ", words)  # as in "ubuntu2204arm64"
    found = re.findall(r"x86[-_]64|risc-v|[a-z0-9]+", words)
    return [name for name, names in _PROCESSORS.items() if not names.isdisjoint(found)]
