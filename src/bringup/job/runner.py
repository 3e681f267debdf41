"""Run a job from its first step to its last."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress

from bringup.actions.api import for_forge, is_minted
from bringup.actions.services import Services
from bringup.errors import BringupError, explained
from bringup.expressions.evaluator import Scope
from bringup.expressions.values import ExactKeys, Value
from bringup.isolation.protocol import JobMachine, MachineSpec
from bringup.isolation.select import create_machine
from bringup.job.api_access import ApiAccess
from bringup.job.contexts import definition, job_contexts
from bringup.job.debug.checkpoint import Checkpoint
from bringup.job.logs.step_log import StepLog
from bringup.job.spec import AFTER_HOOK_STEP, BEFORE_HOOK_STEP, Hooks, JobSpec
from bringup.job.state import (
    GracePeriod,
    JobContainers,
    JobState,
    JobStatus,
    SharedJobState,
    StepProgress,
    StepScope,
)
from bringup.job.steps.execute import Work, minutes_to_seconds
from bringup.job.steps.sequence import StepSequence, run_post_steps, run_pre_steps, run_step_body
from bringup.store.events import TIMED_OUT, JobFinished
from bringup.system.memory import MemoryWatch
from bringup.system.stop_token import Stopped, StopToken
from bringup.tuples import NamedTuple
from bringup.workflow.cache_mode import can_save
from bringup.workflow.model import Job
from bringup.workflow.nodes import as_table
from bringup.workflow.rendering import render

DEFAULT_TIMEOUT_SECONDS = 360 * 60
DEFAULT_CANCEL_SECONDS = 5 * 60
MAX_OUTPUT_CHARACTERS = 2**20


class JobResult(NamedTuple):
    """The outcome of one try of a job."""

    finished: JobFinished
    checkpoint: Checkpoint | None = None  # of a job that failed, timed out, or stopped for a person to look inside


class JobRunner:
    """This runs one try of a job: the hooks on the host, and the steps on a machine that it creates."""

    def __init__(
        self,
        spec: JobSpec,
        machine_spec: MachineSpec,
        services: Services,
        log: StepLog,
        step_numbers: Iterator[int],
        stop: StopToken,
        *,
        minted_token: str,
        keep_files: bool,
        saving_stop: Callable[[], StopToken],
        wait_for_reader: Callable[[StopToken], None],
    ) -> None:
        self.machine_spec = machine_spec  # the job's container may change its image
        memory = MemoryWatch(machine_spec.limits.cgroup, machine_spec.limits.memory_bytes)
        self.status = JobStatus(
            stop, memory, keep_files=keep_files, saving_stop=saving_stop, wait_for_reader=wait_for_reader
        )
        self._shared = SharedJobState(spec, services, log, step_numbers, self.status)
        self.cleanup = self._shared.cleanup
        self._spec = spec
        self._services = services
        self._log = log
        self._minted_token = minted_token  # `github.token`, unless the job is to have the forge's
        self._contexts: Mapping[str, Value] = {}  # empty until the job has its machine

    def run(self, hooks: Hooks, resumed: Checkpoint | None, step_body: Work = run_step_body) -> JobResult:
        """Run the job between its hooks, from its first step or from a checkpoint. `step_body` does a step's work."""
        status = self.status
        if self._run_hooks(hooks, BEFORE_HOOK_STEP, hooks.before):
            with self.cleanup:
                result = self._run_steps(resumed, step_body)
                status.keep_files &= bool(result.checkpoint or (resumed and result.finished.result != "success"))
            # A test that was interrupted has not failed.
            was_interrupted = status.cancellation.stopped and not status.cancellation.timed_out
            if self._contexts and not was_interrupted and not self._spec.is_borrowing:
                workspace = self._contexts["github"]["workspace"]
                self._shared.results.finish(self._spec, self.machine_spec, self._services, workspace)
        else:
            failed = JobFinished("failure", {}, "a hook failed before it could start", fault="machine")
            result = JobResult(failed if status.result == "failure" else JobFinished("cancelled", {}))
        self._shared.progress = StepProgress()  # what the job has set must not steer a command on the host
        status.abort = GracePeriod(math.inf, status.cancellation)  # only force stops the machine's own clean-up
        if not self._run_hooks(hooks, AFTER_HOOK_STEP, hooks.after) and result.finished.result == "success":
            failed = result.finished._replace(result="failure", reason="a hook failed after it", fault="machine")
            return JobResult(failed)
        return result

    def set_up(self) -> StepScope:
        """Give the job its machine, its time limits and its variables. Closing `cleanup` ends what this starts."""
        spec, status, masker = self._spec, self.status, self._log.masker
        workflow, job = definition(spec.frames[-1])
        api = ApiAccess(spec, self._services, masker, self._minted_token, self.cleanup)
        masker.add(api.token, ends_with_job=is_minted(api.token))
        if can_save(spec.cache_mode) and not can_save(spec.trust.cache_mode):
            self._log.warning(
                f"'cache-mode: {spec.cache_mode}' lets this run of '{spec.github['event_name']}' save cache entries "
                "that trusted runs restore, so it must run no code that a stranger controls"
            )
        if spec.warm:  # first, so that it comes last in the clean-up
            self.cleanup.callback(self._count_new_snapshots, time.time())
        containers = JobContainers(self._log, self.cleanup)
        machine = self._create_machine(job, api, containers)
        self.cleanup.callback(self._shared.results.read_bazel_testlogs, machine)
        self._contexts = contexts = job_contexts(spec, machine, self.machine_spec.machine_name, api)
        self._shared.debugging = "debug" in contexts["runner"]
        for secret in contexts["secrets"].values():  # a caller may have built new ones
            masker.add(secret)
        if self._services.api.has_app_token:
            api.keep_token_valid(contexts)
        job_context = {"check_run_id": spec.check_run_id, **self._workflow_identity(), **containers.context}
        state = self._shared.on_machine(self.machine_spec, machine, api, contexts, job_context, containers)
        scope = Scope(contexts)
        timeout = minutes_to_seconds(render(job.timeout_minutes, scope)) or DEFAULT_TIMEOUT_SECONDS
        grace = minutes_to_seconds(render(job.cancel_timeout_minutes, scope)) or DEFAULT_CANCEL_SECONDS
        status.cancellation = StopToken(timeout, status.cancellation)
        status.abort = GracePeriod(grace, status.cancellation)
        self._shared.progress.env |= {**render(workflow.env, scope, {}), **render(job.env, scope, {}), **spec.env}
        scope = Scope({**contexts, "env": ExactKeys(self._shared.progress.env)})
        defaults = render(job.run_defaults or workflow.run_defaults, scope, {})  # a job's replace the workflow's whole
        steps = self._shared.progress.step_contexts[()]
        if spec.warm:
            state = self._with_warm_caches(state, api.token)
        return StepScope(state, {**contexts, "steps": steps}, status.conclusions, run_defaults=defaults)

    def _with_warm_caches(self, state: JobState, token: str) -> JobState:
        from bringup.job.warm_caches import WarmCaches, reporting_failed_start

        group = state.containers.group if state.containers.job_container_id else None
        forward = group.forward if group else None
        with reporting_failed_start(self._log):
            caches = WarmCaches(
                self._spec, self.machine_spec, state.machine, self._services, token, self._log, self.cleanup, forward
            )
            return state._replace(warm_caches=caches)
        return state  # without them

    def _count_new_snapshots(self, since: float) -> None:
        from bringup.warm.quota import count_new_snapshots

        with suppress(BringupError, OSError):
            count_new_snapshots(self.machine_spec.home, since, self.machine_spec.warm.quota_bytes)

    def _create_machine(self, job: Job, api: ApiAccess, containers: JobContainers) -> JobMachine:
        machine, maps_labels = None, "labels" in self.machine_spec.settings.section("containers")
        if job.container or job.services or self.machine_spec.kind == "container" or maps_labels:
            from bringup.job.containers import start_containers

            self.machine_spec, machine = start_containers(self._spec, self.machine_spec, api, containers, self.status)
        if (image := self.machine_spec.image) and not image.is_container:
            self._log.note(f"The job runs on the image of {image.label}, from {image.source}")
        shares_paths = self.machine_spec.volumes or "share" in self.machine_spec.settings.section("sandbox")
        if not machine and self.machine_spec.kind == "sandbox" and shares_paths:
            from bringup.isolation.engine_socket import with_socket_proxies

            self.machine_spec = with_socket_proxies(self.cleanup, self.machine_spec, self._log.warning)
        return machine or self.cleanup.enter_context(closing(create_machine(self.machine_spec)))

    def _run_hooks(self, hooks: Hooks, name: str, commands: Sequence[str]) -> bool:
        if not commands:
            return True
        from bringup.job.hooks import run_hooks

        return run_hooks(self._shared, self.machine_spec, hooks, name, commands)

    def _run_steps(self, resumed: Checkpoint | None, step_body: Work) -> JobResult:
        spec, status = self._spec, self.status
        job = definition(spec.frames[-1])[1]
        outputs: dict[str, str] = {}
        sequence = url = reason = None
        try:
            if len(spec.frames) > 1 and not resumed:
                from bringup.job.called_secrets import check_inherited_secrets

                for note in check_inherited_secrets(spec, self._services):
                    self._log.notice(note)
            step_scope, first = self.set_up(), 0
            if resumed:
                from bringup.job.debug.resume import resume

                first = resume(job, step_scope.job, resumed, spec.resume_from)
            else:
                run_pre_steps(job, step_scope)
            sequence = StepSequence(job, step_scope, spec.breaks, first, step_body)
            sequence.run(resumed=resumed is not None)
            run_post_steps(job, step_scope)
            outputs, url = _outputs(job, step_scope)
        except Stopped:
            pass
        except (BringupError, OSError) as error:
            self._log.error(explained(error))
            from bringup.system.resource_checks import is_machine_error

            reason = self._log.masker.hide_text(explained(error))
            if status.result == "success" and is_machine_error(error):
                status.machine_problem = reason
            status.conclusions.append("failure")
        if sequence and sequence.stopped_before:
            reason = f"it stopped before '{sequence.stopped_before}'"
        elif status.cancellation.timed_out:
            reason = TIMED_OUT
        fault = status.fault if status.result == "failure" else None
        finished = JobFinished(status.result, outputs, reason, url, fault)
        needs_checkpoint = status.result == "failure" or (status.result == "cancelled" and reason)
        return JobResult(finished, sequence.checkpoint() if sequence and needs_checkpoint else None)

    def _workflow_identity(self) -> dict[str, str]:
        """Describe the workflow that has the job. `github.workflow_ref` names the one that started the run."""
        frame, github = self._spec.frames[-1], self._contexts["github"]
        repository, ref, sha, path = github["repository"], github["ref"], github["sha"], frame.path
        if frame.origin:
            repository, ref = frame.origin
            token = for_forge(github["token"])
            try:
                _, sha, note = self._services.sources.tree(repository, ref, self.status.cancellation, token)
            except BringupError as error:  # a shell on a server has no credentials for a private workflow
                sha, note = "", f"job.workflow_sha is empty: {error.cause}"
            path = path.removeprefix(f"{repository}/").removesuffix(f"@{ref}")
            if note:
                self._log.notice(note)
        return {
            "workflow_ref": f"{repository}/{path}@{ref}",
            "workflow_sha": sha,
            "workflow_repository": repository,
            "workflow_file_path": path,
        }


def _outputs(job: Job, step_scope: StepScope) -> tuple[dict[str, str], str | None]:
    state = step_scope.job
    job_context = {**state.job_context, "status": state.status.result}
    scope = Scope({**step_scope.contexts, "env": ExactKeys(state.progress.env), "job": job_context})
    outputs = {name: value for name, value in render(job.outputs, scope).items() if value}
    for name in [name for name, value in outputs.items() if state.log.masker.holds_secret(value)]:
        state.log.warning(f"the output '{name}' is dropped, since it may hold a secret")
        del outputs[name]
    if sum(map(len, outputs.values())) > MAX_OUTPUT_CHARACTERS:
        raise BringupError(f"{job.outputs.at}: the job's outputs are larger than 1 MiB", "pass them as an artifact")
    url = render(as_table(job.environment, job.at).get("url"), scope)
    return outputs, url if url and not state.log.masker.holds_secret(url) else None
