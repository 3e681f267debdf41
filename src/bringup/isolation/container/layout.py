"""Which of the host's folders a job's containers see, and where."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping

from bringup.errors import BringupError
from bringup.isolation.paths import is_within
from bringup.isolation.protocol import Blueprint, Folders

HOME = "/github/home"
WORKFLOW = "/github/workflow"  # has the event's file
WORKSPACE = "/github/workspace"  # of a Docker action
EXTERNALS = "/__e"  # Node.js
SUPPORT = "/__b"  # certificates, and the sockets that lead to the host's loopback


class Layout:
    def __init__(self, blueprint: Blueprint) -> None:
        host = self._host = blueprint.folders
        self._work, self._home = blueprint.work, blueprint.home.path
        self._private = os.path.join(blueprint.work, "_container")
        self.support = os.path.join(self._private, "support")
        self.externals = blueprint.home.folder("containers", "node")
        self.command_files = os.path.join(host.temp, "_runner_file_commands")
        self._tools = host.tool_cache if blueprint.trusted else os.path.join(self._private, "tools")
        self._project = os.path.dirname(host.workspace)
        # The tool cache keeps its path, since tools record it and other jobs use them too.
        self.folders = Folders(
            workspace=f"/__w/{os.path.relpath(host.workspace, blueprint.work)}",
            temp="/__w/_temp",
            tool_cache=host.tool_cache if blueprint.trusted else "/__t",
            actions="/__w/_actions",
        )
        self.writable = [self._project, host.temp, self._tools]  # and the actions, which hardly any job writes to
        self.make_folders()

    def make_folders(self) -> None:
        for folder in self.support, self._tools, *action_places(self._host):
            os.makedirs(folder, exist_ok=True)
            if folder != self._host.tool_cache:
                self.check_own(folder)

    def check_own(self, path: str) -> None:
        """The engine follows links on the host, so one that a step has made could show it any folder."""
        if not is_within(os.path.realpath(path), os.path.realpath(self._work)):
            raise BringupError(f"{os.path.relpath(path, self._work)} is a link that leads out of the job's folder")

    def job_places(self) -> dict[str, str]:
        """By their paths in the job's container."""
        host, inside = self._host, self.folders
        return {
            os.path.dirname(inside.workspace): self._project,
            inside.temp: host.temp,
            inside.actions: host.actions,
            HOME: os.path.join(host.temp, "_github_home"),
            WORKFLOW: os.path.join(host.temp, "_github_workflow"),
            "/__t": self._tools,
            inside.tool_cache: self._tools,
        }

    def support_places(self) -> dict[str, str]:
        return {EXTERNALS: self.externals, SUPPORT: self.support}

    def open_command_files(self, env: Mapping[str, str]) -> None:
        """Let any user in a container write to those of a step."""
        for name in "GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY":
            path = os.path.join(self.command_files, os.path.basename(env.get(name, "")))
            if os.path.isfile(path) and not os.path.islink(path):
                os.chmod(path, 0o666)

    def borrowed_tools(self) -> dict[str, str]:
        """The places that the tool cache links to. An untrusted job gets a cache of its own, full of links."""
        cache, places = self._host.tool_cache, {}
        for marker in glob.glob("*/*/*.complete", root_dir=cache):
            tool = marker.removesuffix(".complete")
            original, own = os.path.join(cache, tool), os.path.join(self._tools, tool)
            if not os.path.isdir(original) or not self._is_tool(tool, os.path.realpath(original)):
                continue
            if not os.path.lexists(own):
                os.makedirs(os.path.dirname(own), exist_ok=True)
                os.symlink(os.path.realpath(original), own)
                open(f"{own}.complete", "w").close()
            if os.path.islink(own):
                target = os.readlink(original) if own == original else os.path.realpath(original)
                places[target] = os.path.realpath(original)
        return places

    def _is_tool(self, tool: str, real: str) -> bool:
        """And not some other folder that a job has linked to."""
        provided = os.path.realpath(os.path.join(self._home, "tools", "provided", tool))
        return real == provided or is_within(real, os.path.dirname(self._host.tool_cache))


def action_places(folders: Folders) -> dict[str, str]:
    """Where a Docker action sees each of these folders."""
    return {
        folders.workspace: WORKSPACE,
        folders.temp: "/github/runner_temp",
        os.path.join(folders.temp, "_github_home"): HOME,
        os.path.join(folders.temp, "_github_workflow"): WORKFLOW,
        os.path.join(folders.temp, "_runner_file_commands"): "/github/file_commands",
    }


def mount_options(places: dict[str, str], mode: str = "rw") -> list[str]:
    return [f"--volume={source}:{target}:{mode}" for target, source in places.items()]
