"""Pause a process and its descendants at chosen system calls, as `strace -f --seccomp-bpf` does.

seccomp's own notifications would do without ptrace, but a signal makes a call that waits for one fail with EINTR.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ctypes
import errno
import os
import struct
import sys

from bringup.isolation.sandbox.inside import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

# The number of each call on x86_64 and on aarch64, which lacks the older ones.
_NUMBERS = """
    open 2 -  stat 4 -  lstat 6 -  access 21 -  connect 42 203  execve 59 221  truncate 76 45  getdents 78 -
    chdir 80 49  rename 82 -  mkdir 83 -  rmdir 84 -  creat 85 -  link 86 -  unlink 87 -  symlink 88 -  readlink 89 -
    chmod 90 -  chown 92 -  lchown 94 -  utime 132 -  mknod 133 -  pivot_root 155 41  chroot 161 51  mount 165 40
    setxattr 188 5  lsetxattr 189 6  removexattr 197 14  lremovexattr 198 15  getdents64 217 61  exit_group 231 94
    utimes 235 -  openat 257 56  mkdirat 258 34  mknodat 259 33  fchownat 260 54  futimesat 261 -  newfstatat 262 79
    unlinkat 263 35  renameat 264 38  linkat 265 37  symlinkat 266 36  readlinkat 267 78  fchmodat 268 53
    faccessat 269 48  utimensat 280 88  open_by_handle_at 304 265  renameat2 316 276  seccomp 317 277  execveat 322 281
    statx 332 291  io_uring_setup 425 425  move_mount 429 429  openat2 437 437  faccessat2 439 439  fchmodat2 452 452
    setxattrat 463 463  removexattrat 466 466  clone 56 220  fork 57 -  vfork 58 -  clone3 435 435  setuid 105 146
    setreuid 113 145  setresuid 117 147  sched_setaffinity 203 122  sched_getaffinity 204 123"""
_ARCHITECTURES = {"x86_64": (1, 0xC000003E), "aarch64": (2, 0xC00000B7)}  # the column above, and the kernel's code

_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_SET, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16
_ALLOW, _TRACE, _FAIL = 0x7FFF0000, 0x7FF00000, 0x50000
_SET_FILTER, _KEEP_SPECULATION = 1, 4
_EMPTY_PATH = 0x1000

_CONTINUE, _SEIZE, _LISTEN, _GET_CALL = 7, 0x4206, 0x4208, 0x420E
_FOLLOW_CHILDREN, _STOP_AT_FILTER, _KILL_AT_EXIT = 0xE, 0x80, 0x100000
_FILTER_EVENT, _STOP_EVENT = 7, 128
_ALL_THREADS = 0x40000000
_CALL = struct.Struct("4xI16xQ6Q")  # its architecture, its number and its arguments
# Arguments that ctypes need not convert for each call.
_CALL_BYTES, _ONE = ctypes.c_long(_CALL.size), ctypes.c_long(1)
_PAGE_BYTES = 4096  # which is also the length of the longest path
_USUAL_PATH_BYTES = 256
_ENCODING = sys.getfilesystemencoding()


def start_filter(names: set[str]) -> None:
    """Pause this process at the named calls, which fail until it has a tracer. Raises OSError."""
    architecture, numbers = _system_calls()
    program = [(_LOAD, 0, 0, _ARCHITECTURE_OFFSET), (_JUMP_IF_EQUAL, 1, 0, architecture), (_RETURN, 0, 0, _TRACE)]
    program.append((_LOAD, 0, 0, _NUMBER_OFFSET))
    # io_uring opens files with no system call. Programs do without it, as they must in Docker.
    program += [(_JUMP_IF_EQUAL, 0, 1, numbers["io_uring_setup"]), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    for name, flags in ("newfstatat", 3), ("statx", 2):  # with this flag they are fstat, of a file that is open already
        program += [(_JUMP_IF_EQUAL, 0, 4, numbers[name]), (_LOAD, 0, 0, _ARGUMENTS_OFFSET + 8 * flags)]
        program += [(_JUMP_IF_SET, 0, 1, _EMPTY_PATH), (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _TRACE)]
    for name in names & numbers.keys():
        program += [(_JUMP_IF_EQUAL, 0, 1, numbers[name]), (_RETURN, 0, 0, _TRACE)]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    kernel.call("syscall", numbers["seccomp"], _SET_FILTER, _KEEP_SPECULATION, header)


class Tracer:
    """A tracer follows a process that has the filter, and all its descendants. Only one thread may use it."""

    def __init__(self, pid: int) -> None:
        """Attach to the process. Raises OSError."""
        architecture, numbers = _system_calls()
        self._names = {(architecture, number): name for name, number in numbers.items()}
        self._paused = 0  # the thread of the latest call
        self._buffer = ctypes.create_string_buffer(_PAGE_BYTES)
        self._local = (ctypes.c_uint64 * 2)(ctypes.addressof(self._buffer), _PAGE_BYTES)
        self._remote = (ctypes.c_uint64 * 2)()
        libc = ctypes.CDLL(None, use_errno=True)
        self._ptrace, self._read_memory = libc.ptrace, libc.process_vm_readv
        kernel.call("ptrace", _SEIZE, pid, 0, _FOLLOW_CHILDREN | _STOP_AT_FILTER | _KILL_AT_EXIT)

    def calls(self) -> Iterator[tuple[int, str, tuple[int, ...]]]:
        """Yield each call's thread, name and arguments while it is paused, until the last process has ended.

        The calls of a program for another architecture have no names.
        """
        while True:
            try:
                thread, status = os.waitpid(-1, _ALL_THREADS)
            except ChildProcessError:
                return
            if not os.WIFSTOPPED(status):
                continue
            event, signal = status >> 16, os.WSTOPSIG(status)
            if event == _FILTER_EVENT and self._ptrace(_GET_CALL, thread, _CALL_BYTES, self._buffer) > 0:
                call = _CALL.unpack_from(self._buffer)
                self._paused = thread
                yield thread, self._names.get(call[:2], ""), call[2:]
                self.resume()
                continue
            is_suspended = event == _STOP_EVENT and signal != _signal.SIGTRAP  # as by SIGSTOP, until a SIGCONT
            self._ptrace(_LISTEN if is_suspended else _CONTINUE, thread, None, None if event else ctypes.c_long(signal))

    def resume(self) -> None:
        """Let the latest call go on, which otherwise waits until the next one is asked for."""
        if self._paused:
            self._ptrace(_CONTINUE, self._paused, None, None)
            self._paused = 0

    def read(self, thread: int, address: int, length: int) -> bytes:
        """Return bytes of a thread's memory, or none at a bad address. Raises PermissionError."""
        self._remote[0], self._remote[1] = address, length  # the kernel reads no more than the buffer holds
        count = self._read_memory(thread, self._local, _ONE, self._remote, _ONE, None)
        if count >= 0:
            return self._buffer[:count]  # type: ignore[return-value]
        if ctypes.get_errno() in (errno.EFAULT, errno.ESRCH):
            return b""
        raise PermissionError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def read_text(self, thread: int, address: int) -> str:
        """Return a path in a thread's memory."""
        text, end, _ = self.read(thread, address, _USUAL_PATH_BYTES).partition(b"\0")
        if not end:
            text = self.read(thread, address, _PAGE_BYTES).partition(b"\0")[0]
        return text.decode(_ENCODING, "surrogateescape")


def _system_calls() -> tuple[int, dict[str, int]]:
    """Return this machine's architecture, and the numbers of its calls."""
    if os.uname().machine not in _ARCHITECTURES:
        raise OSError(errno.ENOSYS, "the system calls of this architecture are unknown")
    column, architecture = _ARCHITECTURES[os.uname().machine]
    words = _NUMBERS.split()
    rows = zip(words[::3], words[column::3], strict=True)
    return architecture, {name: int(number) for name, number in rows if number != "-"}
