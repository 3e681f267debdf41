"""Copy a step's changes into a snapshot and back, with owners, modes, times, hard links and extended attributes."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
from hashlib import blake2b

from bringup.isolation.sandbox.inside.snapshots.threads import LARGE_FILE_BYTES, call_in_threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator, Sequence

_CLONE = 0x40049409  # FICLONE
_WORTH_CLONING_BYTES = 2**16


def save_changes(changes: Sequence[Sequence[str]], files: str) -> None:
    """Copy what was written into the folder `files`, with the folders that lead to it."""
    copier, folders = Copier(), {"", "/"}
    for kind, path in changes:
        names = path.split("/")
        for count in range(2, len(names) + (kind == "attributes")):
            if kind != "remove" and (folder := "/".join(names[:count])) not in folders:
                folders.add(folder)
                copier.copy_entry(folder, files + folder, os.lstat(folder))
        if kind in ("write", "replace"):
            copier.copy_tree(path, files + path)
    copier.finish()


def stage_changes(changes: Sequence[Sequence[str]], files: str) -> None:
    """Copy what was written next to its place. If that fails, remove the copies again."""
    copier, paths = Copier(), [path for kind, path in changes if kind in ("write", "replace")]
    try:
        for path in paths:
            copier.copy_tree(files + path, staged_path(path))
        copier.finish()
    except OSError:
        for path in paths:
            _remove_tree(staged_path(path))
        raise


def restore_changes(changes: Sequence[Sequence[str]], files: str) -> None:
    """Make the changes again. What is staged, or what a layer of the sandbox shows already, needs no copy."""
    copier = Copier()
    for kind, path in changes:
        if kind == "attributes":
            _copy_attributes(files + path, path, os.lstat(files + path))
        elif kind != "write" or not _is_shown(files + path, path):
            _remove_tree(path)
            if os.path.lexists(staged := staged_path(path)):
                os.rename(staged, path)
            elif kind != "remove":
                copier.copy_tree(files + path, path)
    copier.finish()


def renew_times(roots: Sequence[str], since_ns: int) -> None:
    """Give the present time to the files that were written since a moment, and keep their order for `make`."""
    files = [(path, status) for root in roots for path, status in walk(root) if status.st_mtime_ns >= since_ns]
    files = [(path, status) for path, status in files if not path.endswith(".py")]  # a .pyc holds its source's time
    if not files:
        return
    os.utime(files[0][0], follow_symlinks=False)
    now = os.lstat(files[0][0]).st_mtime_ns  # by the file system's clock, so that no later file is older
    newest_first = sorted({status.st_mtime_ns for _, status in files}, reverse=True)
    renewed = {old: now - rank for rank, old in enumerate(newest_first)}
    for path, status in files:
        os.utime(path, ns=(now, renewed[status.st_mtime_ns]), follow_symlinks=False)


def copy_missing(source: str, target: str, mount_points: Collection[str]) -> None:
    """Copy what one folder has and another lacks, but for what is mounted in them."""
    copier, pending = Copier(), [""]
    while pending:
        folder = pending.pop()
        for path in (f"{folder}/{name}" for name in os.listdir(source + folder)):
            if target + path in mount_points:
                continue
            if not os.path.lexists(target + path):
                copier.copy_tree(source + path, target + path)
            elif stat.S_ISDIR(os.lstat(source + path).st_mode):
                pending.append(path)
    copier.finish()


def walk(root: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield a path and all that is below it, each folder before what is in it."""
    pending = [root]
    while pending:
        status = os.lstat(path := pending.pop())
        yield path, status
        if stat.S_ISDIR(status.st_mode):
            pending += [f"{path}/{name}" for name in sorted(os.listdir(path))]


def checksum(files: str) -> str:
    """Return what changes if any of a snapshot's files does, without reading them. Nobody can set back a ctime."""
    versions = [(path, status.st_ctime_ns, status.st_size) for path, status in walk(files) if path != files]
    return blake2b(ascii(versions).encode(), digest_size=16).hexdigest()


