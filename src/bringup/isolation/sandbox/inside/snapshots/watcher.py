"""Turn a step's system calls into the files that it uses, the servers that it calls and the commands that fail."""

from __future__ import annotations

import _socket
import os
import stat
import sys

from bringup.isolation.sandbox.inside.snapshots.inputs import InputRecorder
from bringup.isolation.sandbox.inside.snapshots.pinning import UNPINNING_CALLS, CorePinner
from bringup.isolation.sandbox.inside.snapshots.tracing import Tracer

_CURRENT_FOLDER = -100
# Calls by the arguments that name their files. Each is a path, or a folder's descriptor and a path.
_PATH, _PATH_AT = ((None, 0),), ((0, 1),)
_TWO_PATHS, _TWO_PATHS_AT = ((None, 0), (None, 1)), ((0, 1), (2, 3))
_CALLS_BY_USE = {
    "look": {"stat lstat access chdir readlink mkdir mknod": _PATH}
    | {"newfstatat statx faccessat faccessat2 readlinkat mkdirat mknodat": _PATH_AT},
    # A snapshot holds the whole of a file whose mode or time has changed, so that depends on its content too.
    "read": {"open creat truncate chmod chown lchown utime utimes setxattr lsetxattr removexattr lremovexattr": _PATH}
    | {"openat openat2 fchownat futimesat fchmodat fchmodat2 utimensat setxattrat removexattrat": _PATH_AT}
    | {"link": _TWO_PATHS, "linkat": _TWO_PATHS_AT},
    "execute": {"execve": _PATH, "execveat": _PATH_AT},
    "remove": {"unlink rmdir": _PATH, "unlinkat": _PATH_AT},
    "rename": {"rename": _TWO_PATHS, "renameat renameat2": _TWO_PATHS_AT},
    "make_link": {"symlink": ((None, 1),), "symlinkat": ((1, 2),)},
}
_FILE_CALLS = {
    name: (use, places)
    for use, calls in _CALLS_BY_USE.items()
    for names, places in calls.items()  # type: ignore[attr-defined]
    for name in names.split()
}
_FLAGS_OF = {"open": 1, "openat": 2}  # which argument has them
_HOW_OPENED = os.O_ACCMODE | os.O_APPEND | os.O_TRUNC
_APPENDING = os.O_WRONLY | os.O_APPEND
_WRITING = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
_OF_A_PROCESS = "/proc/", "/dev/fd/"
_READING_CALLS = {"stat", "lstat", "newfstatat", "statx", "access", "faccessat", "faccessat2", "readlink", "readlinkat"}
_LISTING_CALLS = {"getdents", "getdents64"}
_CALLS_OF_A_LISTING = 2  # the last one returns nothing
_UNSUPPORTED_CALLS = {"chroot", "pivot_root", "mount", "move_mount", "open_by_handle_at"}

CALLS = {*_FILE_CALLS, *_LISTING_CALLS, *_UNSUPPORTED_CALLS, *UNPINNING_CALLS, "connect", "exit_group"}


