"""The host's Node.js, for containers.

It is copied once to a folder that every container mounts. In an image with musl or an older glibc it runs on copies of
the host's own libraries.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import threading
import zlib
from collections.abc import Mapping
from contextlib import suppress

from bringup.errors import BringupError
from bringup.isolation.container.client import Client, EngineError
from bringup.isolation.container.layout import EXTERNALS

_LOADER = "ld.so"


class Node:
    def __init__(self, client: Client, externals: str, environment: Mapping[str, str]) -> None:
        self._client = client
        self._externals = externals
        self._program = shutil.which("node", path=environment.get("PATH"))
        self._commands: dict[str, list[str]] = {}
        self._lock = threading.Lock()

    def command_in(self, container: str) -> list[str]:
        with self._lock:
            if container not in self._commands:
                self._commands[container] = self._first_that_runs(container)
            return self._commands[container]

    def _first_that_runs(self, container: str) -> list[str]:
        candidates, reasons = [["node"]], []
        if self._program:
            folder = f"{EXTERNALS}/{self._copy(self._program)}"
            candidates[:0] = [[f"{folder}/node"], [*_on_own_libraries(folder), "--require", f"{folder}/exec-path.js"]]
        for command in candidates:
            try:
                self._client("exec", container, *command, "--eval", "0")
                return command
            except EngineError as error:
                reasons.append(error.reason)
        why = (
            f"the host's Node.js does not run in this image ({reasons[1]})"
            if self._program
            else "the host has no Node.js"
        )
        remedy = "install an official build of Node.js on the host or in the image"
        raise BringupError(f"{why}; the image has none of its own", remedy)

    def _copy(self, program: str) -> str:
        """Returns the name of its folder."""
        program = self._run(program, "--print", "process.execPath").strip()  # past a version manager's shim
        status = os.stat(program)
        name = f"{zlib.crc32(os.fsencode(f'{program} {status.st_size} {status.st_mtime_ns}')):08x}"
        if not os.path.isdir(target := os.path.join(self._externals, name)):
            with tempfile.TemporaryDirectory(dir=self._externals) as scratch:
                self._fill(folder := os.path.join(scratch, name), program, f"{EXTERNALS}/{name}")
                with suppress(OSError):  # another job was quicker
                    os.rename(folder, target)
        return name

    def _fill(self, folder: str, program: str, seen_as: str) -> None:
        os.makedirs(f"{folder}/lib")
        shutil.copy(program, f"{folder}/node")
        with suppress(EngineError, OSError):  # a static one has no libraries
            for name, path in re.findall(r"(?m)^\s*(?:(\S+) => )?(/.*) \(0x", self._run("ldd", program)):
                is_loader = os.path.basename(path).startswith("ld-")
                shutil.copy(path, f"{folder}/lib/{_LOADER if is_loader else name}")
        # Actions start Node again by process.execPath, which would name the loader.
        with open(f"{folder}/exec-path.js", "w") as file:
            file.write(f"process.execPath = process.argv[0] = '{seen_as}/again';\n")
        with open(f"{folder}/again", "w") as file:
            file.write(f'#!/bin/sh\nexec {" ".join(_on_own_libraries(seen_as))} "$@"\n')
        os.chmod(f"{folder}/again", 0o755)

    def _run(self, program: str, *arguments: str) -> str:
        return self._client._replace(command=[program])(*arguments)


def _on_own_libraries(folder: str) -> list[str]:
    return [f"{folder}/lib/{_LOADER}", "--library-path", f"{folder}/lib", f"{folder}/node"]
