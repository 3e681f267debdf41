"""Keep what a step's package managers download, and put it back before that step's next run.

A job never sees the stored files, only a copy. Only downloads are kept: nothing that a tool has built from them.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from glob import glob

from bringup.errors import BringupError
from bringup.isolation.protocol import JobMachine
from bringup.system.stop_token import StopToken
from bringup.units import DAY
from bringup.warm.access import Scope, WarmAccess
from bringup.warm.store import WarmStore, entry_key

_LIFETIME_SECONDS = 28 * DAY  # then an entry starts empty, so that the packages of old versions do not pile up

# The variable that moves a tool's cache, and what a workflow says if it handles that cache itself.
_MOVED_CACHES = {
    "pip": ("PIP_CACHE_DIR", r"(?i)\.cache/pip|pip.cache|^cache\npip"),
    "uv": ("UV_CACHE_DIR", r"(?i)\.cache/uv|uv.cache|^enable-cache\n"),
    "npm": ("npm_config_cache", r"(?i)/\.npm\b|npm.(config.)?(get.)?cache|^cache\nnpm"),
}
_REGISTRY_LOGIN = re.compile(r"(?i)^(npm|node_auth|uv|pip|cargo|julia)_(\w*(token|password|auth)|.*://[^/@\s]+@)")
_APT_ARCHIVES = "/var/cache/apt/archives"
_OWN_APT_CACHE = r"var/cache/apt|cache-apt|Dir::Cache|--download-only|--no-download"

# The downloads below the job's own folder, below Cargo's cache and below Julia's artifacts.
_PATTERNS = (
    (
        *("apt/*.deb", "pip/http*/*/*/*/*/*/*", "npm/_cacache/content-v*/*/*/*/*", "npm/_cacache/index-v*/*/*/*"),
        *("uv/archive-v*/*", "uv/wheels-v*/*/*"),
    ),
    ("*/*.crate",),
    ("[0-9a-f]" * 40,),
)

# sudo drops APT_CONFIG, so apt is configured with a file. With no text, this removes the file.
_CONFIGURE_APT = """
    file=/etc/apt/apt.conf.d/99bringup-warm
    [ -w "${file%/*}" ] || sudo="sudo -n"
    if [ -n "$1" ]; then echo "$1" | $sudo tee "$file"; else $sudo rm -f "$file"; fi
"""


class DownloadCaches:
    """These are the download caches of one job in a sandbox or a container."""

    def __init__(self, machine: JobMachine, folder: str, store: WarmStore, access: WarmAccess, job_text: str) -> None:
        self._machine = machine
        self._folder = f"{folder}/downloads"
        self._check_packages = f"{folder}/check-packages.sh"
        self._store = store
        self._access = access
        self._job_text = job_text
        self._linked_packages: set[str] = set()

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables to add to those of a process."""
        names = {name.upper() for name in env}
        variables = {
            variable: f"{self._folder}/{tool}"
            for tool, (variable, own) in _MOVED_CACHES.items()
            if variable.upper() not in names and not re.search(own, self._job_text, re.MULTILINE)
        }
        if "UV_CACHE_DIR" in variables:  # with hard links, a step that patches a package would patch the cache
            variables["UV_LINK_MODE"] = env.get("UV_LINK_MODE", "copy")
        return variables

    def prepare_apt(self, script: str) -> tuple[list[str], list[str]] | None:
        """Make a folder for apt's downloads, and return the commands that make apt use it for a script, and stop."""
        if not re.search(r"\bapt|\bsudo\b", script) or re.search(_OWN_APT_CACHE, self._job_text):
            return None
        os.makedirs(self._machine.reach(f"{self._folder}/apt/partial"), exist_ok=True)
        with suppress(BringupError):  # this user cannot reach into the container
            self._link_cached_packages()
        text = (
            f'Dir::Cache::Archives "{self._folder}/apt"; Binary::apt::APT::Keep-Downloaded-Packages "true"; '
            f'APT::Install::Pre-Invoke {{ "{self._check_packages} >/dev/null 2>&1 || true"; }};'
        )
        return ["sh", "-c", _CONFIGURE_APT, "sh", text], ["sh", "-c", _CONFIGURE_APT]

    def present(self, env: Mapping[str, str]) -> set[str]:
        """Return the paths of the downloads that the job has now."""
        return {
            f"{root}/{path}"
            for root, patterns in zip(self.roots(env), _PATTERNS, strict=True)
            if os.path.isdir(reached := self._machine.reach(root))
            for pattern in patterns
            for path in glob(pattern, root_dir=reached)
        }

    def restore(self, step: str, env: Mapping[str, str], stop: StopToken) -> bool:
        """Put back what a step downloaded the last time, and return whether there was anything."""
        for scope in reversed(self._access.readable_scopes):
            if entry := self._store.open(scope, _key(step)):
                from bringup.actions.archive.tree_reader import unpack_tree  # which loads zstandard

                with entry:
                    unpack_tree(entry, [self._machine.reach(root) for root in self.roots(env)], stop)
                return True
        return False

    def save(self, step: str, scope: Scope, paths: set[str], env: Mapping[str, str], stop: StopToken) -> None:
        """Store a step's downloads, if the job may write."""
        if any(_REGISTRY_LOGIN.search(f"{name}={value}") for name, value in env.items()):
            scope = "private"  # the machine's variables, which a fork's job does not get, may open private packages
        if self._access.may_write:
            from bringup.actions.archive.tree_writer import pack_tree

            self._store.save(scope, _key(step), pack_tree(sorted(paths), self.roots(env), self._machine.reach, stop))

    def roots(self, env: Mapping[str, str]) -> list[str]:
        """Return the folders that hold the downloads."""
        home = env.get("HOME", "/")
        cargo = env.get("CARGO_HOME") or f"{home}/.cargo"
        julia = env.get("JULIA_DEPOT_PATH", "").partition(":")[0] or f"{home}/.julia"
        folders = self._folder, f"{cargo}/registry/cache", f"{julia}/artifacts"
        return [os.path.normpath(os.path.join(self._machine.folders.workspace, folder)) for folder in folders]

    def _link_cached_packages(self) -> None:
        """Show apt the packages in its usual cache, which a cold run installs with no download."""
        folder = self._machine.reach(f"{self._folder}/apt/.")
        cached = set(glob("*.deb", root_dir=self._machine.reach(f"{_APT_ARCHIVES}/.")))
        for name in cached - self._linked_packages:  # so that `apt-get clean` lasts
            with suppress(FileExistsError):
                os.symlink(f"{_APT_ARCHIVES}/{name}", os.path.join(folder, name))
        self._linked_packages |= cached


def _key(step: str) -> str:
    return entry_key(step, str(int(time.time() // _LIFETIME_SECONDS)))