class StepWatcher:
    """A watcher looks at each system call of a step before the kernel carries it out."""

    def __init__(self, tracer: Tracer, recorder: InputRecorder) -> None:
        self._tracer = tracer
        self._pinner = CorePinner()
        self.recorder = recorder
        self.is_recording = True
        self.problem = ""  # why the record is incomplete
        self.ports: set[int] = set()
        self.sockets: set[str] = set()  # those that were there before the step
        self.failed_commands: list[str] = []  # those that the step's shell has started itself
        self._listing_counts: dict[tuple[int, str], int] = {}  # by thread and folder

    def watch(self) -> None:
        """Look at each call, until the last process has ended. That may be a daemon, long after its step."""
        for thread, name, arguments in self._tracer.calls():
            if self.is_recording and not self.problem:
                self._pinner.before_call(thread, name)
                self._record(thread, name, arguments)
            else:
                self._pinner.unpin()

    def _record(self, thread: int, name: str, arguments: tuple[int, ...]) -> None:
        try:
            if name in _FILE_CALLS:
                self._record_files(thread, name, arguments)
            elif name in _LISTING_CALLS:
                if found := self._absolute(thread, _as_int(arguments[0]), "."):
                    self._list(thread, found)
            elif name == "connect":
                self._connect(thread, self._tracer.read(thread, arguments[1], _as_int(arguments[2])))
            elif name == "exit_group":
                self._exit(thread, arguments[0] & 0xFF)
            elif name not in UNPINNING_CALLS:
                self.problem = f"it called {name}" if name else "it ran a 32-bit program"
        except Exception as error:  # the step must go on, whatever happens here
            self.problem = str(error) or type(error).__name__

    def _record_files(self, thread: int, name: str, arguments: tuple[int, ...]) -> None:
        use, places = _FILE_CALLS[name]
        only_reads = name in _READING_CALLS
        if name in _FLAGS_OF:
            flags = arguments[_FLAGS_OF[name]]
            only_reads = not flags & _WRITING
            if flags & _HOW_OPENED == _APPENDING:
                use = "append"
        for folder, text in places:
            path = self._tracer.read_text(thread, arguments[text])
            if not path.startswith("/") or path.startswith(_OF_A_PROCESS):
                path = self._absolute(thread, _CURRENT_FOLDER if folder is None else _as_int(arguments[folder]), path)
            if path.startswith("/proc/"):
                self._pinner.unpin()  # which a process's status would show
            elif only_reads:
                self._tracer.resume()  # whatever changes this file next waits for the watcher, so a reader need not
            if path:
                getattr(self.recorder, use)(path)

    def _absolute(self, thread: int, descriptor: int, path: str) -> str:
        """Return a path that means the same to this process, or "" if the call names no file."""
        if path.startswith(("/proc/self/", "/proc/thread-self/")):
            return f"/proc/{thread}/{path.split('/', 3)[3]}"
        if path.startswith("/dev/fd/"):
            return f"/proc/{thread}/{path.removeprefix('/dev/')}"
        if not path or path.startswith("/"):
            return path
        try:
            folder = os.readlink(f"/proc/{thread}/{'cwd' if descriptor == _CURRENT_FOLDER else f'fd/{descriptor}'}")
        except (FileNotFoundError, ProcessLookupError):  # a bad descriptor, or the thread was killed
            return ""
        return f"{folder}/{path}" if folder.startswith("/") else ""

    def _list(self, thread: int, folder: str) -> None:
        """Record a listing. `python -m` lists its working folder only for files that would hide its modules."""
        module = _python_module(thread) if folder == self._absolute(thread, _CURRENT_FOLDER, ".") else None
        count = self._listing_counts[thread, folder] = self._listing_counts.get((thread, folder), 0) + 1
        # pip may list the folder once more, for wheels.
        if module != b"venv" and not (module == b"pip" and count <= _CALLS_OF_A_LISTING):
            self.recorder.list_folder(folder)
        elif count == 1:
            for name in *sys.stdlib_module_names, "pip":
                self.recorder.look(f"{folder}/{name}.py")
                self.recorder.look(f"{folder}/{name}/__init__.py")

    def _connect(self, thread: int, address: bytes) -> None:
        family = int.from_bytes(address[:2], sys.byteorder)
        if family in (_socket.AF_INET, _socket.AF_INET6):
            self.ports.add(int.from_bytes(address[2:4]))
        elif family == _socket.AF_UNIX:
            name = os.fsdecode(address[2:].partition(b"\0")[0])
            if path := self._absolute(thread, _CURRENT_FOLDER, name):
                path = self.recorder.resolve(path)
                if (status := self.recorder.before.get(path)) and stat.S_ISSOCK(status.st_mode):
                    self.sockets.add(path)

    def _exit(self, thread: int, code: int) -> None:
        """Note a command that fails. Its script may go on, as after `apt-get update && apt-get install`."""
        if code:
            name, parent = describe_process(thread)
            with open(f"/proc/{parent or 1}/cmdline", "rb") as file:
                if b"/_temp/step-" in file.read():
                    self.failed_commands.append(name)


def describe_process(pid: int) -> tuple[str, int]:
    """Return a process's name and its parent, or ("", 0) if it has ended."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            name, _, rest = file.read().partition(b"(")[2].rpartition(b") ")
        return name.decode(errors="replace"), int(rest.split()[1])
    except (OSError, IndexError):
        return "", 0


def _python_module(thread: int) -> bytes | None:
    """Return the module that a process runs as `python -m MODULE`."""
    try:
        with open(f"/proc/{thread}/cmdline", "rb") as file:
            program, option, module, *_ = file.read().split(b"\0")
    except (OSError, ValueError):
        return None
    return module if option == b"-m" and os.path.basename(program).startswith(b"python") else None


def _as_int(argument: int) -> int:
    """Return a C int, whose register may have anything in its upper half."""
    return ((argument & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000
