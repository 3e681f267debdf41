"""Carry out a plan: a list of steps, each the name of a function here, a path in the sandbox and further arguments.

Mounts are made while the host is in view, and attached only when it is not. So no link that a job has left in its files
can lead a later step out of the sandbox.
"""

from __future__ import annotations

import errno
import os
import resource
import stat

from bringup.isolation.sandbox.inside import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

Step = tuple["Any", ...]


def build(plan: list[Step]) -> None:
    """Build the sandbox, whose root the first step gives. Raises OSError, with the step in place of a file's name."""
    root, *mounts = _make_mounts(plan)
    _attempt(plan[0], kernel.pivot_root, root)
    _apply(plan[1:], mounts)


def extend(namespace: int, plan: list[Step]) -> None:
    """Carry out more steps in a running sandbox, from a process that still has the host in view. Raises as `build`."""
    kernel.unshare(kernel.NEW_MOUNTS)  # an ordinary user can make mounts only in a namespace of their own
    mounts = _make_mounts(plan)
    kernel.call("setns", namespace, 0)
    _apply(plan, mounts)


def _make_mounts(plan: list[Step]) -> list[int | None]:
    kernel.keep_mounts_from_host()
    return [_attempt(step, _MOUNTS[step[0]], *step[2:]) if step[0] in _MOUNTS else None for step in plan]


def _apply(plan: list[Step], mounts: list[int | None]) -> None:
    for step, mount in zip(plan, mounts, strict=True):
        if mount is not None:
            _attempt(step, _attach, mount, step[1])
        elif step[0] in _EDITS:
            _attempt(step, _EDITS[step[0]], *step[1:])


