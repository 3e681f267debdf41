"""Messages between bringup and a sandbox's first process: a plain value, and descriptors that go with it."""

import _socket
import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_DESCRIPTORS = 8


class Wire:
    """Each message is one packet, so threads need no lock. The value is in a file, so it can have any size."""

    def __init__(self, socket: _socket.socket) -> None:
        self._socket = socket

    @classmethod
    def pair(cls) -> "tuple[Wire, Wire]":
        one, other = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        return cls(one), cls(other)

    @classmethod
    def inherited(cls, descriptor: int) -> "Wire":
        os.set_inheritable(descriptor, False)
        return cls(_socket.socket(fileno=descriptor))

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, value: "Any", *descriptors: int) -> None:
        with open(os.memfd_create("message"), "wb", buffering=0) as file:
            file.write(marshal.dumps(value))
            rights = bytearray(4 * (1 + len(descriptors)))
            for index, descriptor in enumerate((file.fileno(), *descriptors)):
                memoryview(rights).cast("i")[index] = descriptor
            self._socket.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)], _socket.MSG_NOSIGNAL)

    def receive(self) -> "tuple[Any, list[int]]":
        """Raises ConnectionError once the other end is gone."""
        space = _socket.CMSG_SPACE(4 * _MAX_DESCRIPTORS)
        _, extras, _, _ = self._socket.recvmsg(1, space, _socket.MSG_CMSG_CLOEXEC)
        if not extras:
            raise ConnectionError("the other end is gone")
        file, *descriptors = memoryview(extras[0][2]).cast("i")
        value = marshal.loads(os.pread(file, os.fstat(file).st_size, 0))
        os.close(file)
        return value, descriptors

    def close(self) -> None:
        self._socket.close()
