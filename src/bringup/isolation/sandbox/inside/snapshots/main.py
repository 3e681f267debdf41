"""Serve bringup's requests in the snapshot helper. `sandbox/snapshot_helper.py` describes each."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import stat
import sys
import time
from _thread import allocate_lock, start_new_thread

from bringup.isolation.sandbox.inside import kernel, mounts
from bringup.isolation.sandbox.inside.ipc import Channel
from bringup.isolation.sandbox.inside.snapshots import copies, inputs, tracing
from bringup.isolation.sandbox.inside.snapshots.contents import TextFinder
from bringup.isolation.sandbox.inside.snapshots.watcher import CALLS, StepWatcher, describe_process
from bringup.isolation.sandbox.inside.spawner import Spawner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OWN_NAMES = "bringup-init", "bringup-helper", "bringup-spawner"
_EXIT_SECONDS = 0.1  # for a process that is about to end


class SnapshotRequestHandler:
    """This is the snapshot helper. Its public methods are the requests."""

    def __init__(self, channel: Channel, plan: list[mounts.Step], capabilities: set[int]) -> None:
        self._channel = channel
        self._plan = plan
        self._capabilities = capabilities  # of the job
        self._watcher: StepWatcher | None = None
        self._watching = allocate_lock()  # held by the thread that watches

    def serve(self, namespaces: list[int]) -> None:
        """Join the sandbox, and serve requests until the channel is closed and the last watched process has ended."""
        sys.meta_path.clear()  # an import from here on would run the job's code
        kernel.hide_process("bringup-helper")
        for namespace in namespaces:
            kernel.call("setns", namespace, 0)
            os.close(namespace)
        try:
            while True:
                (request, *arguments), descriptors = self._channel.receive()
                self._channel.send(self._answer(request, arguments, descriptors))
        except ConnectionError:
            if self._watcher:
                self._watcher.is_recording = False
            self._watching.acquire()

    def running_process(self) -> str:
        """Return the name of one of the job's processes, or ""."""
        deadline = time.monotonic() + _EXIT_SECONDS
        while True:
            names = [describe_process(int(name))[0] for name in os.listdir("/proc") if name.isdigit()]
            running = [name for name in names if name and name not in _OWN_NAMES]
            if not running or time.monotonic() > deadline:
                return running[0] if running else ""
            time.sleep(_EXIT_SECONDS / 20)

    def find_difference(self, recorded: list[inputs.Input]) -> tuple[str, str] | None:
        """Compare a snapshot's inputs with the job's files."""
        return inputs.find_difference(recorded)

    def start_watching(self, settings: tuple[Any, ...], filled: list[str], requests: int) -> None:
        """Start a second spawner, whose processes are watched."""
        recorder = inputs.InputRecorder(*settings)
        for folder in filled:
            recorder.list_folder(folder)
        ours, theirs = Channel.pair()
        _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
        if not (spawner := os.fork()):
            try:
                self._channel.close()
                self._run_spawner(theirs, Channel.around(requests))
            finally:
                os._exit(0)
        theirs.close()
        if not (number := ours.receive()[0]):
            ours, theirs = Channel.pair()
            self._watching.acquire()
            start_new_thread(self._watch, (spawner, recorder, theirs))
            number = ours.receive()[0]
        if number:
            raise OSError(number, os.strerror(number))

    def stop_watching(self, exact_sizes: bool) -> tuple[Any, ...]:
        """Return what the step has done, once its processes have ended."""
        watcher = self._watcher
        assert watcher
        watcher.is_recording = False
        recorder = watcher.recorder
        files = list(recorder.inputs(exact_sizes=exact_sizes)), list(recorder.changes()), recorder.found
        return watcher.problem, *files, watcher.ports, watcher.sockets, watcher.failed_commands

    def save(self, changes: list[list[str]], texts: list[bytes], files: int) -> tuple[Any, ...]:
        """Copy the changes into a snapshot's folder, and describe the copy."""
        os.fchdir(files)
        copies.save_changes(changes, ".")
        found: dict[bytes, str] = {}
        finder, sizes = TextFinder(texts), {}
        for root in (path for kind, path in changes if kind in ("write", "replace")):
            size = count = 0
            for path, status in copies.walk(f".{root}"):
                size, count = size + status.st_blocks * 512, count + 1
                if stat.S_ISREG(status.st_mode):
                    found |= dict.fromkeys(finder.find(path), path[1:])
                names = os.fsencode(path + os.readlink(path) if stat.S_ISLNK(status.st_mode) else path)
                found |= {text: path[1:] for text in texts if text in names}
            sizes[root] = size, count
        return copies.checksum("."), found, sizes

    def checksum(self, files: int) -> str:
        """Return the checksum of a snapshot's files."""
        os.fchdir(files)
        return copies.checksum(".")

    def stage(self, changes: list[list[str]], files: int) -> None:
        """Copy a snapshot's files next to their places."""
        os.fchdir(files)
        copies.stage_changes(changes, ".")

    def restore(self, changes: list[list[str]], files: int) -> None:
        """Make a snapshot's changes in the job."""
        os.fchdir(files)
        copies.restore_changes(changes, ".")

    def renew_times(self, paths: list[str], since_ns: int) -> None:
        """Give restored files the present time."""
        copies.renew_times(paths, since_ns)

    def copy_missing(self, target: str, source: int) -> None:
        """Copy the files of a folder that an earlier sandbox had in memory."""
        os.fchdir(source)
        mount_points = {os.path.realpath(path) for kind, path, *_ in self._plan if kind in mounts.MOUNTING_STEPS}
        copies.copy_missing(".", os.path.realpath(target), mount_points)

    def _answer(self, request: str, arguments: list[Any], descriptors: list[int]) -> tuple[Any, Any]:
        try:
            return None, getattr(self, request)(*arguments, *descriptors)
        except OSError as error:
            return (error.errno, error.strerror, error.filename), None
        finally:
            os.chdir("/")
            for descriptor in descriptors:
                os.close(descriptor)

    def _watch(self, spawner: int, recorder: inputs.InputRecorder, report: Channel) -> None:
        """Attach to the spawner, report 0 or an error's number, and watch."""
        try:
            self._watcher = StepWatcher(tracing.Tracer(spawner), recorder)
        except OSError as error:
            report.send(error.errno)
        else:
            report.send(0)
            self._watcher.watch()
        finally:
            self._watching.release()

    def _run_spawner(self, parent: Channel, requests: Channel) -> None:
        """Take on the settings that PID 1 has, and start processes under the filter."""
        for kind, *arguments in self._plan:
            if kind == "process_defaults":
                mounts.process_defaults(*arguments)
        try:
            tracing.start_filter(CALLS)  # it needs a capability, or else sudo would not work
        except OSError as error:
            parent.send(error.errno)
            return
        kernel.drop_other_capabilities(self._capabilities)
        kernel.show_process("bringup-spawner")  # or it could not be traced
        parent.send(0)
        Spawner(requests).serve()
