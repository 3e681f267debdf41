"""Find out whether a sandbox can be made here, by making one, and remember the answer."""

from __future__ import annotations

import errno
import json
import os
import re
import sys
from contextlib import suppress

from bringup import __version__
from bringup.config.home import Home
from bringup.config.reader import load_settings
from bringup.errors import BringupError, out_of_resources
from bringup.isolation.protocol import Folders, MachineSpec
from bringup.secrets.trust import Trust
from bringup.system import this_machine
from bringup.system.files import read_or_empty
from bringup.system.removal import remove_tree
from bringup.system.user_namespace import is_privileged
from bringup.tuples import NamedTuple

_USER_NAMESPACES = {  # the settings that forbid them to ordinary users, with the values that do and do not
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
}


class ProbeResult(NamedTuple):
    """This says whether a sandbox can be made, and if not, why."""

    obstacle: str = ""  # none if it works
    remedy: str = ""
    fallback_dir: str = ""  # where the layers go, if not into the home


def probe_sandbox(home: Home, *, afresh: bool = False) -> ProbeResult:
    """Return whether a sandbox can be made, from the stored answer unless that is out of date or `afresh` is set."""
    if sys.platform != "linux":
        return ProbeResult("the sandbox needs Linux", "use --isolation container")
    path = os.path.join(home.folder("sandbox", this_machine.host_name()), "probe.json")
    cache_key = _cache_key(home)
    with suppress(FileNotFoundError, PermissionError, ValueError, TypeError), open(path, "rb") as file:
        stored_key, fields = json.load(file)
        if stored_key == cache_key and not afresh:
            return ProbeResult(*fields)
    found = try_sandbox(home)
    with open(draft := f"{path}.{os.urandom(4).hex()}", "w") as new:
        json.dump([cache_key, found], new)
    os.replace(draft, path)
    return found


def diagnose(home: Home) -> tuple[bool, str, str]:
    """Return whether the sandbox works, what it can do or why it cannot, and how to get more."""
    obstacle, remedy, fallback_dir = probe_sandbox(home, afresh=True)
    if obstacle:
        return False, obstacle, remedy
    if is_privileged():
        ability = "jobs can write anywhere and install packages, and this machine stays as it is"
    else:
        ability = "jobs can change copies of your own files, and sudo works in those that run on an image"
    if fallback_dir:
        ability += f"; their changes are kept in {fallback_dir}, since {home.path} cannot hold an overlay's files"
        return True, ability, "set BRINGUP_HOME to a folder on a local disk to keep them there"
    return True, ability, ""


def _cache_key(home: Home) -> list[object]:
    """Return all that could change the answer."""
    rights = re.findall(r"(?m)^(?:Uid|CapEff|CapBnd|Seccomp|NoNewPrivs):.*", read_or_empty("/proc/self/status"))
    confinement = [read_or_empty(f"/proc/self/{name}").strip() for name in ("uid_map", "attr/current")]
    settings = map(_setting, ["kernel.random.boot_id", *_USER_NAMESPACES])
    return [__version__, sys.executable, os.stat(home.path).st_dev, *rights, *confinement, *settings]


def try_sandbox(home: Home) -> ProbeResult:
    """Try to make a sandbox, and store nothing.

    The home is the first choice for the layers. Only an overlay's failure is a reason to try elsewhere.
    """
    from bringup.isolation.sandbox.fallback_dir import fallback_dirs
    from bringup.isolation.sandbox.namespaces import SandboxError

    for fallback_dir in "", *fallback_dirs():
        try:
            _make_sandbox(home, fallback_dir)
            return ProbeResult(fallback_dir=fallback_dir)
        except OSError as error:
            if out_of_resources(error):  # which passes, and must not be remembered as the answer
                raise
            found = ProbeResult(f"its files cannot be stored: {error}", "set BRINGUP_HOME to a folder on a local disk")
        except BringupError as error:
            if not isinstance(refusal := error.__cause__, SandboxError):
                raise
            found = _explain(refusal.number, refusal.step, str(refusal))
            if refusal.step[:1] != ("overlay",):
                break
    return found


def _make_sandbox(home: Home, fallback_dir: str) -> None:
    from bringup.isolation.sandbox.config import SandboxConfig, read_config
    from bringup.isolation.sandbox.fallback_dir import remove_fallback_layers
    from bringup.isolation.sandbox.machine import SandboxMachine

    settings = load_settings(home)
    # An untrusted job's persistent folder is an overlay, which an ordinary user's sandbox may otherwise have none of.
    config = SandboxConfig(persist=("/run/probe",), hide=read_config(settings, os.environ).hide)
    work = home.folder("trash", os.urandom(8).hex())
    try:
        machine_spec = MachineSpec("sandbox", home, settings, "", (), work, Folders(*[work] * 4), {}, lambda _: None)
        SandboxMachine(machine_spec._replace(trust=Trust("fork")), config, fallback_dir).close()
    finally:
        remove_tree(work)
        remove_fallback_layers(home)


def _explain(number: int, step: tuple[object, ...], message: str) -> ProbeResult:
    release = os.uname().release
    if tuple(map(int, re.findall(r"\d+", release)[:2])) < (5, 13):
        return ProbeResult(f"Linux {release} is older than 5.13", "upgrade the kernel, or use --isolation container")
    for name, (forbidding, allowing) in _USER_NAMESPACES.items():
        if os.geteuid() and _setting(name) == forbidding:
            remedy = f"run bringup as root, or allow them with 'sysctl {name}={allowing}'"
            return ProbeResult("ordinary users may not use namespaces here", remedy)
    if number == errno.ENODEV:
        return ProbeResult("the kernel has no overlay file system", "load it with 'modprobe overlay'")
    if number == errno.ESRCH:
        return ProbeResult(f"{sys.executable} cannot run the sandbox's first process", "use a Python that has ctypes")
    cause = f"the kernel refuses {'to mount' if step else 'new namespaces:'} {message}"
    return ProbeResult(cause, "run bringup as root on the machine itself, or in a container started with --privileged")


def _setting(name: str) -> str:
    return read_or_empty(f"/proc/sys/{name.replace('.', '/')}").strip()
