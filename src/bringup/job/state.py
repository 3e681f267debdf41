"""Hold what the steps of a job share, at three levels: the job, a list of steps, and one stage of a step."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Literal

from bringup.actions.services import Services
from bringup.errors import BringupError
from bringup.expressions.evaluator import Scope
from bringup.expressions.values import ExactKeys, Value, find_key
from bringup.isolation.protocol import JobMachine, MachineSpec
from bringup.job.api_access import ApiAccess
from bringup.job.contexts import default_variables
from bringup.job.debug.checkpoint import ProcessSpec, SavedProgress
from bringup.job.logs.step_log import StepLog
from bringup.job.results.detect import ResultCollector
from bringup.job.shortages import ShortageRetry
from bringup.job.spec import JobSpec
from bringup.system.memory import MemoryWatch
from bringup.system.stop_token import StopToken
from bringup.system.usage import ProcessUsage
from bringup.tuples import NamedTuple
from bringup.workflow.model import Reference, Result, Step

if TYPE_CHECKING:
    from bringup.actions.clone_server import CloneServer
    from bringup.actions.toolkit.server import ToolkitServer
    from bringup.isolation.container.group import ContainerGroup
    from bringup.isolation.node import NodeFinder, NodeProgram
    from bringup.job.commands.problem_matchers import Matcher
    from bringup.job.warm_caches import WarmCaches

Stage = Literal["pre", "main", "post"]
StepPath = tuple[str, ...]  # the ids of the composite steps around a step, then its own


class GracePeriod(StopToken):
    """A StopToken that stops some time after another has, or at once if that is forced."""

    def __init__(self, seconds: float, after: StopToken) -> None:
        super().__init__(math.inf, after)
        self._seconds = seconds
        self._after = after
        self._ends = math.inf

    @property
    def stopped(self) -> bool:
        """Return whether the grace period is over."""
        if self._ends == math.inf and self._after.stopped:
            self._ends = time.monotonic() + self._seconds
        return self.forced or time.monotonic() >= self._ends


class JobStatus:
    """This says whether a job is cancelled, whether a step has failed, and why."""

    def __init__(
        self,
        cancellation: StopToken,
        memory: MemoryWatch,
        *,
        keep_files: bool = False,
        saving_stop: Callable[[], StopToken] = StopToken,
        wait_for_reader: Callable[[StopToken], None] = lambda _: None,
    ) -> None:
        self.cancellation = cancellation
        self.abort = cancellation  # ends even the steps that cancellation leaves running
        self.memory = memory
        self.keep_files = keep_files  # final before the job's clean-up starts
        self.saving_stop = saving_stop  # gives the token that ends the saving of those files
        self.conclusions: list[Result] = []
        self.failed_process: ProcessSpec | None = None
        self.fault: str | None = None
        self.machine_problem: str | None = None  # what was wrong with the machine, if the fault is its
        self.has_run_commands = False  # of its own, unlike those of hooks
        self.wait_for_reader = wait_for_reader  # holds up a step that prints
        self.shortage_retry = ShortageRetry()
        self.background_steps = 0  # how many are running

    @property
    def result(self) -> Result:
        """Return the job's result so far."""
        return "cancelled" if self.cancellation.stopped else _worst(self.conclusions)