def run_programs(plan: list[Step]) -> None:
    """Carry out the steps that run an image's own program as root. Call it once capabilities are dropped."""
    for kind, program, *_ in plan:
        if kind == "run_as_root" and os.path.exists(program):
            if pid := os.fork():
                os.waitpid(pid, 0)
                continue
            try:
                become(program, 0, 0)
                os.execve(program, [program], {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
            finally:
                os._exit(127)


def _attempt(step: Step, action: Callable[..., Any], *arguments: object) -> Any:
    try:
        return action(*arguments)
    except OSError as error:
        raise OSError(error.errno, error.strerror, step) from None


def overlay(lower: str, layer: str, options: list[str]) -> int:
    """Return an overlay on `lower` whose writes go to `layer`. Any folders `lower-N` in that lie between the two."""
    stack = sorted((f"{layer}/{name}" for name in os.listdir(layer) if name.startswith("lower-")), reverse=True)
    try:
        return _overlay([*stack, lower], layer, options)
    except OSError as error:
        if error.errno != errno.ELOOP or not stack:
            raise
    # No lower folder may lie inside another, as the home does in the host's root. An overlay on that counts as apart.
    for name in "upper", "work", "merged":
        os.makedirs(f"{layer}/base/{name}", exist_ok=True)
    _attach(_overlay([lower], f"{layer}/base", options), base := f"{layer}/base/merged")
    try:
        return _overlay([*stack, base], layer, options)
    finally:
        kernel.detach(base)


def _overlay(lowers: list[str], layer: str, options: list[str]) -> int:
    # A volatile overlay spares the disk every sync, and leaves this mark against being mounted again after a crash.
    if os.path.isdir(mark := f"{layer}/work/work/incompat/volatile"):
        remove(f"{mark}/dirty")
        os.rmdir(mark)
    folders = [os.open(path, os.O_PATH) for path in (f"{layer}/upper", f"{layer}/work", *lowers)]
    try:
        os.chdir("/proc/self/fd")  # paths may hold commas, and an option has at most 256 bytes
        upper, work, *below = map(str, folders)
        layers = [f"lowerdir={':'.join(below)}", f"upperdir={upper}", f"workdir={work}"]
        mount = kernel.new_mount("overlay", [*layers, "volatile", "index=off", *options], kernel.NO_DEVICES)
    finally:
        for descriptor in folders:
            os.close(descriptor)
    for path in f"{layer}/work/work", os.path.dirname(mark), mark:
        os.chmod(path, 0o700)  # from 0 or 600, which would stop its owner's rm and du
    return mount


def overlay_if_possible(lower: str, layer: str, options: list[str]) -> int | None:
    """Return an overlay, or a read-only mount where the kernel refuses one."""
    try:
        return overlay(lower, layer, options)
    except OSError:  # as on FAT, or on a stack of overlays
        return read_only(lower)


def read_only(source: str, propagation: int = kernel.PRIVATE) -> int | None:
    """Return a read-only mount of the source, or None if that cannot be opened."""
    try:
        return kernel.clone_mounts(source, kernel.READ_ONLY | kernel.NO_DEVICES, propagation)
    except OSError:  # it has just gone, or is another user's FUSE mount
        return None


def automounts(source: str) -> int | None:
    """Return a read-only mount into which the host's automounts come."""
    return read_only(source, kernel.FOLLOWING)


def writable(source: str) -> int:
    """Return a mount through which the job changes the source itself."""
    return kernel.clone_mounts(source, 0)


def device(source: str) -> int:
    """Return a read-only mount of a node, which can be written to, but whose mode and owner cannot be changed."""
    return kernel.clone_mounts(source, kernel.READ_ONLY)


def folder(path: str, mode: int) -> None:
    """Make a folder unless the path exists."""
    if not os.path.lexists(path):
        _make_folders(path)
        os.chmod(path, mode)


def link(path: str, target: str) -> None:
    """Make a symbolic link unless the path exists."""
    if not os.path.lexists(path):
        _make_folders(os.path.dirname(path))
        os.symlink(target, path)


def file(path: str, data: bytes, mode: int) -> None:
    """Write a file unless it has this content already, which spares the job's layer a copy."""
    if not os.path.islink(path) and _content(path) == data:
        return
    _make_folders(os.path.dirname(path))
    remove(path)
    with open(path, "wb") as new:
        new.write(data)
    _take_parents_owner(path)
    os.chmod(path, mode)


def new_file(path: str, data: bytes, mode: int) -> None:
    """Write a file unless there is one, or its folder is read-only."""
    try:
        if not os.path.lexists(path):
            file(path, data, mode)
    except OSError as error:
        if error.errno != errno.EROFS:
            raise


def append(path: str, data: bytes) -> None:
    """Add to the end of a file what it does not have yet."""
    if data not in (before := _content(path) or b""):
        file(os.path.realpath(path), before + b"\n" + data, 0o644)


def owner(path: str, user: int, group: int) -> None:
    """Change the owner of a path."""
    os.chown(path, user, group)


def process_defaults(_: str, umask: int, soft_limits: dict[str, int]) -> None:
    """Set the job's umask, and raise its soft limits as far towards these as the hard ones allow."""
    os.umask(umask)
    for name, wanted in soft_limits.items():
        kind = getattr(resource, f"RLIMIT_{name.upper()}")
        soft, hard = resource.getrlimit(kind)
        if 0 <= soft < wanted:
            resource.setrlimit(kind, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard))


def become(_: str, user: int, group: int) -> None:
    """Run the job as another user of its namespace."""
    os.setresgid(group, group, group)
    os.setresuid(user, user, user)


def node(path: str, mode: int, device: int, owner: int, group: int) -> None:
    """Make a device node."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.mknod(path, mode, device)
    os.chown(path, owner, group)
    os.chmod(path, stat.S_IMODE(mode))


def remove(path: str) -> None:
    """Remove a file if there is one."""
    try:
        os.unlink(path)
    except OSError:
        return


def protect(path: str) -> None:
    """Make a path read-only."""
    if os.path.exists(path):
        _attach(kernel.clone_mounts(path, kernel.READ_ONLY), path)


def hide(path: str) -> None:
    """Make a folder look empty, or a file impossible to open."""
    if os.path.isdir(path):
        _attach(kernel.new_mount("tmpfs", ["mode=755"]), path)
    elif os.path.exists(path):
        _attach(kernel.clone_mounts(os.devnull, kernel.READ_ONLY | kernel.NO_DEVICES), path)


def _attach(mount: int, path: str) -> None:
    if not os.path.exists(path):
        is_folder = stat.S_ISDIR(os.fstat(mount).st_mode)
        path = os.path.realpath(path)
        _make_folders(path if is_folder else os.path.dirname(path))
        if not is_folder:
            os.mknod(path)
    kernel.attach(mount, path)
    os.close(mount)


def _content(path: str) -> bytes | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as existing:
        return existing.read()


def _make_folders(path: str) -> None:
    if not os.path.isdir(path):
        path = os.path.realpath(path)
        _make_folders(os.path.dirname(path))
        os.mkdir(path)
        _take_parents_owner(path)


def _take_parents_owner(path: str) -> None:
    """Give a new file the owner of its folder.

    On an image this process is the job's user, who must not own what is made for it in root's folders.
    """
    parent = os.stat(os.path.dirname(path))
    try:
        os.chown(path, parent.st_uid, parent.st_gid)
    except OSError:  # an ordinary user's namespace may have no other ids
        return


_MOUNTS: dict[str, Callable[..., int | None]] = {
    "new": kernel.new_mount,
    **{make.__name__: make for make in (overlay, overlay_if_possible, read_only, automounts, writable, device)},
}
_EDITS: dict[str, Callable[..., None]] = {
    edit.__name__: edit
    for edit in (folder, link, file, new_file, append, node, owner, remove, protect, hide, process_defaults, become)
}
MOUNTING_STEPS = {*_MOUNTS, "hide", "protect"}
