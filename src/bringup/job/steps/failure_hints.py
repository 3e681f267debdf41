"""Say what to do when a step fails because this machine differs from GitHub's."""

from __future__ import annotations

import os
import re
import shlex

from bringup.isolation.github_defaults import BUILD_TOOLS, add_command, hosted_label
from bringup.isolation.images.image import Image
from bringup.isolation.protocol import MachineSpec
from bringup.system import memlock
from bringup.system.user_namespace import is_privileged

_NO_ROOT = (
    r"sudo.* must be owned by uid 0|sudo: effective uid is not 0|sudo: .*no new privileges|sudo: .*owned by uid \d+"
    r"|sudo: (command )?not found|are you root\?|Could not open lock file|requires superuser privilege"
)
_ROOTS_FOLDER = r"(?i)Value too large for defined data type|EOVERFLOW|Read-only file system|\bEROFS\b"
_MISSING_PROGRAM = (
    r"(?m)(?:: |^)([\w.+-]+): (?:command )?not found\s*$"
    r"|^(?:make(?:\[\d+\])?|env|/usr/bin/env): \W?([\w.+-]+)\W?: No such file or directory"
    r"|Could not find (?:the )?compiler (?:set|specified) in (?:the )?environment variable \w+:\s+([\w+-]+)"
    r"|CMAKE_\w+_COMPILER:\s+([\w.+-]+)\s+is not a full path and was not found"
    r"|unable to find a build program corresponding to \"(Unix Makefiles|Ninja)"
)
_CMAKE_GENERATORS = {"Unix Makefiles": "make", "Ninja": "ninja"}
_MISSING_LOCALE = r"cannot change locale|unsupported locale setting|_S_create_c_locale name not valid"


def hint_for(output: str, machine_spec: MachineSpec) -> str | None:
    """Return the cause and the remedy that the end of a failed step's output points to, if any."""
    if machine_spec.devices and memlock.blames_memlock(output, machine_spec.limits):
        return f"{memlock.describe_memlock(machine_spec.limits)}; {memlock.REMEDY}"
    program = _missing_program(output)
    if machine_spec.image:
        return _hint_on_image(program, machine_spec.image)
    label = hosted_label(machine_spec.labels)
    remedy = f"run the job on an image, which needs no root: {add_command(machine_spec.labels)}"
    if machine_spec.kind == "sandbox" and not is_privileged():
        if re.search(_NO_ROOT, output):
            return f"the step needs root, and an ordinary user's job has sudo only on an image; {remedy}"
        if re.search(_ROOTS_FOLDER, output):
            return f"the step wrote below a folder of root's, which an ordinary user's job cannot change; {remedy}"
    if not label or machine_spec.kind != "sandbox":
        return None
    if program:
        return f"this machine has no '{program}'; if GitHub's has it, install it here, or {remedy}"
    if re.search(_MISSING_LOCALE, output):
        return f"this machine lacks a locale; install it here, or {remedy}"
    return None


def _missing_program(output: str) -> str | None:
    found = re.search(_MISSING_PROGRAM, output)
    if not (found and found.lastindex):
        return None
    name = found[found.lastindex]
    return _CMAKE_GENERATORS.get(name, name)


def _hint_on_image(program: str | None, image: Image) -> str | None:
    if image.is_container or not program:
        return None
    if program in ("systemctl", "docker", "snap"):
        return f"{program} cannot work on an image; leave the step out with --skip-step, or use --isolation none"
    if not os.path.exists(f"{image.root}/usr/bin/apt-get"):
        return f"the image has no '{program}'; install it in an earlier step, or add an image that has it"
    words = ["bringup", "image", "add", image.label, "--from", image.source]
    if image.bare and re.fullmatch(f"{BUILD_TOOLS}|cc|make|git|curl|wget|python3?|pip3?", program):
        return f"the image has no '{program}'; this adds it with GitHub's compilers and tools: {shlex.join(words)}"
    words += [f"--install={package}" for package in (*image.extra_packages, "PACKAGE")]
    return f"the image has no '{program}'; if GitHub's machine has it, add its package: {shlex.join(words)}"
