"""Give the processes of a warm job its compiler cache and its download caches."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from socket import socket

from bringup.actions.api import is_minted
from bringup.actions.services import Services
from bringup.errors import BringupError, explained
from bringup.isolation.protocol import JobMachine, MachineSpec
from bringup.job.contexts import definition
from bringup.job.logs.step_log import StepLog
from bringup.job.machine_io import output_of
from bringup.job.spec import JobSpec
from bringup.system.listener import Listener
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple
from bringup.warm.access import Scope, warm_access
from bringup.warm.build_tools import BuildTools
from bringup.warm.compiler_cache import CompilerCache
from bringup.warm.compiler_service import CompilerService
from bringup.warm.downloads import DownloadCaches
from bringup.warm.programs import HOW_TO_INSTALL
from bringup.warm.store import WarmStore
from bringup.workflow.nodes import text_of

_NAMES_A_SECRET = re.compile(r"(?i)\bsecrets\b(?!\.GITHUB_TOKEN\b)")
_NAMES_THE_TOKEN = re.compile(r"(?i)github\.token|\bsecrets\b")
_BUILDS = {"ccache": re.compile(r"\b(c?make|ninja|meson)\b"), "sccache": re.compile(r"\bcargo\b")}


class StepProcess(NamedTuple):
    """This is what the warm caches need to know of a step's process."""

    step: str  # its name
    script: str  # as the workflow has it, or "" for an action
    env: Mapping[str, str]
    log: StepLog
    stop: StopToken