class StepProgress:
    """This holds the variables, outputs and states that steps leave for later steps. A checkpoint saves them."""

    def __init__(self) -> None:
        self.env: dict[str, str] = {}
        self.exported: dict[str, str] = {}  # the part of `env` that steps have set
        self.path: list[str] = []  # the latest first
        self.step_contexts: dict[StepPath, dict[str, Value]] = {(): {}}  # of the job, and of each composite step
        self.action_states: dict[StepPath, dict[str, str]] = {}
        self.post_steps: list[StepPath] = []  # those that have asked for a post stage
        self.artifact_subjects: dict[str, Mapping[str, str]] = {}  # what GITHUB_ARTIFACTS has declared, by name
        self.latest_action: dict[str, str] = {}  # what the next step's `env` and `if` see of it in `github`

    def export(self, variables: Mapping[str, str]) -> None:
        """Set variables for later steps."""
        self.env |= variables
        self.exported |= variables

    def save(self, next_step: int) -> SavedProgress:
        """Return a copy that can be stored as JSON."""
        return SavedProgress(
            next_step=next_step,
            time=time.time(),
            exported=dict(self.exported),
            path=self.path,
            step_contexts={"/".join(path): dict(own) for path, own in self.step_contexts.items()},
            action_states={"/".join(path): dict(own) for path, own in self.action_states.items()},
            post_steps=["/".join(path) for path in self.post_steps],
            artifact_subjects=list(self.artifact_subjects.values()),
        )

    def restore(self, saved: SavedProgress) -> None:
        """Load what `save` has returned."""
        self.export(saved.exported)
        self.path = list(saved.path)
        self.artifact_subjects = {subject["name"]: subject for subject in saved.artifact_subjects}
        self.post_steps = [tuple(path.split("/")) for path in saved.post_steps]
        self.step_contexts[()].update(saved.step_contexts[""])
        self.step_contexts |= {tuple(path.split("/")): own for path, own in saved.step_contexts.items() if path}
        self.action_states |= {tuple(path.split("/")): dict(own) for path, own in saved.action_states.items()}


class JobContainers:
    """This holds the containers of a job: its own, its services and those of its Docker actions."""

    def __init__(self, log: StepLog, cleanup: ExitStack) -> None:
        self.log = log
        self.cleanup = cleanup
        self.context: dict[str, Value] = {}  # the `container` and `services` of the `job` context
        self.group: ContainerGroup | None = None
        self._lock = threading.Lock()

    @property
    def job_container_id(self) -> str | None:
        """Return the id of the container that the steps run in, if there is one."""
        container: Mapping[str, str] = self.context.get("container", {})
        return container.get("id")

    def ensure_group(self, machine_spec: MachineSpec) -> ContainerGroup:
        """Return the container group, which is created when the job first needs a container."""
        from bringup.isolation.container.group import ContainerGroup

        with self._lock:
            if self.group is None:
                self.group = self.cleanup.enter_context(closing(ContainerGroup(machine_spec, self.log)))
            return self.group


class ActionResources:
    """This holds the folders, Node.js and toolkit server of a job's actions. Each is set up on first use."""

    def __init__(self, origin: Sequence[str] | None) -> None:
        self.origin = origin  # the repository and ref of a workflow that was called from elsewhere
        self.lock = threading.Lock()  # background steps may need the same thing at once
        self.folders: set[str] = set()
        self.builtins: set[str] = set()  # the built-in actions among the steps that have been read so far
        self.node_finder: NodeFinder | None = None
        self.nodes: dict[int, NodeProgram] = {}  # by the major version that was asked for
        self.toolkit: ToolkitServer | None = None
        self.clone_server: CloneServer | None = None


class StepCache:
    """This remembers what one step has found or created, which saves later steps the work."""

    def __init__(self) -> None:
        self.default_shells: dict[str, str] = {}  # by the PATH that was searched
        self.read_only_files: dict[str, tuple[int, int]] = {}  # the size and the time of each, as it was written
        self.names: dict[StepPath, str] = {}  # of the steps so far, which their post stages keep
        self.spare_files: dict[str, str] = {}  # command files that were left empty, by kind


class JobState(NamedTuple):
    """A job on the machine that its steps run on. A hook has a JobState of its own, on the host."""

    spec: JobSpec
    machine_spec: MachineSpec
    machine: JobMachine
    api: ApiAccess | None  # None for a hook
    contexts: Mapping[str, Value]
    job_context: Mapping[str, Value]  # the `job` context, without its `status`
    services: Services
    log: StepLog  # the job's own
    new_step_log: Callable[[], StepLog]
    cleanup: ExitStack
    status: JobStatus
    progress: StepProgress
    containers: JobContainers
    actions: ActionResources
    results: ResultCollector
    matchers: list[Matcher]
    cache: StepCache
    warm_caches: WarmCaches | None = None  # of a warm job

    @property
    def is_warm(self) -> bool:
        """Return whether snapshots may stand in for its steps, as they never do for a hook."""
        return self.api is not None and self.spec.warm

    def redacting_services(self) -> Services:
        """Return the services for actions, which keep the job's secrets out of cache keys and artifacts' names."""
        from bringup.actions.redacting import RedactingServices

        return RedactingServices(self.services, self.log.masker, self.contexts["github"]["repository"])


