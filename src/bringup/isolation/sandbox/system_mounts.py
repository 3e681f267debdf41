"""Plan a sandbox's /proc, /sys, /dev and /run, none of which is a copy of the host's."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from bringup.isolation.paths import is_within
from bringup.isolation.sandbox.layers import Layers, MountStep
from bringup.isolation.sandbox.mount_table import Mount

FOLDERS = "/proc", "/sys", "/dev", "/run"

_KERNEL_SETTINGS = "sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi"
# A job gets the other character devices, since drivers have control nodes that nobody leases.
_HOSTS_OWN_DEVICES = re.compile(
    r"(tty|vcs[au]?|rtc|watchdog|sg|nvme|ng\d+n|ipmi|tpm|tpmrm|mtd|fb)\d+(ro)?"
    r"|vcs[au]?|watchdog|console|k?mem|port|nvram|kmsg|snapshot|rfkill|uinput|zfs|(loop|btrfs)-control"
    r"|block|bsg|char|cpu|disk|input|mapper|ptmx"
)
# What lookups of hosts, users and devices need, and cannot change the host with.
_LOOKUPS = "/run/udev/data", "/run/nslcd", "/var/lib/sss/pipes"


def kernel_folders() -> Iterator[MountStep]:
    """Yield the steps that mount /proc and /sys, with the kernel's settings read-only."""
    yield "new", "/proc", "proc", []
    yield from (("protect", f"/proc/{name}") for name in _KERNEL_SETTINGS)
    yield "read_only", "/sys", "/sys"


def dev_folder(
    mounts: Sequence[Mount], leased: Collection[str], withheld: Collection[str], *, as_real_root: bool
) -> Iterator[MountStep]:
    """Yield the steps that make /dev, with the leased devices and without the withheld ones."""
    own = {"/dev/pts", "/dev/shm", "/dev/mqueue", *(mount.path for mount in mounts if mount.kind == "hugetlbfs")}
    yield "new", "/dev", "tmpfs", ["mode=755"]
    yield "new", "/dev/pts", "devpts", ["ptmxmode=666", "mode=620"]
    yield "new", "/dev/shm", "tmpfs", ["mode=1777"]
    yield "link", "/dev/ptmx", "pts/ptmx"
    yield from _mirror("/dev", {*own, *leased, *withheld}, as_real_root)
    yield from leased_devices(leased, as_real_root=as_real_root)


def leased_devices(leased: Collection[str], *, as_real_root: bool) -> Iterator[MountStep]:
    """Yield the steps that show the nodes of the leased devices."""
    for path in leased:
        with suppress(FileNotFoundError):
            yield _device(path, os.stat(path), as_real_root)


def huge_pages(mounts: Sequence[Mount], *, as_real_root: bool) -> Iterator[MountStep]:
    """Yield the mounts of hugetlbfs.

    Root's job gets its own file systems on the same pool, so the pages that it leaves are freed.
    """
    for path, _, options, *_ in (mount for mount in mounts if mount.kind == "hugetlbfs"):
        if as_real_root:
            status = os.stat(path)
            access = [f"mode={stat.S_IMODE(status.st_mode):o}", f"uid={status.st_uid}", f"gid={status.st_gid}"]
            yield "new", path, "hugetlbfs", [*access, *(word for word in options if word.startswith("pagesize="))]
        elif os.access(path, os.X_OK):
            yield "writable", path, path


def run_folder(layers: Layers) -> Iterator[MountStep]:
    """Yield the steps that make a new /run.

    With no trace of systemd or Docker there, a package's scripts do not try to talk to them.
    """
    yield layers.plain("/run")
    yield "folder", "/run/lock", 0o1777
    yield "folder", f"/run/user/{os.geteuid()}", 0o700
    yield from (("link", entry.path, os.readlink(entry)) for entry in os.scandir("/run") if entry.is_symlink())
    resolver = os.path.realpath("/etc/resolv.conf")
    if is_within(resolver, "/run"):
        yield "read_only", resolver, resolver
    for path in _LOOKUPS:
        yield "read_only", path, path


def _mirror(folder: str, left_out: Collection[str], as_real_root: bool) -> Iterator[MountStep]:
    with suppress(PermissionError):
        for entry in list(os.scandir(folder)):
            if entry.path in left_out or (folder == "/dev" and _HOSTS_OWN_DEVICES.fullmatch(entry.name)):
                continue
            with suppress(FileNotFoundError):  # devices come and go
                status = entry.stat(follow_symlinks=False)
                if entry.is_symlink():
                    yield "link", entry.path, os.readlink(entry)
                elif entry.is_dir():
                    yield "folder", entry.path, 0o755
                    yield from _mirror(entry.path, left_out, as_real_root)
                elif stat.S_ISCHR(status.st_mode):
                    yield _device(entry.path, status, as_real_root)


def _device(path: str, status: os.stat_result, as_real_root: bool) -> MountStep:
    """Return the step for a device: a node of its own where possible, since the job must not chmod the host's."""
    if status.st_rdev and is_within(path, "/dev") and as_real_root:
        return "node", path, status.st_mode, status.st_rdev, status.st_uid, status.st_gid
    return "device" if status.st_rdev else "writable", path, path
