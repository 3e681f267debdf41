"""Run Temporal in a network of its own, as a program, and pass on connections from a Unix socket in its folder.

It prints one line, which says why there is no such network or is empty. It ends with Temporal, or with its stdin.
"""

import fcntl
import os
import signal
import socket
import struct
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from subprocess import DEVNULL, Popen

from bringup.isolation.sandbox.inside import kernel
from bringup.system.listener import Listener
from bringup.system.locks import locked
from bringup.system.processes import start
from bringup.system.relay import relay

SOCKET = "socket"
_NEW_NETWORK = 0x40000000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def main(command: Sequence[str]) -> None:
    """Run Temporal until it ends, or stdin does."""
    print(_unshare_network(), flush=True)
    with locked("lock") as lock:  # the last server's Temporal may still be dying
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        temporal = start(
            [*command, "--ip", "127.0.0.1", "--port", str(port)],
            stdin=DEVNULL,
            stdout=sys.stderr,
            pass_fds=[lock.descriptor],
            preexec_fn=partial(kernel.signal_at_parents_death, signal.SIGKILL) if sys.platform == "linux" else None,
        )
        with open("pid", "w") as file:
            print(temporal.pid, file=file)
        with suppress(FileNotFoundError):
            os.unlink(SOCKET)
        Listener(partial(_tunnel, port=port), SOCKET)
        threading.Thread(target=_end_with_stdin, args=[temporal], daemon=True).start()
        temporal.wait()


def _unshare_network() -> str:
    if sys.platform != "linux":
        return "only Linux has network namespaces"
    if _is_confined():
        return "AppArmor gives this user no network namespace"
    try:
        kernel.unshare(_NEW_NETWORK | (kernel.NEW_USERS if os.geteuid() else 0))
    except OSError as error:
        return f"the kernel gives it no network namespace ({str(error.strerror).lower()})"
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    return ""


def _is_confined() -> bool:
    """Tell whether AppArmor restricts user namespaces.

    Ubuntu lets anyone make the namespace, and then refuses to let its loopback come up.
    """
    with suppress(OSError), open("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") as switch:
        return os.geteuid() != 0 and switch.read().strip() == "1"
    return False


def _end_with_stdin(temporal: Popen[bytes]) -> None:
    os.read(0, 1)
    temporal.kill()


def _tunnel(client: socket.socket, port: int) -> None:
    """Relay one connection.

    The SDK reaches a Unix socket only as a proxy. Whatever address it asks for, it gets Temporal.
    """
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as temporal:
        temporal.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        request = b""
        while not request.endswith(b"\r\n\r\n") and (piece := client.recv(4096)):
            request += piece
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        relay(client, temporal)


if __name__ == "__main__":
    main(sys.argv[1:])