class SharedJobState:
    """This holds what a job's hooks and its steps have in common, and creates the JobState of each."""

    def __init__(
        self, spec: JobSpec, services: Services, log: StepLog, step_numbers: Iterator[int], status: JobStatus
    ) -> None:
        self.spec = spec
        self.log = log
        self.cleanup = ExitStack()
        self.progress = StepProgress()
        self.results = ResultCollector(log, status.shortage_retry, status.cancellation)
        self.debugging = False  # whether steps write their debug lines
        self._services = services
        self._step_numbers = step_numbers
        self._status = status
        self._matchers: list[Matcher] = []

    def on_machine(
        self,
        machine_spec: MachineSpec,
        machine: JobMachine,
        api: ApiAccess | None,
        contexts: Mapping[str, Value],
        job_context: Mapping[str, Value],
        containers: JobContainers,
    ) -> JobState:
        """Return the state for steps that run on a machine."""
        return JobState(
            spec=self.spec,
            machine_spec=machine_spec,
            machine=machine,
            api=api,
            contexts=contexts,
            job_context=job_context,
            services=self._services,
            log=self.log,
            new_step_log=self._new_step_log,
            cleanup=self.cleanup,
            status=self._status,
            progress=self.progress,
            containers=containers,
            actions=ActionResources(self.spec.frames[-1].origin),
            results=self.results,
            matchers=self._matchers,
            cache=StepCache(),
        )

    def _new_step_log(self) -> StepLog:
        return StepLog(next(self._step_numbers), self.log.masker, self.log.emit, debugging=self.debugging)


class StepScope(NamedTuple):
    """The contexts and defaults that the steps of a job, or those of a composite action, share."""

    job: JobState
    contexts: Mapping[str, Value]  # with its own `steps`, and in a composite its own `inputs` and action path
    conclusions: list[Result]
    env: Mapping[str, str] = {}  # from the steps around it
    run_defaults: Mapping[str, str] = {}
    path: StepPath = ()
    actions: tuple[Reference, ...] = ()  # the composite actions around it, the outermost first
    within: StepRun | None = None  # the composite's step, whose log and time limit its steps share

    @property
    def result(self) -> Result:
        """Return the result of this scope's steps so far."""
        return _worst(self.conclusions)

    @property
    def status(self) -> Result:
        """Return what success() and failure() go by. A composite has a status of its own only in its main stage."""
        return self.result if self.within and self.within.stage == "main" else self.job.status.result


