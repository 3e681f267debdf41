"""Run the three kinds of process behind a sandbox. Each ends when bringup hangs up or dies.

The fork server forks a supervisor for each job, which forks the sandbox's PID 1. When that exits, the kernel kills all
the job's processes. The supervisor waits outside with the job's leases, and its wait ends only when the last one is
gone. Meanwhile it forks the helpers that PID 1 asks it for: those of a warm run's snapshots, and one that adds mounts.

bringup has one channel to a sandbox, since each descriptor counts against the number of jobs. The supervisor keeps that
open until it exits.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os

from bringup.isolation.sandbox.inside import kernel, mounts
from bringup.isolation.sandbox.inside.ipc import Channel
from bringup.isolation.sandbox.inside.spawner import Spawner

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


def main() -> None:
    """Run the fork server."""
    requests = Channel.around(os.dup(0))
    os.dup2(1, 0)  # with no gap there, no descriptor that arrives later is taken for a stream
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # a job can send PID 1 only the signals that it handles
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)  # so that supervisors need no reaping
    try:
        while True:
            _, (descriptor,) = requests.receive()
            if not os.fork():
                requests.close()
                _run_supervisor(Channel.around(descriptor))
                break
            os.close(descriptor)
    finally:
        os._exit(0)


def _run_supervisor(channel: Channel) -> None:
    """Send the pid, receive the plan, and start PID 1, which answers with the root folder or with what failed."""
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    channel.send(os.getpid())
    (plan, users), leases = channel.receive()
    try:
        _unshare(users, channel)
        to_init, to_supervisor = Channel.pair()
        init = os.fork()
    except OSError as error:
        channel.send((error.errno, ()))
        return
    if init:
        to_supervisor.close()
        _fork_helpers(to_init, plan, [channel.fileno(), *leases])
        channel.stop_receiving()  # nobody would answer, and a process that hangs in a driver may keep this waiting
        _wait_for_children()
    for lease in leases:
        os.close(lease)
    if not init:
        to_init.close()
        _run_init(channel, to_supervisor, plan)


def _fork_helpers(requests: Channel, plan: list[mounts.Step], held: list[int]) -> None:
    """Fork a helper for each request, until PID 1 ends. Each is in the PID namespace from its start."""
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)  # PID 1 cannot end while a helper waits to be reaped
    while True:
        try:
            request, (descriptor, *namespaces) = requests.receive()
        except ConnectionError:
            return
        channel = Channel.around(descriptor)
        try:
            if request == "extend":
                steps, leases = channel.receive()
                held += leases
                if not os.fork():
                    _add_mounts(channel, namespaces[0], steps)
            elif not os.fork():
                _run_helper(channel, namespaces, plan, [requests.fileno(), *held])
        except OSError:  # bringup finds the channel closed
            continue
        finally:
            channel.close()
            for namespace in namespaces:
                os.close(namespace)


def _wait_for_children() -> None:
    try:
        while True:
            os.wait()
    except ChildProcessError:
        return


def _run_helper(channel: Channel, namespaces: list[int], plan: list[mounts.Step], inherited: list[int]) -> None:
    try:
        for descriptor in inherited:
            os.close(descriptor)
        from bringup.isolation.sandbox.inside.snapshots.main import SnapshotRequestHandler

        SnapshotRequestHandler(channel, plan, set(_CAPABILITIES.values())).serve(namespaces)
    finally:
        os._exit(0)


def _add_mounts(channel: Channel, namespace: int, steps: list[mounts.Step]) -> None:
    try:
        _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
        kernel.hide_process("bringup-helper")
        mounts.extend(namespace, steps)
        kernel.drop_other_capabilities(set(_CAPABILITIES.values()))
        mounts.run_programs(steps)
        channel.send(None)
    except OSError as error:
        channel.send((error.errno, error.filename or ()))
    finally:
        os._exit(0)


def _unshare(users: str, channel: Channel) -> None:
    """Make the namespaces. `users` is "host", "own" for the user's ids alone, or "mapped" if bringup maps them."""
    if users == "mapped":
        kernel.unshare(kernel.NEW_USERS)
        channel.send(None)
        channel.receive()
    elif users == "own":
        user, group = os.geteuid(), os.getegid()
        kernel.unshare(kernel.NEW_USERS)
        for name, text in ("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1"):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
    kernel.unshare(kernel.NEW_PIDS)


def _run_init(channel: Channel, supervisor: Channel, plan: list[mounts.Step]) -> None:
    kernel.signal_at_parents_death(_signal.SIGKILL)
    try:
        kernel.unshare(kernel.NEW_MOUNTS | kernel.NEW_IPC)
        namespaces = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in ("mnt", "ipc")]
        mounts.build(plan)
        kernel.drop_other_capabilities(set(_CAPABILITIES.values()))
        mounts.run_programs(plan)
    except OSError as error:
        channel.send((error.errno, error.filename or ()))
        return
    kernel.hide_process("bringup-init")
    channel.send(None, os.open("/", os.O_PATH))
    Spawner(channel, lambda request, helper: supervisor.send(request, helper, *namespaces)).serve()