class WarmCaches:
    """These are the warm caches of one job. A cache that fails is left out, and never fails a step."""

    def __init__(
        self,
        spec: JobSpec,
        machine_spec: MachineSpec,
        machine: JobMachine,
        services: Services,
        token: str,
        log: StepLog,
        cleanup: ExitStack,
        forward_into_container: Callable[[int], None] | None,
        job_text: str = "",
    ) -> None:
        """Serve the compiler cache until `cleanup` closes. `token` is the job's `github.token`.

        `job_text` is what the workflow says about a job whose steps are not in `spec`.
        """
        workflow, job = definition(spec.frames[-1])
        text = job_text or text_of(workflow.env, job.node)
        access = warm_access(spec.trust, spec.cache_mode)
        home, repository = machine_spec.home, machine_spec.repository
        quota_bytes = machine_spec.warm.quota_bytes
        in_container = forward_into_container is not None
        # A container has only some of the job's folders.
        folder = f"{machine.folders.temp}/_warm" if in_container else f"{os.path.dirname(machine.folders.temp)}/_warm"
        self._machine = machine
        self._log = log
        self._lock = threading.Lock()
        self._is_usable = bool(access.readable_scopes or access.may_write)
        if not re.fullmatch(r"[\w@+./-]+", folder):  # which Make and ccache would split
            log.notice(f"the warm caches are off, since {folder} has a blank or another unusual character")
            self._is_usable = False
        self._has_secret = bool(services.secrets and _NAMES_A_SECRET.search(text))
        self._has_secret |= bool(token and not is_minted(token) and _NAMES_THE_TOKEN.search(text))
        self._masked_count = 0  # when the latest process started
        self._identity = "\n".join([spec.frames[0].path, spec.key, machine_spec.image.id if machine_spec.image else ""])
        self._reported: set[str] = set()

        cache = CompilerCache(WarmStore(home, repository, "compiler", quota_bytes), services.compiler_cache, access)
        self._service = CompilerService(cache, cache_token := os.urandom(16).hex(), self._scope)
        listener = cleanup.enter_context(closing(Listener(self._serve)))
        if forward_into_container and self._is_usable:
            forward_into_container(listener.port)
        sees_host = not (in_container or machine_spec.image)
        self._tools = BuildTools(machine, folder, f"{listener.url}/{cache_token}", text, sees_host=sees_host)
        self._downloads = None
        if in_container or machine_spec.kind == "sandbox":  # with no isolation, the tools' own caches last
            store = WarmStore(home, repository, "downloads", quota_bytes)
            self._downloads = DownloadCaches(machine, folder, store, access, text)

    def download_folders(self, env: Mapping[str, str]) -> list[str]:
        """Return the folders into which earlier downloads are put before a process starts."""
        return self._downloads.roots(env) if self._downloads else []

    def note_secret(self) -> None:
        """Take note that the job has a secret, so that no untrusted job reads what it stores from now on."""
        self._has_secret = True

    def take_counts(self) -> tuple[int, int]:
        """Return the hits and the misses of the compiler cache since the last call."""
        return self._service.take_counts()

    @contextmanager
    def for_process(self, process: StepProcess) -> Iterator[dict[str, str]]:
        """Prepare the caches for a process, and give the variables to add to its own."""
        variables: dict[str, str] = {}
        self._masked_count = len(self._log.masker.forms())
        with ExitStack() as afterwards:
            afterwards.callback(self._scope)  # which notices what the process has masked
            if self._is_usable:
                with _reporting_failure(process.log, "the compiler cache is not used"), self._lock:
                    variables |= self._compiler_variables(process)
                afterwards.callback(self._clean_up_tools)
            if self._is_usable and self._downloads:
                with _reporting_failure(process.log, "the download caches are not used"):
                    variables |= afterwards.enter_context(self._keeping_downloads(self._downloads, process))
            yield variables
        if self._service.refusal:
            self._report_once(f"the compiler cache did not store all that was compiled: {self._service.refusal}")

    def _compiler_variables(self, process: StepProcess) -> dict[str, str]:
        variables = self._tools.variables(process.env)
        if self._tools.needs_compiler_links(process.env, process.script):
            path = variables["PATH"]
            output_of(self._machine, ["env", f"PATH={path}", *self._tools.link_command], process.stop)
            variables["PATH"] = self._tools.with_compiler_links(path)
        if _BUILDS["ccache"].search(process.script) and self._tools.has_own_ccache(process.env):
            process.log.note("The warm compiler cache is not used, since the job has one of its own")
        for name in self._tools.missing_programs:
            if _BUILDS[name].search(process.script):
                self._report_once(f"this warm job compiles everything again; on this machine, {HOW_TO_INSTALL[name]}")
        return variables

    @contextmanager
    def _keeping_downloads(self, downloads: DownloadCaches, process: StepProcess) -> Iterator[dict[str, str]]:
        step, env = f"{self._identity}\n{process.step}", process.env
        apt_commands = downloads.prepare_apt(process.script)
        before = restored = downloads.present(env)
        with _reporting_failure(process.log, "earlier downloads are not restored"):
            if downloads.restore(step, env, process.stop):
                restored = downloads.present(env)
        with self._configuring_apt(apt_commands, process.stop):
            yield downloads.variables(env)
        with _reporting_failure(process.log, "the downloads are not kept"):
            after = downloads.present(env)
            if after - restored:
                downloads.save(step, self._scope(), after - before, env, process.stop)

    @contextmanager
    def _configuring_apt(self, commands: tuple[Sequence[str], Sequence[str]] | None, stop: StopToken) -> Iterator[None]:
        with ExitStack() as afterwards:
            if commands:
                with suppress(BringupError):  # the job has no apt, or cannot become root
                    output_of(self._machine, commands[0], stop)
                    afterwards.callback(self._run_quietly, commands[1])
            yield

    def _clean_up_tools(self) -> None:
        if command := self._tools.clean_up_command():
            self._run_quietly(command)

    def _run_quietly(self, command: Sequence[str]) -> None:
        with suppress(BringupError, OSError):
            output_of(self._machine, command, StopToken())

    def _scope(self) -> Scope:
        """Return where the job's entries go. A process may also come by a secret of its own, and have it masked."""
        self._has_secret |= len(self._log.masker.forms()) > self._masked_count
        return "private" if self._has_secret else "public"

    def _serve(self, connection: socket) -> None:
        from bringup.actions.toolkit.connection import handle_connection  # which loads http.server

        handle_connection(connection, self._service.respond)

    def _report_once(self, text: str) -> None:
        if text not in self._reported:
            self._reported.add(text)
            self._log.notice(text)


@contextmanager
def reporting_failed_start(log: StepLog) -> Iterator[None]:
    """Let a job go on without warm caches if they cannot be created, as when the disk is too full for their folders."""
    try:
        yield
    except BringupError as error:
        log.notice(f"the warm caches are off: {error.cause}")


@contextmanager
def _reporting_failure(log: StepLog, consequence: str) -> Iterator[None]:
    try:
        yield
    except (BringupError, OSError) as error:
        log.note(f"In this step {consequence}: {explained(error)}")
