"""Enter the namespaces, and stay there until bringup hangs up or dies.

There are two processes. The second is the sandbox's PID 1, and when it exits the kernel kills all the others. The first
waits outside with the job's leases, and the kernel lets that wait end only when the last of them is gone.
"""

import _signal  # type: ignore[import-not-found]
import os

from bringup.isolation.sandbox.inside import kernel, mounts
from bringup.isolation.sandbox.inside.spawner import Spawner
from bringup.isolation.sandbox.inside.wire import Wire

# What root needs to install packages, change users and measure programs. All others are dropped, future ones too.
_CAPABILITIES = {
    "chown": 0,
    "dac_override": 1,
    "fowner": 3,
    "fsetid": 4,
    "kill": 5,
    "setgid": 6,
    "setuid": 7,
    "setpcap": 8,
    "net_bind_service": 10,
    "net_raw": 13,
    "ipc_lock": 14,
    "ipc_owner": 15,
    "sys_chroot": 18,
    "sys_nice": 23,
    "audit_write": 29,
    "setfcap": 31,
    "perfmon": 38,
}


def main(descriptor: int) -> None:
    """Answers the plan with the sandbox's root folder, or with what went wrong."""
    wire = Wire.inherited(descriptor)
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # a job can send PID 1 only the signals that it handles
    try:
        (plan, privileged, leases), _ = wire.receive()
        _unshare(privileged)
        if init := os.fork():
            wire.close()
            os.waitpid(init, 0)
        else:
            for lease in leases:
                os.close(lease)
            _be_init(wire, plan)
    except ConnectionError:
        pass
    except OSError as error:
        wire.send((error.errno, error.filename if isinstance(error.filename, tuple) else ()))
    os._exit(0)


def _unshare(privileged: bool) -> None:
    if not privileged:
        user, group = os.geteuid(), os.getegid()
        kernel.unshare(kernel.NEW_USERS)
        for name, text in ("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1"):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
    kernel.unshare(kernel.NEW_PIDS)


def _be_init(wire: Wire, plan: list[mounts.Step]) -> None:
    kernel.signal_at_parents_death(_signal.SIGKILL)
    kernel.unshare(kernel.NEW_MOUNTS | kernel.NEW_IPC)
    mounts.build(plan)
    kernel.keep_only(set(_CAPABILITIES.values()))
    kernel.become_opaque("bringup-init")
    wire.send(None, os.open("/", os.O_PATH))
    Spawner(wire).serve()