class Copier:
    """This copies files, and remembers their hard links."""

    def __init__(self) -> None:
        self._copies: dict[tuple[int, int], str] = {}  # of the files with several names
        self._folders: list[tuple[str, str, os.stat_result]] = []
        self._large_files: list[tuple[str, str, os.stat_result]] = []

    def copy_tree(self, source: str, target: str) -> None:
        """Copy a file, or a folder with all that is in it."""
        for path, status in walk(source):
            self.copy_entry(path, target + path[len(source) :], status)

    def copy_entry(self, source: str, target: str, status: os.stat_result) -> None:
        """Copy a file, or make a folder. A large file waits for `finish`."""
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(target, 0o700)
            self._folders.append((source, target, status))
            return
        if status.st_nlink > 1 and self._link(target, status):
            return
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(source), target)
        elif stat.S_ISREG(status.st_mode):
            if status.st_size >= LARGE_FILE_BYTES and status.st_nlink == 1:
                self._large_files.append((source, target, status))
            else:
                _copy_file(source, target, status)
            return
        else:
            os.mknod(target, status.st_mode, status.st_rdev)
        _copy_attributes(source, target, status)

    def finish(self) -> None:
        """Copy the large files. Then give the folders their attributes, now that nothing more is added to them."""
        call_in_threads(_copy_file, self._large_files)
        for folder in reversed(self._folders):
            _copy_attributes(*folder)

    def _link(self, target: str, status: os.stat_result) -> bool:
        first = self._copies.setdefault((status.st_dev, status.st_ino), target)
        if first != target:
            os.link(first, target, follow_symlinks=False)
        return first != target


def _copy_file(source: str, target: str, status: os.stat_result) -> None:
    reader = os.open(source, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            left = 0 if status.st_size >= _WORTH_CLONING_BYTES and _clone(reader, writer) else status.st_size
            while left > 0 and (count := os.sendfile(writer, reader, None, left)):
                left -= count
            _copy_attributes(reader, writer, status)
        finally:
            os.close(writer)
    finally:
        os.close(reader)


def _clone(reader: int, writer: int) -> bool:
    """Share a file's blocks, as Btrfs and XFS can, and return whether that worked."""
    try:
        fcntl.ioctl(writer, _CLONE, reader)
    except OSError:
        return False
    return True


def _copy_attributes(source: str | int, target: str | int, status: os.stat_result) -> None:
    is_link = stat.S_ISLNK(status.st_mode)
    try:
        os.chown(target, status.st_uid, status.st_gid, follow_symlinks=not is_link)
    except OSError as error:
        if error.errno != errno.EINVAL:  # an ordinary user's namespace has no id for the owner of /tmp
            raise
    if not is_link:
        os.chmod(target, stat.S_IMODE(status.st_mode))
        for name in _extended_attributes(source):
            os.setxattr(target, name, os.getxattr(source, name))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=not is_link)


def _extended_attributes(file: str | int) -> list[str]:
    try:
        names = os.listxattr(file)
    except OSError:  # its file system has none
        return []
    return [name for name in names if name.startswith(("user.", "system.posix_acl_", "security.capability"))]


def staged_path(path: str) -> str:
    """Return where the copy of a path waits to be renamed."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".bringup-{blake2b(os.fsencode(name), digest_size=8).hexdigest()}")


def _is_shown(original: str, path: str) -> bool:
    """Return whether a path is the snapshot's own file, seen through an overlay."""
    if not os.path.lexists(path):
        return False
    one, other = os.lstat(original), os.lstat(path)
    return (one.st_ctime_ns, one.st_mtime_ns, one.st_mode) == (other.st_ctime_ns, other.st_mtime_ns, other.st_mode)


def _remove_tree(root: str) -> None:
    for path, status in reversed(list(walk(root))) if os.path.lexists(root) else ():
        (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(path)