class StepEffects:
    """This collects what a step leaves for later steps. A background step's is held back until it is waited for."""

    def __init__(self) -> None:
        self.outputs: dict[str, str] = {}
        self.env: dict[str, str] = {}
        self.path: list[str] = []
        self.summary = ""
        self.command_failed = False
        self.has_masked = False
        self.matcher_commands: list[str] = []  # the lines that have added and removed problem matchers
        self._output_names: dict[str, str] = {}

    def set_outputs(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Set outputs. Their names ignore case."""
        for name, value in pairs:
            self.outputs[self._output_names.setdefault(name.lower(), name)] = value


class StepRun:
    """This holds the state of one stage of one step, while it runs."""

    def __init__(self, step: Step, step_scope: StepScope, stage: Stage) -> None:
        self.step = step
        self.step_scope = step_scope
        self.stage = stage
        self.job = step_scope.job
        self.name = ""
        self.log: StepLog = step_scope.within.log if step_scope.within else self.job.new_step_log()
        latest_action = {} if step_scope.within else self.job.progress.latest_action
        self.github = {**step_scope.contexts["github"], **latest_action, "action": self.path[0]}
        self.own_env = dict(step_scope.env)
        self.env = ExactKeys(self.job.progress.env | self.own_env)
        self.effects = StepEffects()
        self.process: ProcessSpec | None = None
        self.limit = StopToken()  # its timeout, and a `cancel` step's request
        self.stop = self.limit  # that, and the job's cancellation
        # A composite action's `inputs` and `steps`, once it has run. Its outputs and its continue-on-error see them.
        self.action_contexts: Mapping[str, Value] = {}
        self.has_started_process = False  # itself or in one of its own steps, after which it cannot be repeated
        self.exit_code = 0  # of its process
        self.error: BringupError | OSError | None = None  # for which bringup itself has failed it
        self.has_invalid_condition = False  # which ends the composite action that it is in
        self.usage = ProcessUsage()
        self.reused = False  # a snapshot stood in for it
        self.why_not_reused: str | None = None
        self.cache_hits: int | None = None  # of the warm compiler cache
        self.cache_misses: int | None = None
        self.outcome: Result | None = None
        self.conclusion: Result | None = None

    @property
    def path(self) -> StepPath:
        """Return the ids of the composite steps around this step, and then its own."""
        return (*self.step_scope.path, self.step.id)

    @property
    def state(self) -> dict[str, str]:
        """Return what the stages of an action pass on to each other."""
        return self.job.progress.action_states.setdefault(self.path, {})

    def set_states(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Save values for the action's later stages. Their names ignore case."""
        for name, value in pairs:
            self.state[find_key(self.state, name) or name] = value

    def set_action(self, repository: str = "", ref: str = "") -> None:
        """Name the step's action in `github`. The names are empty for a script and for a local action."""
        names = {"action_repository": repository, "action_ref": ref}
        self.github |= names
        if not (self.step_scope.within or self.step.background):
            self.job.progress.latest_action = names

    def mark_started(self) -> None:
        """Note that the step has begun to change the job, so that neither it nor an action around it is repeated."""
        self.has_started_process = True
        if self.step_scope.within:
            self.step_scope.within.mark_started()

    def ask_for_post_stage(self) -> None:
        """Register this step's post stage."""
        if self.path not in self.job.progress.post_steps:
            self.job.progress.post_steps.append(self.path)

    def scope(self, *, as_if_cancelled: bool = False) -> Scope:
        """Return the contexts and functions that the step's expressions see."""
        job_status = "cancelled" if as_if_cancelled else self.job.status.result
        status = "cancelled" if as_if_cancelled else self.step_scope.status
        action_status = status if self.stage == "main" else self.step_scope.result
        github = {**self.github, "action_status": action_status} if self.step_scope.within else self.github
        functions: dict[str, Callable[..., Value]] = {
            "always": lambda: True,
            "cancelled": lambda: job_status == "cancelled",
            "success": lambda: status == "success",
            "failure": lambda: status == "failure",
            "hashfiles": self._hash_files,
        }
        changing = {"github": github, "env": self.env, "job": {**self.job.job_context, "status": job_status}}
        return Scope({**self.step_scope.contexts, **changing, **self.action_contexts}, functions)

    def process_env(self) -> dict[str, str]:
        """Return the variables of the step's process."""
        env = {**self.job.machine.environment, "CI": "true", **self.env}
        added = ":".join(self.job.progress.path)
        if added and not env.get("PATH", "").startswith(f"{added}:"):
            env["PATH"] = ":".join(filter(None, [added, env.get("PATH")]))
        return env | default_variables(self.github, self.step_scope.contexts["runner"])

    def open_api(self, env: Mapping[str, str], script: str = "", temp: str = "") -> dict[str, str]:
        """Open the job's API for a process that is about to start, and return the variables to add to `env`."""
        job = self.job
        return job.api.open_for(job.machine, job.containers.group, env, script, temp) if job.api else {}

    def process_spec_without_command(self) -> ProcessSpec:
        """Return the variables and the folder for a shell at a step that is no single process."""
        return ProcessSpec(self.name, (), self.process_env(), self.job.machine.folders.workspace)

    def _hash_files(self, *patterns: str) -> str:
        from bringup.actions.globbing import hash_files

        return hash_files(patterns, self.job.machine, self.job.status.abort)


def _worst(conclusions: list[Result]) -> Result:
    if "cancelled" in conclusions:
        return "cancelled"
    return "failure" if "failure" in conclusions else "success"
